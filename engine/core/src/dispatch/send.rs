//! From a user's gate to the channel: order, turns and attempts.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hashbrown::hash_map::Entry;
use smallvec::SmallVec;

use super::held::{Handle, Held};
use super::partition::ShelfKey;
use super::route::RouteId;
use super::{Attempt, Delivery, Dispatcher};
use crate::identity::OrderKey;
use crate::{Lane, Now, limits};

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
        let held = &mut self.messages[handle];
        held.has_gate = true;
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

    /// Whether a message would find its user's line too long to wait in memory.
    pub(super) fn is_user_busy(&self, held: &Held) -> bool {
        let line = self.partitions[held.partition].gates.get(&held.letter.order);
        line.is_some_and(|line| line.len() >= self.bounds.followers)
    }

    pub(super) fn make_ready(&mut self, handle: Handle) {
        let Held { route, ticket, .. } = self.messages[handle];
        // Kept through a pause, its reservation would cap other tenants' messages.
        if self.is_paused(route) {
            self.unreserve(handle);
        }
        self.routes[route].ready.push(Reverse((ticket, handle)));
        self.give_turn(route);
    }

    pub(super) fn give_turn(&mut self, id: RouteId) {
        if self.routes[id].has_turn || self.routes[id].ready.is_empty() || self.is_held_back(id) {
            return;
        }
        let route = &mut self.routes[id];
        route.has_turn = true;
        self.channels[route.channel].turns[route.lane].push_back(id);
    }

    fn next_ready(&mut self, channel: usize, lane: Lane) -> Option<Handle> {
        loop {
            let id = self.channels[channel].turns[lane].pop_front()?;
            self.routes[id].has_turn = false;
            if !self.is_held_back(id)
                && let Some(Reverse((_, handle))) = self.routes[id].ready.pop()
            {
                self.give_turn(id);
                return Some(handle);
            }
        }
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
        let (batch, turns) = (self.channels[channel].batch, &self.channels[channel].turns[lane]);
        let ready = turns.iter().take(batch).map(|&route| self.routes[route].ready.len());
        let most = ready.sum::<usize>().min(batch);
        let mut flight = Flight { channel, lane, messages: SmallVec::with_capacity(most) };
        let mut deliveries = SmallVec::<[Delivery; 1]>::with_capacity(most);
        let (mut bytes, mut skipped, mut expires_ms) = (0, 0, i64::MAX);
        while deliveries.len() < batch
            && bytes < limits::ATTEMPT_BYTES
            && skipped < SKIP_BUDGET + deliveries.len()
            && let Some(handle) = self.next_ready(channel, lane)
        {
            let goes_alone = self.messages[handle].letter.goes_alone;
            if goes_alone && !deliveries.is_empty() {
                self.make_ready(handle);
                break;
            }
            if !(self.passes_rules(handle, now) && self.expose(handle)) {
                skipped += 1;
                continue;
            }
            let Held { letter, read_us, .. } = &mut self.messages[handle];
            let body = letter.body();
            bytes += body.len();
            expires_ms = expires_ms.min(letter.expires_ms);
            let waited_us = read_us.take().map(|read_us| now.steady_us - read_us);
            deliveries.push(Delivery { id: letter.delivery_id, body, waited_us });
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

    /// Counts a message as in flight, unless it must wait for a commit first.
    fn expose(&mut self, handle: Handle) -> bool {
        let Held { partition: number, lane, channel, route, .. } = self.messages[handle];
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
        self.spend_token(route);
        true
    }

    /// Fills the room that there is under the bound on uncommitted sends.
    pub(super) fn release_held_back(&mut self, number: u32, lane: Lane, channel: usize) {
        let exposure = &mut self.partitions[number].lanes[lane].exposures[channel];
        let mut room = self.bounds.uncommitted_sends - exposure.sends();
        while room > 0
            && let Some(handle) =
                self.partitions[number].lanes[lane].exposures[channel].held_back.pop_front()
        {
            // One that its tenant holds back takes no room, and so leads to no commit that frees more.
            room -= usize::from(!self.is_limited(self.messages[handle].route));
            self.make_ready(handle);
        }
    }
}
