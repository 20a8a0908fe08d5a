//! What a channel's answer does to its messages: an ending, or a retry.

use super::held::{Handle, Held, Hold};
use super::send::Flight;
use super::{Answer, AttemptId, Dispatcher};
use crate::journal::Place;
use crate::{Failure, Now, Outcome, backoff};

/// A retry that is further away waits in the store, so that it does not pin the log.
const LONGEST_WHEEL_WAIT_MS: u64 = 15_000;

impl Dispatcher {
    pub fn handle_answer(&mut self, attempt: AttemptId, answer: Answer, now: Now) {
        let Some(Flight { channel, lane, messages }) = self.flights.remove(attempt) else { return };
        let channel = &mut self.channels[channel];
        channel.in_flight[lane] -= 1;
        if matches!(answer, Answer::Delivered | Answer::Refused { .. }) {
            channel.fruitless_sweeps = 0;
        }
        let is_batch = messages.len() > 1;
        for handle in messages {
            let Some(held) = self.messages.get_mut(handle) else { continue };
            match answer {
                Answer::Refused { .. } if is_batch => {
                    held.letter.goes_alone = true;
                    self.conclude(handle, Answer::Failed { retry_after_ms: 0 }, now);
                }
                _ => self.conclude(handle, answer, now),
            }
        }
    }

    fn conclude(&mut self, handle: Handle, answer: Answer, now: Now) {
        let held = &mut self.messages[handle];
        let Held { partition: number, lane, channel, .. } = *held;
        held.is_in_flight = false;
        if matches!(answer, Answer::Delivered | Answer::Unknown { .. }) {
            held.letter.maybe_sent_ms = Some(now.wall_ms);
        }
        let partition = &mut self.partitions[number];
        partition.outstanding -= 1;
        let exposure = &mut partition.lanes[lane].exposures[channel];
        exposure.in_flight -= 1;
        let outcome = match answer {
            Answer::Delivered => Outcome::Delivered,
            Answer::Refused { status } => Outcome::Failed(Failure::Refused { status }),
            Answer::Failed { retry_after_ms } | Answer::Unknown { retry_after_ms } => {
                self.release_held_back(number, lane, channel);
                return self.retry(handle, retry_after_ms, now);
            }
        };
        exposure.unwritten += 1;
        partition.open.is_urgent |= exposure.unwritten >= self.bounds.uncommitted_sends / 4;
        self.finish(handle, outcome, now);
    }

    fn retry(&mut self, handle: Handle, retry_after_ms: u64, now: Now) {
        let held = &mut self.messages[handle];
        let Held { partition: number, lane, channel, place, .. } = *held;
        let attempts = held.letter.attempts + 1;
        let delay_ms = backoff::delay_ms(attempts, retry_after_ms, &mut self.rng);
        held.due_ms = now.wall_ms.saturating_add_unsigned(delay_ms).saturating_add(1);
        if held.is_expired(held.due_ms) {
            return self.finish(handle, Outcome::Expired, now);
        }
        held.letter.attempts = attempts;
        if attempts == 1 {
            let order = held.letter.order;
            self.pass_gate(number, order, now);
        }
        // A parked message moves out of its parcel, or it would hold up those parked behind it.
        let goes_to_store = delay_ms > LONGEST_WHEEL_WAIT_MS
            || matches!(place, Place::Parcel { .. })
            || self.route(channel, lane).is_full(Hold::OnWheel)
            || self.route(channel, lane).is_full(Hold::Returned);
        if self.partitions[number].is_releasing || goes_to_store && self.can_store(number, lane) {
            self.stage_retry(handle, now);
        } else {
            // Left where it is when the store is full, it fills the window and so stops the lane.
            if !goes_to_store {
                self.rehold(handle, Hold::OnWheel);
            }
            self.wheel.insert(now.steady_us / 1000 + delay_ms + 1, handle);
        }
    }
}
