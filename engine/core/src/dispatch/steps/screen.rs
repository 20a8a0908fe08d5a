//! Checks a decoded record, and makes of it the message that is kept. It looks at no user's state.

use std::borrow::Cow;

use bytes::Bytes;

use crate::dispatch::context::Context;
use crate::dispatch::events::{Provenance, Record};
use crate::identity::{DeliveryId, Digest, OrderKey};
use crate::journal::{self, Audience, Kind, StoredMessage};
use crate::label::Label;
use crate::message::{FieldError, Message, starts_with_resend};
use crate::policy::DEFAULT_TENANT;

pub fn label_of<'a>(message: &'a Message, channel: &'a str) -> Label<'a> {
    Label {
        tenant: message.tenant.as_deref().unwrap_or(DEFAULT_TENANT),
        campaign: message.campaign.as_deref().unwrap_or_default(),
        user: &message.user,
        id: message.id.as_deref().unwrap_or_default(),
        scene: message.scene.as_deref().unwrap_or_default(),
        channel,
    }
}

pub fn made_up_id(Record { lane, partition, offset, time_ms, .. }: Record) -> Cow<'static, str> {
    format!("{lane}-{partition}-{offset}-{time_ms}").into()
}

/// Does for a producer's record what the API does for a request. Returns the channel.
pub fn check(record: Record, message: &mut Message, cx: &Context) -> Result<usize, FieldError> {
    if record.provenance == Provenance::Producer {
        cx.policy.check_tenant(message.tenant.as_deref(), record.lane)?;
        message.check_schedule(record.written_ms(cx.now), record.accepted_ms(cx.now))?;
    }
    if !message.has_users() {
        message.render(&cx.policy.templates)?;
    }
    let channel = cx.policy.channel_of(message)?;
    message.clean_tokens(&cx.policy.channels[channel]);
    if record.provenance == Provenance::Producer {
        cx.policy.check_push(message, channel)?;
    }
    Ok(channel)
}

/// The message's text is left in `scratch`, since where it is kept depends on its route.
pub fn encode(
    record: Record,
    message: &Message,
    channel: usize,
    cx: &Context,
    scratch: &mut Vec<u8>,
) -> StoredMessage {
    if message.resend.is_some()
        && record.provenance != Provenance::Producer
        && !starts_with_resend(record.payload)
    {
        // A node of format 3 wrote it, and may have sent it under its original's id.
        let mut original = message.clone();
        original.resend = None;
        return encode(record, &original, channel, cx, scratch);
    }
    let label = label_of(message, cx.policy.channel_or_fan_out_name(channel));
    let Label { tenant, user, id, channel, .. } = label;
    let delivery_id = match &message.resend {
        None => DeliveryId::of_message(tenant, user, id, channel),
        Some(resend) => DeliveryId::of_resend(tenant, user, id, resend),
    };
    scratch.clear();
    label.pack(scratch);
    let label_bytes = scratch.len() as u16;
    message.tokens.iter().for_each(|token| journal::pack(scratch, token));
    let audience = Audience {
        is_any_channel: message.channel.is_none() && message.tokens.is_empty(),
        tokens_bytes: (scratch.len() - usize::from(label_bytes)) as u32,
        ..Audience::default()
    };
    message.encode_delivery(delivery_id, scratch);

    let accepted_ms = record.accepted_ms(cx.now);
    let send_at_ms = message.send_at_ms(record.written_ms(cx.now));
    let due_ms = send_at_ms.map_or(accepted_ms, |send_at_ms| send_at_ms.max(accepted_ms));
    StoredMessage {
        offset: record.offset,
        user: Digest::of_user(user),
        order: OrderKey::new(tenant, user, record.lane, channel),
        delivery_id,
        accepted_ms,
        due_ms,
        wake_ms: due_ms,
        // A `ttl` is how late the sender allows it to be, also if it came late.
        expires_ms: message
            .expires_at_ms(send_at_ms.filter(|_| message.has_own_expiry()).unwrap_or(due_ms)),
        has_own_expiry: message.has_own_expiry(),
        attempts: 0,
        goes_alone: false,
        maybe_sent_ms: None,
        kind: Kind::Message,
        is_counted: true,
        label_bytes,
        text: Bytes::new(),
        audience,
        of_campaign: Default::default(),
    }
}
