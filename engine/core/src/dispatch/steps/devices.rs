//! Which devices a message is for.

use bytes::Bytes;
use smallvec::SmallVec;

use crate::device::DeviceKey;
use crate::dispatch::events::as_text;
use crate::dispatch::held::Held;
use crate::identity::{DeliveryId, Digest};
use crate::journal::{Kind, NEVER, StoredMessage};
use crate::label::Label;
use crate::message::{Message, starts_with_resend};
use crate::policy::{FAN_OUT, Policy};
use crate::state::State;

/// A device that a message has yet to reach.
pub struct Target {
    pub channel: usize,
    pub token: Bytes,
    pub next_try_ms: i64,
}

pub type Targets = SmallVec<[Target; 2]>;

/// Where a message for a user's registered devices waits for its turn.
pub fn home(message: &Message, state: &State, policy: &Policy) -> Option<usize> {
    if state.devices.is_empty() || message.channel.is_some() || !message.tokens.is_empty() {
        return None;
    }
    home_of(Digest::of_user(&message.user), state, policy)
}

/// Absent if the user has no device.
pub fn home_of(user: Digest, state: &State, policy: &Policy) -> Option<usize> {
    let tokens = state.devices.tokens(user);
    common_channel(tokens.filter_map(|(name, _)| policy.channel_named(name)), policy)
}

/// The one that they all are, or else the fan-out.
pub fn common_channel(channels: impl Iterator<Item = usize>, policy: &Policy) -> Option<usize> {
    channels.reduce(|one, other| if one == other { one } else { policy.fan_out() })
}

pub fn key_of(channel: usize, token: &[u8], policy: &Policy) -> DeviceKey {
    DeviceKey::new(&policy.channels[channel].name, as_text(token))
}

/// Absent if the message just goes to its channel. A user's devices are looked up each time, so a
/// token that has been taken away gets nothing that was waiting.
pub fn targets(held: &Held, state: &State, policy: &Policy) -> Option<Targets> {
    let (stored, audience) = (&held.stored, &held.stored.audience);
    let target = |channel, token| Target { channel, token, next_try_ms: 0 };
    let named = |token: &str| target(held.channel, stored.text.slice_ref(token.as_bytes()));
    let mut targets = Targets::from_iter(stored.tokens().map(named));
    if targets.is_empty() && stored.kind != Kind::Report {
        for (name, token) in state.devices.tokens(stored.user) {
            let is_wanted = |&it: &usize| audience.is_any_channel || it == held.channel;
            targets
                .extend(policy.channel_named(name).filter(is_wanted).map(|it| target(it, token)));
        }
    }
    if targets.is_empty() && !audience.has_delivered {
        let channel = if audience.is_any_channel { policy.default_channel } else { held.channel };
        match policy.channels[channel].provider {
            None if channel == held.channel && audience.standing.is_none() => return None,
            None => targets.push(target(channel, Bytes::new())),
            Some(_) => {}
        }
    }
    for &(key, next_try_ms) in audience.standing.iter().flat_map(|it| &it.next_tries_ms) {
        let tried = targets.iter_mut().find(|it| key_of(it.channel, &it.token, policy) == key);
        tried.into_iter().for_each(|target| target.next_try_ms = next_try_ms);
    }
    targets.retain(|target| target.next_try_ms != NEVER);
    Some(targets)
}

/// A delivery's id, and for a resend or a retraction that of the message's first sending.
pub fn ids_on_device(
    stored: &StoredMessage,
    channel: &str,
    token: &str,
) -> (DeliveryId, Option<DeliveryId>) {
    let Label { tenant, user, id, channel: labelled, .. } = stored.label();
    let of_type = |kind| DeliveryId::of([tenant, user, id, channel, token, kind]);
    if stored.is_message() && !starts_with_resend(stored.json()) {
        return (of_type("message"), None);
    }
    let first_channel = if stored.audience.is_any_channel { FAN_OUT } else { labelled };
    let is_retraction_of_format_3 =
        stored.delivery_id == DeliveryId::of_retraction(tenant, user, id, first_channel);
    let own = if is_retraction_of_format_3 {
        of_type("retraction")
    } else {
        stored.delivery_id.on_device(channel, token)
    };
    (own, Some(of_type("message")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lane;
    use crate::dispatch::side_messages::side_message;
    use crate::trace::Subject;

    #[test]
    fn a_retraction_that_format_3_stored_keeps_its_id_on_each_device() {
        for channel in ["hook", FAN_OUT] {
            let mut label = Vec::new();
            Label { tenant: "shop", user: "ann", id: "1", channel, ..Label::default() }
                .pack(&mut label);
            let subject = Subject { label: &label, lane: Lane::Normal, offset: 7, accepted_ms: 0 };
            let stored_id = DeliveryId::of_retraction("shop", "ann", "1", channel);
            let mut stored = side_message(Kind::Retraction, subject, stored_id, b"{}", 0);
            stored.audience.is_any_channel = channel == FAN_OUT;
            stored.relabel("hook");
            let (id, _) = ids_on_device(&stored, "hook", "t");
            assert_eq!(id.to_string(), "9b73996dddd3790d072795fa80ee0d63");
        }
    }
}
