//! Reads format version 1, and turns it into today's. Snapshots replace what is stored in it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Deserialize;

use super::{Pending, Place, SegmentId};
use crate::fatigue::Stamp;
use crate::format::{FormatError, append, pack, seal, unpack};
use crate::identity::{DeliveryId, Digest, OrderKey};
use crate::label::{DEFAULT_TENANT, Label};
use crate::{Lane, Outcome, PerLane};

#[derive(Deserialize)]
enum Change<'a> {
    Ended { lane: Lane, place: Place, outcome: Outcome },
    Moved { lane: Lane, place: Place },
    Skipped { lane: Lane, from: u64, to: u64 },
    Seen { id: Digest, accepted_s: u32, ended_s: u32 },
    Reserved { user: Digest, reservation: u64 },
    Settled { user: Digest, reservation: u64, sent: Option<u64> },
    Stored { id: SegmentId, segment: SegmentInfo },
    Base { pending: PerLane<Pending>, segments: BTreeMap<SegmentId, SegmentInfo> },
    FatiguePage { page: u8, image: &'a [u8] },
    DedupPage { page: u8, image: &'a [u8] },
}

#[derive(Deserialize)]
struct SegmentInfo {
    lane: Lane,
    channel: String,
    wait: Wait,
    offsets: RangeInclusive<u64>,
    pending: Pending,
}

#[derive(Deserialize)]
enum Wait {
    BehindUser(OrderKey),
    BehindChannel,
    Until { due_ms: i64 },
}

#[derive(Deserialize)]
struct StoredMessage<'a> {
    offset: u64,
    user: Digest,
    order: OrderKey,
    delivery_id: DeliveryId,
    accepted_ms: i64,
    expires_ms: i64,
    attempts: u32,
    goes_alone: bool,
    maybe_sent_ms: Option<i64>,
    body: &'a [u8],
}

/// What a stored message has only in its delivery's JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    tenant: Option<String>,
    campaign: String,
    user: String,
    id: String,
    scene: String,
    channel: String,
    ttl: Option<String>,
    expires_at: Option<String>,
}

/// A journal entry in today's format.
pub(crate) fn upgrade_entry(entry: &[u8]) -> Result<Cow<'_, [u8]>, FormatError> {
    match entry {
        [1, changes @ ..] => upgrade_changes(changes).map(seal).map(Cow::Owned),
        _ => Ok(Cow::Borrowed(entry)),
    }
}

fn upgrade_changes(changes: &[u8]) -> Result<Vec<u8>, FormatError> {
    use super::Change as New;
    let mut entry = Vec::with_capacity(changes.len());
    unpack(changes, |change, _| {
        let mut new_image = Vec::new();
        let change = match change {
            Change::Ended { lane, place, outcome } => New::Ended { lane, place, outcome },
            Change::Moved { lane, place } => New::Moved { lane, place },
            Change::Skipped { lane, from, to } => New::Skipped { lane, from, to },
            Change::Seen { id, accepted_s, ended_s } => New::Seen { id, accepted_s, ended_s },
            Change::Reserved { user, reservation } => {
                New::Reserved { user, reservation: Stamp::of_unknown_origin(reservation) }
            }
            Change::Settled { user, reservation, sent } => {
                let reservation = Stamp::of_unknown_origin(reservation);
                New::Settled {
                    user,
                    lane: reservation.lane(),
                    offset: reservation.reserved_offset().ok_or(corrupt())?,
                    sent_ms: sent.and_then(|sent| Stamp::of_unknown_origin(sent).sent_ms()),
                }
            }
            Change::Stored { id, segment } => New::Stored { id, segment: segment.into() },
            Change::Base { pending, segments } => {
                let segments =
                    segments.into_iter().map(|(id, segment)| (id, segment.into())).collect();
                New::Base(Cow::Owned(super::Base { pending, segments, ..Default::default() }))
            }
            Change::FatiguePage { page, image } => {
                unpack(image, |(user, words): (Digest, Vec<u64>), _| {
                    let stamps = Vec::from_iter(words.into_iter().map(Stamp::of_unknown_origin));
                    pack(&mut new_image, &(user, stamps));
                    Ok(())
                })?;
                New::FatiguePage { page, image: new_image[..].into() }
            }
            Change::DedupPage { page, image } => New::DedupPage { page, image: image.into() },
        };
        append(&mut entry, &change);
        Ok(())
    })?;
    Ok(entry)
}

impl From<SegmentInfo> for super::SegmentInfo {
    fn from(SegmentInfo { lane, channel, wait, offsets, pending }: SegmentInfo) -> Self {
        let wait = match wait {
            Wait::BehindUser(order) => super::Wait::BehindUser(order),
            Wait::BehindChannel => super::Wait::BehindRoute,
            Wait::Until { due_ms } => super::Wait::Due { first_ms: due_ms, last_ms: due_ms },
        };
        let (tenant, fill, campaigns, written_ms) = (None, u8::MAX, u64::MAX, 0);
        Self { lane, channel, tenant, wait, offsets, pending, fill, campaigns, written_ms }
    }
}

pub(super) fn decode_messages(packed: &[u8]) -> Result<Vec<super::StoredMessage>, FormatError> {
    let mut messages = Vec::new();
    unpack(packed, |old: StoredMessage, _| {
        let fields: Fields = serde_json::from_slice(old.body).map_err(|_| corrupt())?;
        let Fields { campaign, user, id, scene, channel, .. } = &fields;
        let tenant = fields.tenant.as_deref().unwrap_or(DEFAULT_TENANT);
        let mut text = Vec::new();
        Label { tenant, campaign, user, id, scene, channel }.pack(&mut text);
        let label_bytes = u16::try_from(text.len()).map_err(|_| corrupt())?;
        text.extend_from_slice(old.body);
        messages.push(super::StoredMessage {
            offset: old.offset,
            user: old.user,
            order: old.order,
            delivery_id: old.delivery_id,
            accepted_ms: old.accepted_ms,
            due_ms: old.accepted_ms,
            // Only its segment knows when a retry is due.
            wake_ms: old.accepted_ms,
            expires_ms: old.expires_ms,
            has_own_expiry: fields.ttl.is_some() || fields.expires_at.is_some(),
            attempts: old.attempts,
            goes_alone: old.goes_alone,
            maybe_sent_ms: old.maybe_sent_ms,
            kind: super::Kind::Message,
            is_counted: false,
            label_bytes,
            text: Bytes::from(text),
            audience: Default::default(),
            of_campaign: Default::default(),
        });
        Ok(())
    })?;
    Ok(messages)
}

fn corrupt() -> FormatError {
    FormatError::Corrupt(postcard::Error::DeserializeBadEncoding)
}
