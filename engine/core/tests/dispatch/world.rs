//! A dispatcher in virtual time, with a log, a store and channels in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use corelane_core::control::{Controls, Directive};
use corelane_core::dispatch::*;
use corelane_core::fatigue::{Cap, Caps};
use corelane_core::funnel::{Counts, Row, Slice};
use corelane_core::identity::{UserKey, partition_of};
use corelane_core::journal::{SegmentId, decode_segment};
use corelane_core::limits::Bounds;
use corelane_core::policy::{ChannelPolicy, Policy, TenantPolicy};
use corelane_core::state::State;
use corelane_core::{Lane, Now, Outcome, PerLane};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

pub const PARTITIONS: u32 = 2;
/// 2027-01-15T08:00:00Z.
pub const EPOCH_MS: i64 = 1_800_000_000_000;

pub fn policy(channels: &[&str], max_in_flight: usize, batch: usize) -> Policy {
    let channel = |name: &&str| ChannelPolicy::new(name, batch, max_in_flight);
    Policy::new(PARTITIONS, channels.iter().map(channel).collect())
}

pub fn with_cap(policy: Policy, limit: usize, window_ms: i64) -> Policy {
    Policy { caps: Caps(vec![Cap::new("cap", limit, window_ms)]), ..policy }
}

pub fn with_tenants(policy: Policy, rates: &[(&str, Option<u32>)]) -> Policy {
    let tenant = |&(name, rate): &(&str, _)| TenantPolicy {
        name: name.into(),
        lanes: PerLane([true; 3]),
        rate,
    };
    Policy { tenants: rates.iter().map(tenant).collect(), ..policy }
}

/// Small enough that a few hundred messages reach every bound.
pub fn tight_bounds() -> Bounds {
    Bounds {
        window: 24,
        wheel: 24,
        followers: 3,
        segment_messages: 5,
        uncommitted_sends: 8,
        uncommitted_endings: 64,
        journal_bytes: 2000,
        snapshot_step_bytes: 600,
        ..Bounds::default()
    }
}

/// One message in one attempt, as the receiver saw it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub id: String,
    pub user: String,
    pub tenant: String,
    pub is_retraction: bool,
    pub token: String,
    pub json: Bytes,
    pub lane: Lane,
    pub channel: usize,
    pub at_ms: i64,
    pub answer: Answer,
    pub answered_ms: i64,
}

#[derive(Default)]
pub struct Stored {
    pub entries: BTreeMap<u64, Bytes>,
    pub segments: HashMap<SegmentId, Bytes>,
    pub floor: u64,
    pub failures: Vec<Bytes>,
    /// By bucket and sequence.
    pub blocks: BTreeMap<(u8, u64), Bytes>,
    /// By tenant, campaign and lane, each with its generation.
    pub counts: BTreeMap<(String, String, Lane), (u64, Counts)>,
    /// The same counts, by campaign and slice.
    pub slices: BTreeMap<(String, Option<Slice>), Counts>,
}

type Log = Vec<(i64, Provenance, Bytes)>;

enum Event {
    Answered(AttemptId, Verdict),
    Committed(Commit),
    Flushed(Claim, u64, Flush),
    Fetched(Fetch),
    Scanned(Scan),
    Leased(Lease),
    Rerouted(Reroute),
}

/// Gives an attempt's answer, and how many milliseconds it takes.
pub type Receiver = Box<dyn FnMut(&Attempt, i64, &mut SmallRng) -> (Answer, i64)>;

pub struct World {
    pub policy: Policy,
    pub bounds: Bounds,
    pub rng: SmallRng,
    pub receiver: Receiver,
    pub store_is_down: bool,
    pub is_disk_short: PerLane<bool>,
    pub time_ms: i64,
    /// The least time between two turns.
    pub turn_ms: i64,
    pub producer_skew_ms: i64,
    /// How far the wall clock has been stepped.
    pub clock_step_ms: i64,
    pub stored_messages: usize,
    pub replies: Vec<Reply>,
    pub controls: Controls,
    /// For each budget, when its rate is next free.
    rates_free_ms: HashMap<Budget, i64>,
    pub stores: Vec<Stored>,
    pub seen: Vec<Seen>,
    pub endings: Vec<(String, Outcome)>,
    pub dead: Vec<String>,
    pub most_held: usize,
    pub most_segments: usize,
    logs: HashMap<(Lane, u32), Log>,
    positions: HashMap<(Lane, u32), usize>,
    dispatcher: Option<Dispatcher>,
    events: Vec<(i64, Event)>,
    released: u32,
}

impl World {
    pub fn new(policy: Policy, bounds: Bounds, seed: u64) -> World {
        let mut world = World {
            policy,
            bounds,
            rng: SmallRng::seed_from_u64(seed),
            receiver: Box::new(|_, _, _| (Answer::Delivered, 1)),
            store_is_down: false,
            is_disk_short: PerLane::default(),
            time_ms: 0,
            turn_ms: 0,
            producer_skew_ms: 0,
            clock_step_ms: 0,
            stored_messages: 0,
            replies: Vec::new(),
            controls: Controls::default(),
            rates_free_ms: HashMap::new(),
            stores: (0..PARTITIONS).map(|_| Stored::default()).collect(),
            seen: Vec::new(),
            endings: Vec::new(),
            dead: Vec::new(),
            most_held: 0,
            most_segments: 0,
            logs: HashMap::new(),
            positions: HashMap::new(),
            dispatcher: None,
            events: Vec::new(),
            released: 0,
        };
        world.start();
        world
    }

    pub fn now(&self) -> Now {
        Now {
            wall_ms: EPOCH_MS + self.time_ms + self.clock_step_ms,
            steady_us: self.time_ms as u64 * 1000,
        }
    }

    pub fn send(&mut self, lane: Lane, message: Value) {
        let partition = partition_of(message["user"].as_str().unwrap(), PARTITIONS);
        self.produce(lane, partition, &message.to_string());
    }

    pub fn produce(&mut self, lane: Lane, partition: u32, payload: &str) {
        self.write_as(Provenance::Producer, lane, partition, payload);
    }

    pub fn write_as(&mut self, writer: Provenance, lane: Lane, partition: u32, payload: &str) {
        let time_ms = self.now().wall_ms + self.producer_skew_ms;
        let record = (time_ms, writer, payload.to_owned().into());
        self.logs.entry((lane, partition)).or_default().push(record);
    }

    pub fn backlogs(&self) -> BTreeMap<u32, PerLane<corelane_core::dispatch::Backlog>> {
        self.dispatcher.as_ref().unwrap().backlogs(0, self.now())
    }

    /// When the dispatcher wants its next turn.
    pub fn deadline_ms(&self) -> Option<i64> {
        self.dispatcher.as_ref().unwrap().next_deadline_us().map(|us| us.div_ceil(1000) as i64)
    }

    pub fn direct(&mut self, directive: Directive) {
        let now = self.now();
        self.controls.apply(directive.clone());
        self.dispatcher.as_mut().unwrap().handle_directive(directive, now);
    }

    pub fn wind_down(&mut self) {
        (0..PARTITIONS).for_each(|number| self.dispatcher.as_mut().unwrap().wind_down(number));
    }

    pub fn reload(&mut self, policy: Policy) {
        let policy = self.policy.reloaded(&policy);
        self.dispatcher.as_mut().unwrap().handle_policy(Arc::new(policy.clone()));
        self.policy = policy;
    }

    pub fn keep_session_for(&mut self, duration_ms: i64) {
        let until_us = (self.time_ms + duration_ms) as u64 * 1000;
        self.dispatcher.as_mut().unwrap().handle_session(until_us);
    }

    pub fn report_log_ends(&mut self) {
        let now = self.now();
        for number in 0..PARTITIONS {
            let ends = self.log_ends(number);
            self.dispatcher.as_mut().unwrap().handle_log_ends(number, ends, now);
        }
    }

    pub fn log_ends(&self, partition: u32) -> PerLane<u64> {
        PerLane::from_fn(|lane| self.logs.get(&(lane, partition)).map_or(0, |log| log.len() as u64))
    }

    /// What the next owner of a partition would start with.
    pub fn stored_state(&self, partition: u32) -> State {
        let mut state = State::new(&self.policy);
        self.stores[partition as usize]
            .entries
            .values()
            .for_each(|entry| state.replay(entry).unwrap());
        state
    }

    /// Runs until the reply has come.
    pub fn ask(&mut self, user: &str, request: Request) -> Reply {
        self.ask_owner(UserKey::new(user, PARTITIONS), request)
    }

    pub fn ask_partition(&mut self, partition: u32, request: Request) -> Reply {
        self.ask_owner(UserKey::of_partition(partition), request)
    }

    fn ask_owner(&mut self, key: UserKey, request: Request) -> Reply {
        let now = self.now();
        self.dispatcher.as_mut().unwrap().handle_request(0, key, request, now);
        self.run_while(|world| world.replies.is_empty(), i64::MAX);
        self.replies.pop().unwrap()
    }

    /// Ends the process and starts it again. A write in flight may or may not have landed.
    pub fn crash(&mut self) {
        for (_, event) in std::mem::take(&mut self.events) {
            match event {
                Event::Committed(commit) if !self.store_is_down && self.rng.random() => {
                    self.write(&commit)
                }
                Event::Flushed(claim, sequence, flush) if self.rng.random() => {
                    self.file(claim, sequence, flush)
                }
                Event::Rerouted(reroute) if self.rng.random() => self.copy(&reroute),
                _ => {}
            }
        }
        self.start();
    }

    pub fn restart_cleanly(&mut self) {
        let now = self.now();
        (0..PARTITIONS).for_each(|number| self.dispatcher.as_mut().unwrap().release(number, now));
        self.run_while(|world| world.released < PARTITIONS, i64::MAX);
        self.events.clear();
        self.start();
    }

    fn start(&mut self) {
        let (shard_id, now) = (ShardId { shard: 0, shards: 1 }, self.now());
        let policy = Arc::new(self.policy.clone());
        let mut dispatcher = Dispatcher::new(
            policy,
            self.controls.clone(),
            self.bounds,
            shard_id,
            self.rng.random(),
            now,
        );
        for (partition, store) in (0..).zip(&mut self.stores) {
            let mut state = State::new(&self.policy);
            store.entries.values().for_each(|entry| state.replay(entry).unwrap());
            let sequence = store.entries.last_key_value().map_or(0, |(last, _)| last + 1);
            store.entries.insert(sequence, Bytes::new());
            for (lane, progress) in
                dispatcher.adopt(Claim { partition, sequence }, state, now).iter()
            {
                self.positions.insert((lane, partition), progress.resume_offset as usize);
            }
        }
        (self.dispatcher, self.released) = (Some(dispatcher), 0);
    }

    pub fn run_for(&mut self, duration_ms: i64) {
        self.run_while(|_| true, self.time_ms + duration_ms);
    }

    /// Runs until the dispatcher asks for no further turn.
    pub fn run_to_rest(&mut self) {
        self.run_while(|_| true, i64::MAX);
        let stats = self.dispatcher.as_ref().unwrap().stats(self.now());
        assert_eq!((stats.held_messages, stats.segments), (0, 0));
    }

    fn run_while(&mut self, goes_on: impl Fn(&World) -> bool, end_ms: i64) {
        for _ in 0..5_000_000 {
            let next_ms = self.turn();
            if !goes_on(self) || next_ms.is_none() && end_ms == i64::MAX {
                return;
            }
            match next_ms.filter(|&next_ms| next_ms < end_ms) {
                Some(next_ms) => self.time_ms = next_ms.max(self.time_ms + self.turn_ms),
                None => return self.time_ms = end_ms,
            }
        }
        panic!("the dispatcher never came to rest");
    }

    /// Returns the time of the next turn.
    fn turn(&mut self) -> Option<i64> {
        let mut dispatcher = self.dispatcher.take().unwrap();
        self.feed_results(&mut dispatcher);
        dispatcher.handle_disk(self.is_disk_short);
        dispatcher.handle_timeout(self.now());
        let has_read = self.feed_records(&mut dispatcher);
        dispatcher.walk_campaigns(8, self.now());
        self.take_work(&mut dispatcher);

        let stats = dispatcher.stats(self.now());
        self.most_held = self.most_held.max(stats.held_messages);
        self.most_segments = self.most_segments.max(stats.segments);
        let can_read = self
            .logs
            .iter()
            .any(|(key, log)| self.positions[key] < log.len() && dispatcher.wants(key.0));
        self.dispatcher = Some(dispatcher);
        let events = self.events.iter().filter(|(_, event)| !self.is_stuck(event));
        let again = (has_read || can_read).then_some(0);
        events.map(|&(at_ms, _)| at_ms).chain(self.deadline_ms()).chain(again).min()
    }

    fn is_stuck(&self, event: &Event) -> bool {
        self.store_is_down
            && matches!(
                event,
                Event::Committed(_) | Event::Flushed(..) | Event::Fetched(_) | Event::Scanned(_)
            )
    }

    fn feed_results(&mut self, dispatcher: &mut Dispatcher) {
        let now = self.now();
        for (at_ms, event) in std::mem::take(&mut self.events) {
            match event {
                _ if at_ms > self.time_ms || self.is_stuck(&event) => {
                    self.events.push((at_ms, event))
                }
                Event::Answered(id, answer) => dispatcher.handle_answer(id, answer, now),
                Event::Committed(commit) => {
                    self.write(&commit);
                    dispatcher.handle_committed(commit.claim, now);
                    let flushed = commit
                        .flush
                        .map(|flush| Event::Flushed(commit.claim, commit.sequence, flush));
                    self.events.extend(
                        flushed
                            .map(|flushed| (self.time_ms + self.rng.random_range(1..30), flushed)),
                    );
                }
                Event::Flushed(claim, sequence, flush) => {
                    self.file(claim, sequence, flush);
                    dispatcher.handle_flushed(claim, now);
                }
                Event::Scanned(scan @ Scan { claim, bucket, before }) => {
                    let blocks = self.stores[claim.partition as usize]
                        .blocks
                        .range((bucket, 0)..(bucket, before));
                    let blocks: Vec<_> =
                        blocks.rev().take(2).map(|(key, block)| (key.1, block.clone())).collect();
                    dispatcher.handle_scanned(scan, &blocks, now).unwrap();
                }
                Event::Leased(lease) => dispatcher.handle_leased(lease),
                Event::Fetched(fetch) => {
                    let segment =
                        &self.stores[fetch.claim.partition as usize].segments[&fetch.segment];
                    dispatcher.handle_fetched(fetch, decode_segment(segment).unwrap(), now);
                }
                Event::Rerouted(reroute) => {
                    self.copy(&reroute);
                    dispatcher.handle_rerouted(&reroute, now);
                }
            }
        }
    }

    fn feed_records(&mut self, dispatcher: &mut Dispatcher) -> bool {
        let (now, mut has_read) = (self.now(), false);
        dispatcher.handle_records(now, |batch| {
            for (lane, partition) in
                (0..4 * PARTITIONS).flat_map(|n| Lane::ALL.map(|l| (l, n % PARTITIONS)))
            {
                let position = self.positions.get_mut(&(lane, partition)).unwrap();
                let next = self.logs.get(&(lane, partition)).and_then(|log| log.get(*position));
                if let Some(&(time_ms, provenance, ref payload)) =
                    next.filter(|_| batch.wants(lane))
                {
                    let offset = *position as u64;
                    let record = Record { lane, partition, offset, time_ms, provenance, payload };
                    batch.push(record);
                    (*position, has_read) = (*position + 1, true);
                }
            }
        });
        has_read
    }

    fn take_work(&mut self, dispatcher: &mut Dispatcher) {
        let (now, time_ms) = (self.now(), self.time_ms);
        while let Some(attempt) = dispatcher.poll_attempt(now) {
            let (answer, takes_ms) = (self.receiver)(&attempt, time_ms, &mut self.rng);
            let Attempt { lane, channel, .. } = attempt;
            let answered_ms = time_ms + takes_ms;
            for delivery in &attempt.deliveries {
                let (id, user) = (field(&delivery.body, "id"), field(&delivery.body, "user"));
                self.seen.push(Seen {
                    id,
                    user,
                    tenant: field(&delivery.body, "tenant"),
                    is_retraction: field(&delivery.body, "type") == "retraction",
                    token: delivery.token().into(),
                    json: delivery.json(),
                    lane,
                    channel,
                    at_ms: time_ms,
                    answer,
                    answered_ms,
                });
            }
            let blame = match answer {
                Answer::Refused { status: 410 }
                    if self.policy.channels[channel].provider.is_some() =>
                {
                    Blame::Token { dead_since_ms: now.wall_ms }
                }
                Answer::Failed { status: None | Some(503), retry_after_ms: pause_ms } => {
                    Blame::Channel { pause_ms }
                }
                _ => Blame::Request,
            };
            let verdict = Verdict { blame, ..answer.into() };
            self.events.push((answered_ms, Event::Answered(attempt.id, verdict)));
        }
        while let Some(fetch) = dispatcher.poll_fetch(now) {
            self.events.push((time_ms + self.rng.random_range(1..5), Event::Fetched(fetch)));
        }
        while let Some(scan) = dispatcher.poll_scan(now) {
            self.events.push((time_ms + 1, Event::Scanned(scan)));
        }
        while let Some(lease) = dispatcher.poll_lease() {
            let free_ms = self.rates_free_ms.entry(lease.budget).or_default();
            let start_ms = time_ms.max(*free_ms);
            *free_ms = start_ms + i64::from((lease.tokens * 1000).div_ceil(lease.rate));
            self.events.push((start_ms, Event::Leased(lease)));
        }
        while let Some(commit) = dispatcher.poll_commit(now) {
            self.events.push((time_ms + self.rng.random_range(1..10), Event::Committed(commit)));
        }
        while let Some(reroute) = dispatcher.poll_reroute() {
            self.events.push((time_ms + 2, Event::Rerouted(reroute)));
        }
        while let Some(ending) = dispatcher.poll_ending() {
            if ending.stored.as_ref().is_none_or(|stored| stored.is_message()) {
                let id = ending.stored.map(|stored| stored.label().id.to_owned());
                self.endings.push((id.unwrap_or_default(), ending.outcome));
            }
        }
        self.replies.extend(std::iter::from_fn(|| dispatcher.poll_reply()).map(|(_, reply)| reply));
        self.released += std::iter::from_fn(|| dispatcher.poll_released()).count() as u32;
    }

    fn write(&mut self, commit: &Commit) {
        let store = &mut self.stores[commit.claim.partition as usize];
        let stored_messages =
            commit.segments.iter().map(|(_, segment)| decode_segment(segment).unwrap().len());
        self.stored_messages += stored_messages.sum::<usize>();
        store.failures.extend(commit.failures.iter().map(|record| record.bytes.clone()));
        store.segments.extend(commit.segments.iter().cloned());
        assert!(store.entries.insert(commit.sequence, commit.entry.clone()).is_none());
        commit.released.iter().for_each(|id| assert!(store.segments.remove(id).is_some()));
        store.floor = commit.floor.unwrap_or(store.floor);
        store.entries = store.entries.split_off(&store.floor);
    }

    fn file(&mut self, claim: Claim, sequence: u64, flush: Flush) {
        let store = &mut self.stores[claim.partition as usize];
        store
            .blocks
            .extend(flush.blocks.into_iter().map(|(bucket, block)| ((bucket, sequence), block)));
        let Some(posting) = flush.counts else { return };
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for Row { tenant, campaign, lane, slice, counts } in posting.rows {
            by_key.entry((tenant, campaign, lane)).or_default().push((slice, counts));
        }
        for (key, rows) in by_key {
            let (generation, sum) = store.counts.entry(key.clone()).or_default();
            if *generation < posting.generation {
                *generation = posting.generation;
                for (slice, counts) in rows {
                    *sum += counts;
                    *store.slices.entry((key.1.clone(), slice)).or_default() += counts;
                }
            }
        }
    }

    fn copy(&mut self, reroute: &Reroute) {
        match &reroute.to {
            Destination::Dead(reason) => self.dead.push(reason.to_string()),
            Destination::Users { .. } => panic!("the runtime fans out"),
            Destination::Partition { partition, .. } => {
                let record = (reroute.time_ms, Provenance::Node, reroute.payload.clone());
                self.logs.entry((reroute.lane, *partition)).or_default().push(record);
            }
        }
    }

    pub fn delivered(&self) -> Vec<&str> {
        let delivered =
            self.seen.iter().filter(|seen| seen.answer == Answer::Delivered && !seen.is_retraction);
        delivered.map(|seen| seen.id.as_str()).collect()
    }

    pub fn ended_as(&self, outcome: Outcome) -> Vec<&str> {
        self.endings.iter().filter(|ending| ending.1 == outcome).map(|ending| &*ending.0).collect()
    }
}

pub fn field(body: &[u8], name: &str) -> String {
    let fields: Value = serde_json::from_slice(body).unwrap_or_default();
    fields[name].as_str().unwrap_or_default().to_owned()
}
