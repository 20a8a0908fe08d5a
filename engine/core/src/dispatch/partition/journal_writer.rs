//! Gathers a partition's changes into entries. One is open while the store writes the one before.

use bytes::Bytes;

use super::commit_queue::Urgency;
use crate::PerLane;
use crate::dispatch::events::{Claim, Commit, Progress};
use crate::dispatch::held::{Handle, Tally};
use crate::dispatch::open_reservations::Reserved;
use crate::dispatch::requests::Reply;
use crate::dispatch::routes::RouteId;
use crate::failed::FailureRecord;
use crate::journal::{self, Change, SegmentId};

/// What an idle partition may keep for its next entry.
const LARGEST_RESERVE_BYTES: usize = 16 * 1024;
/// From the start of a commit that succeeds, the partition is surely ours for this long.
pub(super) const CONFIRMATION_US: u64 = 1_000_000;

pub struct JournalWriter {
    claim: Claim,
    next_sequence: u64,
    next_segment: u64,
    /// This claim's segments below this number are committed.
    committed_segments: u64,
    pub open: Entry,
    writing: Option<Entry>,
    confirmed_until_us: u64,
    /// If not 0, the partition may be another's until the entries below this sequence are committed.
    doubted_below: u64,
}

/// A journal entry, and what waits for its commit.
#[derive(Default)]
pub struct Entry {
    pub bytes: Vec<u8>,
    pub segments: Vec<(SegmentId, Bytes)>,
    pub failures: Vec<FailureRecord>,
    pub released: Vec<SegmentId>,
    /// Messages whose reservation is in this entry.
    pub reserved: Vec<(Handle, RouteId)>,
    pub replies: Vec<(usize, Reply)>,
    /// Messages that ended or moved, and the bytes of the segments.
    pub weight: PerLane<Tally>,
    pub progress: PerLane<Progress>,
    pub urgency: Urgency,
    /// When it went to the store.
    started_us: u64,
}

impl JournalWriter {
    pub fn new(claim: Claim) -> JournalWriter {
        JournalWriter {
            claim,
            next_sequence: claim.sequence + 1,
            next_segment: 0,
            committed_segments: 0,
            open: Entry::default(),
            writing: None,
            confirmed_until_us: 0,
            doubted_below: 0,
        }
    }

    /// Returns its size.
    pub fn append(&mut self, change: &Change) -> usize {
        let before = self.open.bytes.len();
        journal::append(&mut self.open.bytes, change);
        self.open.bytes.len() - before
    }

    pub fn add_segment(&mut self, bytes: Vec<u8>) -> SegmentId {
        let id = self.next_segment();
        self.next_segment += 1;
        self.open.segments.push((id, journal::seal(bytes).into()));
        id
    }

    /// That of the open entry.
    pub fn next_sequence(&self) -> u64 {
        self.next_sequence
    }

    pub fn next_segment(&self) -> SegmentId {
        SegmentId { claim: self.claim.sequence, number: self.next_segment }
    }

    /// All segments with a lower id are committed.
    pub fn first_uncommitted(&self) -> SegmentId {
        SegmentId { claim: self.claim.sequence, number: self.committed_segments }
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    /// The reservations of the entry that is being written.
    pub fn committing(&self) -> &Reserved {
        self.writing.as_ref().map_or(&[], |entry| &entry.reserved)
    }

    /// Closes the open entry.
    pub fn begin_commit(&mut self, progress: PerLane<Progress>, now_us: u64) -> Commit {
        let mut entry = Entry { progress, started_us: now_us, ..std::mem::take(&mut self.open) };
        // The next entry is likely of the same size, and growing to it would copy it several times.
        self.open.bytes.reserve(entry.bytes.len().min(LARGEST_RESERVE_BYTES));
        let commit = Commit {
            claim: self.claim,
            sequence: self.next_sequence,
            segments: entry.segments.clone(),
            failures: std::mem::take(&mut entry.failures),
            entry: journal::seal(std::mem::take(&mut entry.bytes)).into(),
            released: std::mem::take(&mut entry.released),
            floor: None,
            flush: None,
        };
        self.writing = Some(entry);
        self.next_sequence += 1;
        commit
    }

    pub fn end_commit(&mut self) -> Option<Entry> {
        let entry = self.writing.take()?;
        self.confirmed_until_us = entry.started_us + CONFIRMATION_US;
        if self.next_sequence >= self.doubted_below {
            self.doubted_below = 0;
        }
        self.committed_segments += entry.segments.len() as u64;
        Some(entry)
    }

    /// Nothing confirms the claim until the open entry is committed.
    pub fn doubt(&mut self) {
        self.doubted_below = self.next_sequence + 1;
    }

    /// While the node's session in its group is fresh, no other node can be given its partitions. When
    /// it is not, the node may have been frozen and deposed, or Kafka may just be down. A commit tells
    /// which, so then a claim holds only shortly after one. Either of Kafka and the store can so be away.
    pub fn is_confirmed(&self, session_until_us: u64, now_us: u64) -> bool {
        self.doubted_below == 0 && now_us < session_until_us.max(self.confirmed_until_us)
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.writing.into_iter().chain([self.open])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writer() -> JournalWriter {
        JournalWriter::new(Claim { partition: 0, sequence: 7 })
    }

    #[test]
    fn a_segment_is_committed_with_its_own_entry() {
        let mut writer = writer();
        let first = writer.add_segment(vec![1]);
        assert_eq!(writer.begin_commit(PerLane::default(), 0).sequence, 8);
        let second = writer.add_segment(vec![2]);
        assert_eq!(writer.first_uncommitted(), first);
        writer.end_commit();
        assert_eq!(writer.first_uncommitted(), second);
    }

    #[test]
    fn only_a_commit_that_began_after_a_doubt_ends_it() {
        let mut writer = writer();
        writer.begin_commit(PerLane::default(), 0);
        writer.doubt();
        writer.end_commit();
        assert!(!writer.is_confirmed(u64::MAX, 1));
        writer.begin_commit(PerLane::default(), 5);
        writer.end_commit();
        assert_eq!([1_000_004, 1_000_005].map(|it| writer.is_confirmed(0, it)), [true, false]);
    }
}
