//! What callers and producers write.

use corelane_content::{Languages, clean_locale};
use corelane_core::Lane;
use corelane_core::identity::DeliveryId;
use corelane_core::message::{Message, Splitter, read_recipient};
use corelane_core::push::{Content, Occasion};
use serde_json::value::RawValue;

use crate::frames::split;
use crate::setting::{NOW, POLICY};

pub fn messages(body: &[u8]) -> bool {
    let Ok(splitter) = Splitter::new(body) else { return false };
    // A producer's record goes to the decoder without the splitter.
    let records = splitter.flatten().map(str::as_bytes).chain([body]);
    records.filter_map(|json| Message::decode(json).ok()).map(accept).count() > 0
}

/// A campaign's message, one recipient of its list, and that user's locale.
pub fn campaign(input: &[u8]) -> bool {
    let take = || {
        let [message, recipient, locale] = split(input)[..] else { return None };
        let mut message = Message::decode_unaddressed(message).ok()?;
        let recipient: &RawValue = serde_json::from_slice(recipient).ok()?;
        let (user, params) = read_recipient(recipient.get()).ok()?;
        let locale = clean_locale(str::from_utf8(locale).ok()?).ok()?;
        assert_eq!(clean_locale(&locale).as_ref(), Ok(&locale));
        if message.render_for(&POLICY.templates, params, Languages::For(&locale)).is_ok() {
            message.user = user;
            store_and_send(&message);
        }
        Some(())
    };
    take().is_some()
}

fn accept(mut message: Message) {
    _ = message.check_schedule(NOW.wall_ms, NOW.wall_ms);
    if message.has_users() {
        let copies = message.copies(&POLICY.templates).into_iter().flatten();
        copies.flatten().for_each(|copy| store_and_send(&copy));
    } else if message.render(&POLICY.templates).is_ok() {
        store_and_send(&message);
    }
}

fn store_and_send(message: &Message) {
    let (mut stored, mut again, mut delivery) = (Vec::new(), Vec::new(), Vec::new());
    message.encode(&mut stored);
    let read = Message::decode(&stored).expect("what is accepted can be read from the log");
    read.encode(&mut again);
    let names = |it: &Message| format!("{:?}", (&it.user, &it.id, &it.tokens));
    assert_eq!(names(message), names(&read));
    assert_eq!(stored.escape_ascii().to_string(), again.escape_ascii().to_string());
    assert!(!stored.contains(&b'\n'), "a record is one line");

    (0..POLICY.channels.len()).for_each(|channel| _ = POLICY.check_push(message, channel));
    message.encode_delivery(DeliveryId::of_message("", "", "", ""), &mut delivery);
    let content = Content::of_delivery(&delivery).expect("a delivery can be read back");
    payloads(&content).for_each(|payload| assert_is_json(&payload));
}

pub fn payloads(content: &Content) -> impl Iterator<Item = String> {
    let (now_ms, delivery_id) = (NOW.wall_ms, DeliveryId::default());
    let (lane, original_id) = (Lane::Normal, Some(delivery_id));
    let occasion = Occasion { lane, expires_ms: now_ms + 1, now_ms, delivery_id, original_id };
    let apns = content.for_apns(None, occasion).map(|request| request.payload.into_owned());
    apns.into_iter().chain(content.for_fcm("token", occasion))
}

pub fn gorush(body: &[u8]) -> bool {
    let Ok(notifications) = corelane_gorush::read(body, 100) else { return false };
    for notification in &notifications {
        assert_is_json(&notification.options);
        assert!(!notification.recipients.is_empty() && !notification.options.contains('\n'));
        let mut message = Message::decode(br#"{"user":"ann"}"#).expect("it is a message");
        if message.set_options(&notification.options).is_ok() {
            store_and_send(&message);
        }
    }
    true
}

fn assert_is_json(text: &str) {
    assert!(serde_json::from_str::<&RawValue>(text).is_ok(), "{text}");
}
