//! One shard's logic, from a log record to its ending.
//!
//! ```text
//! record ─► screen ─► gate ─► reserve ─► ready ─► attempt ─► answer ─► ending
//!             │        ▲                   ▲                    │
//!             └► shelf ┘                   └── wheel or store ◄─┘
//! ```
//! Each stage is a module with its own `impl Dispatcher`.

mod answer;
mod channel;
mod commit;
mod end;
mod events;
mod held;
mod ownership;
mod parcels;
mod partition;
mod screen;
mod send;
mod shelves;

use std::collections::VecDeque;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use slotmap::SlotMap;

use self::channel::{Channel, Route};
use self::commit::Committer;
pub use self::events::*;
use self::held::{Handle, Held, Hold, Tally};
use self::partition::Partitions;
use self::send::Flight;
use crate::limits::Bounds;
use crate::policy::Policy;
use crate::wheel::Wheel;
use crate::{Lane, Now, PerLane};

/// How often waiting messages are looked over, to be moved to the store or fetched from it.
const SWEEP_INTERVAL_US: u64 = 250_000;
/// The most retries that one `handle_timeout` takes off the wheel.
const WHEEL_BUDGET: usize = 256;

/// The state machine of one shard.
///
/// The runtime drives it in turns:
/// 1. Feed in results: `handle_answer`, `handle_committed`, `handle_fetched`, `handle_rerouted`,
///    and the changes of ownership `adopt`, `release` and `abandon`.
/// 2. Call `handle_timeout`.
/// 3. Feed `handle_record` while `wants` the lane.
/// 4. Take work from each `poll_*`, and answer every attempt, commit, fetch and reroute once.
/// 5. Sleep until `next_deadline_us`, or until there is more to feed.
///
/// Each call does a bounded amount of work.
pub struct Dispatcher {
    policy: Arc<Policy>,
    bounds: Bounds,
    rng: SmallRng,
    partitions: Partitions,
    messages: SlotMap<Handle, Held>,
    channels: Vec<Channel>,
    next_channel: usize,
    next_ticket: u64,
    flights: SlotMap<AttemptId, Flight>,
    wheel: Wheel<Handle>,
    next_sweep_us: u64,
    committer: Committer,
    rerouting: PerLane<Tally>,
    reroutes: VecDeque<Reroute>,
    endings: VecDeque<Ending>,
    releasing: Vec<u32>,
    scratch: Vec<u8>,
}

/// Which of a node's shards this is.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    pub shard: usize,
    pub shards: usize,
}

impl Dispatcher {
    pub fn new(policy: Arc<Policy>, bounds: Bounds, seat: Seat, seed: u64, now: Now) -> Self {
        let channels = policy.channels.iter().map(|channel| {
            Channel::new(channel.slots(seat.shard, seat.shards), channel.batch, &bounds)
        });
        Dispatcher {
            channels: channels.collect(),
            partitions: Partitions::new(policy.partitions),
            policy,
            bounds,
            rng: SmallRng::seed_from_u64(seed),
            messages: SlotMap::with_key(),
            next_channel: 0,
            next_ticket: 0,
            flights: SlotMap::with_key(),
            wheel: Wheel::new(now.steady_us / 1000),
            next_sweep_us: now.steady_us,
            committer: Committer::default(),
            rerouting: PerLane::default(),
            reroutes: VecDeque::new(),
            endings: VecDeque::new(),
            releasing: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub fn handle_timeout(&mut self, now: Now) {
        for _ in 0..WHEEL_BUDGET {
            let Some(handle) = self.wheel.pop(now.steady_us / 1000) else { break };
            let Some(held) = self.messages.get(handle) else { continue };
            if held.hold == Hold::OnWheel {
                self.rehold(handle, Hold::Returned);
            }
            self.messages[handle].ticket = self.take_ticket();
            self.make_ready(handle);
        }
        if now.steady_us >= self.next_sweep_us {
            self.next_sweep_us = now.steady_us + SWEEP_INTERVAL_US;
            self.channels.iter_mut().for_each(Channel::note_sweep);
            let owned: Vec<_> = self.partitions.iter().map(|p| p.claim.partition).collect();
            for partition in owned {
                self.sweep_shelves(partition, now);
                Lane::ALL.into_iter().for_each(|lane| self.store_retries(partition, lane, now));
            }
        }
    }

    /// When the next turn is needed, on the steady clock. It may be in the past.
    pub fn next_deadline_us(&self) -> Option<u64> {
        if self.channels.iter().any(|channel| channel.sendable().0.contains(&true)) {
            return Some(0);
        }
        let has_waiting = !self.messages.is_empty()
            || self.partitions.iter().any(|partition| !partition.state.base.parcels.is_empty());
        let sweep = has_waiting.then_some(self.next_sweep_us);
        let retry = self.wheel.next_deadline_ms().map(|deadline_ms| deadline_ms * 1000);
        [sweep, retry, self.committer.deadline_us()].into_iter().flatten().min()
    }

    pub fn poll_ending(&mut self) -> Option<Ending> {
        self.endings.pop_front()
    }

    pub fn census(&self, now: Now) -> Census {
        let mut census = Census {
            held_messages: self.messages.len(),
            dedup_window_s: self.policy.dedup_window_s,
            ..Census::default()
        };
        for partition in self.partitions.iter() {
            let state = &partition.state;
            census.parcels += state.base.parcels.len();
            census.users += state.fatigue.users();
            census.ids += state.dedup.ids();
            census.dedup_window_s =
                census.dedup_window_s.min(state.dedup.window_s(seconds(now.wall_ms)));
        }
        census
    }

    fn take_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    fn route(&mut self, channel: usize, lane: Lane) -> &mut Route {
        &mut self.channels[channel].routes[lane]
    }

    fn hold(&mut self, held: Held) -> Handle {
        *self.route(held.channel, held.lane).tally(held.hold) += Tally::one(held.letter.body.len());
        self.messages.insert(held)
    }

    fn rehold(&mut self, handle: Handle, hold: Hold) {
        let held = &mut self.messages[handle];
        let route = &mut self.channels[held.channel].routes[held.lane];
        let size = Tally::one(held.letter.body.len());
        *route.tally(held.hold) -= size;
        *route.tally(hold) += size;
        held.hold = hold;
    }

    fn unhold(&mut self, handle: Handle) -> Held {
        let held = self.messages.remove(handle).expect("the caller has a live handle");
        *self.route(held.channel, held.lane).tally(held.hold) -= Tally::one(held.letter.body.len());
        held
    }
}

fn seconds(time_ms: i64) -> u32 {
    (time_ms / 1000).clamp(0, u32::MAX.into()) as u32
}
