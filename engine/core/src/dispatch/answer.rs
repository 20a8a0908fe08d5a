//! What a channel's answer does to its messages: an ending, or a retry.

use super::held::{Handle, Held};
use super::send::Flight;
use super::{Answer, AttemptId, Blame, Dispatcher, Verdict};
use crate::trace::{Cause, Step};
use crate::{Failure, Now, Outcome, backoff};

impl Dispatcher {
    pub fn handle_answer(&mut self, attempt: AttemptId, verdict: impl Into<Verdict>, now: Now) {
        let Some(flight) = self.flights.remove(attempt) else { return };
        let mut verdict = verdict.into();
        self.note_health(&flight, &verdict, now);
        // A batch may have been refused for the fault of any one in it.
        let mut goes_alone = false;
        if let (Answer::Refused { status }, 2..) = (verdict.answer, flight.legs.len()) {
            verdict.answer = Answer::Failed { status: Some(status), retry_after_ms: 0 };
            goes_alone = true;
        }
        for leg in flight.legs {
            let Some(held) = self.messages.get_mut(leg.handle) else { continue };
            held.letter.goes_alone |= goes_alone;
            match leg.token {
                None => self.conclude(leg.handle, &verdict, now),
                Some(_) => self.conclude_leg(leg, flight.channel, &verdict, now),
            }
        }
    }

    fn note_health(&mut self, flight: &Flight, verdict: &Verdict, now: Now) {
        let (channel, lane) = (&mut self.channels[flight.channel], flight.lane);
        channel.in_flight[lane] -= 1;
        if matches!(verdict.answer, Answer::Delivered | Answer::Refused { .. }) {
            channel.fruitless_sweeps[lane] = 0;
            channel.breakers[lane] = Default::default();
        } else if let Blame::Channel { pause_ms } = verdict.blame
            && let Some(held) = self.messages.get(flight.legs[0].handle)
        {
            channel.breakers[lane].note_failure(lane, held.letter.user, pause_ms, now.steady_us);
        }
    }

    fn conclude(&mut self, handle: Handle, verdict: &Verdict, now: Now) {
        let (letter, answer) = (&mut self.messages[handle].letter, verdict.answer);
        if answer.may_have_arrived() {
            letter.maybe_sent_ms = Some(now.wall_ms);
        }
        let outcome = match answer {
            Answer::Delivered => Outcome::Delivered,
            Answer::Refused { status } => Outcome::Failed(Failure::Refused { status }),
            Answer::Failed { status, retry_after_ms }
            | Answer::Unknown { status, retry_after_ms } => {
                letter.attempts += 1;
                let delay_ms = backoff::delay_ms(letter.attempts, retry_after_ms, &mut self.rng);
                let next_ms = now.wall_ms.saturating_add_unsigned(delay_ms).saturating_add(1);
                self.land(handle, false);
                return self.retry_at(
                    handle,
                    Some((status, answer.may_have_arrived())),
                    next_ms,
                    now,
                );
            }
        };
        self.land(handle, true);
        self.finish(handle, outcome, Cause::of_provider(verdict.reason.clone()), now);
    }

    /// Takes a message out of flight. One that ends, or has reached some of its devices, is exposed to
    /// a crash until the next commit.
    pub(super) fn land(&mut self, handle: Handle, is_exposed: bool) {
        let held = &mut self.messages[handle];
        let Held { partition: number, lane, channel, .. } = *held;
        held.is_in_flight = false;
        let partition = &mut self.partitions[number];
        partition.outstanding -= 1;
        let exposure = &mut partition.lanes[lane].exposures[channel];
        exposure.in_flight -= 1;
        if is_exposed {
            exposure.unwritten += 1;
            partition.open.is_urgent |= exposure.unwritten >= self.bounds.uncommitted_sends / 4;
        } else {
            self.release_held_back(number, lane, channel);
        }
    }

    /// `failure` is the attempt's status, and whether it may have arrived.
    pub(super) fn retry_at(
        &mut self,
        handle: Handle,
        failure: Option<(Option<u16>, bool)>,
        next_ms: i64,
        now: Now,
    ) {
        let letter = &mut self.messages[handle].letter;
        let is_too_late = next_ms >= letter.expires_ms;
        letter.wake_ms = next_ms.min(letter.expires_ms);
        if let Some((status, may_have_arrived)) = failure.filter(|_| letter.is_message()) {
            self.trace_held(handle, Step::AttemptFailed { status, may_have_arrived, next_ms }, now);
            if !is_too_late {
                self.tell_watcher_of_retry(handle, status, may_have_arrived, next_ms);
            }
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
