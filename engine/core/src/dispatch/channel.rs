//! A shard's slots for one channel, and who gets the next.

use std::collections::VecDeque;

use super::route::RouteId;
use crate::policy::Slots;
use crate::scheduler::LaneScheduler;
use crate::{Lane, PerLane};

/// A channel with requests out and no success for this many sweeps counts as dead.
const DEAD_AFTER_SWEEPS: u32 = 3;

pub(super) struct Channel {
    /// A lane's routes that have ready messages take turns, one message each.
    pub turns: PerLane<VecDeque<RouteId>>,
    pub batch: usize,
    pub in_flight: PerLane<usize>,
    pub fruitless_sweeps: u32,
    slots: Slots,
    scheduler: LaneScheduler,
}

impl Channel {
    pub fn new(slots: Slots, batch: usize) -> Channel {
        Channel {
            turns: PerLane::default(),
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
            has_slot && (lane == Lane::Critical || has_shared_slot) && !self.turns[lane].is_empty()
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
