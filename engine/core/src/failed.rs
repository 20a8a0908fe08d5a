//! Messages that have failed for good, kept whole so that they can be sent again.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Lane;
use crate::format::{self, FormatError};
use crate::journal::{StoredMessage, decode_segment};
use crate::message::{FieldError, message_of_delivery};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedMessage {
    pub failed_ms: i64,
    pub lane: Lane,
    pub is_expired: bool,
    pub reason: String,
    /// A segment of the one message.
    segment: Bytes,
}

/// A [`FailedMessage`] on its way to the store, with what names it there.
#[derive(Clone, Debug)]
pub struct FailureRecord {
    pub tenant: String,
    pub failed_ms: i64,
    pub lane: Lane,
    pub offset: u64,
    pub bytes: Bytes,
}

impl FailedMessage {
    pub(crate) fn record(
        stored: &StoredMessage,
        lane: Lane,
        is_expired: bool,
        reason: String,
        failed_ms: i64,
    ) -> FailureRecord {
        let (mut segment, mut bytes) = (Vec::new(), Vec::new());
        stored.append_to(&mut segment);
        let segment = format::seal(segment).into();
        let failed = FailedMessage { failed_ms, lane, is_expired, reason, segment };
        format::append(&mut bytes, &failed);
        let (tenant, offset) = (stored.label().tenant.into(), stored.offset);
        FailureRecord { tenant, failed_ms, lane, offset, bytes: format::seal(bytes).into() }
    }

    pub fn decode(record: &[u8]) -> Result<(FailedMessage, StoredMessage), FormatError> {
        let failed: FailedMessage = format::decode(record)?;
        let stored = decode_segment(&failed.segment)?.pop();
        Ok((failed, stored.ok_or(postcard::Error::DeserializeUnexpectedEnd)?))
    }
}

impl StoredMessage {
    /// The message that it came from, due at once. An expiry that its sender set still holds.
    pub fn as_message(&self) -> Result<String, FieldError> {
        let mut more = String::new();
        if self.tokens().next().is_some() {
            more += &format!(r#","tokens":{}"#, serde_json::Value::from_iter(self.tokens()));
        }
        if let (true, Ok(expiry)) =
            (self.has_own_expiry, jiff::Timestamp::from_millisecond(self.expires_ms))
        {
            more += &format!(r#","expires_at":"{expiry}""#);
        }
        message_of_delivery(&self.body(), &more)
    }
}
