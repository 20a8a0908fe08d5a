//! The one way to change a partition's durable state: each change is applied, and added to the
//! partition's next entry.

mod segments;
mod trace;

use super::all::Shared;
use super::{Partition, Urgency, room_of};
use crate::Lane;
use crate::device::DeviceChange;
use crate::dispatch::context::Context;
use crate::dispatch::events::Commit;
use crate::dispatch::held::{Handle, Tally};
use crate::dispatch::requests::Reply;
use crate::dispatch::routes::RouteId;
use crate::failed::FailureRecord;
use crate::identity::Digest;
use crate::journal::{self, Change, WalkStep};
use crate::state::ENTRY_OVERHEAD_BYTES;

pub struct Writer<'a> {
    pub partition: &'a mut Partition,
    pub cx: &'a Context,
    shared: &'a mut Shared,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        partition: &'a mut Partition,
        shared: &'a mut Shared,
        cx: &'a Context,
    ) -> Self {
        Writer { partition, cx, shared }
    }

    fn number(&self) -> u32 {
        self.partition.claim.partition
    }

    pub fn journal(&mut self, change: Change) {
        self.partition.state.journal_bytes += self.partition.journal.append(&change);
        let mut is_urgent = self.partition.is_releasing();
        if let Change::Ended { lane, .. } | Change::Moved { lane, .. } = change {
            self.weigh(lane, Tally::one(0));
            let (Tally { count, bytes }, bounds) =
                (self.shared.commits.uncommitted(lane), &self.cx.bounds);
            is_urgent |=
                count >= bounds.uncommitted_endings / 4 || bytes >= bounds.uncommitted_bytes / 4;
        }
        self.partition.state.apply(change);
        self.urge(if is_urgent { Urgency::AtOnce } else { Urgency::None });
    }

    fn weigh(&mut self, lane: Lane, weight: Tally) {
        self.partition.journal.open.weight[lane] += weight;
        self.shared.commits.add_weight(lane, weight);
    }

    pub fn list_failure(&mut self, lane: Lane, record: FailureRecord) {
        self.weigh(lane, Tally { count: 0, bytes: record.bytes.len() });
        self.partition.journal.open.failures.push(record);
    }

    pub fn change_devices(&mut self, user: Digest, change: DeviceChange) {
        let (mut devices, mut packed) = (self.partition.state.devices.of(user), Vec::new());
        change.apply(&mut devices);
        devices.iter().for_each(|device| journal::pack(&mut packed, device));
        self.journal(Change::Registered { user, devices: packed[..].into() });
    }

    pub fn reply_after_commit(&mut self, asker: usize, reply: Reply, urgency: Urgency) {
        self.partition.journal.open.replies.push((asker, reply));
        self.partition.needs_commit = true;
        self.urge(urgency);
    }

    pub fn ready_after_commit(&mut self, handle: Handle, route: RouteId, urgency: Urgency) {
        let Partition { journal, needs_commit, .. } = &mut *self.partition;
        journal.open.reserved.push((handle, route));
        *needs_commit |= journal.open.bytes.is_empty();
        self.urge(urgency);
    }

    pub fn walk(&mut self, campaign: u32, step: WalkStep) {
        self.journal(Change::Walked { campaign, step });
    }

    /// Has the next entry written without waiting for the wave.
    pub fn hurry(&mut self) {
        self.urge(Urgency::AtOnce);
    }

    pub fn urge(&mut self, urgency: Urgency) {
        let open = &mut self.partition.journal.open;
        open.urgency = open.urgency.max(urgency);
        self.queue_commit();
    }

    /// Hurries the next entry, even if it is empty.
    pub fn force_commit(&mut self) {
        self.partition.needs_commit = true;
        self.hurry();
    }

    pub fn queue_commit(&mut self) {
        let (number, Partition { journal, trace, state, needs_commit, .. }) =
            (self.number(), &*self.partition);
        let has_news = !journal.open.bytes.is_empty()
            || *needs_commit
            || self.shared.snapshots.partition() == Some(number);
        if has_news && !journal.is_writing() && !trace.is_late(state) {
            self.shared.commits.push(number, journal.open.urgency);
        }
    }

    /// A journal that ends with an owner tells the next one that this one crashed.
    pub fn note_adoption(&mut self) {
        let (state, cx) = (&mut self.partition.state, self.cx);
        if std::mem::replace(&mut state.is_owned, true) {
            let crashes = state.crashes.and_one_more(cx.now.wall_ms, cx.controls.pauses());
            self.journal(Change::Crashed(crashes));
        }
    }

    pub(super) fn note_release(&mut self) {
        if self.partition.state.is_owned && !self.partition.has_outstanding() {
            self.journal(Change::Released);
        }
    }

    pub(super) fn begin_commit(&mut self) -> Commit {
        self.store_outbox();
        let (flush, number) = (self.begin_flush(), self.number());
        let (progress, Partition { state, journal, sends, .. }) =
            (self.partition.progress(), &mut *self.partition);
        // A snapshot's own entries must not count toward the next one.
        state.journal_bytes += usize::from(!journal.open.bytes.is_empty()) * ENTRY_OVERHEAD_BYTES;
        let floor = self.shared.snapshots.advance(number, state, &mut journal.open.bytes, self.cx);
        let commit = journal.begin_commit(progress, self.cx.now.steady_us);
        sends.begin_commit();
        self.shared.commits.end_turn(number);
        self.consider_snapshot();
        Commit { floor, flush, ..commit }
    }

    /// Starts a snapshot once the journal has outgrown the state, so that snapshots at most double
    /// what is written, and a recovery reads a few times the state's size.
    fn consider_snapshot(&mut self) {
        let (number, partition) = (self.number(), &mut *self.partition);
        let threshold = self.cx.bounds.journal_bytes.max(partition.state.snapshot_bytes());
        if self.shared.snapshots.partition().is_none()
            && !partition.is_releasing()
            && (partition.state.journal_bytes >= threshold || partition.wants_snapshot)
        {
            partition.wants_snapshot = false;
            self.shared.snapshots.start(number, &mut partition.state, &mut partition.journal);
        }
    }
}
