//! Parcels: immutable runs of messages that wait in the store.

use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{FormatError, contents, unpack, version_1};
use crate::Lane;
use crate::identity::{DeliveryId, Digest, OrderKey};
use crate::label::Label;
use crate::state::Pending;

/// Keyed by the claim that wrote it, so that no two owners ever write the same parcel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ParcelId {
    pub claim: u64,
    pub number: u64,
}

/// What a partition remembers of a parcel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParcelInfo {
    pub lane: Lane,
    pub channel: String,
    /// Absent if its messages may be anyone's.
    pub tenant: Option<String>,
    pub wait: Wait,
    /// The lowest and highest log offsets among its messages.
    pub offsets: RangeInclusive<u64>,
    /// The indexes of the messages that have not ended.
    pub pending: Pending,
    /// How much of a parcel's room it takes, from 0 to 255.
    pub fill: u8,
    /// The [`campaign_bit`] of each of its messages.
    pub campaigns: u64,
    pub written_ms: i64,
}

/// Lets a recall pass over most parcels that hold nothing of its campaign.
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
    /// When it is to be sent: at acceptance, unless it is scheduled or deferred.
    pub due_ms: i64,
    /// When it is next looked at. For a retry that is later than `due_ms`.
    pub wake_ms: i64,
    pub expires_ms: i64,
    /// If not, its expiry moves with a deferral.
    pub has_own_expiry: bool,
    pub attempts: u32,
    /// It was in a batch that was refused as a whole, perhaps for another message's fault.
    pub goes_alone: bool,
    /// The last time at which it may have reached the receiver.
    pub maybe_sent_ms: Option<i64>,
    /// It withdraws the message that it names. No rule or limit applies to it.
    pub is_retraction: bool,
    /// Whether the funnel has counted it as accepted.
    pub is_counted: bool,
    /// Where the packed [`Label`] ends and the delivery's JSON begins.
    pub(crate) label_bytes: u16,
    pub(crate) text: Bytes,
}

impl Letter {
    pub(crate) fn packed_label(&self) -> &[u8] {
        &self.text[..self.label_bytes.into()]
    }

    pub fn label(&self) -> Label<'_> {
        Label::unpack(self.packed_label())
    }

    pub fn body(&self) -> Bytes {
        self.text.slice(usize::from(self.label_bytes)..)
    }
}

pub fn decode_parcel(parcel: &[u8]) -> Result<Vec<Letter>, FormatError> {
    if let [1, letters @ ..] = parcel {
        return version_1::decode_letters(letters);
    }
    let mut letters = Vec::new();
    unpack(contents(parcel)?, |letter: Letter, _| {
        let label = letter.text.get(..letter.label_bytes.into()).unwrap_or_default();
        postcard::from_bytes::<Label>(label)?;
        letters.push(letter);
        Ok(())
    })?;
    Ok(letters)
}
