//! Parks the messages of a busy user or a dead channel, so that the log keeps moving.
//!
//! One user's unsent messages are always, in this order: some at the gate, some on the user's shelf,
//! and some on the channel's shelf. Messages only move forward, and never past a shelf that exists.
//!
//! A crash sends what was in memory back to its place in the log or in a parcel, behind shelves that
//! it was ahead of. Offsets tell: such a message passes the shelf, and the shelf waits until it has.

use super::Dispatcher;
use super::held::{Handle, Held, Hold};
use super::partition::{Shelf, ShelfKey};
use crate::journal::Place;
use crate::{Lane, Now};

impl Dispatcher {
    /// Sends a fresh message on to its gate, or parks it.
    pub(super) fn admit(&mut self, handle: Handle, now: Now) {
        let Held { lane, channel, .. } = self.messages[handle];
        let key = ShelfKey::Channel(lane, channel);
        if self.is_behind(handle, key).unwrap_or_else(|| self.overflows(channel, lane)) {
            self.park(handle, key, now);
        } else {
            self.admit_by_user(handle, now);
        }
    }

    /// Whether a message belongs behind a shelf, if that shelf exists.
    fn is_behind(&self, handle: Handle, key: ShelfKey) -> Option<bool> {
        let held = &self.messages[handle];
        let shelf = self.partitions[held.partition].shelves.get(&key)?;
        Some(Some(held.letter.offset) > shelf.last_offset)
    }

    /// Whether a route is full and parks what comes next. With a single channel it never starts
    /// to, since nothing behind its backlog could leave either.
    pub(super) fn overflows(&self, channel: usize, lane: Lane) -> bool {
        let channel = &self.channels[channel];
        let route = &channel.routes[lane];
        route.is_full(Hold::FromLog)
            && (route.channel_shelves > 0 || self.channels.len() > 1 && channel.is_dead())
    }

    pub(super) fn admit_by_user(&mut self, handle: Handle, now: Now) {
        let Held { partition: number, ref letter, .. } = self.messages[handle];
        let (key, line) =
            (ShelfKey::User(letter.order), self.partitions[number].gates.get(&letter.order));
        let is_busy = || line.is_some_and(|line| line.len() >= self.bounds.followers);
        if self.is_behind(handle, key).unwrap_or_else(is_busy) {
            self.park(handle, key, now);
        } else {
            self.enter_gate(handle, now);
        }
    }

    fn park(&mut self, handle: Handle, key: ShelfKey, now: Now) {
        self.rehold(handle, Hold::ToStore);
        let Held { partition: number, lane, channel, ref letter, .. } = self.messages[handle];
        let bytes = letter.body.len();
        let Dispatcher { bounds, .. } = *self;
        let shelf = self.shelf(number, key, lane, channel);
        shelf.tail.push(handle);
        shelf.tail_bytes += bytes;
        if shelf.tail.len() >= bounds.parcel_messages
            || shelf.tail_bytes >= bounds.parcel_bytes
            || self.route(channel, lane).is_full(Hold::ToStore)
        {
            self.store_tail(number, key, now);
        }
    }

    /// Finds a shelf, or starts it.
    pub(super) fn shelf(
        &mut self,
        number: u32,
        key: ShelfKey,
        lane: Lane,
        channel: usize,
    ) -> &mut Shelf {
        self.partitions[number].shelves.entry(key).or_insert_with(|| {
            *self.channels[channel].routes[lane].shelf_count(key) += 1;
            Shelf::new(lane, channel)
        })
    }

    pub(super) fn remove_shelf(&mut self, number: u32, key: ShelfKey) -> Option<Shelf> {
        let shelf = self.partitions[number].shelves.remove(&key)?;
        *self.route(shelf.channel, shelf.lane).shelf_count(key) -= 1;
        Some(shelf)
    }

    fn store_tail(&mut self, number: u32, key: ShelfKey, now: Now) {
        let Some(shelf) = self.partitions[number].shelves.get(&key) else { return };
        let Shelf { lane, channel, .. } = *shelf;
        // What came from the store may always go back: it has no log to wait in.
        let is_from_store =
            |&handle: &Handle| matches!(self.messages[handle].place, Place::Parcel { .. });
        if !self.can_store(number, lane) && !shelf.tail.last().is_some_and(is_from_store) {
            return;
        }
        let shelf = self.shelf(number, key, lane, channel);
        let tail = std::mem::take(&mut shelf.tail);
        (shelf.tail_bytes, shelf.tail_is_old) = (0, false);
        let mut rest = &tail[..];
        while !rest.is_empty() {
            let (id, last_offset) = self.store_parcel(&mut rest, key.wait(), now);
            self.shelf(number, key, lane, channel).add_parcel(id, last_offset);
        }
    }

    /// Moves a shelf's next messages up, if those ahead of them are running out.
    pub(super) fn refill(&mut self, number: u32, key: ShelfKey, now: Now) {
        let partition = &self.partitions[number];
        let Some(shelf) = partition.shelves.get(&key) else { return };
        let Shelf { lane, channel, .. } = *shelf;
        let route = &self.channels[channel].routes[lane];
        let (line, share) = match key {
            ShelfKey::User(order) => {
                (partition.gates.get(&order).map_or(0, |line| line.len()), route.user_share())
            }
            ShelfKey::Channel(..) => (0, usize::MAX),
        };
        if shelf.is_fetching
            || line > share.min(self.bounds.followers) / 2
            || partition.awaits_earlier(shelf, key)
        {
            return;
        }
        // A tail that is longer than the share goes through the store, and comes back in parts.
        let tail_fits = shelf.tail.len() <= share || !self.can_store(number, lane);
        if shelf.unfetched.front().is_some_and(|&id| partition.is_committed(id)) {
            self.shelf(number, key, lane, channel).is_fetching = true;
            self.route(channel, lane).hungry.push_back((number, key));
        } else if shelf.parcels == 0 && tail_fits && !route.is_full(Hold::Returned) {
            for handle in self.remove_shelf(number, key).into_iter().flat_map(|shelf| shelf.tail) {
                self.rehold(handle, Hold::Returned);
                match key {
                    ShelfKey::User(_) => self.enter_gate(handle, now),
                    ShelfKey::Channel(..) => self.admit_by_user(handle, now),
                }
            }
        }
    }

    pub(super) fn note_caught_up(&mut self, number: u32, lane: Lane, offset: u64, now: Now) {
        let catch_up_to = &mut self.partitions[number].lanes[lane].catch_up_to;
        if catch_up_to.take_if(|last| offset >= *last).is_some() {
            self.refill_all(number, now);
        }
    }

    pub(super) fn refill_all(&mut self, number: u32, now: Now) {
        let keys: Vec<_> = self.partitions[number].shelves.keys().copied().collect();
        keys.into_iter().for_each(|key| self.refill(number, key, now));
    }

    /// Stores the tails that have waited a whole sweep. A short burst so never touches the store.
    pub(super) fn sweep_shelves(&mut self, number: u32, now: Now) {
        self.refill_all(number, now);
        let mut old = Vec::new();
        for (&key, shelf) in &mut self.partitions[number].shelves {
            if std::mem::replace(&mut shelf.tail_is_old, !shelf.tail.is_empty()) {
                old.push(key);
            }
        }
        old.into_iter().for_each(|key| self.store_tail(number, key, now));
    }
}
