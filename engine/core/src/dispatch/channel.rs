//! A shard's queues and slots for one channel.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use super::held::{Handle, Hold, Tally};
use super::partition::ShelfKey;
use crate::journal::ParcelId;
use crate::limits::Bounds;
use crate::policy::Slots;
use crate::scheduler::LaneScheduler;
use crate::{Lane, PerLane};

/// A channel with requests out and no success for this many sweeps counts as dead.
const DEAD_AFTER_SWEEPS: u32 = 3;
const WIDEST_WINDOW: usize = 65_536;

pub(super) struct Channel {
    pub routes: PerLane<Route>,
    pub batch: usize,
    pub in_flight: PerLane<usize>,
    pub fruitless_sweeps: u32,
    slots: Slots,
    scheduler: LaneScheduler,
}

/// The messages of one lane that are bound for one channel.
pub(super) struct Route {
    /// Free to leave, oldest ticket first. A message that had to wait for its user's previous one,
    /// or for a commit, so keeps its place in line.
    pub ready: BinaryHeap<Reverse<(u64, Handle)>>,
    /// Shelves that want their next parcel.
    pub hungry: VecDeque<(u32, ShelfKey)>,
    /// Committed parcels of retries, by due time and partition.
    pub due: BTreeSet<(i64, u32, ParcelId)>,
    pub fetches: usize,
    /// Shelves and retries take turns to fetch.
    pub retries_fetch_next: bool,
    /// How many partitions are parking this route's messages.
    pub channel_shelves: usize,
    pub user_shelves: usize,
    tallies: [Tally; 4],
    limit: Tally,
}

impl Channel {
    pub fn new(slots: Slots, batch: usize, bounds: &Bounds) -> Channel {
        // Enough to fill every slot, and as much again in reserve.
        let count = (2 * slots.total * batch).clamp(bounds.window, WIDEST_WINDOW);
        let route = |_| Route {
            ready: BinaryHeap::new(),
            hungry: VecDeque::new(),
            due: BTreeSet::new(),
            fetches: 0,
            retries_fetch_next: false,
            channel_shelves: 0,
            user_shelves: 0,
            tallies: Default::default(),
            limit: Tally { count, bytes: bounds.window_bytes },
        };
        Channel {
            routes: PerLane::from_fn(route),
            batch,
            in_flight: PerLane::default(),
            fruitless_sweeps: 0,
            slots,
            scheduler: LaneScheduler::default(),
        }
    }

    pub fn next_lane(&mut self) -> Option<Lane> {
        self.scheduler.next(self.sendable())
    }

    /// The lanes that have both a ready message and a slot for it.
    pub fn sendable(&self) -> PerLane<bool> {
        let shared = self.in_flight[Lane::Normal] + self.in_flight[Lane::Bulk];
        let has_slot = shared + self.in_flight[Lane::Critical] < self.slots.total;
        let has_shared_slot = shared < self.slots.total - self.slots.reserved;
        PerLane::from_fn(|lane| {
            has_slot
                && (lane == Lane::Critical || has_shared_slot)
                && !self.routes[lane].ready.is_empty()
        })
    }

    pub fn note_sweep(&mut self) {
        let is_waiting = self.in_flight != PerLane::default();
        self.fruitless_sweeps =
            if is_waiting { self.fruitless_sweeps.saturating_add(1) } else { 0 };
    }

    pub fn is_dead(&self) -> bool {
        self.fruitless_sweeps >= DEAD_AFTER_SWEEPS
    }
}

impl Route {
    pub fn tally(&mut self, hold: Hold) -> &mut Tally {
        &mut self.tallies[hold as usize]
    }

    pub fn is_full(&self, hold: Hold) -> bool {
        self.tallies[hold as usize].reaches(self.limit)
    }

    pub fn shelf_count(&mut self, key: ShelfKey) -> &mut usize {
        match key {
            ShelfKey::User(_) => &mut self.user_shelves,
            ShelfKey::Channel(..) => &mut self.channel_shelves,
        }
    }

    /// How many messages one parked user brings back at a time. Each user sends only one at once,
    /// so it takes many users, and not a few with long lines, to use the channel's slots.
    pub fn user_share(&self) -> usize {
        (self.limit.count / 2 / self.user_shelves.max(1)).max(2)
    }

    /// Whether the ready messages would run out before an unhurried commit adds more.
    pub fn is_running_low(&self) -> bool {
        self.ready.len() < self.limit.count / 4
    }
}
