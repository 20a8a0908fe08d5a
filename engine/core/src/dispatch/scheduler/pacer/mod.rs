//! Finds a provider's capacity, and paces `normal` and `bulk` just under it, so that `critical`
//! meets an empty queue.
//!
//! The rate climbs while it holds requests back and they meet no queue. At the first sign of one,
//! it falls to a little under what the provider has been serving, and sending pauses for about
//! as long as the queue is. So the queue empties again and again, which keeps the base round trip true.

#[cfg(test)]
mod model;
mod queue;
mod refusals;
mod step;
#[cfg(test)]
mod tests;

use self::queue::{Block, Finding, QueueDetector};
use self::refusals::Refusals;
use self::step::{Step, coarsest_us};
use crate::limits::TICK_US;
use crate::{Lane, PerLane};

/// Requests a second before anything is known: in the whole deployment, and at least on each shard.
const FIRST_RATE: f64 = 400.0;
const FIRST_RATE_OF_SHARD: f64 = 50.0;
const FIRST_WINDOW: u64 = 16;
const LOWEST_RATE: f64 = 1.0;
/// A base round trip above this may be that of requests that hung.
const HANG_US: f64 = 500_000.0;
/// How far a cut goes under the provider's capacity.
const LEAST_MARGIN: f64 = 0.01;
const MOST_MARGIN: f64 = 0.1;
/// How long a thread of either side may wait for a core.
const STALL_US: f64 = 6000.0;
const LONGEST_PAUSE_US: f64 = 1_000_000.0;
/// After refusals, the rate stays down this long. Each new climb costs a few more.
const AFTER_REFUSALS_US: u64 = 200_000;
/// The queue that is put up with beside `critical` traffic, and without any. With some queue, both
/// sides handle several requests in each wake-up, and get more done.
const TOLERANCE_US: f64 = 300.0;
const WIDE_TOLERANCE_US: f64 = 6000.0;
const CRITICAL_MEMORY_US: u64 = 60_000_000;
const LANE_MEMORY_US: u64 = 1_000_000;
/// From this rate on, there is a request to send on every tick.
const TICKING_RATE: f64 = 1e6 / TICK_US as f64;
/// A shard counts as ticking for this long after it has held a request back.
const TICKING_US: u64 = 4 * TICK_US;
/// How much unused time may be made up for at once: after a late wake-up, and after idling.
const CATCH_UP_US: f64 = 2.0 * TICK_US as f64;
const BURST_US: f64 = 4000.0;
const BURST_REQUESTS: f64 = 3.0;
/// While a whole window goes unanswered, one more request leaves at least this seldom.
const PROBE_INTERVAL_US: f64 = 100_000.0;
/// Only so many `critical` requests in a row are charged, so that the other lanes keep a share.
const CHARGED_CRITICALS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Reply {
    /// It is not timed if it was so quickly done that its round trip would hide the others'.
    Served {
        is_timed: bool,
    },
    /// The provider said that it gets too many requests.
    TooMany,
    Failed,
}

/// What the pacer needs to know of a request when its answer comes.
#[derive(Clone, Copy)]
pub struct Departure {
    lane: Lane,
    number: u64,
    at_us: u64,
    /// Others follow it so closely that the shard wakes for them on every tick.
    pub reply_may_wait: bool,
}

impl Departure {
    pub fn is_critical(self) -> bool {
        self.lane == Lane::Critical
    }
}

/// A lane's requests by their numbers. One that a later one has overtaken is in no queue, so a
/// request that hangs does not count toward the window for long.
#[derive(Default)]
struct Flow {
    last_sent: u64,
    last_answered: u64,
    last_sent_us: u64,
    /// A moving average.
    round_trip_us: f64,
}

#[derive(Default)]
pub struct Pacer {
    /// Requests a second, of all lanes.
    rate: f64,
    first_rate: f64,
    step: Step,
    /// When the rate next allows a request.
    next_us: f64,
    /// Answers to requests from before this do not yet show the last cut.
    cut_us: u64,
    climb_from_us: u64,
    /// Requests from before this hung.
    timed_from_us: u64,
    /// Whether a request has had to wait: since the last one left, and since the last finding.
    is_holding: bool,
    has_held: bool,
    holds_bulk: bool,
    ticking_until_us: u64,
    criticals_in_a_row: u32,
    flows: PerLane<Flow>,
    queue: QueueDetector,
    refusals: Refusals,
}

impl Pacer {
    /// For a shard that serves this part of the deployment's partitions.
    pub fn new(share: f64) -> Pacer {
        let rate = (FIRST_RATE * share).max(FIRST_RATE_OF_SHARD);
        Pacer { rate, first_rate: rate, ..Pacer::default() }
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    pub fn is_holding(&self) -> bool {
        self.is_holding
    }

    pub fn base_round_trip_us(&self) -> Option<f64> {
        self.queue.base_us()
    }

    /// How far a lane may run ahead of its answers. It bounds the queue if the rate is far too high.
    pub fn window(&self) -> u64 {
        // A slow provider has much jitter, and may be far below a rate that has not been tried.
        let for_jitter = 2.0 * self.queue.jitter_us() * self.tried_rate();
        let window =
            |base_us| ((self.rate * (base_us + WIDE_TOLERANCE_US) + for_jitter) / 1e6) as u64 + 4;
        self.queue.base_us().map_or(FIRST_WINDOW, window)
    }

    fn tried_rate(&self) -> f64 {
        self.rate.min(2.0 * self.queue.served_rate())
    }

    /// When the lane may next send.
    pub fn next_us(&self, lane: Lane) -> u64 {
        let Flow { last_sent, last_answered, last_sent_us, .. } = self.flows[lane];
        if lane == Lane::Critical {
            0
        } else if last_sent - last_answered < self.window() {
            self.next_us as u64
        } else {
            let wait_us = PROBE_INTERVAL_US.max(4.0 * self.queue.feedback_us());
            self.next_us.max(last_sent_us as f64 + wait_us) as u64
        }
    }

    /// Takes the lowest lane that waits for nothing but the pacer.
    pub fn note_hold(&mut self, lane: Lane) {
        (self.is_holding, self.has_held, self.holds_bulk) = (true, true, lane == Lane::Bulk);
    }

    pub fn note_request(&mut self, lane: Lane, now_us: u64) -> Departure {
        if self.is_holding && self.rate >= TICKING_RATE {
            self.ticking_until_us = now_us + TICKING_US;
        }
        let (is_critical, flow) = (lane == Lane::Critical, &mut self.flows[lane]);
        (flow.last_sent, flow.last_sent_us) = (flow.last_sent + 1, now_us);
        self.criticals_in_a_row =
            if is_critical { self.criticals_in_a_row.saturating_add(1) } else { 0 };
        if self.criticals_in_a_row <= CHARGED_CRITICALS {
            let interval_us = 1e6 / self.rate;
            let credit_us = match self.is_holding && self.has_critical(now_us) {
                true => CATCH_UP_US,
                false => BURST_US.max(BURST_REQUESTS * interval_us),
            };
            self.next_us = self.next_us.max(now_us as f64 - credit_us) + interval_us;
            self.is_holding &= is_critical;
        }
        let reply_may_wait = !is_critical && now_us < self.ticking_until_us;
        Departure { lane, number: self.flows[lane].last_sent, at_us: now_us, reply_may_wait }
    }

    fn has_critical(&self, now_us: u64) -> bool {
        let Flow { last_sent, last_sent_us, .. } = self.flows[Lane::Critical];
        last_sent > 0 && now_us < last_sent_us + CRITICAL_MEMORY_US
    }

    /// The answer may have come a while before it was read.
    pub fn note_answer(
        &mut self,
        Departure { lane, number, at_us, .. }: Departure,
        reply: Reply,
        came_us: u64,
        now_us: u64,
    ) {
        let flow = &mut self.flows[lane];
        flow.last_answered = flow.last_answered.max(number);
        // Only a step of the wall clock can make it seem to have come before it left.
        let came_us = if came_us > at_us { came_us } else { now_us };
        let block = match reply {
            Reply::Served { is_timed } => self.time(lane, at_us, is_timed, came_us),
            Reply::TooMany if !self.refusals.is_tolerating() => None,
            Reply::TooMany | Reply::Failed => {
                self.queue.count(at_us);
                None
            }
        };
        if at_us < self.cut_us {
            return;
        }
        match self.refusals.note(reply, self.rate, self.queue.served_rate()) {
            Some(refusals::Finding::Overload) => {
                self.climb_from_us = now_us + AFTER_REFUSALS_US;
                return self.cut(self.rate / 2.0, MOST_MARGIN, 0.0, now_us);
            }
            Some(refusals::Finding::Futile { first_rate }) => return self.restore(first_rate),
            None => {}
        }
        let Some(block) = block else { return };
        let has_critical = self.has_critical(now_us);
        let is_near_rate = self.has_held || self.queue.served_rate() > 0.8 * self.rate;
        // At a low rate, two senders' requests that merely meet look like a queue.
        let fine_us = TOLERANCE_US + (0.18e6 / self.rate).min(2000.0);
        let tolerance_us = if has_critical && is_near_rate { fine_us } else { WIDE_TOLERANCE_US };
        match self.queue.judge(block, tolerance_us, self.rate) {
            Some(Finding::Clear) if self.has_held && now_us >= self.climb_from_us => {
                self.climb(block.span_us, has_critical)
            }
            Some(Finding::Clear) => {}
            Some(Finding::NewBase { first_rate }) => self.restore(first_rate),
            Some(Finding::Remnant { delay_us }) => self.pause(delay_us - tolerance_us, now_us),
            Some(Finding::Queue { delay_us }) => {
                self.yield_to_queue(delay_us, has_critical, now_us)
            }
            None => return,
        }
        self.has_held = self.is_holding;
    }

    /// Returns the block that this answer ends.
    fn time(&mut self, lane: Lane, sent_us: u64, is_timed: bool, now_us: u64) -> Option<Block> {
        let round_trip_us = now_us.saturating_sub(sent_us) as f64;
        // The first answers came after a hang, and all that they told is wrong.
        if is_timed && self.queue.base_us().is_some_and(|it| it > HANG_US.max(8.0 * round_trip_us))
        {
            (self.queue, self.step) = Default::default();
            (self.rate, self.timed_from_us) = (self.rate.max(self.first_rate), sent_us);
        }
        let is_first = self.queue.base_us().is_none();
        let average_us = &mut self.flows[lane].round_trip_us;
        let weight = if *average_us == 0.0 { 1.0 } else { 1.0 / 16.0 };
        queue::mix(average_us, round_trip_us, weight);
        // Beside a slower lane, as one of full batches may be, the lows would follow the mix of lanes.
        let is_quicker = self.flows.0[lane as usize + 1..].iter().any(|lower| {
            now_us < lower.last_sent_us + LANE_MEMORY_US
                && lower.round_trip_us > self.flows[lane].round_trip_us + WIDE_TOLERANCE_US
        });
        if is_quicker || sent_us < self.timed_from_us {
            self.queue.count(sent_us);
            return None;
        }
        let block = self.queue.measure(sent_us, is_timed, now_us);
        if let Some(base_us) = self.queue.base_us().filter(|_| is_first) {
            // With a very slow provider, the first rate would be a leap from the first window.
            self.rate = self.rate.min(2e6 * FIRST_WINDOW as f64 / base_us).max(LOWEST_RATE);
        }
        block
    }

    /// Undoes cuts that were of no use.
    fn restore(&mut self, rate: f64) {
        (self.rate, self.step, self.climb_from_us) = (rate, Step::default(), 0);
    }

    fn climb(&mut self, span_us: f64, has_critical: bool) {
        let feedback_us = self.queue.feedback_us();
        // Without a flood beside it, `normal` should not wait for a careful start.
        let is_careful = has_critical && (self.holds_bulk || self.step.has_shrunk());
        let most_us = if is_careful { coarsest_us(self.rate, feedback_us) } else { feedback_us };
        let step_us = self.step.at_most(most_us);
        // A queue that is small beside the provider's own spread harms nobody.
        let growth = (step_us.max(self.queue.spread_us()) / feedback_us).min(2_f64.ln());
        // A rate that is not being used has not been tried.
        if self.rate < (1.25 + 2.0 * growth) * self.queue.served_rate() {
            let part = (span_us / feedback_us).min(1.0);
            self.rate *= (growth * part).exp();
            self.step.grow(step_us, part, self.rate, feedback_us);
        }
    }

    fn yield_to_queue(&mut self, delay_us: f64, has_critical: bool, now_us: u64) {
        let feedback_us = self.queue.feedback_us();
        // Where the window held requests back, the rate may be far above what was sent.
        let sent = if self.has_held { self.tried_rate() } else { self.rate };
        if !has_critical {
            let pause_us = delay_us - WIDE_TOLERANCE_US / 2.0;
            return self.cut(sent / (1.0 + delay_us / feedback_us), 0.0, pause_us, now_us);
        }
        // A stall leaves a short queue even at the right rate, so that much of one counts for half.
        let short_us = delay_us.min(STALL_US);
        let (short, long) = (short_us / feedback_us, (delay_us - short_us) / feedback_us);
        // The capacity was passed during the last step: halfway through it, on average.
        let overshoot = self.step.last_share(feedback_us) / 2.0;
        let least_capacity = sent / (1.0 + overshoot + short / 2.0 + long);
        let margin = (LEAST_MARGIN + overshoot + long).min(MOST_MARGIN);
        // The lower rate empties what the pause leaves.
        self.cut(least_capacity, margin, delay_us - short_us / 4.0, now_us);
    }

    fn cut(&mut self, least_capacity: f64, margin: f64, pause_us: f64, now_us: u64) {
        let capacity = self.queue.served_rate().max(least_capacity).min(self.rate);
        self.rate = ((1.0 - margin) * capacity).max(LOWEST_RATE);
        self.step.shrink(self.rate, self.queue.feedback_us());
        self.pause(pause_us, now_us);
    }

    fn pause(&mut self, pause_us: f64, now_us: u64) {
        // A late answer may tell of a queue that is gone. What is left of it is still unanswered.
        let unanswered: u64 = self.flows.0.iter().map(|it| it.last_sent - it.last_answered).sum();
        let longest_us = LONGEST_PAUSE_US.min(1e6 * (unanswered + 1) as f64 / self.rate);
        self.next_us = self.next_us.max(now_us as f64) + pause_us.clamp(0.0, longest_us);
        self.cut_us = self.next_us as u64;
    }
}
