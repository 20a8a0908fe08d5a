//! A shard's partitions, and the commits that they share.

use std::ops::{Index, IndexMut};

use super::commit_queue::CommitQueue;
use super::journal_writer::Entry;
use super::snapshots::Snapshots;
use super::{Partition, Phase, REPORTS_ROOM, Writer};
use crate::Lane;
use crate::dispatch::context::Context;
use crate::dispatch::events::{Claim, Commit};
use crate::dispatch::held::Tally;

/// By number. Indexing one that is not owned is a bug, and panics.
pub struct Partitions {
    owned: Vec<Option<Box<Partition>>>,
    shared: Shared,
    /// In the order in which they began to.
    releasing: Vec<u32>,
    /// The fullest partition's reports, in multiples of their room.
    report_backlog: usize,
}

/// What every partition's [`Writer`] needs.
pub(super) struct Shared {
    pub commits: CommitQueue,
    pub snapshots: Snapshots,
    pub scratch: Vec<u8>,
}

impl Partitions {
    pub fn new(count: u32) -> Partitions {
        let (commits, snapshots) = (CommitQueue::new(count), Snapshots::default());
        Partitions {
            owned: (0..count).map(|_| None).collect(),
            shared: Shared { commits, snapshots, scratch: Vec::new() },
            releasing: Vec::new(),
            report_backlog: 0,
        }
    }

    pub fn insert(&mut self, partition: Partition) {
        let number = partition.claim.partition as usize;
        self.owned[number] = Some(Box::new(partition));
    }

    /// Returns the entries that will never be committed.
    pub fn remove(&mut self, number: u32) -> Vec<Entry> {
        self.releasing.retain(|&other| other != number);
        self.shared.commits.forget(number);
        self.shared.snapshots.stop(number);
        let entries = self.owned[number as usize].take().map(|it| it.journal.into_entries());
        let entries = entries.into_iter().flatten();
        entries.inspect(|entry| self.shared.commits.remove_weight(&entry.weight)).collect()
    }

    pub fn get(&self, number: u32) -> Option<&Partition> {
        self.owned.get(number as usize)?.as_deref()
    }

    /// Absent if it is not owned, or is being released.
    pub fn active(&self, number: u32) -> Option<&Partition> {
        self.get(number).filter(|partition| !partition.is_releasing())
    }

    pub fn holds(&self, claim: Claim) -> bool {
        self.get(claim.partition).is_some_and(|partition| partition.claim == claim)
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.iter().map(|partition| partition.claim.partition).collect()
    }

    /// The part of the deployment's partitions that these are.
    pub fn share(&self) -> f64 {
        self.iter().count().max(1) as f64 / self.owned.len() as f64
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.owned.iter().flatten().map(Box::as_ref)
    }

    pub fn writer<'a>(&'a mut self, number: u32, cx: &'a Context) -> Writer<'a> {
        let partition = self.owned[number as usize].as_mut();
        Writer::new(partition.expect("only owned partitions have messages"), &mut self.shared, cx)
    }

    pub fn wind_down(&mut self, number: u32) {
        if self.active(number).is_some() {
            self[number].phase = Phase::WindingDown;
        }
    }

    pub fn start_release(&mut self, number: u32) {
        self[number].phase = Phase::Releasing;
        self.releasing.push(number);
        self.shared.snapshots.stop(number);
    }

    /// A partition that is being released, and has nothing left to do.
    pub fn find_released(&mut self, cx: &Context) -> Option<u32> {
        for index in 0..self.releasing.len() {
            self.writer(self.releasing[index], cx).note_release();
        }
        self.releasing.iter().copied().find(|&number| {
            let Partition { journal, trace, .. } = &self[number];
            !self[number].has_outstanding()
                && !journal.is_writing()
                && journal.open.bytes.is_empty()
                && !self.shared.commits.contains(number)
                && trace.flushing().is_none()
        })
    }

    /// A lane's endings and segments that are not yet durable.
    pub fn uncommitted(&self, lane: Lane) -> Tally {
        self.shared.commits.uncommitted(lane)
    }

    pub fn commit_deadline_us(&self) -> Option<u64> {
        self.shared.commits.deadline_us()
    }

    pub fn poll_commit(&mut self, cx: &Context) -> Option<Commit> {
        let number = self.shared.commits.next(cx.now.steady_us)?;
        let has_outbox = !self[number].outbox.is_empty();
        let commit = self.writer(number, cx).begin_commit();
        if has_outbox {
            self.measure_report_backlog(cx);
        }
        Some(commit)
    }

    pub fn end_commit(&mut self, claim: Claim) -> Option<Entry> {
        self.holds(claim).then_some(())?;
        let entry = self[claim.partition].journal.end_commit()?;
        self[claim.partition].sends.end_commit();
        self.shared.commits.remove_weight(&entry.weight);
        Some(entry)
    }

    pub fn measure_report_backlog(&mut self, cx: &Context) {
        let most = self.iter().map(|partition| partition.segments[REPORTS_ROOM]).max();
        self.report_backlog = most.unwrap_or(0) / cx.bounds.segments;
    }

    /// Whether the store keeps up well enough for a lane to take in more.
    ///
    /// No report is dropped, so the lanes that would add more wait in their logs: `bulk` once the
    /// reports have filled their room, `normal` at twice that, and `critical` at three times.
    pub fn has_room_for(&self, lane: Lane, Context { bounds, .. }: &Context) -> bool {
        let most = Tally { count: bounds.uncommitted_endings, bytes: bounds.uncommitted_bytes };
        !self.uncommitted(lane).reaches(most)
            && self.report_backlog < Lane::ALL.len() - lane as usize
    }
}

impl Index<u32> for Partitions {
    type Output = Partition;

    fn index(&self, number: u32) -> &Partition {
        self.get(number).expect("only owned partitions have messages")
    }
}

impl IndexMut<u32> for Partitions {
    fn index_mut(&mut self, number: u32) -> &mut Partition {
        self.owned[number as usize].as_mut().expect("only owned partitions have messages")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;
    use crate::dispatch::testing::context;
    use crate::journal::{Change, Place};
    use crate::state::State;

    #[test]
    fn an_ending_weighs_on_its_lane_until_it_is_committed_and_then_replays() {
        let (cx, claim, lane) = (context(), Claim { partition: 0, sequence: 0 }, Lane::Bulk);
        let mut partitions = Partitions::new(1);
        partitions.insert(Partition::new(claim, State::new(&cx.policy), &cx));
        let (place, outcome) = (Place::Log { offset: 0 }, Outcome::Delivered);
        partitions.writer(0, &cx).journal(Change::Ended { lane, place, outcome });
        let commit = partitions.poll_commit(&cx).unwrap();
        assert_eq!(partitions.uncommitted(lane).count, 1);
        assert_eq!(partitions.end_commit(claim).unwrap().progress[lane].resume_offset, 1);
        assert_eq!(
            (partitions.uncommitted(lane).count, partitions.commit_deadline_us()),
            (0, None)
        );

        let mut recovered = State::new(&cx.policy);
        recovered.replay(&commit.entry).unwrap();
        assert_eq!(recovered.resume_offset(lane), 1);
    }
}
