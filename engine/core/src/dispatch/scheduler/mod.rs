//! Decides which ready message leaves next: a lane by 4:2:1, its routes in turn, and of a route the
//! oldest ticket. A route waits while its tenant is paused or out of tokens, or its breaker is open.

mod breaker;
mod channel;
mod device_sends;
mod health;
mod limits;
mod pacer;
mod ramp;
mod tenants;
mod tokens;

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;

use self::breaker::Breakers;
pub use self::breaker::Strike;
use self::channel::Channel;
pub use self::device_sends::DeviceSend;
use self::device_sends::DeviceSends;
pub use self::pacer::Departure;
use self::tenants::Tenants;
use super::context::Context;
use super::held::Handle;
use super::routes::{PerRoute, Route, RouteId, Routes};
use crate::Lane;

pub struct Scheduler {
    routes: Routes,
    queues: PerRoute<ReadyQueue>,
    /// The policy's, and then the fan-out.
    channels: Vec<Channel>,
    next_channel: usize,
    breakers: Breakers,
    tenants: Tenants,
    rng: SmallRng,
}

#[derive(Default)]
struct ReadyQueue {
    /// By ticket. A message that had to wait for its user's previous one, or for a commit, so keeps
    /// its place in line.
    messages: BTreeSet<(u64, Handle)>,
    /// Whether the route is among its channel's turns.
    has_turn: bool,
    /// How many have left it.
    taken: usize,
}

impl Scheduler {
    pub fn new(cx: &Context, seed: u64) -> Scheduler {
        let channel = |(at, &slots)| Channel::new(slots, cx.policy.channels.get(at));
        let mut scheduler = Scheduler {
            routes: cx.routes.clone(),
            queues: PerRoute::default(),
            channels: (0_usize..).zip(&cx.slots).map(channel).collect(),
            next_channel: 0,
            breakers: Breakers::default(),
            tenants: Tenants::default(),
            rng: SmallRng::seed_from_u64(seed),
        };
        scheduler.add_routes(cx);
        scheduler.tenants.set_held(cx.controls.is_held());
        scheduler
    }

    /// Returns the tenants that are new to it.
    pub fn add_routes(&mut self, cx: &Context) -> std::ops::Range<usize> {
        self.routes = cx.routes.clone();
        self.queues.grow(&cx.routes, |_| ReadyQueue::default());
        self.breakers.add_routes(&cx.routes);
        let added = self.tenants.len()..cx.policy.limited_tenants();
        added
            .clone()
            .for_each(|it| self.tenants.set_limits(it, cx.controls.limits(&cx.policy, it)));
        added
    }

    pub fn push(&mut self, route: RouteId, ticket: u64, handle: Handle) {
        self.queues[route].messages.insert((ticket, handle));
        self.give_turn(route);
    }

    /// The next to leave comes first.
    pub fn ready(&self, route: RouteId) -> impl ExactSizeIterator<Item = Handle> {
        self.queues[route].messages.iter().map(|&(_, handle)| handle)
    }

    /// How many messages have left a route's ready queue.
    pub fn taken(&self, route: RouteId) -> usize {
        self.queues[route].taken
    }

    pub fn retain(&mut self, route: RouteId, mut keep: impl FnMut(Handle) -> bool) {
        let queue = &mut self.queues[route];
        queue.messages.retain(|&(_, handle)| keep(handle));
        // A throttled channel would never come to an empty route's turn, and never rest.
        if queue.messages.is_empty() && std::mem::take(&mut queue.has_turn) {
            let Route { channel, lane, .. } = self.routes[route];
            self.channels[channel].turns[lane].retain(|&other| other != route);
        }
    }

    fn give_turn(&mut self, id: RouteId) {
        let queue = &self.queues[id];
        if !queue.has_turn && !queue.messages.is_empty() && self.may_send(id) {
            let route = self.routes[id];
            self.queues[id].has_turn = true;
            self.channels[route.channel].turns[route.lane].push_back(id);
        }
    }

    fn may_send(&self, route: RouteId) -> bool {
        !self.is_held_back(route) && !self.breakers.is_paused(route)
    }

    /// Channels take turns. Returns the next, and its lane if one of them can send.
    pub fn next_lane(&mut self, share: impl FnOnce() -> f64, now_us: u64) -> Option<(usize, Lane)> {
        let channel = self.next_channel;
        self.next_channel = (channel + 1) % self.channels.len();
        Some((channel, self.channels[channel].next_lane(share, now_us)?))
    }

    /// `due_ms` tells when a message was first due.
    pub fn next_ready(
        &mut self,
        channel: usize,
        lane: Lane,
        due_ms: impl Fn(Handle) -> i64,
    ) -> Option<Handle> {
        loop {
            let route = self.channels[channel].turns[lane].pop_front()?;
            self.queues[route].has_turn = false;
            if self.may_send(route)
                && let Some(handle) = self.pop(route, &due_ms)
            {
                self.queues[route].taken += 1;
                self.give_turn(route);
                return Some(handle);
            }
        }
    }

    /// Retries that will never succeed look like an outage, and a good one would wait for a probe of
    /// each. So probes take turns: the youngest, which is the least likely to be such, and any.
    fn pop(&mut self, route: RouteId, due_ms: impl Fn(Handle) -> i64) -> Option<Handle> {
        let messages = &mut self.queues[route].messages;
        if !route.is_for_retries() || !self.breakers.is_tripped(route) {
            return messages.pop_first().map(|(_, handle)| handle);
        }
        let handles = messages.iter().map(|&(_, handle)| handle);
        let probe = match self.breakers.probes(route).is_multiple_of(2) {
            true => handles.choose(&mut self.rng),
            false => handles.max_by_key(|&handle| due_ms(handle)),
        }?;
        self.retain(route, |handle| handle != probe);
        Some(probe)
    }

    pub fn next_device_send(&mut self, channel: usize, lane: Lane) -> Option<DeviceSend> {
        let Channel { turns, device_sends, .. } = &mut self.channels[channel];
        device_sends[lane].next(!turns[lane].is_empty())
    }

    pub fn device_sends(&mut self, channel: usize, lane: Lane) -> &mut DeviceSends {
        &mut self.channels[channel].device_sends[lane]
    }

    pub fn take_device_sends(&mut self, is_taken: impl Fn(Handle) -> bool) -> Vec<DeviceSend> {
        let mut taken = Vec::new();
        let lines = self.channels.iter_mut().flat_map(|channel| &mut channel.device_sends.0);
        lines.for_each(|line| line.take_where(&is_taken, &mut taken));
        taken
    }

    /// A lane's device sends, and the ready messages of so many of its routes.
    pub fn waiting(&self, channel: usize, lane: Lane, routes: usize) -> usize {
        let Channel { turns, device_sends, .. } = &self.channels[channel];
        let ready = turns[lane].iter().take(routes).map(|&route| self.ready(route).len());
        ready.sum::<usize>() + device_sends[lane].len()
    }

    pub fn channel(&self, channel: usize) -> &Channel {
        &self.channels[channel]
    }

    pub fn channel_mut(&mut self, channel: usize) -> &mut Channel {
        &mut self.channels[channel]
    }

    /// `share` gives the part of the deployment's partitions that this shard serves.
    pub fn tick(&mut self, share: impl Fn() -> f64, now_us: u64) {
        self.end_pauses(now_us);
        self.channels.iter_mut().for_each(|channel| channel.tick_ramp(&share, now_us));
        // Tenants take no turns in a line of device sends, so it follows the windows and stays short.
        if let Some((fan_out, channels)) = self.channels.split_last_mut() {
            fan_out.paced_slots =
                2 * channels.iter().map(Channel::messages_when_busy).sum::<usize>();
        }
    }

    pub fn fan_out_slots(&self) -> usize {
        self.channels.last().map_or(0, |fan_out| fan_out.paced_slots)
    }

    pub fn sweep(&mut self) {
        self.channels.iter_mut().for_each(Channel::sweep);
    }

    pub fn next_deadline_us(&self, now_us: u64) -> Option<u64> {
        let channels = self.channels.iter().filter_map(|channel| channel.deadline_us(now_us));
        channels.chain(self.breakers.next_deadline_us()).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Limits;
    use crate::dispatch::testing::{context, handles};

    fn drain(scheduler: &mut Scheduler) -> Vec<Handle> {
        std::iter::from_fn(|| scheduler.next_ready(0, Lane::Bulk, |_| 0)).collect()
    }

    #[test]
    fn tenants_take_turns_and_each_sends_its_oldest_ticket_first() {
        let (cx, [a1, a2, a3, b1]) = (context(), handles());
        let (mut scheduler, route) =
            (Scheduler::new(&cx, 0), |it| cx.routes.id(0, Lane::Bulk, Some(it)));
        for (tenant, ticket, handle) in [(0, 2, a2), (0, 3, a3), (0, 1, a1), (1, 4, b1)] {
            scheduler.push(route(tenant), ticket, handle);
        }
        assert_eq!(drain(&mut scheduler), [a1, b1, a2, a3]);
    }

    #[test]
    fn a_paused_tenant_waits_until_it_is_resumed() {
        let (cx, [handle]) = (context(), handles());
        let mut scheduler = Scheduler::new(&cx, 0);
        scheduler.push(cx.routes.id(0, Lane::Bulk, Some(0)), 1, handle);
        for (is_paused, expected) in [(true, vec![]), (false, vec![handle])] {
            scheduler.set_limits(0, Limits { is_paused, rate: None });
            scheduler.give_turns(0);
            assert_eq!(drain(&mut scheduler), expected);
        }
    }

    #[test]
    fn a_success_in_one_lane_closes_the_breakers_of_all() {
        let (cx, [handle]) = (context(), handles());
        let (mut scheduler, bulk) = (Scheduler::new(&cx, 0), cx.routes.id(0, Lane::Bulk, None));
        let critical = cx.routes.id(0, Lane::Critical, None);
        for (route, lane) in [(bulk, Lane::Bulk), (critical, Lane::Critical)] {
            while !scheduler.strike(route, Strike::on(lane), 0) {}
        }
        scheduler.push(bulk, 1, handle);
        assert_eq!((drain(&mut scheduler), scheduler.next_deadline_us(0)), (vec![], Some(100_000)));
        scheduler.note_success(critical, 1);
        assert_eq!(drain(&mut scheduler), [handle]);
    }

    #[test]
    fn a_route_whose_messages_are_all_taken_away_asks_for_no_turn() {
        let (cx, [handle]) = (context(), handles());
        let (mut scheduler, route) = (Scheduler::new(&cx, 0), cx.routes.id(0, Lane::Bulk, None));
        scheduler.push(route, 1, handle);
        scheduler.retain(route, |_| false);
        assert_eq!(scheduler.next_deadline_us(0), None);
        scheduler.push(route, 2, handle);
        assert_eq!(drain(&mut scheduler), [handle]);
    }
}
