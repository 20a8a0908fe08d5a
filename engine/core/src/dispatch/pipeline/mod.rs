//! Holds the parts in which messages wait, and moves a message from one to the next.
//!
//! The parts know nothing of each other. Each returns what happened, and this passes it on.

mod parking;
pub mod reservation;
mod waiting;
pub mod withdrawal;

use std::collections::VecDeque;

use super::context::Context;
use super::delay_index::DelayIndex;
use super::events::Ending;
use super::held::{Handle, Held, Hold, Stage, Way};
use super::messages::Messages;
use super::open_reservations::OpenReservations;
use super::partition::{Partitions, Writer};
use super::routes::{Route, RouteId};
use super::rules::{self, Objection};
use super::scheduler::{Scheduler, Strike};
use super::settle::{self, reports};
use super::spill_queues::{QueueId, SpillKey, SpillQueues};
use super::timers::Timers;
use super::walkers::Walkers;
use super::watches::Watches;
use crate::identity::OrderKey;
use crate::journal::{Place, StoredMessage};
use crate::label::Label;
use crate::policy::DEFAULT_TENANT;
use crate::trace::Cause;
use crate::{Lane, Outcome};

pub struct Pipeline {
    pub cx: Context,
    pub messages: Messages,
    pub partitions: Partitions,
    pub scheduler: Scheduler,
    pub open_reservations: OpenReservations,
    pub timers: Timers,
    pub delay_index: DelayIndex,
    pub spill_queues: SpillQueues,
    pub walkers: Walkers,
    pub watches: Watches,
    pub endings: VecDeque<Ending>,
}

impl Pipeline {
    pub fn new(cx: Context, seed: u64) -> Pipeline {
        let mut pipeline = Pipeline {
            messages: Messages::default(),
            partitions: Partitions::new(cx.policy.partitions),
            scheduler: Scheduler::new(&cx, seed),
            open_reservations: OpenReservations::default(),
            timers: Timers::new(cx.policy.partitions, cx.now),
            delay_index: DelayIndex::default(),
            spill_queues: SpillQueues::default(),
            walkers: Walkers::default(),
            watches: Watches::default(),
            endings: VecDeque::new(),
            cx,
        };
        pipeline.add_routes();
        pipeline
    }

    /// Returns the tenants that are new.
    pub fn add_routes(&mut self) -> std::ops::Range<usize> {
        self.messages.add_routes(&self.cx);
        self.open_reservations.add_routes(&self.cx.routes);
        self.delay_index.add_routes(&self.cx.routes);
        self.spill_queues.add_routes(&self.cx);
        self.scheduler.add_routes(&self.cx)
    }

    pub fn writer(&mut self, number: u32) -> Writer<'_> {
        self.partitions.writer(number, &self.cx)
    }

    /// A message, and the writer of its partition.
    pub fn open(&mut self, handle: Handle) -> (&mut Held, Writer<'_>) {
        let held = &mut self.messages[handle];
        let writer = self.partitions.writer(held.partition, &self.cx);
        (held, writer)
    }

    pub fn is_recalled(&self, held: &Held) -> bool {
        rules::recall_of(held, &self.partitions[held.partition].state, &self.cx).is_some()
    }

    pub fn objection(&self, held: &Held) -> Option<Objection> {
        rules::objection(held, &self.partitions[held.partition].state, &self.cx)
    }

    /// Whether its campaign will make it anew, so that its own text and channel decide nothing.
    pub fn is_outdated(&self, held: &Held) -> bool {
        held.stored.recipient().is_some()
            && matches!(self.objection(held), Some(Objection::Withdraw))
    }

    /// Wraps a message that has just come from the log, the store or a campaign. What its partition
    /// remembers of it is left to [`Partition::find_earlier_sends`](super::partition::Partition::find_earlier_sends).
    /// A fresh message has no text yet, so only `label` tells whose it is.
    pub fn load(&mut self, stored: StoredMessage, label: Label, way: Way, place: Place) -> Held {
        let (cx, partition) = (&self.cx, &self.partitions[way.partition]);
        let segment = if let Place::Segment { id, .. } = place { Some(id) } else { None };
        // What `default` stored while it stood for all tenants waits out its pause, whichever it names.
        let is_defaults =
            |id| partition.state.base.segments[&id].tenant.as_deref() == Some(DEFAULT_TENANT);
        let tenant = match segment.is_some_and(|id| cx.is_default_paused() && is_defaults(id)) {
            _ if !stored.is_message() => None,
            true => cx.policy.tenant_named(DEFAULT_TENANT),
            false => cx.policy.tenant_limiting(label.tenant),
        };
        let mut held = Held::new(stored, way, cx.routes.id(way.channel, way.lane, tenant), place);
        held.edition = cx.edition;
        held.ticket = match place {
            Place::Audience(it) => self.messages.next_ticket_of(it.campaign, held.route),
            _ => self.messages.take_ticket(held.route),
        };
        cx.last_step.keep_ttl(&mut held.stored);
        if cx.policy.caps.touch(way.lane) && held.stored.is_message() {
            held.origin = cx.policy.caps.origin_if_covered(way.lane, &label);
        }
        held
    }

    /// Takes a message out of memory. It must be in no queue.
    pub fn remove(&mut self, handle: Handle) -> Held {
        let held = self.messages.remove(handle);
        if held.stage == (Stage::Reserving { has_token: true }) {
            self.scheduler.return_token(held.route);
        }
        held
    }

    pub fn move_to_route(&mut self, handle: Handle, route: RouteId) {
        let channel = self.cx.routes[route].channel;
        self.messages.change(handle, |held| (held.channel, held.route) = (channel, route));
    }

    fn set_stage(&mut self, handle: Handle, stage: Stage, hold: Hold) {
        self.messages.change(handle, |held| (held.stage, held.hold) = (stage, hold));
    }

    /// Lines a message up behind its user's earlier ones.
    pub fn join_line(&mut self, handle: Handle) {
        let held = &mut self.messages[handle];
        (held.stage, held.is_ordered) = (Stage::InLine, true);
        if self.partitions[held.partition].key_order.join(held.stored.order, handle) {
            self.approach(handle);
        }
    }

    /// Lets a user's next message go, now that the one before it has had its first answer.
    fn advance_line(&mut self, number: u32, order: OrderKey) {
        if let Some(next) = self.partitions[number].key_order.advance(order) {
            self.approach(next);
        }
        self.refill((number, SpillKey::User(order)));
    }

    /// Whether a message would find its user's line too long to wait in memory.
    fn is_user_busy(&self, held: &Held) -> bool {
        let line = self.partitions[held.partition].key_order.line(held.stored.order);
        line.is_some_and(|line| line.len() >= self.cx.bounds.followers)
    }

    /// Reserves ahead of the send, so that the commit is over by the time a slot is free. Nothing
    /// ends here: that is judged when its turn to leave has come. A limited tenant's turn may be far
    /// off, and until then its reservation would cap other tenants' messages, so it makes none.
    fn approach(&mut self, handle: Handle) {
        let held = &self.messages[handle];
        if held.needs_reservation()
            && !self.scheduler.is_limited(held.route)
            && self.objection(held).is_none()
        {
            reservation::reserve(self, handle);
        } else if held.awaits_commit {
            reservation::await_commit(self, handle, false);
        } else {
            self.make_ready(handle);
        }
    }

    /// Gives back the reservation of a message that surely has not left.
    pub fn unreserve(&mut self, handle: Handle) {
        let (held, mut writer) = self.open(handle);
        if held.stored.maybe_sent_ms.is_none() && std::mem::take(&mut held.is_reserved) {
            writer.journal(held.settlement());
        }
    }

    pub fn make_ready(&mut self, handle: Handle) {
        let Held { route, ticket, stage, .. } = self.messages[handle];
        self.messages[handle].stage = Stage::Ready;
        // Kept through a pause, its reservation would cap other tenants' messages.
        if self.scheduler.is_paused(route) {
            self.unreserve(handle);
        }
        self.scheduler.push(route, ticket, handle);
        if stage == (Stage::Reserving { has_token: true }) {
            self.scheduler.return_token(route);
        }
    }

    /// Fills the room that there is under the bound on uncommitted sends.
    pub fn release_held_back(&mut self, number: u32, channel: usize, lane: Lane) {
        let partition = &self.partitions[number];
        let mut room = self.cx.bounds.uncommitted_sends - partition.sends.count(channel, lane);
        let may_start = partition.may_start(lane);
        while may_start
            && room > 0
            && let Some(handle) = self.partitions[number].sends.pop_held_back(channel, lane)
        {
            // One that its route holds back takes no room, and so leads to no commit that frees more.
            let route = self.messages[handle].route;
            room -=
                usize::from(!self.scheduler.is_limited(route) && !self.scheduler.is_tripped(route));
            self.make_ready(handle);
        }
    }

    pub fn release_all_held_back(&mut self, number: u32) {
        for lane in Lane::ALL {
            (0..self.cx.slots.len())
                .for_each(|channel| self.release_held_back(number, channel, lane));
        }
    }

    /// The messages of a route that has stopped may have been given the room, under the bound on
    /// uncommitted sends, that other routes' are waiting for.
    pub fn release_for_others(&mut self, route: RouteId) {
        let Route { channel, lane, .. } = self.cx.routes[route];
        for number in self.partitions.numbers() {
            self.release_held_back(number, channel, lane);
        }
    }

    pub fn strike(&mut self, route: RouteId, strike: Strike) {
        if self.scheduler.strike(route, strike, self.cx.now.steady_us) {
            self.release_for_others(route);
        }
    }

    /// Ends a message that is in no queue, and lets those behind it move up.
    pub fn finish(&mut self, handle: Handle, outcome: Outcome, cause: Cause) {
        let held = self.remove(handle);
        let (number, order, is_ordered) = (held.partition, held.stored.order, held.is_ordered);
        let shortened = self.end(held, outcome, cause);
        if is_ordered {
            self.advance_line(number, order);
        }
        shortened.into_iter().for_each(|queue| self.refill(queue));
    }

    /// Journals an ending. Returns the spill queue, if any, that has just lost a segment by it.
    pub fn end(&mut self, held: Held, outcome: Outcome, cause: Cause) -> Option<QueueId> {
        // The user has it, whatever kept it from the other devices.
        let is_delivered = held.stored.audience.has_delivered && outcome != Outcome::Recalled;
        let (outcome, cause) =
            if is_delivered { (Outcome::Delivered, Cause::None) } else { (outcome, cause) };
        if held.stored.is_message() {
            let is_lost = !matches!(outcome, Outcome::Delivered | Outcome::Duplicate);
            let reason = || reports::short_reason(outcome, &cause, &held.stored.label());
            self.watches.note(&held, i64::MAX, || is_lost.then(reason));
        }
        let key = settle::end(&mut self.writer(held.partition), &held, outcome, cause);
        self.endings.push_back(Ending { lane: held.lane, outcome, stored: Some(held.stored) });
        key.map(|key| (held.partition, key)).inspect(|&queue| self.spill_queues.drop_segment(queue))
    }
}
