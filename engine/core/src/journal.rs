//! The stored formats: journal entries and parcels.
//!
//! Each is a version byte and then postcard. Postcard stores fields and variants by position, so
//! a variant may be added at the end of an enum, and any other change needs a new version.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};

use crate::caps::Stamp;
use crate::identity::{DeliveryId, Digest, OrderKey};
use crate::state::Pending;
use crate::{Lane, Outcome, PerLane};

pub const FORMAT_VERSION: u8 = 1;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this build reads version {FORMAT_VERSION}")]
    UnknownVersion(u8),
    #[error("it is corrupt: {0}")]
    Corrupt(#[from] postcard::Error),
}

/// One step in a partition's state. An entry is a run of them, committed as a whole.
#[derive(Debug, Serialize, Deserialize)]
pub enum Change<'a> {
    Ended {
        lane: Lane,
        place: Place,
        outcome: Outcome,
    },
    /// The message now lives in the parcel that the same entry stores.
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
    /// Without `sent`, the reservation is given back.
    Settled {
        user: Digest,
        reservation: Stamp,
        sent: Option<Stamp>,
    },
    Stored {
        id: ParcelId,
        parcel: ParcelInfo,
    },
    /// Opens a snapshot with all the state that is not paged. It is first in its entry.
    Base(Cow<'a, Base>),
    FatiguePage {
        page: u8,
        #[serde(serialize_with = "in_one_piece")]
        image: &'a [u8],
    },
    DedupPage {
        page: u8,
        #[serde(serialize_with = "in_one_piece")]
        image: &'a [u8],
    },
}

/// Serde would write a slice byte by byte. Postcard stores the same either way.
fn in_one_piece<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// Where a message is kept until it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Log { offset: u64 },
    Parcel { id: ParcelId, index: u32 },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The log offsets that have not ended.
    pub pending: PerLane<Pending>,
    pub parcels: BTreeMap<ParcelId, ParcelInfo>,
}

/// Keyed by the claim that wrote it, so that no two owners ever write the same parcel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ParcelId {
    pub claim: u64,
    pub number: u64,
}

/// What a partition remembers of a parcel: an immutable run of messages that wait in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParcelInfo {
    pub lane: Lane,
    pub channel: String,
    pub wait: Wait,
    /// The lowest and highest log offsets among its messages.
    pub offsets: RangeInclusive<u64>,
    /// The indexes of the messages that have not ended.
    pub pending: Pending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    BehindUser(OrderKey),
    BehindChannel,
    Until { due_ms: i64 },
}

/// A screened message, with all that is needed to send it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Letter {
    /// Where it was in its lane's log. This names it for good, wherever it moves.
    pub offset: u64,
    pub user: Digest,
    pub order: OrderKey,
    pub delivery_id: DeliveryId,
    pub accepted_ms: i64,
    pub expires_ms: i64,
    pub attempts: u32,
    /// It was in a batch that was refused as a whole, perhaps for another message's fault.
    pub goes_alone: bool,
    /// The last time at which it may have reached the receiver.
    pub maybe_sent_ms: Option<i64>,
    pub body: Bytes,
}

/// Appends a value to a stored record, which it starts if need be.
pub(crate) fn append(record: &mut Vec<u8>, value: &impl Serialize) {
    if record.is_empty() {
        record.push(FORMAT_VERSION);
    }
    pack(record, value);
}

pub(crate) fn pack(out: &mut Vec<u8>, value: &impl Serialize) {
    *out = postcard::to_extend(value, std::mem::take(out)).expect("our types have known lengths");
}

/// What follows a stored record's version. An empty record, such as a claim, holds nothing.
pub(crate) fn contents(record: &[u8]) -> Result<&[u8], FormatError> {
    match record {
        [] => Ok(record),
        [FORMAT_VERSION, contents @ ..] => Ok(contents),
        [version, ..] => Err(FormatError::UnknownVersion(*version)),
    }
}

/// Reads packed values to the end, and hands each on with its size.
pub(crate) fn unpack<'a, T: Deserialize<'a>>(
    mut packed: &'a [u8],
    mut each: impl FnMut(T, usize) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    while !packed.is_empty() {
        let (value, rest) = postcard::take_from_bytes(packed)?;
        each(value, packed.len() - rest.len())?;
        packed = rest;
    }
    Ok(())
}

pub fn decode_parcel(parcel: &[u8]) -> Result<Vec<Letter>, FormatError> {
    let mut letters = Vec::new();
    unpack(contents(parcel)?, |letter, _| {
        letters.push(letter);
        Ok(())
    })?;
    Ok(letters)
}
