//! Moves messages into and out of the [spill queues](crate::dispatch::spill_queues).

use super::Pipeline;
use crate::dispatch::held::{Handle, Held, Hold, Stage};
use crate::dispatch::routes::RouteId;
use crate::dispatch::settle;
use crate::dispatch::spill_queues::{QueueId, Room, SpillKey};
use crate::journal::Change;
use crate::trace::{Holdup, Step};

impl Pipeline {
    /// Sends a fresh message on to its key's line, or parks it.
    pub fn admit(&mut self, handle: Handle) {
        let held = &self.messages[handle];
        let mut mixed = self.spill_queues.mixed(held.route, &self.cx.routes).map(SpillKey::Route);
        match mixed.find(|&key| self.spill_queues.is_behind(held, key) == Some(true)) {
            Some(key) => self.park(handle, key),
            None => self.admit_by_route(handle, self.overflows(held.route)),
        }
    }

    fn admit_by_route(&mut self, handle: Handle, is_full: bool) {
        let held = &self.messages[handle];
        let key = SpillKey::Route(held.route);
        if self.spill_queues.is_behind(held, key).unwrap_or(is_full) {
            self.park(handle, key);
        } else {
            self.admit_by_user(handle);
        }
    }

    fn admit_by_user(&mut self, handle: Handle) {
        let held = &self.messages[handle];
        let key = SpillKey::User(held.stored.order);
        if self.spill_queues.is_behind(held, key).unwrap_or_else(|| self.is_user_busy(held)) {
            self.park(handle, key);
        } else {
            self.join_line(handle);
        }
    }

    /// Takes a message from a spill queue to whatever is next ahead of that.
    pub fn move_up(&mut self, handle: Handle, from: SpillKey) {
        let own = self.messages[handle].route;
        match from {
            SpillKey::User(_) => self.join_line(handle),
            SpillKey::Route(route) if route == own => self.admit_by_user(handle),
            SpillKey::Route(_) => {
                self.admit_by_route(handle, self.messages.is_full(own, Hold::Returned))
            }
        }
    }

    /// Whether a route is full and parks what comes next. For a stuck channel it starts to only if
    /// something behind its backlog could leave: for another channel, or of another tenant.
    pub fn overflows(&self, route: RouteId) -> bool {
        let (scheduler, policy) = (&self.scheduler, &self.cx.policy);
        self.messages.is_full(route, Hold::FromLog)
            && (self.spill_queues.is_parking(route)
                || scheduler.is_held_back(route)
                || policy.channels.len() > 1 && scheduler.channel_holdup(route).is_some()
                || policy.tenants.len() > 1 && scheduler.is_tripped(route))
    }

    fn park(&mut self, handle: Handle, key: SpillKey) {
        self.set_stage(handle, Stage::Spilling, Hold::ToStore);
        let held = &self.messages[handle];
        if self.spill_queues.park(handle, held, key, &self.cx.bounds)
            || self.messages.is_full(held.route, Hold::ToStore)
        {
            self.store_tail((held.partition, key));
        }
    }

    pub fn store_tail(&mut self, queue @ (number, _): QueueId) {
        let Some(route) = self.spill_queues.route_of(queue) else { return };
        // What came from the store may always go back: it has no log to wait in.
        let is_from_store = |last| self.messages[last].is_from_store();
        if self.partitions[number].can_store(self.cx.routes[route].lane, &self.cx)
            || self.spill_queues.last_of_tail(queue).is_some_and(is_from_store)
        {
            let tail = self.spill_queues.take_tail(queue);
            self.spill(tail, queue, route);
        }
    }

    /// Stores messages at the end of a spill queue's segments.
    pub fn spill(&mut self, handles: Vec<Handle>, (number, key): QueueId, route: RouteId) {
        let messages = Vec::from_iter(handles.into_iter().map(|handle| self.remove(handle)));
        let holdup = match key {
            SpillKey::User(_) if !self.scheduler.is_paused(route) => Holdup::BusyUser,
            _ => self.scheduler.holdup(route),
        };
        for held in messages.iter().filter(|held| !held.is_from_store()) {
            self.writer(number).trace(held, Step::Parked(holdup));
        }
        self.move_to_segments(&messages, route, Some(key));
    }

    /// Moves one partition's messages into segments: on a spill queue, or without one in the delay index.
    pub fn move_to_segments(&mut self, messages: &[Held], route: RouteId, to: Option<SpillKey>) {
        let Some(&Held { partition: number, .. }) = messages.first() else { return };
        let mut writer = self.partitions.writer(number, &self.cx);
        for held @ &Held { lane, place, .. } in messages {
            // A spill queue that this empties moves up at the next sweep.
            if let Some(from) = settle::vacate(&mut writer, held, Change::Moved { lane, place }) {
                self.spill_queues.drop_segment((number, from));
            }
        }
        for (id, offsets) in writer.store(messages.iter().map(|held| &held.stored), route, to) {
            to.into_iter()
                .for_each(|key| self.spill_queues.add_segment((number, key), route, id, &offsets));
        }
    }

    /// Moves a spill queue's next messages up, if those ahead of them are running out.
    pub fn refill(&mut self, queue @ (number, key): QueueId) {
        let Some(route) = self.spill_queues.route_of(queue) else { return };
        let partition = &self.partitions[number];
        let room = Room {
            line: match key {
                SpillKey::User(order) => partition.key_order.line(order).map_or(0, |it| it.len()),
                SpillKey::Route(_) => 0,
            },
            window: self.messages.window(route),
            is_full: self.messages.is_full(route, Hold::Returned),
            can_store: partition.can_store(self.cx.routes[route].lane, &self.cx),
            first_uncommitted: partition.journal.first_uncommitted(),
        };
        for handle in self.spill_queues.advance(queue, room, &self.cx).into_iter().flatten() {
            self.set_stage(handle, Stage::Moving, Hold::Returned);
            self.move_up(handle, key);
        }
    }

    pub fn refill_all(&mut self, number: u32) {
        self.spill_queues.ids(number).into_iter().for_each(|queue| self.refill(queue));
    }
}
