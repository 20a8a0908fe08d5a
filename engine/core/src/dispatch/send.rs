//! From a user's gate to the channel's answer: order, caps, attempts and retries.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hashbrown::hash_map::Entry;
use smallvec::SmallVec;

use super::held::{Handle, Held, Hold};
use super::partition::ShelfKey;
use super::{Answer, Attempt, AttemptId, Delivery, Dispatcher};
use crate::identity::OrderKey;
use crate::journal::{Change, Place};
use crate::{Failure, Lane, Now, Outcome, backoff, limits};

/// The most messages that one `poll_attempt` looks at for a channel without sending them.
const SKIP_BUDGET: usize = 32;
/// A retry that is further away waits in the store, so that it does not pin the log.
const LONGEST_WHEEL_WAIT_MS: u64 = 15_000;

/// An attempt that awaits its answer.
pub(super) struct Flight {
    channel: usize,
    lane: Lane,
    messages: SmallVec<[Handle; 1]>,
}

impl Dispatcher {
    /// Lines a message up behind its user's earlier ones.
    pub(super) fn enter_gate(&mut self, handle: Handle, now: Now) {
        let held = &self.messages[handle];
        match self.partitions[held.partition].gates.entry(held.letter.order) {
            Entry::Occupied(line) => line.into_mut().push_back(handle),
            Entry::Vacant(gate) => {
                gate.insert(VecDeque::new());
                self.approach(handle, now);
            }
        }
    }

    /// Lets a user's next message go, now that the one before it has had its first answer.
    pub(super) fn pass_gate(&mut self, number: u32, order: OrderKey, now: Now) {
        let Entry::Occupied(mut line) = self.partitions[number].gates.entry(order) else { return };
        match line.get_mut().pop_front() {
            Some(next) => self.approach(next, now),
            None => _ = line.remove(),
        }
        self.refill(number, ShelfKey::User(order), now);
    }

    /// Reserves ahead of the send, so that the commit is over by the time a slot is free. A message
    /// that is over a cap is not dropped yet: that is judged when its turn to leave has come.
    pub(super) fn approach(&mut self, handle: Handle, now: Now) {
        let held = &self.messages[handle];
        let may_reserve = self.needs_reservation(held) && !held.is_expired(now.wall_ms);
        if !(may_reserve && self.try_reserve(handle, now)) {
            self.make_ready(handle);
        }
    }

    pub(super) fn make_ready(&mut self, handle: Handle) {
        let Held { channel, lane, ticket, .. } = self.messages[handle];
        self.route(channel, lane).ready.push(Reverse((ticket, handle)));
    }

    fn needs_reservation(&self, held: &Held) -> bool {
        !held.is_reserved && self.policy.caps.cover(held.lane)
    }

    /// On success the message becomes ready once the reservation is committed.
    fn try_reserve(&mut self, handle: Handle, now: Now) -> bool {
        let held = &mut self.messages[handle];
        let Held { partition: number, lane, channel, .. } = *held;
        let (user, reservation) = (held.letter.user, held.reservation());
        let (caps, partition) = (&self.policy.caps, &mut self.partitions[number]);
        let history = partition.state.fatigue.history(user);
        if !caps.allow(history, lane, now.wall_ms) {
            return false;
        }
        if !history.is_empty() {
            partition.state.fatigue.forget(user, caps.horizon_ms(now.wall_ms));
        }
        held.is_reserved = true;
        partition.open.reserved.push(handle);
        self.journal(number, Change::Reserved { user, reservation });
        if lane == Lane::Critical || self.route(channel, lane).is_running_low() {
            self.hurry(number);
        }
        true
    }

    pub fn poll_attempt(&mut self, now: Now) -> Option<Attempt> {
        (0..self.channels.len()).find_map(|_| {
            let channel = self.next_channel;
            self.next_channel = (channel + 1) % self.channels.len();
            let lane = self.channels[channel].next_lane()?;
            self.fill_attempt(channel, lane, now)
        })
    }

    fn fill_attempt(&mut self, channel: usize, lane: Lane, now: Now) -> Option<Attempt> {
        let mut flight = Flight { channel, lane, messages: SmallVec::new() };
        let mut deliveries = SmallVec::new();
        let (mut bytes, mut skipped, mut expires_ms) = (0, 0, i64::MAX);
        while deliveries.len() < self.channels[channel].batch
            && bytes < limits::ATTEMPT_BYTES
            && skipped < SKIP_BUDGET + deliveries.len()
            && let Some(Reverse((_, handle))) = self.route(channel, lane).ready.pop()
        {
            if !self.clear_to_send(handle, now) {
                skipped += 1;
                continue;
            }
            let Held { letter, read_us, .. } = &mut self.messages[handle];
            bytes += letter.body.len();
            expires_ms = expires_ms.min(letter.expires_ms);
            let waited_us = read_us.take().map(|read_us| now.steady_us - read_us);
            deliveries.push(Delivery {
                id: letter.delivery_id,
                body: letter.body.clone(),
                waited_us,
            });
            flight.messages.push(handle);
        }
        if deliveries.is_empty() {
            return None;
        }
        self.channels[channel].in_flight[lane] += 1;
        Some(Attempt { id: self.flights.insert(flight), channel, lane, deliveries, expires_ms })
    }

    /// The last checks before each attempt. A message that fails one ends, or waits for a commit.
    fn clear_to_send(&mut self, handle: Handle, now: Now) -> bool {
        let held = &self.messages[handle];
        let Held { partition: number, lane, .. } = *held;
        if held.is_expired(now.wall_ms) {
            self.finish(handle, Outcome::Expired, now);
            return false;
        }
        if self.needs_reservation(held) {
            if !self.try_reserve(handle, now) {
                self.finish(handle, Outcome::Capped, now);
            }
            return false;
        }
        let partition = &mut self.partitions[number];
        let state = &mut partition.lanes[lane];
        if state.uncommitted_sends >= self.bounds.uncommitted_sends {
            state.held_back.push_back(handle);
            self.hurry(number);
            return false;
        }
        state.uncommitted_sends += 1;
        partition.outstanding += 1;
        self.messages[handle].is_in_flight = true;
        true
    }

    /// Frees room under the bound on uncommitted sends.
    pub(super) fn settle_sends(&mut self, number: u32, lane: Lane, sends: usize) {
        let state = &mut self.partitions[number].lanes[lane];
        state.uncommitted_sends -= sends;
        for _ in state.uncommitted_sends..self.bounds.uncommitted_sends {
            let Some(handle) = self.partitions[number].lanes[lane].held_back.pop_front() else {
                break;
            };
            self.make_ready(handle);
        }
    }

    pub fn handle_answer(&mut self, attempt: AttemptId, answer: Answer, now: Now) {
        let Some(Flight { channel, lane, messages }) = self.flights.remove(attempt) else { return };
        let channel = &mut self.channels[channel];
        channel.in_flight[lane] -= 1;
        if matches!(answer, Answer::Delivered | Answer::Refused { .. }) {
            channel.fruitless_sweeps = 0;
        }
        for handle in messages {
            let Some(held) = self.messages.get_mut(handle) else { continue };
            let number = held.partition;
            held.is_in_flight = false;
            if matches!(answer, Answer::Delivered | Answer::Unknown { .. }) {
                held.letter.maybe_sent_ms = Some(now.wall_ms);
            }
            self.partitions[number].outstanding -= 1;
            let outcome = match answer {
                Answer::Delivered => Outcome::Delivered,
                Answer::Refused { status } => Outcome::Failed(Failure::Refused { status }),
                Answer::Failed { retry_after_ms } | Answer::Unknown { retry_after_ms } => {
                    self.settle_sends(number, lane, 1);
                    self.retry(handle, retry_after_ms, now);
                    continue;
                }
            };
            self.finish(handle, outcome, now);
            let sends = &mut self.partitions[number].open.sends[lane];
            *sends += 1;
            if *sends >= self.bounds.uncommitted_sends / 4 {
                self.hurry(number);
            }
        }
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
