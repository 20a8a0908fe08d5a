//! A screened message, as a segment stores it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Recipient, version_1};
use crate::Failure;
use crate::device::DeviceKey;
use crate::format::{FormatError, append, check_time, contents, unpack, values};
use crate::identity::{DeliveryId, Digest, OrderKey};
use crate::label::Label;

/// A screened message, with all that is needed to send it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredMessage {
    /// Where it was in its lane's log, or its [`Recipient::offset`]. This names it for good, wherever it moves.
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
    /// Its level of backoff, which is 0 until an attempt has failed.
    pub attempts: u32,
    /// It was in a batch that was refused as a whole, perhaps for another message's fault.
    pub goes_alone: bool,
    /// The last time at which it may have reached the receiver.
    pub maybe_sent_ms: Option<i64>,
    pub kind: Kind,
    /// Whether the funnel has counted it as accepted.
    pub is_counted: bool,
    pub(crate) label_bytes: u16,
    /// The packed [`Label`], the packed tokens that it names, and the delivery's JSON.
    pub(crate) text: Bytes,
    /// Stored after the rest, and not in version 2.
    #[serde(skip)]
    pub(crate) audience: Audience,
    /// Stored after that, since version 4.
    #[serde(skip)]
    pub(crate) of_campaign: OfCampaign,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct OfCampaign {
    /// Of the campaign, if that made the message.
    pub version: u16,
    /// Its `wake_ms` is its expiry, until the campaign is resumed.
    pub is_paused: bool,
}

/// Rules and tenants' limits apply only to messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Message,
    /// It withdraws the message that it names.
    Retraction,
    /// It tells the operator's receiver what became of the message that it names.
    Report,
}

/// Which devices a stored message is for, and how far it has come with them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Audience {
    /// It names no channel, and so is for the user's devices on all of them.
    pub is_any_channel: bool,
    pub has_delivered: bool,
    pub tokens_bytes: u32,
    /// Most stored messages end with their first attempt, and never need it.
    pub standing: Option<Box<Standing>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// For each device that has been tried, when it may be again: [`NEVER`] once it is done with.
    pub next_tries_ms: Vec<(DeviceKey, i64)>,
    /// With the provider's reason.
    pub refusal: Option<(Failure, String)>,
}

pub(crate) const NEVER: i64 = i64::MAX;

impl StoredMessage {
    pub fn is_message(&self) -> bool {
        self.kind == Kind::Message
    }

    /// Present for a message that a campaign made.
    #[inline]
    pub(crate) fn recipient(&self) -> Option<Recipient> {
        Recipient::of_offset(self.offset).filter(|_| self.is_message())
    }

    pub(crate) fn packed_label(&self) -> &[u8] {
        &self.text[..self.label_bytes.into()]
    }

    pub fn label(&self) -> Label<'_> {
        Label::unpack(self.packed_label())
    }

    fn body_start(&self) -> usize {
        usize::from(self.label_bytes) + self.audience.tokens_bytes as usize
    }

    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        values(&self.text[self.label_bytes.into()..self.body_start()])
    }

    pub(crate) fn json(&self) -> &[u8] {
        &self.text[self.body_start()..]
    }

    pub fn body(&self) -> Bytes {
        self.text.slice(self.body_start()..)
    }

    pub(crate) fn relabel(&mut self, channel: &str) {
        let mut text = Vec::with_capacity(self.text.len() + channel.len());
        Label { channel, ..self.label() }.pack(&mut text);
        let old_bytes = std::mem::replace(&mut self.label_bytes, text.len() as u16);
        text.extend_from_slice(&self.text[old_bytes.into()..]);
        self.text = text.into();
    }

    /// Whether its log no longer says all that there is to know of it.
    pub(crate) fn has_been_tried(&self) -> bool {
        self.attempts > 0 || self.audience.standing.is_some()
    }

    /// Moves the time of its next try, unless that is the time for which a message was scheduled.
    pub(crate) fn shift_retry(&mut self, by_ms: i64) {
        if self.wake_ms != self.due_ms || !self.is_message() {
            self.wake_ms += by_ms;
        }
        let tries = self.audience.standing.iter_mut().flat_map(|it| &mut it.next_tries_ms);
        for (_, next_ms) in tries.filter(|(_, next_ms)| *next_ms != NEVER) {
            *next_ms = next_ms.saturating_add(by_ms).min(NEVER - 1);
        }
    }

    pub(crate) fn append_to(&self, record: &mut Vec<u8>) {
        append(record, &(self, &self.audience, self.of_campaign));
    }
}

pub fn decode_segment(segment: &[u8]) -> Result<Vec<StoredMessage>, FormatError> {
    let messages = unpack_messages(segment)?;
    let mut times_ms = messages.iter().flat_map(|it| [it.accepted_ms, it.due_ms, it.wake_ms]);
    times_ms.try_for_each(check_time)?;
    Ok(messages)
}

fn unpack_messages(segment: &[u8]) -> Result<Vec<StoredMessage>, FormatError> {
    let mut messages = Vec::new();
    let mut take = |stored: StoredMessage| {
        let head = stored.text.get(..stored.body_start()).unwrap_or_default();
        postcard::from_bytes::<Label>(head.get(..stored.label_bytes.into()).unwrap_or_default())?;
        messages.push(stored);
        Ok(())
    };
    match segment {
        [1, packed @ ..] => return version_1::decode_messages(packed),
        [2, packed @ ..] => unpack(packed, |stored, _| take(stored))?,
        [3, ..] => unpack(contents(segment)?, |(stored, audience), _| {
            take(StoredMessage { audience, ..stored })
        })?,
        _ => unpack(contents(segment)?, |(stored, audience, of_campaign), _| {
            take(StoredMessage { audience, of_campaign, ..stored })
        })?,
    }
    Ok(messages)
}
