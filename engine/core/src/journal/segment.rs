//! Segments: immutable runs of messages that wait in the store.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Pending;
use crate::Lane;
use crate::format::{FormatError, check_time};
use crate::identity::OrderKey;

/// Keyed by the claim that wrote it, so that no two owners ever write the same segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentId {
    pub claim: u64,
    pub number: u64,
}

/// What a partition remembers of a segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentInfo {
    pub lane: Lane,
    pub channel: String,
    /// Absent if its messages may be anyone's.
    pub tenant: Option<String>,
    pub wait: Wait,
    /// The lowest and highest log offsets among its messages.
    pub offsets: RangeInclusive<u64>,
    /// The indexes of the messages that have not ended.
    pub pending: Pending,
    /// How much of a segment's room it takes, from 0 to 255.
    pub fill: u8,
    /// The [`campaign_bit`] of each of its messages.
    pub campaigns: u64,
    pub written_ms: i64,
}

impl SegmentInfo {
    pub(crate) fn check(&self) -> Result<(), FormatError> {
        let Some((first_ms, last_ms)) = self.wait.times_ms() else { return Ok(()) };
        check_time(first_ms).and(check_time(last_ms))
    }
}

/// Lets a recall pass over most segments that hold nothing of its campaign.
pub(crate) fn campaign_bit(campaign: &str) -> u64 {
    if campaign.is_empty() { 0 } else { 1 << (xxh3_64(campaign.as_bytes()) % 64) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    BehindUser(OrderKey),
    /// Behind the other messages of its tenant, lane and channel.
    BehindRoute,
    /// Its messages are due at times of their own, between these two.
    Due {
        first_ms: i64,
        last_ms: i64,
    },
    /// The same, for messages that have failed before.
    Retry {
        first_ms: i64,
        last_ms: i64,
    },
    /// As `Due`, but some wait for a campaign that is paused. Those are due when they expire.
    Paused {
        first_ms: i64,
        last_ms: i64,
    },
}

impl Wait {
    /// When its first and last messages are due, if they have times of their own.
    pub fn times_ms(self) -> Option<(i64, i64)> {
        match self {
            Wait::Due { first_ms, last_ms }
            | Wait::Retry { first_ms, last_ms }
            | Wait::Paused { first_ms, last_ms } => Some((first_ms, last_ms)),
            Wait::BehindUser(_) | Wait::BehindRoute => None,
        }
    }
}
