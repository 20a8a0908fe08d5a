//! Every message in a shard's memory, and how much of its route's budgets each takes.

use std::ops::{Index, IndexMut};

use bytes::Bytes;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use slotmap::{SecondaryMap, SlotMap};

use super::context::Context;
use super::held::{Handle, Held, Hold, Tally};
use super::routes::{PerRoute, RouteId};
use super::text_block::{BLOCK_BYTES, TextBlock};
use crate::identity::Digest;
use crate::journal::Place;
use crate::limits::FIXED_WINDOW;
use crate::{Lane, PerLane};

const HOLDS: usize = Hold::Left as usize + 1;
/// What all of a route's campaigns may have ahead of its window, so that each gets its turn.
const MOST_BEYOND_WINDOW: usize = 16_384;
const WIDEST_WINDOW: usize = 65_536;
/// With more tenants than this, their windows shrink.
const FULL_WINDOWS: usize = 8;

#[derive(Default)]
pub struct Messages {
    slab: SlotMap<Handle, Held>,
    /// Part of each message's user, packed so that finding a user's messages reads little memory.
    user_tags: SecondaryMap<Handle, u32>,
    budgets: PerRoute<Budgets>,
    texts: PerRoute<TextBlock>,
    /// The routes that may keep their lane's log from being read.
    crowded: PerLane<Vec<RouteId>>,
    /// By campaign and route: the messages that are made, and yet to leave.
    ahead: HashMap<(u32, RouteId), Ahead>,
}

#[derive(Default)]
struct Ahead {
    size: Tally,
    last_ticket: u64,
}

/// For each [`Hold`].
#[derive(Default)]
struct Budgets {
    used: [Tally; HOLDS],
    limits: [Tally; HOLDS],
    last_ticket: u64,
    /// The highest of the tickets that have had their turn.
    served_ticket: u64,
}

impl Messages {
    pub fn add_routes(&mut self, Context { policy, bounds, routes, slots, .. }: &Context) {
        let tenants = policy.limited_tenants();
        let part =
            |amount: usize| (amount / tenants.div_ceil(FULL_WINDOWS)).max(amount / 16).max(1);
        self.budgets.grow(routes, |route| {
            // Enough to fill every slot, and as much again in reserve.
            let (channel, slots) = (policy.channels.get(route.channel), slots[route.channel].total);
            let count = match channel {
                // Its slots are only a ceiling, and seldom all in use.
                Some(it) if it.is_adaptive => slots.max(2 * slots.min(FIXED_WINDOW) * it.batch),
                _ => 2 * slots * channel.map_or(1, |it| it.batch),
            };
            let count = count.clamp(part(bounds.window), WIDEST_WINDOW);
            let mut limits = [Tally { count, bytes: part(bounds.window_bytes) }; HOLDS];
            limits[Hold::OnWheel as usize].count = part(bounds.wheel);
            Budgets { limits, ..Budgets::default() }
        });
        self.texts.grow(routes, |_| TextBlock::default());
    }

    /// For a message that has just been read from the log, or made by a campaign.
    pub fn keep_text(&mut self, route: RouteId, hold: Hold, text: &[u8]) -> Bytes {
        let Budgets { used, limits, .. } = &self.budgets[route];
        // Each may come to keep a whole block, and even then they must fit the budget.
        match used[hold as usize].count * BLOCK_BYTES < limits[hold as usize].bytes {
            true => self.texts[route].keep(text),
            false => Bytes::copy_from_slice(text),
        }
    }

    pub fn insert(&mut self, held: Held) -> Handle {
        let tag = held.stored.user.table_hash() as u32;
        let handle = self.slab.insert(held);
        self.user_tags.insert(handle, tag);
        self.charge(handle);
        handle
    }

    pub fn remove(&mut self, handle: Handle) -> Held {
        self.refund(handle);
        self.slab.remove(handle).expect("the refund has found it")
    }

    /// The one way to change what a message's charge depends on: its route, its hold or its text.
    pub fn change(&mut self, handle: Handle, change: impl FnOnce(&mut Held)) {
        self.refund(handle);
        change(&mut self.slab[handle]);
        self.charge(handle);
    }

    fn charge(&mut self, handle: Handle) {
        let held @ &Held { route, hold, lane, .. } = &self.slab[handle];
        let was_crowded = self.is_crowded(route);
        self.budgets[route].used[hold as usize] += held.size();
        if let (Hold::FromAudience, Place::Audience(recipient)) = (hold, held.place) {
            let ahead = self.ahead.entry((recipient.campaign, route)).or_default();
            ahead.size += held.size();
            ahead.last_ticket = ahead.last_ticket.max(held.ticket);
        }
        if !was_crowded && self.is_crowded(route) {
            self.crowded[lane].push(route);
        }
    }

    fn refund(&mut self, handle: Handle) {
        let held @ &Held { route, hold, lane, .. } = &self.slab[handle];
        self.budgets[route].used[hold as usize] -= held.size();
        if let (Hold::FromAudience, Place::Audience(recipient)) = (hold, held.place)
            && let Entry::Occupied(mut ahead) = self.ahead.entry((recipient.campaign, route))
        {
            ahead.get_mut().size -= held.size();
            if ahead.get().size.count == 0 {
                ahead.remove();
            }
        }
        if !self.is_crowded(route) {
            self.crowded[lane].retain(|&other| other != route);
        }
    }

    fn is_crowded(&self, route: RouteId) -> bool {
        self.is_full(route, Hold::FromLog) || self.is_full(route, Hold::ToStore)
    }

    pub fn crowded(&self, lane: Lane) -> &[RouteId] {
        &self.crowded[lane]
    }

    pub fn is_full(&self, route: RouteId, hold: Hold) -> bool {
        let Budgets { used, limits, .. } = &self.budgets[route];
        used[hold as usize].reaches(limits[hold as usize])
    }

    /// Whether even a campaign that has nothing ahead must wait.
    pub fn is_overfull(&self, route: RouteId) -> bool {
        let Budgets { used, limits, .. } = &self.budgets[route];
        let Tally { count, bytes } = limits[Hold::FromAudience as usize];
        let most =
            Tally { count: count + MOST_BEYOND_WINDOW, bytes: bytes + MOST_BEYOND_WINDOW * 1024 };
        used[Hold::FromAudience as usize].reaches(most)
    }

    /// Three quarters of the wheel are kept for what is due soon.
    pub fn has_room_far_ahead(&self, route: RouteId) -> bool {
        let Budgets { used, limits, .. } = &self.budgets[route];
        let Tally { count, bytes } = limits[Hold::OnWheel as usize];
        !used[Hold::OnWheel as usize].reaches(Tally { count: count / 4, bytes: bytes / 4 })
    }

    /// How many messages the route may have read from the log.
    pub fn window(&self, route: RouteId) -> usize {
        self.budgets[route].limits[Hold::FromLog as usize].count
    }

    pub fn ahead(&self, campaign: u32, route: RouteId) -> Tally {
        self.ahead.get(&(campaign, route)).map(|ahead| ahead.size).unwrap_or_default()
    }

    /// Behind all on the route that came from a log or the store.
    pub fn take_ticket(&mut self, route: RouteId) -> u64 {
        let Budgets { last_ticket, served_ticket, .. } = &mut self.budgets[route];
        *last_ticket = (*last_ticket).max(*served_ticket) + 1;
        *last_ticket
    }

    /// Behind only the campaign's own. Campaigns and the log so take turns, whatever each has ahead.
    pub fn next_ticket_of(&self, campaign: u32, route: RouteId) -> u64 {
        let last = self.ahead.get(&(campaign, route)).map_or(0, |ahead| ahead.last_ticket);
        last.max(self.budgets[route].served_ticket) + 1
    }

    /// For a message that has left its ready queue.
    pub fn note_served(&mut self, handle: Handle) {
        let Held { route, ticket, .. } = self.slab[handle];
        let served = &mut self.budgets[route].served_ticket;
        *served = ticket.max(*served);
    }

    pub fn len(&self) -> usize {
        self.slab.len()
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> Option<&Held> {
        self.slab.get(handle)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Held> {
        self.slab.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Held> {
        self.slab.values_mut()
    }

    pub fn select(&self, wanted: impl Fn(&Held) -> bool) -> Vec<Handle> {
        self.slab.iter().filter(|(_, held)| wanted(held)).map(|(handle, _)| handle).collect()
    }

    pub fn of_user(&self, user: Digest) -> Vec<Handle> {
        let tagged = self.user_tags.iter().filter(|&(_, &tag)| tag == user.table_hash() as u32);
        let is_users = |&handle: &Handle| self.get(handle).is_some_and(|it| it.stored.user == user);
        tagged.map(|(handle, _)| handle).filter(is_users).collect()
    }
}

impl Index<Handle> for Messages {
    type Output = Held;

    fn index(&self, handle: Handle) -> &Held {
        &self.slab[handle]
    }
}

impl IndexMut<Handle> for Messages {
    fn index_mut(&mut self, handle: Handle) -> &mut Held {
        &mut self.slab[handle]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{ROUTE, context, held};

    fn messages() -> Messages {
        let mut messages = Messages::default();
        messages.add_routes(&context());
        messages
    }

    #[test]
    fn only_as_many_share_blocks_as_the_budget_has_blocks_for() {
        let mut messages = messages();
        messages.budgets[ROUTE].limits[Hold::FromLog as usize].bytes = 2 * BLOCK_BYTES;
        let are_shared = [(); 3].map(|()| {
            let is_shared = !messages.keep_text(ROUTE, Hold::FromLog, b"text").is_unique();
            messages.insert(held("ann", "1"));
            is_shared
        });
        assert_eq!(are_shared, [true, true, false]);
    }

    #[test]
    fn a_route_is_crowded_while_its_window_is_full() {
        let mut messages = messages();
        let handles = Vec::from_iter((0..messages.window(ROUTE)).map(|_| {
            assert_eq!(messages.crowded(Lane::Critical), []);
            messages.insert(held("ann", "1"))
        }));
        assert_eq!(messages.crowded(Lane::Critical), [ROUTE]);

        messages.change(handles[0], |held| held.hold = Hold::OnWheel);
        assert_eq!(messages.crowded(Lane::Critical), []);
        messages.insert(held("ann", "1"));
        assert!(messages.is_full(ROUTE, Hold::FromLog));
        messages.remove(handles[1]);
        assert!(!messages.is_full(ROUTE, Hold::FromLog));
    }

    #[test]
    fn finds_only_a_users_live_messages() {
        let mut messages = messages();
        let [first, _, last] = ["ann", "bob", "ann"].map(|user| messages.insert(held(user, "1")));
        messages.remove(first);
        assert_eq!(messages.of_user(Digest::of_user("ann")), [last]);
    }
}
