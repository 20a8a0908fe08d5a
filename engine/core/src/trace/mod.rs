//! What happened to each message, step by step, and never its text.
//!
//! A partition sorts its events into buckets by user. A bucket's newest events are part of the
//! partition's state, and so of its journal. Once they fill a block, they are flushed to the store.
//! One user's trace is therefore one bucket: a range of blocks, and the events that follow them.

mod campaign;
mod message;
mod reader;
mod wording;

use serde::{Deserialize, Serialize};

pub use self::campaign::{CampaignQuery, CampaignReader};
pub use self::message::{MessageTrace, Status};
pub use self::reader::{Newest, Position, Query, Reader};
pub use self::wording::{ending_reason, failed_attempt};
use crate::format::{self, FormatError};
use crate::identity::Digest;
use crate::label::Label;
use crate::{Lane, Outcome};

/// A bucket's events are flushed once they have this size. Most blocks so fit a page of 4 KiB.
pub(crate) const BLOCK_BYTES: usize = 3584;

/// About 4,096 in a deployment, which sets both the memory and the share that one trace reads.
/// Stored blocks depend on it, so it may never change.
pub fn buckets(partitions: u32) -> usize {
    (4096 / partitions as usize).clamp(16, 256)
}

pub fn bucket_of(user: Digest, partitions: u32) -> u8 {
    ((user.page() * buckets(partitions)) >> 8) as u8
}

/// Says which message an event is about.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Subject<'a> {
    /// A packed [`Label`].
    #[serde(with = "serde_bytes")]
    pub label: &'a [u8],
    pub lane: Lane,
    pub offset: u64,
    pub accepted_ms: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event<'a> {
    #[serde(borrow)]
    pub subject: Subject<'a>,
    /// Since acceptance.
    pub after_ms: i64,
    pub step: Step,
}

/// Stored by position, like all that it holds: add variants only at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Scheduled {
        due_ms: i64,
    },
    Parked(Holdup),
    Deferred {
        until_ms: i64,
        cause: Cause,
    },
    AttemptFailed {
        status: Option<u16>,
        may_have_arrived: bool,
        next_ms: i64,
    },
    Ended {
        outcome: Outcome,
        cause: Cause,
        reach: Reach,
    },
    RecallRequested,
    RetractionQueued,
    RetractionEnded(Outcome),
    Receipt(Receipt),
    /// Where a message in the owner's memory stands. It is told, and never stored.
    Held(Holdup),
    /// One device's answer. Only a dead token is told in full.
    Device {
        channel: String,
        token: String,
        fate: Fate,
        status: Option<u16>,
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Delivered,
    ToBeRetried,
    Refused,
    Dead { was_removed: bool },
}

/// The rule that decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    None,
    Cap(String),
    QuietHours,
    OptedOutOfScene,
    OptedOutOfTenant,
    BlockedWord(String),
    BlockedLink(String),
    Invalid(String),
    /// The reason that the provider gave.
    Provider(String),
}

/// Whether a message that has ended is with its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    NeverArrived,
    MayHaveArrived,
    /// It may have, and its retraction was queued as it ended.
    Retracted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holdup {
    Turn,
    BusyUser,
    DeadChannel,
    PausedTenant,
    ThrottledTenant,
    InFlight,
    Timer,
    ThrottledChannel,
    PausedCampaign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Receipt {
    Opened,
    Clicked,
}

/// Reads a block's events, oldest first.
pub fn read_block<'a>(
    block: &'a [u8],
    mut each: impl FnMut(Event<'a>, Label<'a>),
) -> Result<(), FormatError> {
    format::unpack(format::contents(block)?, |event: Event, _| {
        let label = postcard::from_bytes(event.subject.label)?;
        each(event, label);
        Ok(())
    })
}
