//! A shard's slots for one channel, and which lane gets the next.

use std::collections::VecDeque;

use super::device_sends::DeviceSends;
use super::pacer::{Departure, Pacer, Reply};
use super::ramp::Ramp;
use super::tokens::Tokens;
use crate::dispatch::events::{Answer, Blame, Limit, Pace, Verdict};
use crate::dispatch::routes::RouteId;
use crate::limits::TICK_US;
use crate::policy::{ChannelPolicy, Slots};
use crate::scheduler::LaneScheduler;
use crate::{Lane, PerLane};

const SILENT_AFTER_SWEEPS: u32 = 3;
/// However small its window is, so many requests' messages may be made ready for a channel.
const LEAST_LINE: usize = 128;

pub struct Channel {
    /// A lane's routes that have ready messages take turns, one message each.
    pub(super) turns: PerLane<VecDeque<RouteId>>,
    pub(super) device_sends: PerLane<DeviceSends>,
    /// Of the shared part of its rate, and of the part that is reserved for `critical`.
    pub(super) tokens: Option<[Tokens; 2]>,
    /// For `normal` and `bulk`.
    ramp: Option<Ramp>,
    /// Of an adaptive channel. It is made with the first work, once the shard has its partitions.
    pacer: Option<Pacer>,
    is_adaptive: bool,
    batch: usize,
    slots: Slots,
    /// Requests. For the fan-out, messages.
    in_flight: PerLane<usize>,
    fruitless_sweeps: PerLane<u32>,
    /// Its slots stand for nothing scarce, so each lane has them all.
    is_fan_out: bool,
    /// Those of the fan-out's slots that `normal` or `bulk` may use now.
    pub(super) paced_slots: usize,
    lanes: LaneScheduler,
}

impl Channel {
    /// The fan-out has no policy.
    pub fn new(slots: Slots, policy: Option<&ChannelPolicy>) -> Channel {
        Channel {
            turns: PerLane::default(),
            device_sends: PerLane::default(),
            tokens: policy
                .and_then(|it| it.rate)
                .map(|it| [it.shared, it.reserved].map(Tokens::new)),
            ramp: policy.and_then(ChannelPolicy::ramp_slope).map(Ramp::new),
            pacer: None,
            is_adaptive: policy.is_some_and(|it| it.is_adaptive),
            batch: policy.map_or(1, |it| it.batch),
            slots,
            in_flight: PerLane::default(),
            fruitless_sweeps: PerLane::default(),
            is_fan_out: policy.is_none(),
            paced_slots: slots.total,
            lanes: LaneScheduler::default(),
        }
    }

    fn has_work(&self, lane: Lane) -> bool {
        !self.turns[lane].is_empty() || self.device_sends[lane].len() > 0
    }

    /// `share` gives the part of the deployment's partitions that this shard serves.
    pub fn next_lane(&mut self, share: impl FnOnce() -> f64, now_us: u64) -> Option<Lane> {
        let mut lanes = self.sendable();
        if self.is_adaptive && lanes.0.contains(&true) {
            let pacer = self.pacer.get_or_insert_with(|| Pacer::new(share()));
            for lane in [Lane::Normal, Lane::Bulk] {
                if lanes[lane] && pacer.next_us(lane) > now_us {
                    pacer.note_hold(lane);
                    lanes[lane] = false;
                }
            }
        }
        self.lanes.next(lanes)
    }

    /// The lanes that have something to send, a slot for it, and leave to. They may have to await the pacer.
    pub fn sendable(&self) -> PerLane<bool> {
        PerLane::from_fn(|lane| {
            self.has_work(lane) && self.has_slot(lane) && !self.is_throttled(lane)
        })
    }

    fn has_slot(&self, lane: Lane) -> bool {
        let shared = self.in_flight[Lane::Normal] + self.in_flight[Lane::Bulk];
        let Slots { total, reserved } = self.slots;
        match lane {
            Lane::Critical if self.is_fan_out => self.in_flight[lane] < total,
            _ if self.is_fan_out => self.in_flight[lane] < self.paced_slots,
            _ if shared + self.in_flight[Lane::Critical] >= total => false,
            Lane::Critical => true,
            _ if shared < total - reserved => true,
            // Hung `bulk` requests may hold all the shared slots.
            Lane::Normal => self.in_flight[lane] < reserved / 2,
            Lane::Bulk => false,
        }
    }

    /// When a lane can next send, if that is a matter of time.
    pub fn deadline_us(&self, now_us: u64) -> Option<u64> {
        let sendable = self.sendable();
        let paced = Lane::ALL.into_iter().filter(|&lane| sendable[lane]).map(|lane| {
            let next_us = self.pacer.as_ref().map_or(0, |pacer| pacer.next_us(lane));
            if next_us <= now_us { 0 } else { next_us.max(now_us + TICK_US) }
        });
        let is_awaited = self.has_work(Lane::Normal) || self.has_work(Lane::Bulk);
        paced.chain(self.ramp.as_ref().filter(|_| is_awaited).map(Ramp::next_tick_us)).min()
    }

    pub fn pace(&self) -> Pace {
        let waiting = [Lane::Bulk, Lane::Normal].into_iter().find(|&lane| self.has_work(lane));
        let limit = waiting.and_then(|lane| match lane {
            _ if self.is_throttled(lane) => Some(Limit::Rate),
            _ if !self.has_slot(lane) => Some(Limit::Ceiling),
            _ => self.pacer.as_ref().filter(|it| it.is_holding()).map(|_| Limit::Provider),
        });
        let fixed = Pace { window: self.slots.total as u64, limit, ..Pace::default() };
        self.pacer.as_ref().map_or(fixed, |pacer| Pace {
            window: pacer.window().min(fixed.window),
            rate: pacer.rate() as u64,
            round_trip_us: pacer.base_round_trip_us().unwrap_or(0.0) as u64,
            limit,
        })
    }

    /// How many messages of `normal` or `bulk` keep it busy.
    pub fn messages_when_busy(&self) -> usize {
        let window = self.pacer.as_ref().map_or(0, |it| it.window() as usize).max(LEAST_LINE);
        self.batch * if self.is_adaptive { window.min(self.slots.total) } else { self.slots.total }
    }

    pub fn start_request(&mut self, lane: Lane, now_us: u64) -> Option<Departure> {
        self.in_flight[lane] += 1;
        if let Some(ramp) = self.ramp.as_mut().filter(|_| lane != Lane::Critical) {
            ramp.spend();
        }
        if let Some([shared, reserved]) = &mut self.tokens {
            if lane == Lane::Critical && reserved.count() > 0 { reserved } else { shared }.spend();
        }
        self.pacer.as_mut().map(|pacer| pacer.note_request(lane, now_us))
    }

    pub fn end_request(&mut self, lane: Lane, is_answered: bool) {
        self.in_flight[lane] -= 1;
        if is_answered {
            self.fruitless_sweeps[lane] = 0;
        }
    }

    pub fn time_answer(&mut self, departure: Departure, verdict: &Verdict, now_us: u64) {
        let reply = match (verdict.answer, verdict.blame) {
            (Answer::Delivered, _) => {
                Reply::Served { is_timed: self.batch == 1 || !departure.is_critical() }
            }
            // It may have been turned down before any queue.
            (Answer::Refused { .. }, _) => Reply::Served { is_timed: false },
            (Answer::Failed { status: Some(429), .. }, Blame::Channel { .. }) => Reply::TooMany,
            _ => Reply::Failed,
        };
        let came_us = now_us.saturating_sub(verdict.unread.as_micros() as u64);
        self.pacer.iter_mut().for_each(|it| it.note_answer(departure, reply, came_us, now_us));
    }

    /// A message that has its turn at the fan-out takes a slot there until all its devices have had theirs.
    pub fn start_round(&mut self, lane: Lane) {
        self.in_flight[lane] += usize::from(self.is_fan_out);
    }

    pub fn end_round(&mut self, lane: Lane) {
        self.in_flight[lane] -= usize::from(self.is_fan_out);
    }

    pub fn sweep(&mut self) {
        for lane in Lane::ALL {
            // A lane with no request out may be waiting for slots that another's requests hold.
            let is_waiting =
                self.in_flight[lane] > 0 || self.has_work(lane) && !self.has_slot(lane);
            let sweeps = &mut self.fruitless_sweeps[lane];
            *sweeps = if is_waiting && !self.is_fan_out { sweeps.saturating_add(1) } else { 0 };
        }
    }

    /// Whether the lane has been waiting for some time, and has had no answer.
    pub fn is_silent(&self, lane: Lane) -> bool {
        self.fruitless_sweeps[lane] >= SILENT_AFTER_SWEEPS
    }

    pub fn is_throttled(&self, lane: Lane) -> bool {
        let is_spent = |[shared, reserved]: &[Tokens; 2]| {
            shared.count() == 0 && (lane != Lane::Critical || reserved.count() == 0)
        };
        self.tokens.as_ref().is_some_and(is_spent)
            || lane != Lane::Critical && self.ramp.as_ref().is_some_and(|ramp| !ramp.allows())
    }

    /// `share` gives the part of the deployment's partitions that this shard serves.
    pub fn tick_ramp(&mut self, share: impl FnOnce() -> f64, now_us: u64) {
        if let Some(ramp) = self.ramp.as_mut().filter(|ramp| now_us >= ramp.next_tick_us()) {
            ramp.tick(share(), now_us);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::ROUTE;

    #[test]
    fn requests_that_hang_leave_slots_to_each_higher_lane() {
        let policy = ChannelPolicy::new("hook", 1, 20);
        let mut channel = Channel::new(policy.slots(0, 1), Some(&policy));
        let started = [Lane::Bulk, Lane::Normal, Lane::Critical].map(|lane| {
            channel.turns[lane].push_back(ROUTE);
            std::iter::from_fn(|| {
                channel.next_lane(|| 1.0, 0).map(|it| channel.start_request(it, 0))
            })
            .count()
        });
        assert_eq!(started, [16, 2, 2]);

        (0..SILENT_AFTER_SWEEPS).for_each(|_| channel.sweep());
        channel.end_request(Lane::Critical, true);
        assert_eq!(Lane::ALL.map(|lane| channel.is_silent(lane)), [false, true, true]);
    }
}
