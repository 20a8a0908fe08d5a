//! What passes between the dispatcher and the runtime.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::routes::RouteId;
use crate::failed::FailureRecord;
use crate::funnel::Posting;
use crate::identity::DeliveryId;
use crate::journal::{SegmentId, StoredMessage};
use crate::label::Label;
use crate::message::{self, FieldError};
use crate::{Lane, Now, Outcome};

slotmap::new_key_type! {
    pub struct AttemptId;
}

/// Which of a node's shards this is.
#[derive(Clone, Copy, Debug)]
pub struct ShardId {
    pub shard: usize,
    pub shards: usize,
}

/// One spell of ownership. Results that belong to an earlier spell are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub partition: u32,
    /// The claim's sequence in the partition's journal.
    pub sequence: u64,
}

/// A record read from a lane's log.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub lane: Lane,
    pub partition: u32,
    pub offset: u64,
    /// As the log has it, or 0 if it has none.
    pub time_ms: i64,
    pub provenance: Provenance,
    pub payload: &'a [u8],
}

impl Record<'_> {
    /// The time from which a `delay` counts.
    pub(super) fn written_ms(&self, now: Now) -> i64 {
        if self.time_ms > 0 { self.time_ms } else { now.wall_ms }
    }

    /// A producer's clock may run ahead of ours.
    pub(super) fn accepted_ms(&self, now: Now) -> i64 {
        self.written_ms(now).min(now.wall_ms)
    }
}

/// Who wrote a record. Stored in the embedded log by position: add variants only at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provenance {
    Producer,
    /// A node, which has checked the tenant already.
    Node,
    /// A node that also made up the id, so no repeat can exist.
    NodeWithRandomId,
}

/// One request to a channel.
#[derive(Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub channel: usize,
    pub lane: Lane,
    pub deliveries: SmallVec<[Delivery; 1]>,
    /// The earliest expiry among the deliveries. From then on the request must not leave.
    pub expires_ms: i64,
    /// The shard wakes every millisecond to send its like, so the reply need not wake it.
    pub reply_may_wait: bool,
}

#[derive(Debug)]
pub struct Delivery {
    pub id: DeliveryId,
    /// For a resend or a retraction to a device: the id of the message's first sending there.
    pub original_id: Option<DeliveryId>,
    pub body: Bytes,
    /// Present if the id is not the one in the body, which is so for each device.
    pub(super) token: Option<Bytes>,
    /// On a first attempt, how long ago the message was read from the log.
    pub waited_us: Option<u64>,
}

pub(super) fn as_text(token: &[u8]) -> &str {
    std::str::from_utf8(token).unwrap_or_default()
}

impl Delivery {
    /// Empty if it is for no device.
    pub fn token(&self) -> &str {
        self.token.as_deref().map_or("", as_text)
    }

    /// The same as each one's [`json`](Delivery::json), in an array.
    pub fn json_array(all: &[Delivery]) -> Bytes {
        let mut array =
            Vec::with_capacity(all.iter().map(|it| it.body.len() + 1).sum::<usize>() + 1);
        array.push(b'[');
        for (index, delivery) in all.iter().enumerate() {
            array.extend((index > 0).then_some(b','));
            match delivery.token {
                None => array.extend_from_slice(&delivery.body),
                Some(_) => array.extend_from_slice(&delivery.json()),
            }
        }
        array.push(b']');
        array.into()
    }

    /// What a receiver that is no provider gets.
    pub fn json(&self) -> Bytes {
        match self.token {
            None => self.body.clone(),
            Some(_) => message::for_device(&self.body, self.id, self.token()).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Delivered,
    /// The receiver said no, and would say so again.
    Refused {
        status: u16,
    },
    /// It surely did not arrive. The wait is the least that the receiver asked for, or 0.
    Failed {
        status: Option<u16>,
        retry_after_ms: u64,
    },
    /// It may have arrived.
    Unknown {
        status: Option<u16>,
        retry_after_ms: u64,
    },
}

impl Answer {
    pub const NOT_SENT: Answer = Answer::Failed { status: None, retry_after_ms: 0 };
    pub const UNANSWERED: Answer = Answer::Unknown { status: None, retry_after_ms: 0 };

    pub fn retry_after_ms(self) -> u64 {
        match self {
            Answer::Failed { retry_after_ms, .. } | Answer::Unknown { retry_after_ms, .. } => {
                retry_after_ms
            }
            Answer::Delivered | Answer::Refused { .. } => 0,
        }
    }

    pub fn may_have_arrived(self) -> bool {
        matches!(self, Answer::Delivered | Answer::Unknown { .. })
    }
}

/// An answer, with what a provider says beyond it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub answer: Answer,
    pub blame: Blame,
    /// The provider's code, such as `BadDeviceToken`. It may be empty.
    pub reason: String,
    /// How long the reply lay unread, at least. The pacer takes that off its round trip.
    pub unread: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// Other requests may well fare better.
    Request,
    Token {
        dead_since_ms: i64,
    },
    /// The provider is down, or takes nothing from us. The pause is what it asked for, or 0.
    Channel {
        pause_ms: u64,
    },
}

impl From<Answer> for Verdict {
    fn from(answer: Answer) -> Verdict {
        Verdict { answer, blame: Blame::Request, reason: String::new(), unread: Duration::ZERO }
    }
}

/// One write to the store, to be done in field order: segments, failures, entry, then the clean-up.
#[derive(Clone, Debug)]
pub struct Commit {
    pub claim: Claim,
    pub sequence: u64,
    pub segments: Vec<(SegmentId, Bytes)>,
    pub failures: Vec<FailureRecord>,
    pub entry: Bytes,
    /// Segments that nothing refers to once the entry is durable.
    pub released: Vec<SegmentId>,
    /// Set when the entry completes a snapshot: entries below this are no longer needed.
    pub floor: Option<u64>,
    /// To be written once the entry is durable, and then answered by `handle_flushed`.
    pub flush: Option<Flush>,
}

/// What leaves a partition's state for the store's own records. Writing it twice does no harm.
#[derive(Clone, Debug)]
pub struct Flush {
    pub at_ms: i64,
    /// Trace blocks, each with its bucket.
    pub blocks: Vec<(u8, Bytes)>,
    pub counts: Option<Posting>,
}

/// A request for the newest of a bucket's trace blocks below a sequence.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    pub claim: Claim,
    pub bucket: u8,
    pub before: u64,
}

/// A request for tokens: each allows one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub budget: Budget,
    pub rate: u32,
    pub tokens: u32,
}

/// Whose rate a lease is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Budget {
    /// One of the policy's `limited_tenants`.
    Tenant(usize),
    Channel {
        channel: usize,
        is_reserved: bool,
    },
}

/// A request for a segment's messages.
#[derive(Clone, Copy, Debug)]
pub struct Fetch {
    pub claim: Claim,
    pub segment: SegmentId,
    pub(super) route: RouteId,
    pub(super) purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    SpillQueue,
    /// What is due within so long stays in memory.
    Due {
        reach_ms: i64,
    },
    Compaction,
    /// Of a segment that stays on its spill queue.
    Renewal,
}

/// A record that belongs elsewhere. It ends once its copy is durable.
#[derive(Clone, Debug)]
pub struct Reroute {
    pub claim: Claim,
    pub lane: Lane,
    pub offset: u64,
    pub time_ms: i64,
    pub payload: Bytes,
    pub to: Destination,
    /// Present if the trace and the funnel are to hear of its end.
    pub label: Option<Vec<u8>>,
}

impl Reroute {
    /// Of a dead record that has a trace.
    pub fn label(&self) -> Option<Label<'_>> {
        self.label.as_deref().map(Label::unpack)
    }
}

#[derive(Clone, Debug)]
pub enum Destination {
    Partition {
        partition: u32,
        user: String,
    },
    /// It has `users`. The runtime writes a copy for each, or finds it dead and says so here.
    Users {
        id: String,
    },
    Dead(FieldError),
}

/// A message has ended.
#[derive(Debug)]
pub struct Ending {
    pub lane: Lane,
    pub outcome: Outcome,
    /// Absent if the message never got that far.
    pub stored: Option<StoredMessage>,
}

/// How far a partition's lane is, as of its last commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The log is not needed below this offset.
    pub resume_offset: u64,
    /// How many offsets the log is done with, above `resume_offset` too.
    pub ended: u64,
}

/// How fast `normal` and `bulk` may go to a channel, and why no faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// Requests. Where the channel is not adaptive, these are its slots, and the next two are 0.
    pub window: u64,
    /// Requests a second.
    pub rate: u64,
    /// Of a request that meets no queue. It is 0 until one has been served.
    pub round_trip_us: u64,
    /// Absent if nothing waits.
    pub limit: Option<Limit>,
}

impl Pace {
    /// Of two shards or nodes together.
    pub fn merge(self, other: Pace) -> Pace {
        Pace {
            window: self.window + other.window,
            rate: self.rate + other.rate,
            round_trip_us: self.round_trip_us.max(other.round_trip_us),
            limit: self.limit.max(other.limit),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit {
    Provider,
    /// `max_in_flight`.
    Ceiling,
    Rate,
}

impl Limit {
    pub const ALL: [Limit; 3] = [Limit::Provider, Limit::Ceiling, Limit::Rate];

    pub fn name(self) -> &'static str {
        ["provider", "ceiling", "rate"][self as usize]
    }
}

/// The size of a shard's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub held_messages: usize,
    /// Whether all sends wait after a restore.
    pub is_held: bool,
    pub segments: usize,
    pub users: usize,
    pub fatigue_bytes: usize,
    pub ids: usize,
    pub dedup_bytes: usize,
    pub device_bytes: usize,
    /// The shortest dedup window in force on any partition.
    pub dedup_window_s: u32,
}
