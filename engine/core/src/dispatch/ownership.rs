//! Partitions come and go: adopted after recovery, then released in good order or abandoned.

use super::held::{Handle, Held};
use super::partition::{Partition, ShelfKey};
use super::{Claim, Dispatcher, Progress};
use crate::state::State;
use crate::{Lane, Now, PerLane};

impl Dispatcher {
    /// Starts serving a recovered partition. Its logs must be read from the offsets returned.
    pub fn adopt(&mut self, claim: Claim, state: State, now: Now) -> PerLane<Progress> {
        let number = claim.partition;
        self.abandon(number);
        let parcels = state.base.parcels.clone();
        *self.partitions.slot(number) =
            Some(Box::new(Partition::new(claim, state, self.channels.len())));

        let mut last_parked = PerLane([0; 3]);
        for (&id, parcel) in &parcels {
            let (lane, last_offset) = (parcel.lane, *parcel.offsets.end());
            self.partitions[number].lanes[lane].parcels += 1;
            if let Some((key, channel)) = ShelfKey::of(parcel, &self.policy) {
                self.shelf(number, key, lane, channel).add_parcel(id, last_offset);
                last_parked[lane] = last_offset.max(last_parked[lane]);
            }
        }
        let partition = &mut self.partitions[number];
        for lane in Lane::ALL {
            let pending = &partition.state.base.pending[lane];
            partition.lanes[lane].catch_up_to = pending.last_below(last_parked[lane]);
        }
        parcels.into_keys().for_each(|id| self.schedule_parcel(number, id, now));
        self.partitions[number].progress()
    }

    pub fn holds(&self, claim: Claim) -> bool {
        self.partitions.holds(claim)
    }

    /// Starts no more sends for the partition. `poll_released` names it once those in flight are
    /// answered and committed, so that the next owner repeats none.
    pub fn release(&mut self, number: u32, now: Now) {
        if self.partitions.get(number).is_none_or(|partition| partition.is_releasing) {
            return;
        }
        self.partitions[number].is_releasing = true;
        self.releasing.push(number);
        self.committer.stop_snapshot(number);
        self.clear_queues(number);
        for handle in self.messages_of(number, |held| !held.is_in_flight) {
            let held = &self.messages[handle];
            if held.letter.attempts > 0 {
                // Stored, a retry keeps its count and its due time.
                self.partitions[number].lanes[held.lane].retries.push(handle);
                continue;
            }
            let held = self.unhold(handle);
            if held.is_reserved && held.letter.maybe_sent_ms.is_none() {
                self.settle_reservation(&held);
            }
        }
        Lane::ALL.into_iter().for_each(|lane| self.store_retries(number, lane, now));
        self.hurry(number);
    }

    pub fn poll_released(&mut self) -> Option<u32> {
        let number = self.releasing.iter().copied().find(|&number| {
            let partition = &self.partitions[number];
            partition.outstanding == 0
                && partition.writing.is_none()
                && partition.open.bytes.is_empty()
        })?;
        self.abandon(number);
        Some(number)
    }

    /// Forgets a partition at once, as a crash would.
    pub fn abandon(&mut self, number: u32) {
        if self.partitions.get(number).is_none() {
            return;
        }
        self.clear_queues(number);
        for handle in self.messages_of(number, |_| true) {
            self.unhold(handle);
        }
        self.releasing.retain(|&other| other != number);
        self.committer.forget(number);
        if let Some(partition) = self.partitions.slot(number).take() {
            for entry in partition.writing.iter().chain([&partition.open]) {
                self.committer.discount(entry);
            }
        }
    }

    fn messages_of(&self, number: u32, wanted: impl Fn(&Held) -> bool) -> Vec<Handle> {
        let of_partition = self.messages.iter().filter(|(_, held)| held.partition == number);
        of_partition.filter(|(_, held)| wanted(held)).map(|(handle, _)| handle).collect()
    }

    /// Takes the partition's messages out of every line that they wait in.
    fn clear_queues(&mut self, number: u32) {
        for route in self.channels.iter_mut().flat_map(|channel| &mut channel.routes.0) {
            route.ready.retain(|next| self.messages[next.0.1].partition != number);
            route.hungry.retain(|&(other, _)| other != number);
            route.due.retain(|&(_, other, _)| other != number);
        }
        while let Some(&key) = self.partitions[number].shelves.keys().next() {
            self.remove_shelf(number, key);
        }
        let partition = &mut self.partitions[number];
        partition.gates.clear();
        for lane in &mut partition.lanes.0 {
            lane.exposures.iter_mut().for_each(|exposure| exposure.held_back.clear());
            lane.retries.clear();
        }
    }
}
