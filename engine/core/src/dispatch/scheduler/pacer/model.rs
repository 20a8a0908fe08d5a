//! Shards share a model of a provider in virtual time: five quiet seconds, and then a flood.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Departure, Pacer, Reply};
use crate::limits::TICK_US;
use crate::{Lane, PerLane};

const STEP_US: u64 = 100;
pub const FLOOD_S: usize = 5;
pub const END_S: usize = 35;

#[derive(Clone, Copy)]
pub struct Model {
    pub seed: u64,
    /// Requests a second, in each second.
    pub capacity: fn(usize) -> f64,
    pub latency_ms: fn(usize) -> f64,
    /// Of the latency's logarithm.
    pub sigma: f64,
    /// Whether it answers 429 past 10 ms of work, and queues nothing.
    pub refuses: bool,
    /// The share that it refuses at any rate, in each second.
    pub stray_refusals: fn(usize) -> f64,
    pub hung_share: f64,
    /// The share of the flood for which the provider, and each shard, waits for a core.
    pub stalled_share: f64,
    /// How long the flood takes to be taken in.
    pub intake_s: f64,
    pub shards: usize,
    pub has_critical: bool,
    pub flood_s: usize,
    /// The flood's messages, which the shards have in equal parts.
    pub backlog: u64,
    /// Of the capacity.
    pub critical_share: f64,
    /// How much longer a request of `bulk` takes.
    pub bulk_ms: f64,
}

pub const NEAR: Model = Model {
    seed: 1,
    capacity: |_| 10_000.0,
    latency_ms: |_| 1.0,
    sigma: 0.0,
    refuses: false,
    stray_refusals: |_| 0.0,
    hung_share: 0.0,
    stalled_share: 0.0,
    intake_s: 0.5,
    shards: 2,
    has_critical: true,
    flood_s: FLOOD_S,
    backlog: u64::MAX,
    critical_share: 0.05,
    bulk_ms: 0.0,
};
pub const SMALL: Model = Model { capacity: |_| 2000.0, latency_ms: |_| 5.0, ..NEAR };
pub const FAR: Model = Model { latency_ms: |_| 60.0, ..NEAR };
pub const SMALL_AND_FAR: Model = Model { capacity: |_| 500.0, latency_ms: |_| 150.0, ..NEAR };

struct Request {
    second: usize,
    shard: usize,
    departure: Departure,
    reply: Reply,
    queued_ms: f64,
}

#[derive(Default)]
struct Shard {
    pacer: Pacer,
    waiting: PerLane<u64>,
    /// When each comes, and its request.
    answers: BinaryHeap<Reverse<(u64, usize)>>,
    /// Those that have come and are not read yet.
    unread: Vec<(u64, usize)>,
    is_woken: bool,
    tick_us: u64,
    stalled_until_us: f64,
}

/// The provider's side.
#[derive(Default)]
struct Server {
    free_us: f64,
    stalled_until_us: f64,
}

pub struct Run {
    model: Model,
    requests: Vec<Request>,
    /// When the backlog ran out, if it did.
    end_s: f64,
    pub normal_wait_ms: f64,
}

fn exponential(rng: &mut SmallRng) -> f64 {
    -(1.0 - rng.random::<f64>()).ln()
}

impl Model {
    /// Most stalls are short, and a few take milliseconds. While a flood is being taken in,
    /// they are many and long.
    fn stall(&self, until_us: &mut f64, now: f64, rng: &mut SmallRng) {
        let (share, mean_us) = match now / 1e6 - self.flood_s as f64 {
            ..0.0 => (self.stalled_share / 4.0, 300.0),
            since_s if since_s < self.intake_s => (self.stalled_share * 6.0, 1500.0),
            _ => (self.stalled_share, 300.0),
        };
        if share > 0.0 && now >= *until_us && rng.random_bool(share * STEP_US as f64 / mean_us) {
            *until_us = now + mean_us * exponential(rng) * exponential(rng);
        }
    }
}

impl Server {
    /// Returns the reply, how long the request was queued, and when the reply comes.
    fn serve(
        &mut self,
        model: &Model,
        lane: Lane,
        now: f64,
        rng: &mut SmallRng,
    ) -> (Reply, f64, f64) {
        let (second, read_us) = ((now / 1e6) as usize, now.max(self.stalled_until_us));
        let slot_us = self.free_us.max(read_us);
        let is_refused = model.refuses && slot_us - read_us > 10_000.0
            || rng.random_bool((model.stray_refusals)(second));
        if !is_refused {
            self.free_us = slot_us + 1e6 / (model.capacity)(second);
        }
        let begun_us = if model.refuses || is_refused { read_us } else { slot_us };
        let mut latency_us = 1e3 * (model.latency_ms)(second);
        if model.sigma > 0.0 {
            let angle = std::f64::consts::TAU * rng.random::<f64>();
            latency_us *= (model.sigma * (2.0 * exponential(rng)).sqrt() * angle.cos()).exp();
        }
        let bulk_us = if lane == Lane::Bulk { 1e3 * model.bulk_ms } else { 0.0 };
        let reply = if is_refused { Reply::TooMany } else { Reply::Served { is_timed: true } };
        (reply, begun_us - now, begun_us + latency_us + bulk_us + 50.0 * exponential(rng))
    }
}

impl Shard {
    fn receive(&mut self, requests: &[Request], now_us: u64) {
        while let Some(&Reverse((_, at))) = self.answers.peek().filter(|it| it.0.0 <= now_us) {
            self.answers.pop();
            self.unread.push((now_us, at));
            self.is_woken |= !requests[at].departure.reply_may_wait;
        }
    }

    /// Replies to paced requests wait for a tick, and all count as having come with the last.
    fn read(&mut self, requests: &[Request], is_tick: bool, now_us: u64) {
        let last_us = self.unread.last().map_or(now_us, |&(came_us, _)| came_us);
        let is_read =
            |&mut (_, at): &mut (u64, usize)| is_tick || !requests[at].departure.reply_may_wait;
        for (_, at) in self.unread.extract_if(.., is_read) {
            let Request { departure, reply, .. } = requests[at];
            let came_us = if departure.reply_may_wait { last_us } else { now_us };
            self.pacer.note_answer(departure, reply, came_us, now_us);
        }
    }
}

pub fn play(model: Model) -> Run {
    let (rng, mut requests) = (&mut SmallRng::seed_from_u64(model.seed), Vec::<Request>::new());
    let new_shard = |_| Shard { pacer: Pacer::new(1.0 / model.shards as f64), ..Shard::default() };
    let mut shards = Vec::from_iter((0..model.shards).map(new_shard));
    let (mut server, mut normal_steps, mut next_us) = (Server::default(), 0, PerLane([0.0; 3]));
    let shares = [(Lane::Critical, model.critical_share), (Lane::Normal, 0.1)];
    let shares = &shares[..if model.has_critical { 2 } else { 0 }];
    for now_us in (0..END_S as u64 * 1_000_000).step_by(STEP_US as usize) {
        let (second, now) = ((now_us / 1_000_000) as usize, now_us as f64);
        for &(lane, share) in shares {
            while next_us[lane] < now {
                next_us[lane] += exponential(rng) * 1e6 / (share * (model.capacity)(0));
                let shard = &mut shards[rng.random_range(0..model.shards)];
                (shard.waiting[lane], shard.is_woken) = (shard.waiting[lane] + 1, true);
            }
        }
        if now_us == model.flood_s as u64 * 1_000_000 {
            let part = model.backlog / model.shards as u64;
            shards.iter_mut().for_each(|shard| shard.waiting[Lane::Bulk] = part);
        } else if second > model.flood_s && shards.iter().all(|it| it.waiting[Lane::Bulk] == 0) {
            return Run { model, requests, end_s: now / 1e6, normal_wait_ms: 0.0 };
        }
        model.stall(&mut server.stalled_until_us, now, rng);
        let first = rng.random_range(0..model.shards);
        for index in (0..model.shards).map(|at| (first + at) % model.shards) {
            let shard = &mut shards[index];
            normal_steps += shard.waiting[Lane::Normal] * u64::from((2..FLOOD_S).contains(&second));
            model.stall(&mut shard.stalled_until_us, now, rng);
            if now >= server.stalled_until_us {
                shard.receive(&requests, now_us);
            }
            let is_tick = now_us >= shard.tick_us;
            if now < shard.stalled_until_us || !(std::mem::take(&mut shard.is_woken) || is_tick) {
                continue;
            }
            if is_tick {
                shard.tick_us = now_us + TICK_US + rng.random_range(0..2) * STEP_US;
            }
            shard.read(&requests, is_tick, now_us);
            for lane in Lane::ALL {
                while shard.waiting[lane] > 0 && shard.pacer.next_us(lane) <= now_us {
                    shard.waiting[lane] -= 1;
                    let (reply, queued_us, due_us) = server.serve(&model, lane, now, rng);
                    if !rng.random_bool(model.hung_share) {
                        shard.answers.push(Reverse((due_us as u64, requests.len())));
                    }
                    let departure = shard.pacer.note_request(lane, now_us);
                    let queued_ms = queued_us / 1e3;
                    requests.push(Request { second, shard: index, departure, reply, queued_ms });
                }
                if shard.waiting[lane] > 0 {
                    shard.pacer.note_hold(lane);
                }
            }
        }
    }
    let normal_messages = (FLOOD_S - 2) as f64 * 0.1 * (model.capacity)(0);
    let normal_wait_ms = (normal_steps * STEP_US) as f64 / 1e3 / normal_messages;
    Run { model, requests, end_s: END_S as f64, normal_wait_ms }
}

impl Run {
    fn served(&self, seconds: Range<usize>) -> impl Iterator<Item = &Request> {
        self.requests
            .iter()
            .filter(move |it| seconds.contains(&it.second) && it.reply != Reply::TooMany)
    }

    /// Up to the end of the flood.
    pub fn used(&self, seconds: Range<usize>) -> f64 {
        let offered =
            |second| (self.model.capacity)(second) * (self.end_s - second as f64).clamp(0.0, 1.0);
        self.served(seconds.clone()).count() as f64 / seconds.map(offered).sum::<f64>()
    }

    pub fn critical_p99_ms(&self, seconds: Range<usize>) -> f64 {
        let critical = self.served(seconds).filter(|it| it.departure.lane == Lane::Critical);
        let mut waits = Vec::from_iter(critical.map(|it| it.queued_ms));
        waits.sort_by(f64::total_cmp);
        waits[waits.len() * 99 / 100]
    }

    pub fn waiting_share(&self, lane: Lane, seconds: Range<usize>) -> f64 {
        let departures = self.served(seconds).map(|it| it.departure).filter(|it| it.lane == lane);
        let flags = Vec::from_iter(departures.map(|it| f64::from(it.reply_may_wait)));
        flags.iter().sum::<f64>() / flags.len() as f64
    }

    pub fn longest_queue_ms(&self) -> f64 {
        self.requests.iter().map(|it| it.queued_ms).fold(0.0, f64::max)
    }

    /// What the shard with the least got, of an equal share.
    pub fn fairness(&self) -> f64 {
        let of = |shard| self.served(10..END_S).filter(|it| it.shard == shard).count() as f64;
        let counts = Vec::from_iter((0..self.model.shards).map(of));
        counts.iter().copied().fold(f64::MAX, f64::min) * counts.len() as f64
            / counts.iter().sum::<f64>()
    }

    pub fn refused(&self) -> f64 {
        1.0 - self.served(0..END_S).count() as f64 / self.requests.len() as f64
    }

    /// The queue is within 2 ms and three of the provider's service times.
    #[track_caller]
    pub fn assert_paced(&self, seconds: Range<usize>) {
        let most_ms = 2.0 + 3e3 / (self.model.capacity)(seconds.start);
        let (used, p99_ms) = (self.used(seconds.clone()), self.critical_p99_ms(seconds));
        assert!(used >= 0.9 && p99_ms <= most_ms, "{used} used, and p99 is {p99_ms} ms");
    }
}
