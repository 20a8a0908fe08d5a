//! All that a shard keeps for one partition that it owns, and what it writes to its journal.

mod all;
mod commit_queue;
mod journal_writer;
mod key_order;
mod lost_sends;
pub mod recall_expiry;
mod snapshots;
mod trace_writer;
mod uncommitted_sends;
mod unsaved_ids;
mod writer;

use hashbrown::HashSet;

pub use self::all::Partitions;
pub use self::commit_queue::Urgency;
use self::journal_writer::JournalWriter;
pub use self::key_order::KeyOrder;
use self::lost_sends::LostSends;
use self::recall_expiry::RecallExpiry;
use self::trace_writer::TraceWriter;
use self::uncommitted_sends::UncommittedSends;
use self::unsaved_ids::UnsavedIds;
pub use self::writer::Writer;
use super::context::Context;
use super::events::{Claim, Progress};
use super::held::Held;
use super::routes::RouteId;
use crate::journal::{Place, RetractionCursor, SegmentInfo, StoredMessage};
use crate::policy::Policy;
use crate::state::State;
use crate::{Lane, PerLane};

/// Reports can wait, and their backlog must cost `critical` nothing.
pub const REPORT_LANE: Lane = Lane::Bulk;

pub struct Partition {
    pub claim: Claim,
    pub phase: Phase,
    pub state: State,
    /// For each lane, the offset after the last record read.
    pub positions: PerLane<u64>,
    pub unsaved_ids: UnsavedIds,
    pub key_order: KeyOrder,
    pub sends: UncommittedSends,
    pub lost_sends: LostSends,
    pub recall_expiry: RecallExpiry,
    pub journal: JournalWriter,
    pub trace: TraceWriter,
    /// Records whose copy elsewhere is not yet durable.
    pub reroutes: usize,
    /// Retractions and reports. Each is stored by the commit that calls for it, so that a crash
    /// neither loses nor doubles it.
    pub outbox: Vec<(RouteId, StoredMessage)>,
    pub search: RetractionSearch,
    /// How many segments each lane has in the store, and then the reports, which have room of their own.
    segments: [usize; 4],
    /// Whether a commit is due though the entry is empty, as it is while only counts have changed.
    needs_commit: bool,
    wants_snapshot: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Serving,
    /// It starts only critical sends.
    WindingDown,
    /// It starts no send, and leaves once all is committed.
    Releasing,
}

/// The search of the bucket that the partition's [`RetractionCursor`] is at.
#[derive(Default)]
pub struct RetractionSearch {
    pub is_fetching: bool,
    /// The bucket's messages whose retraction has been queued, as far as it has been read. Absent
    /// until this owner begins the bucket, which it does at its newest event.
    pub retracted: Option<HashSet<(Lane, u64)>>,
}

impl Partition {
    pub fn new(claim: Claim, state: State, cx: &Context) -> Partition {
        let (trace, policy) = (TraceWriter::new(&state, cx.now.wall_ms), &cx.policy);
        let mut partition = Partition {
            claim,
            phase: Phase::Serving,
            positions: PerLane::from_fn(|lane| state.resume_offset(lane)),
            lost_sends: LostSends::new(&state),
            state,
            unsaved_ids: UnsavedIds::default(),
            key_order: KeyOrder::default(),
            sends: UncommittedSends::new(policy.fan_out() + 1),
            recall_expiry: RecallExpiry::default(),
            journal: JournalWriter::new(claim),
            reroutes: 0,
            outbox: Vec::new(),
            search: RetractionSearch::default(),
            segments: [0; 4],
            // Sealed counts are posted with a commit.
            needs_commit: trace.has_unposted(),
            wants_snapshot: false,
            trace,
        };
        partition.recount_segments(policy);
        partition
    }

    pub fn is_releasing(&self) -> bool {
        self.phase == Phase::Releasing
    }

    /// Whether the runtime has yet to answer an attempt or a reroute.
    pub fn has_outstanding(&self) -> bool {
        self.reroutes > 0 || self.sends.has_any_in_flight()
    }

    pub fn may_start(&self, lane: Lane) -> bool {
        self.phase == Phase::Serving || lane == Lane::Critical
    }

    /// Whether the store has room for more of a lane's waiting messages. If not, they stay in the log.
    pub fn can_store(&self, lane: Lane, cx: &Context) -> bool {
        self.segments[lane as usize] < cx.bounds.segments && !cx.is_disk_short[lane]
    }

    /// Whether it may send, and answer from its own memory.
    pub fn is_surely_owner(&self, cx: &Context) -> bool {
        // An earlier owner may have searched for a recall that has yet to reach this node. What is
        // sent before it does would never be retracted.
        let RetractionCursor { directive, bucket, before } = self.state.base.retracting;
        let is_under_way = bucket > 0 || before.is_some();
        let latest = if is_under_way { Some(directive) } else { directive.checked_sub(1) };
        self.journal.is_confirmed(cx.session_until_us, cx.now.steady_us)
            && latest.is_none_or(|latest| cx.controls.retraction_from(latest).is_some())
    }

    /// Tells a message that has just been loaded whether it is reserved, and may have been sent.
    pub fn find_earlier_sends(&mut self, held: &mut Held, cx: &Context) {
        // A cap that has left the config may have left a reservation.
        if (cx.policy.caps.touch(held.lane) || held.is_from_store()) && held.stored.is_message() {
            let history = self.state.fatigue.history(held.stored.user);
            held.is_reserved = history.iter().any(|it| it.reserves(held.lane, held.stored.offset));
        }
        let is_own =
            matches!(held.place, Place::Segment { id, .. } if id.claim == self.claim.sequence);
        if held.is_reserved && !is_own {
            // An earlier owner may have sent it at any time until now.
            held.stored.maybe_sent_ms = Some(cx.now.wall_ms.min(held.stored.expires_ms));
        }
        if held.is_from_store() {
            self.lost_sends.presume_sent(held, &self.state, cx);
        }
    }

    pub fn progress(&self) -> PerLane<Progress> {
        PerLane::from_fn(|lane| Progress {
            resume_offset: self.state.resume_offset(lane),
            ended: self.state.base.pending[lane].ended(),
        })
    }

    /// Takes a tenant's name off its segments, which are then found on the shared routes.
    pub fn share_segments_of(&mut self, tenant: &str, policy: &Policy) {
        for segment in self.state.base.segments.values_mut() {
            segment.tenant.take_if(|name| name == tenant);
        }
        // Some may now be on the route that reports take.
        self.recount_segments(policy);
    }

    fn recount_segments(&mut self, policy: &Policy) {
        self.segments = [0; 4];
        self.state.base.segments.values().for_each(|it| self.segments[room_of(it, policy)] += 1);
    }
}

const REPORTS_ROOM: usize = Lane::ALL.len();

/// Which of a partition's counts a segment is in.
fn room_of(segment: &SegmentInfo, policy: &Policy) -> usize {
    let mut receivers = policy.reports.channel.into_iter().chain(policy.reports.feedback_channel);
    let holds_reports = (segment.lane, &segment.tenant) == (REPORT_LANE, &None)
        && receivers.any(|receiver| policy.channels[receiver].name == segment.channel);
    if holds_reports { REPORTS_ROOM } else { segment.lane as usize }
}
