//! Messages that a partition writes itself, about another: retractions and reports.

use super::held::Held;
use crate::Lane;
use crate::identity::{DeliveryId, Digest, OrderKey};
use crate::journal::{Audience, Kind, StoredMessage};
use crate::label::Label;
use crate::limits::{DEFAULT_TTL_MS, MAX_TTL_MS};
use crate::trace::Subject;

/// The message that this one is, or is about. A report travels in `bulk`, and only its order key
/// still tells which lane's log its offset is of.
pub fn original(held: &Held) -> Subject<'_> {
    let (stored, subject) = (&held.stored, held.subject());
    if stored.kind != Kind::Report {
        return subject;
    }
    let is_own = |&lane: &Lane| side_order(stored.kind, stored.label(), lane) == stored.order;
    Subject { lane: Lane::ALL.into_iter().find(is_own).unwrap_or(held.lane), ..subject }
}

/// An id may be used again, so a side message's own id also holds its original's place in the log.
pub fn place_in_log(subject: Subject) -> String {
    format!("{}-{}", subject.lane, subject.offset)
}

/// A line of its own, since the user's may be paused. No channel has these names.
fn side_order(kind: Kind, Label { tenant, user, .. }: Label, lane: Lane) -> OrderKey {
    OrderKey::new(tenant, user, lane, if kind == Kind::Report { "\0" } else { "" })
}

/// It is due at once.
pub fn side_message(
    kind: Kind,
    subject: Subject,
    delivery_id: DeliveryId,
    json: &[u8],
    now_ms: i64,
) -> StoredMessage {
    let label = Label::unpack(subject.label);
    StoredMessage {
        offset: subject.offset,
        user: Digest::of_user(label.user),
        order: side_order(kind, label, subject.lane),
        delivery_id,
        accepted_ms: subject.accepted_ms,
        due_ms: now_ms,
        wake_ms: now_ms,
        expires_ms: now_ms + if kind == Kind::Report { MAX_TTL_MS } else { DEFAULT_TTL_MS },
        has_own_expiry: true,
        attempts: 0,
        goes_alone: false,
        maybe_sent_ms: None,
        kind,
        is_counted: true,
        label_bytes: subject.label.len() as u16,
        text: [subject.label, json].concat().into(),
        audience: Audience::default(),
        of_campaign: Default::default(),
    }
}
