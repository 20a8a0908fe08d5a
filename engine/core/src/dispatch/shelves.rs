//! Parks the messages of a busy user or a dead channel, so that the log keeps moving.
//!
//! One user's unsent messages are always some in memory and then a stretch of at most one shelf.
//! That holds because a user's own shelf is tried first, and none is started while the channel
//! has one.

use super::Dispatcher;
use super::held::{Handle, Held, Hold};
use super::partition::{Shelf, ShelfKey};
use crate::{Lane, Now};

impl Dispatcher {
    /// Sends a fresh message on to its gate, or parks it.
    pub(super) fn admit(&mut self, handle: Handle, now: Now) {
        let Held { partition: number, lane, channel, ref letter, .. } = self.messages[handle];
        let (offset, by_channel) = (letter.offset, ShelfKey::Channel(lane, channel));
        let shelves = &self.partitions[number].shelves;
        let existing = [ShelfKey::User(letter.order), by_channel]
            .into_iter()
            .find_map(|key| Some((key, shelves.get(&key)?.last_offset)));
        match existing {
            // Read again after a crash: it was ahead of the shelf then, and still is.
            Some((_, last_offset)) if Some(offset) < last_offset => self.enter_gate(handle, now),
            Some((key, _)) => self.park(handle, key, now),
            None if self.overflows(channel, lane) => self.park(handle, by_channel, now),
            None => self.admit_by_user(handle, now),
        }
    }

    /// Whether a route is full and parks what comes next. With a single channel it never starts
    /// to, since nothing behind its backlog could leave either.
    pub(super) fn overflows(&self, channel: usize, lane: Lane) -> bool {
        let channel = &self.channels[channel];
        let route = &channel.routes[lane];
        route.is_full(Hold::FromLog)
            && (route.channel_shelves > 0 || self.channels.len() > 1 && channel.is_dead())
    }

    fn admit_by_user(&mut self, handle: Handle, now: Now) {
        let Held { partition: number, ref letter, .. } = self.messages[handle];
        let (partition, key) = (&self.partitions[number], ShelfKey::User(letter.order));
        let line = partition.gates.get(&letter.order);
        if line.is_some_and(|line| line.len() >= self.bounds.followers)
            || partition.shelves.contains_key(&key)
        {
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
            if matches!(key, ShelfKey::Channel(..)) {
                self.channels[channel].routes[lane].channel_shelves += 1;
            }
            Shelf::new(lane, channel)
        })
    }

    pub(super) fn remove_shelf(&mut self, number: u32, key: ShelfKey) -> Option<Shelf> {
        let shelf = self.partitions[number].shelves.remove(&key)?;
        if matches!(key, ShelfKey::Channel(..)) {
            self.route(shelf.channel, shelf.lane).channel_shelves -= 1;
        }
        Some(shelf)
    }

    fn store_tail(&mut self, number: u32, key: ShelfKey, now: Now) {
        let Some(&Shelf { lane, channel, .. }) = self.partitions[number].shelves.get(&key) else {
            return;
        };
        if !self.can_store(number, lane) {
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
        let line = match key {
            ShelfKey::User(order) => partition.gates.get(&order).map_or(0, |line| line.len()),
            ShelfKey::Channel(..) => 0,
        };
        if shelf.is_fetching
            || line > self.bounds.followers / 2
            || partition.lanes[lane].catch_up_to.is_some()
        {
            return;
        }
        if shelf.unfetched.front().is_some_and(|&id| partition.is_committed(id)) {
            self.shelf(number, key, lane, channel).is_fetching = true;
            self.route(channel, lane).hungry.push_back((number, key));
        } else if shelf.parcels == 0 && !self.route(channel, lane).is_full(Hold::Returned) {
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
