//! A shard's slots for one channel, and who gets the next.

use std::collections::VecDeque;

use super::breaker::Breaker;
use super::legs::Legs;
use super::route::RouteId;
use super::throttle::Throttle;
use crate::policy::{ChannelRate, Slots};
use crate::scheduler::LaneScheduler;
use crate::{Lane, PerLane};

/// A channel with requests out and no success for this many sweeps counts as dead, for that lane.
const DEAD_AFTER_SWEEPS: u32 = 3;

pub(super) struct Channel {
    /// A lane's routes that have ready messages take turns, one message each.
    pub turns: PerLane<VecDeque<RouteId>>,
    pub legs: PerLane<Legs>,
    pub batch: usize,
    /// Requests. For the hub, messages.
    pub in_flight: PerLane<usize>,
    pub fruitless_sweeps: PerLane<u32>,
    pub breakers: PerLane<Breaker>,
    pub throttle: Option<Throttle>,
    pub slots: Slots,
    /// Its slots stand for nothing scarce, so each lane has them all.
    is_hub: bool,
    scheduler: LaneScheduler,
}

impl Channel {
    pub fn new(slots: Slots, batch: usize, rate: Option<ChannelRate>) -> Channel {
        Channel {
            turns: PerLane::default(),
            legs: PerLane::default(),
            batch,
            in_flight: PerLane::default(),
            fruitless_sweeps: PerLane::default(),
            breakers: PerLane::default(),
            throttle: rate.map(Throttle::new),
            slots,
            is_hub: false,
            scheduler: LaneScheduler::default(),
        }
    }

    pub fn hub(slots: Slots) -> Channel {
        Channel { is_hub: true, ..Channel::new(slots, 1, None) }
    }

    fn has_work(&self, lane: Lane) -> bool {
        !self.turns[lane].is_empty() || self.legs[lane].len() > 0
    }

    pub fn next_lane(&mut self) -> Option<Lane> {
        self.scheduler.next(self.sendable())
    }

    /// The lanes that have something to send, a slot for it, and leave to.
    pub fn sendable(&self) -> PerLane<bool> {
        let shared = self.in_flight[Lane::Normal] + self.in_flight[Lane::Bulk];
        let Slots { total, reserved } = self.slots;
        let has_slot = |lane| match lane {
            _ if self.is_hub => self.in_flight[lane] < total,
            _ if shared + self.in_flight[Lane::Critical] >= total => false,
            _ => lane == Lane::Critical || shared < total - reserved,
        };
        PerLane::from_fn(|lane| {
            self.has_work(lane)
                && has_slot(lane)
                && self.breakers[lane].paused_until_us.is_none()
                && !self.is_throttled(lane)
        })
    }

    pub fn note_request(&mut self, lane: Lane, now_us: u64) {
        self.in_flight[lane] += 1;
        self.breakers[lane].note_request(lane, now_us);
        if let Some(throttle) = &mut self.throttle {
            throttle.spend(lane);
        }
    }

    pub fn note_sweep(&mut self) {
        for lane in Lane::ALL {
            // A lane with no request out may be waiting for slots that another's requests hold.
            let is_waiting = self.in_flight[lane] > 0
                || self.has_work(lane) && self.in_flight != PerLane::default();
            let sweeps = &mut self.fruitless_sweeps[lane];
            *sweeps = if is_waiting { sweeps.saturating_add(1) } else { 0 };
        }
    }

    pub fn end_pauses(&mut self, now_us: u64) {
        for breaker in &mut self.breakers.0 {
            breaker.paused_until_us.take_if(|until_us| *until_us <= now_us);
        }
    }

    pub fn is_dead(&self, lane: Lane) -> bool {
        self.fruitless_sweeps[lane] >= DEAD_AFTER_SWEEPS || self.breakers[lane].is_tripped()
    }

    pub fn is_throttled(&self, lane: Lane) -> bool {
        self.throttle.as_ref().is_some_and(|throttle| !throttle.allows(lane))
    }
}
