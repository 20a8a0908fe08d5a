//! Whether a partition is still ours, as far as that can be known without a commit.
//!
//! While the node's session in its group is fresh, no other node can be given its partitions. When it
//! is not, the node may have been frozen and deposed, or Kafka may just be down. A commit tells which,
//! so then a partition sends only shortly after one. Either of Kafka and the store can so be away.

use super::Dispatcher;
use crate::Now;

/// From the start of a commit that succeeds.
const CONFIRMATION_US: u64 = 1_000_000;

impl Dispatcher {
    /// Takes the time, on the steady clock, until which no other node can have our partitions. If it
    /// is never called, the node is alone.
    pub fn handle_session(&mut self, fresh_until_us: u64) {
        if std::mem::replace(&mut self.session_until_us, fresh_until_us) < fresh_until_us {
            self.partitions
                .numbers()
                .into_iter()
                .for_each(|number| self.release_all_held_back(number));
        }
    }

    /// The partition may have had another owner, whatever the session says from now on. It sends
    /// nothing more until a commit has shown that it has not.
    pub fn doubt(&mut self, number: u32) {
        if self.partitions.get(number).is_some() {
            let partition = &mut self.partitions[number];
            partition.doubted_below = partition.next_sequence + 1;
            self.force_commit(number);
        }
    }

    pub(super) fn note_confirmed(&mut self, number: u32, started_us: u64) {
        let partition = &mut self.partitions[number];
        partition.confirmed_until_us = started_us + CONFIRMATION_US;
        if partition.next_sequence >= partition.doubted_below {
            partition.doubted_below = 0;
        }
    }

    pub(super) fn is_surely_owner(&self, number: u32, now: Now) -> bool {
        let partition = &self.partitions[number];
        partition.doubted_below == 0
            && self.knows_retractions_of(partition)
            && now.steady_us < self.session_until_us.max(partition.confirmed_until_us)
    }
}
