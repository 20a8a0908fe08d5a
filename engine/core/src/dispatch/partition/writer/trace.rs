//! Journals trace events and the funnel's counts, and what becomes of their flushes.

use super::{Partition, Writer};
use crate::dispatch::events::{Flush, Record};
use crate::dispatch::held::Held;
use crate::funnel::{Funnel, Stage};
use crate::identity::Digest;
use crate::journal::{self, Change};
use crate::label::Label;
use crate::trace::{self, Event, Step, Subject};

/// Even a bucket that never fills is flushed after this share of the retention, or this long.
const AGE_SHARE: i64 = 8;
const SHORTEST_AGE_MS: i64 = 5000;

impl Writer<'_> {
    pub fn trace(&mut self, held: &Held, step: Step) {
        self.trace_at(held.stored.user, held.subject(), self.cx.now.wall_ms, step);
    }

    /// For a message that is no longer in memory.
    pub fn trace_subject(&mut self, subject: Subject, step: Step) {
        let user = Digest::of_user(Label::unpack(subject.label).user);
        self.trace_at(user, subject, self.cx.now.wall_ms, step);
    }

    pub fn trace_at(&mut self, user: Digest, subject: Subject, at_ms: i64, step: Step) {
        if self.partition.state.erasures.cover(user, subject) {
            return;
        }
        if self.partition.state.base.tracing_since_ms.is_none() {
            self.journal(Change::TracingSince(Some(self.cx.now.wall_ms)));
        }
        let mut packed = std::mem::take(&mut self.shared.scratch);
        packed.clear();
        journal::pack(&mut packed, &Event { subject, after_ms: at_ms - subject.accepted_ms, step });
        let bucket = trace::bucket_of(user, self.cx.policy.partitions);
        self.journal(Change::Traced { bucket, event: packed[..].into() });
        self.shared.scratch = packed;
    }

    pub fn is_erased(&self, subject: Subject) -> bool {
        let erasures = &self.partition.state.erasures;
        erasures.users() > 0
            && erasures.cover(Digest::of_user(Label::unpack(subject.label).user), subject)
    }

    /// Counts a record that has been read, unless it was before a crash.
    pub fn count_accepted(&mut self, record @ Record { lane, offset, .. }: Record, label: &[u8]) {
        let read_to = &mut self.partition.state.base.funnel.read_to[lane];
        if offset >= *read_to {
            *read_to = offset + 1;
            let accepted_ms = record.accepted_ms(self.cx.now);
            self.count(Subject { label, lane, offset, accepted_ms }, Stage::Accepted);
        }
    }

    #[inline]
    pub fn count(&mut self, subject: Subject, stage: Stage) {
        self.count_many(subject, stage, 1);
    }

    pub fn count_many(&mut self, subject: Subject, stage: Stage, messages: u64) {
        let funnel = &mut self.partition.state.base.funnel;
        let key = Funnel::key(subject.label, self.cx.now.wall_ms, &mut self.shared.scratch);
        funnel.count(key, subject.lane, (stage, messages), subject.accepted_ms);
        if !std::mem::replace(&mut self.partition.needs_commit, true) {
            self.queue_commit();
        }
    }

    /// A campaign's counts are journaled once for each commit, and not for each message.
    fn journal_counts(&mut self) {
        let Partition { state, journal, needs_commit, .. } = &mut *self.partition;
        if std::mem::take(needs_commit) {
            state.journal_bytes += journal.append(&Change::CountedTo(state.base.funnel.read_to));
            state.base.funnel.save(|key, lane, counts| {
                let change = Change::Counted { key: key.into(), lane, counts };
                state.journal_bytes += journal.append(&change);
            });
        }
    }

    fn consider_sealing(&mut self) {
        let campaigns = self.partition.state.base.funnel.gathered();
        if self.partition.trace.seal_if_due(campaigns, self.cx.now.steady_us) {
            self.journal_counts();
            self.journal(Change::CountsSealed);
        }
    }

    /// Keeps an idle partition's counts, events and erasures from staying in the journal.
    pub fn sweep(&mut self) {
        if self.partition.is_releasing() {
            return;
        }
        self.consider_sealing();
        let age_ms = (self.cx.policy.trace_retention_ms / AGE_SHARE).max(SHORTEST_AGE_MS);
        let (partition, now_ms) = (&mut *self.partition, self.cx.now.wall_ms);
        let is_old = |since_ms: Option<i64>| since_ms.is_some_and(|it| it < now_ms - age_ms);
        if is_old(partition.state.base.tracing_since_ms) && partition.trace.flushing().is_none() {
            partition.trace.flush_everything();
            partition.needs_commit = true;
        }
        partition.wants_snapshot |= is_old(partition.state.erasures.unsaved_since_ms());
        if partition.wants_snapshot {
            self.consider_snapshot();
        }
        self.queue_commit();
    }

    /// Completes the entry that is about to be committed, and picks what is to be flushed after it.
    pub(super) fn begin_flush(&mut self) -> Option<Flush> {
        self.consider_sealing();
        self.journal_counts();
        (!self.partition.is_releasing()).then_some(())?;
        let Partition { state, trace, journal, .. } = &mut *self.partition;
        trace.begin_flush(state, journal.next_sequence(), self.cx.latest_wall_ms)
    }

    pub fn end_flush(&mut self) {
        let Some(flush) = self.partition.trace.end_flush() else { return };
        // Counts that were sealed meanwhile need a commit to go with.
        self.partition.needs_commit |= self.partition.trace.has_unposted();
        for (bucket, bytes) in flush.blocks {
            self.journal(Change::Flushed { bucket, bytes });
        }
        if flush.is_everything {
            // The journal has the events too. A busy partition's next snapshot comes by itself.
            let is_idle = self.partition.state.trace.bytes() == 0;
            self.partition.wants_snapshot |= is_idle;
            self.journal(Change::TracingSince((!is_idle).then_some(self.cx.now.wall_ms)));
        }
        self.queue_commit();
    }
}
