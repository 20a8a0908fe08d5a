//! What a channel's answer does to its messages: an ending, or a retry.

use super::held::{Handle, Held};
use super::send::Flight;
use super::{Answer, AttemptId, Dispatcher};
use crate::trace::{Cause, Step};
use crate::{Failure, Now, Outcome, backoff};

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
                Answer::Refused { status } if is_batch => {
                    held.letter.goes_alone = true;
                    let failure = Answer::Failed { status: Some(status), retry_after_ms: 0 };
                    self.conclude(handle, failure, now);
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
            Answer::Failed { status, retry_after_ms }
            | Answer::Unknown { status, retry_after_ms } => {
                self.release_held_back(number, lane, channel);
                let may_have_arrived = matches!(answer, Answer::Unknown { .. });
                return self.retry(handle, status, may_have_arrived, retry_after_ms, now);
            }
        };
        exposure.unwritten += 1;
        partition.open.is_urgent |= exposure.unwritten >= self.bounds.uncommitted_sends / 4;
        self.finish(handle, outcome, Cause::None, now);
    }

    fn retry(
        &mut self,
        handle: Handle,
        status: Option<u16>,
        may_have_arrived: bool,
        retry_after_ms: u64,
        now: Now,
    ) {
        let letter = &mut self.messages[handle].letter;
        letter.attempts += 1;
        let delay_ms = backoff::delay_ms(letter.attempts, retry_after_ms, &mut self.rng);
        let next_ms = now.wall_ms.saturating_add_unsigned(delay_ms).saturating_add(1);
        let is_too_late = next_ms >= letter.expires_ms;
        letter.wake_ms = next_ms.min(letter.expires_ms);
        if !letter.is_retraction {
            self.trace_held(handle, Step::AttemptFailed { status, may_have_arrived, next_ms }, now);
        }
        if self.recall_of(&self.messages[handle]).is_some() {
            self.finish(handle, Outcome::Recalled, Cause::None, now);
        } else if is_too_late {
            self.finish(handle, Outcome::Expired, Cause::None, now);
        } else {
            self.wait(handle, now);
        }
    }
}
