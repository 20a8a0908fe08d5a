//! What a journal entry holds.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
// Serde would write a plain slice byte by byte. Postcard stores the same either way.
use serde_bytes::Bytes;

use super::{Crashes, Erasure, Pending, Profile, Recipient, SegmentId, SegmentInfo, WalkStep};
use crate::fatigue::Stamp;
use crate::funnel::{Counts, Funnel};
use crate::identity::Digest;
use crate::user::Attributes;
use crate::{Lane, Outcome, PerLane};

/// One step in a partition's state. An entry is a run of them, committed as a whole.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub enum Change<'a> {
    Ended {
        lane: Lane,
        place: Place,
        outcome: Outcome,
    },
    /// The message now lives in the segment that the same entry stores.
    Moved {
        lane: Lane,
        place: Place,
    },
    /// The log has no records at these offsets.
    Skipped {
        lane: Lane,
        from: u64,
        to: u64,
    },
    Seen {
        id: Digest,
        accepted_s: u32,
        ended_s: u32,
    },
    Reserved {
        user: Digest,
        reservation: Stamp,
    },
    /// Without `sent_ms`, the reservation is given back.
    Settled {
        user: Digest,
        lane: Lane,
        offset: u64,
        sent_ms: Option<i64>,
    },
    Stored {
        id: SegmentId,
        segment: SegmentInfo,
    },
    /// Opens a snapshot with all the state that is not paged.
    Base(Cow<'a, Base>),
    FatiguePage {
        page: u8,
        image: &'a Bytes,
    },
    DedupPage {
        page: u8,
        image: &'a Bytes,
    },
    ProfilePage {
        page: u8,
        image: &'a Bytes,
    },
    TracePage {
        bucket: u8,
        image: &'a Bytes,
    },
    Profiled {
        user: Digest,
        profile: Profile,
    },
    Traced {
        bucket: u8,
        event: &'a Bytes,
    },
    /// The store has so many bytes of a bucket's oldest events.
    Flushed {
        bucket: u8,
        bytes: usize,
    },
    TracingSince(Option<i64>),
    /// What the funnel has gathered for a campaign's lane, in all.
    Counted {
        key: &'a Bytes,
        lane: Lane,
        counts: Counts,
    },
    CountedTo(PerLane<u64>),
    CountsSealed,
    Retracting(RetractionCursor),
    RecallsExpired {
        before_ms: i64,
    },
    /// All of a user's devices, packed one after the other.
    Registered {
        user: Digest,
        devices: &'a Bytes,
    },
    DevicePage {
        image: &'a Bytes,
    },
    /// The owner's wall clock jumped, and what it remembers keeps its age.
    ClockStepped {
        to_ms: i64,
        by_ms: i64,
    },
    Erased {
        user: Digest,
        erasure: Erasure,
    },
    ErasurePage {
        image: &'a Bytes,
    },
    ErasureTimesDropped {
        after_ms: i64,
    },
    Unseen {
        id: Digest,
    },
    Crashed(Crashes),
    /// The owner sends no more, and the journal has every send that it made.
    Released,
    /// A user's row in the roster.
    Enrolled {
        row: u32,
        name: &'a str,
        attributes: Cow<'a, Attributes>,
    },
    RosterPage {
        image: &'a Bytes,
    },
    Walked {
        campaign: u32,
        step: WalkStep<'a>,
    },
    /// Packed steps that restore a part of the walk.
    WalkPage {
        campaign: u32,
        image: &'a Bytes,
    },
}

/// Where a message is kept until it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Log { offset: u64 },
    Segment { id: SegmentId, index: u32 },
    Audience(Recipient),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The log offsets that have not ended.
    pub pending: PerLane<Pending>,
    pub segments: BTreeMap<SegmentId, SegmentInfo>,
    pub funnel: Funnel,
    /// No trace event that is still to be flushed is older than this.
    pub tracing_since_ms: Option<i64>,
    pub retracting: RetractionCursor,
}

/// How far a partition has searched its trace for deliveries to retract.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetractionCursor {
    /// The directives below this number are done.
    pub directive: u64,
    pub bucket: u8,
    /// The bucket's blocks below this sequence are left. Absent until the bucket is begun.
    pub before: Option<u64>,
}
