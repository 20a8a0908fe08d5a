//! From a user's gate to the channel: order, caps and attempts.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hashbrown::hash_map::Entry;
use smallvec::SmallVec;

use super::held::{Handle, Held};
use super::partition::ShelfKey;
use super::{Attempt, Delivery, Dispatcher};
use crate::identity::OrderKey;
use crate::journal::Change;
use crate::{Lane, Now, Outcome, limits};

/// The most messages that one `poll_attempt` looks at for a channel without sending them.
const SKIP_BUDGET: usize = 32;

/// An attempt that awaits its answer.
pub(super) struct Flight {
    pub channel: usize,
    pub lane: Lane,
    pub messages: SmallVec<[Handle; 1]>,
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
        let most = self.route(channel, lane).ready.len().min(self.channels[channel].batch);
        let mut flight = Flight { channel, lane, messages: SmallVec::with_capacity(most) };
        let mut deliveries = SmallVec::<[Delivery; 1]>::with_capacity(most);
        let (mut bytes, mut skipped, mut expires_ms) = (0, 0, i64::MAX);
        while deliveries.len() < self.channels[channel].batch
            && bytes < limits::ATTEMPT_BYTES
            && skipped < SKIP_BUDGET + deliveries.len()
            && let Some(Reverse((_, handle))) = self.route(channel, lane).ready.pop()
        {
            let goes_alone = self.messages[handle].letter.goes_alone;
            if goes_alone && !deliveries.is_empty() {
                self.make_ready(handle);
                break;
            }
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
            if goes_alone {
                break;
            }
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
        let Held { partition: number, lane, channel, .. } = *held;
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
        let exposure = &mut partition.lanes[lane].exposures[channel];
        if exposure.sends() >= self.bounds.uncommitted_sends {
            exposure.held_back.push_back(handle);
            self.hurry(number);
            return false;
        }
        exposure.in_flight += 1;
        partition.outstanding += 1;
        self.messages[handle].is_in_flight = true;
        true
    }

    /// Fills the room that there is under the bound on uncommitted sends.
    pub(super) fn release_held_back(&mut self, number: u32, lane: Lane, channel: usize) {
        let exposure = &mut self.partitions[number].lanes[lane].exposures[channel];
        let room = (self.bounds.uncommitted_sends - exposure.sends()).min(exposure.held_back.len());
        let released: Vec<_> = exposure.held_back.drain(..room).collect();
        released.into_iter().for_each(|handle| self.make_ready(handle));
    }
}
