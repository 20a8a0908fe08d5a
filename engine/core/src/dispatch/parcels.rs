//! Moves waiting messages to the store and back.

use super::held::{Handle, Held, Hold, Tally};
use super::partition::ShelfKey;
use super::{Dispatcher, Fetch};
use crate::journal::{self, Change, Letter, ParcelId, ParcelInfo, Place, Wait};
use crate::state::Pending;
use crate::{Failure, Lane, Now, Outcome};

/// Fetches under way for one lane and channel.
const FETCHES: usize = 4;
/// A parcel of retries comes back when its last one is due, so they must be due close together:
/// within this, or an eighth of the wait.
const RETRY_SPREAD_MS: i64 = 250;

impl Dispatcher {
    pub(super) fn can_store(&self, number: u32, lane: Lane) -> bool {
        self.partitions[number].lanes[lane].parcels < self.bounds.parcels
    }

    pub(super) fn stage_retry(&mut self, handle: Handle, now: Now) {
        self.rehold(handle, Hold::ToStore);
        let Held { partition: number, lane, channel, .. } = self.messages[handle];
        let partition = &mut self.partitions[number];
        partition.lanes[lane].retries.push(handle);
        if partition.is_releasing
            || partition.lanes[lane].retries.len() >= self.bounds.parcel_messages
            || self.route(channel, lane).is_full(Hold::ToStore)
        {
            self.store_retries(number, lane, now);
        }
    }

    pub(super) fn store_retries(&mut self, number: u32, lane: Lane, now: Now) {
        let mut retries = std::mem::take(&mut self.partitions[number].lanes[lane].retries);
        let key = |held: &Held| (held.channel, held.due_ms);
        retries.sort_unstable_by_key(|&handle| key(&self.messages[handle]));
        let mut rest = &retries[..];
        while let Some(&first) = rest.first() {
            let Held { channel, due_ms, .. } = self.messages[first];
            let last_ms = due_ms.saturating_add(RETRY_SPREAD_MS.max((due_ms - now.wall_ms) / 8));
            let count =
                rest.partition_point(|&next| key(&self.messages[next]) <= (channel, last_ms));
            let wait = Wait::Until { due_ms: self.messages[rest[count - 1]].due_ms };
            let mut group;
            (group, rest) = rest.split_at(count);
            while !group.is_empty() {
                self.store_parcel(&mut group, wait, now);
            }
        }
    }

    /// Moves as many of the messages as fit into a new parcel. They share a partition and a route.
    /// Returns the parcel's id and its highest offset.
    pub(super) fn store_parcel(
        &mut self,
        messages: &mut &[Handle],
        wait: Wait,
        now: Now,
    ) -> (ParcelId, u64) {
        let Held { partition: number, lane, channel, .. } = self.messages[messages[0]];
        let (mut bytes, mut count, mut lowest, mut highest) = (Vec::new(), 0, u64::MAX, 0);
        while count < self.bounds.parcel_messages
            && bytes.len() < self.bounds.parcel_bytes
            && let Some(&handle) = messages.split_off_first()
        {
            let held = self.unhold(handle);
            journal::append(&mut bytes, &held.letter);
            count += 1;
            (lowest, highest) = (lowest.min(held.letter.offset), highest.max(held.letter.offset));
            // A shelf that this empties moves up at the next sweep.
            self.vacate(&held, Change::Moved { lane, place: held.place }, now);
        }

        let weight = Tally { count: 0, bytes: bytes.len() };
        self.committer.uncommitted[lane] += weight;
        let partition = &mut self.partitions[number];
        let id = ParcelId { claim: partition.claim.sequence, number: partition.next_parcel };
        partition.next_parcel += 1;
        partition.lanes[lane].parcels += 1;
        partition.open.weight[lane] += weight;
        partition.open.parcels.push((id, bytes.into()));
        let channel = self.policy.channels[channel].name.clone();
        let pending = Pending::below(count as u64);
        let parcel = ParcelInfo { lane, channel, wait, offsets: lowest..=highest, pending };
        self.journal(number, Change::Stored { id, parcel });
        (id, highest)
    }

    /// Lines a committed parcel up to be fetched.
    pub(super) fn schedule_parcel(&mut self, number: u32, id: ParcelId, now: Now) {
        let parcel = &self.partitions[number].state.base.parcels[&id];
        if let Some((key, _)) = ShelfKey::of(parcel, &self.policy) {
            return self.refill(number, key, now);
        }
        let ParcelInfo { lane, wait, .. } = *parcel;
        let (channel, due_ms) = match (self.policy.channel_named(&parcel.channel), wait) {
            (Some(channel), Wait::Until { due_ms }) => (channel, due_ms),
            // Its channel is gone. Any route will do to fetch it and end its messages.
            _ => (0, now.wall_ms),
        };
        self.route(channel, lane).due.insert((due_ms, number, id));
    }

    pub fn poll_fetch(&mut self, now: Now) -> Option<Fetch> {
        Lane::ALL.into_iter().find_map(|lane| {
            (0..self.channels.len()).find_map(|channel| self.next_fetch(channel, lane, now))
        })
    }

    fn next_fetch(&mut self, channel: usize, lane: Lane, now: Now) -> Option<Fetch> {
        let route = &mut self.channels[channel].routes[lane];
        // What is fetched may fail again, and needs room on its way back.
        if route.fetches >= FETCHES
            || route.is_full(Hold::Returned)
            || self.committer.uncommitted[lane].bytes >= self.bounds.window_bytes
        {
            return None;
        }
        let is_due = route.due.first().is_some_and(|&(due_ms, ..)| due_ms <= now.wall_ms);
        let (number, parcel) = if is_due && (route.retries_fetch_next || route.hungry.is_empty()) {
            route.due.pop_first().map(|(_, number, id)| (number, id))?
        } else {
            let (number, key) = route.hungry.pop_front()?;
            (number, *self.partitions[number].shelves.get(&key)?.unfetched.front()?)
        };
        route.retries_fetch_next = !route.retries_fetch_next;
        route.fetches += 1;
        Some(Fetch { claim: self.partitions[number].claim, parcel, channel, lane })
    }

    /// Must be called for every fetch, with no letters if the parcel could not be had.
    pub fn handle_fetched(&mut self, fetch: Fetch, letters: Vec<Letter>, now: Now) {
        let Fetch { claim, parcel: id, channel, lane } = fetch;
        let number = claim.partition;
        self.route(channel, lane).fetches -= 1;
        if !self.partitions.holds(claim) || self.partitions[number].is_releasing {
            return;
        }
        let parcel = self.partitions[number].state.base.parcels[&id].clone();
        let has_channel = self.policy.channels[channel].name == parcel.channel;
        let key = ShelfKey::of(&parcel, &self.policy).map(|(key, _)| key);
        let taken = key.map_or(0, |key| self.shelf(number, key, lane, channel).taken);
        let share = match key {
            Some(ShelfKey::User(_)) => self.route(channel, lane).user_share(),
            _ => usize::MAX,
        };
        let is_wanted =
            |&(index, _): &(u32, _)| index >= taken && parcel.pending.contains(index.into());
        let mut letters = (0..).zip(letters).filter(is_wanted);
        for (index, letter) in letters.by_ref().take(share) {
            let held = self.revive(letter, number, lane, channel, Place::Parcel { id, index }, now);
            if !has_channel {
                self.end(held, Outcome::Failed(Failure::ChannelRemoved), now);
                continue;
            }
            let handle = self.hold(held);
            match parcel.wait {
                Wait::BehindChannel => self.admit_by_user(handle, now),
                Wait::BehindUser(_) => self.enter_gate(handle, now),
                Wait::Until { .. } => self.approach(handle, now),
            }
        }
        if let Some(key) = key {
            let (shelf, left) = (self.shelf(number, key, lane, channel), letters.next());
            shelf.taken = left.as_ref().map_or(0, |&(index, _)| index);
            shelf.unfetched.pop_front_if(|_| left.is_none());
            shelf.is_fetching = false;
            self.refill(number, key, now);
        }
    }
}
