//! A message in a shard's memory.

use super::routes::RouteId;
use crate::Lane;
use crate::fatigue::Origin;
use crate::identity::Digest;
use crate::journal::{Change, Place, StoredMessage};
use crate::trace::Subject;

slotmap::new_key_type! {
    /// Goes stale when its message is dropped, so queues need no search when a partition leaves.
    pub struct Handle;
}

pub struct Held {
    pub stored: StoredMessage,
    pub partition: u32,
    pub lane: Lane,
    pub channel: usize,
    pub route: RouteId,
    pub place: Place,
    pub stage: Stage,
    pub hold: Hold,
    /// Its place in its route's line.
    pub ticket: u64,
    /// When it was read from the log, if this owner read it there.
    pub read_us: Option<u64>,
    /// The id to journal when the message leaves the log. Journaled any earlier, it would make
    /// the message a repeat of itself after a crash.
    pub unsaved_id: Option<Digest>,
    /// It was marked as unsent until its attempt began.
    pub was_marked: bool,
    /// Whether its campaign has made it anew, for one that was in the store.
    pub was_stored: bool,
    /// Present if a cap counts it.
    pub origin: Option<Origin>,
    /// It has a place in its user's caps.
    pub is_reserved: bool,
    /// It has a place in its key's order, so the key's next message waits for its first answer.
    pub is_ordered: bool,
    /// A campaign has made it, and it must not leave before the journal has its version.
    pub awaits_commit: bool,
    pub round: Round,
    /// Of the policy by which its content and its caps were last looked at.
    pub edition: u32,
}

/// Where a message waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Nowhere: a step is moving it.
    Moving,
    /// In the tail of a spill queue.
    Spilling,
    /// For its time, on the wheel.
    OnWheel,
    /// For its time, and about to go to the delay index.
    Staged,
    /// Behind its user's earlier messages.
    InLine,
    /// For the commit of its reservation, or of its version. One of its tenant's tokens may be kept for it meanwhile.
    Reserving { has_token: bool },
    /// For its turn.
    Ready,
    /// For a commit that lets the partition send more.
    HeldBack,
    /// For its answers.
    InFlight,
}

/// The device sends that a message has out, and what has come of the others.
#[derive(Clone, Copy, Default)]
pub struct Round {
    pub sends: u8,
    pub has_left: bool,
    /// Whether it has left some devices for their stuck channel to see to.
    pub has_moved_on: bool,
    /// Whether more than one device has yet to get it.
    pub is_for_several: bool,
    pub is_one_of_several: bool,
    /// Whether some device is left for a later round.
    pub has_rest: bool,
    /// The last that is worth a retry.
    pub failure: Option<FailedAttempt>,
    /// The message's next level of backoff, or 0 to leave it as it is.
    pub level: u8,
}

#[derive(Clone, Copy)]
pub struct FailedAttempt {
    pub status: Option<u16>,
    pub may_have_arrived: bool,
    pub is_traced: bool,
}

impl Held {
    pub fn new(stored: StoredMessage, way: Way, route: RouteId, place: Place) -> Held {
        Held {
            stored,
            partition: way.partition,
            lane: way.lane,
            channel: way.channel,
            route,
            place,
            stage: Stage::Moving,
            hold: match place {
                Place::Log { .. } => Hold::FromLog,
                Place::Segment { .. } => Hold::Returned,
                Place::Audience(_) => Hold::FromAudience,
            },
            ticket: 0,
            read_us: None,
            unsaved_id: None,
            was_marked: false,
            was_stored: false,
            origin: None,
            is_reserved: false,
            is_ordered: false,
            awaits_commit: false,
            round: Round::default(),
            edition: 0,
        }
    }

    pub fn size(&self) -> Tally {
        Tally::one(self.stored.text.len())
    }

    pub fn subject(&self) -> Subject<'_> {
        let StoredMessage { offset, accepted_ms, .. } = self.stored;
        Subject { label: self.stored.packed_label(), lane: self.lane, offset, accepted_ms }
    }

    /// What becomes of its reservation: a send, or nothing.
    pub fn settlement(&self) -> Change<'static> {
        let (user, offset) = (self.stored.user, self.stored.offset);
        Change::Settled { user, lane: self.lane, offset, sent_ms: self.stored.maybe_sent_ms }
    }

    pub fn is_from_store(&self) -> bool {
        matches!(self.place, Place::Segment { .. })
    }

    pub fn needs_reservation(&self) -> bool {
        self.origin.is_some() && !self.is_reserved
    }

    pub fn is_expired(&self, now_ms: i64) -> bool {
        now_ms >= self.stored.expires_ms
    }
}

/// Where a message comes from, and where it is bound.
#[derive(Clone, Copy)]
pub struct Way {
    pub partition: u32,
    pub lane: Lane,
    pub channel: usize,
}

/// Which of its route's budgets a message counts against. They are separate so that a backlog
/// of retries cannot keep fresh messages out, nor the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    FromLog,
    /// Fetched from the store, or back from the wheel.
    Returned,
    OnWheel,
    ToStore,
    /// Made by a campaign, and yet to leave.
    FromAudience,
    /// The same once it has left. The channels' slots bound these.
    Left,
}

#[derive(Clone, Copy, Debug, Default, derive_more::AddAssign, derive_more::SubAssign)]
pub struct Tally {
    pub count: usize,
    pub bytes: usize,
}

impl Tally {
    pub fn one(bytes: usize) -> Tally {
        Tally { count: 1, bytes }
    }

    pub fn reaches(self, limit: Tally) -> bool {
        self.count >= limit.count || self.bytes >= limit.bytes
    }
}
