//! What the journal holds of a partition's walk through a campaign's audience.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::identity::Digest;

/// Rows are kept in stripes, so that a set of one stripe's rows is a `u64`.
pub const STRIPE_ROWS: u32 = u64::BITS;

/// A campaign's number, and a row of the roster or of its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipient {
    pub campaign: u32,
    pub row: u32,
}

impl Recipient {
    /// No log gets this far, and a reservation's stamp still has room for the offsets after it.
    const FIRST_OFFSET: u64 = 1 << 60;

    /// What names its message wherever another has its offset in the log.
    pub fn offset(self) -> u64 {
        Recipient::FIRST_OFFSET | u64::from(self.campaign) << 32 | u64::from(self.row)
    }

    #[inline]
    pub fn of_offset(offset: u64) -> Option<Recipient> {
        let place = offset.checked_sub(Recipient::FIRST_OFFSET)?;
        Some(Recipient { campaign: (place >> 32) as u32, row: place as u32 })
    }
}

/// How far the roster has been held against an audience.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// The audience's number, or 0 before the first.
    pub audience: u32,
    pub next: u32,
    /// Users who registered after the choice began have the rows from here on.
    pub end: u32,
}

/// Each sets or clears its rows whatever they were before, so a replay may start at any entry.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub enum WalkStep<'a> {
    Choosing(Choice),
    Chose {
        stripe: u32,
        rows: u64,
    },
    /// They are no longer in the audience.
    Dropped {
        stripe: u32,
        rows: u64,
    },
    /// Their messages may leave once this is committed. After a crash they get the same version.
    Took {
        stripe: u32,
        rows: u64,
        version: u16,
    },
    /// Its message surely has not left.
    GaveBack {
        row: u32,
        was_stored: bool,
    },
    /// A recipient of a list. Unless it is new, this is part of a snapshot.
    Listed {
        row: u32,
        user: Digest,
        entry: &'a Bytes,
        is_new: bool,
    },
    /// Part of a snapshot.
    Saved {
        stripe: u32,
        chosen: u64,
        waiting: u64,
        returned: u64,
    },
    /// All but the size of the audience is forgotten.
    Closed {
        size: u32,
    },
}

/// A recipient of a list, until its message has ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listed<'a> {
    pub name: &'a str,
    /// JSON.
    #[serde(borrow)]
    pub params: Option<&'a str>,
    pub added_ms: i64,
}
