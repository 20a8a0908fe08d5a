//! The headers and payload of an iOS notification, as gorush and its apns2 library build them.

use crate::Recipient;
use crate::json::{Json, Object};
use crate::refusal::{Fault, require};
use crate::shape::Shape::{Any, Float, Integer, Kept, Map, Struct, Text};
use crate::shape::{Fields, Members, TEXTS};

const HEADERS: Fields =
    &[(Text, &["apns_id", "collapse_id", "push_type"]), (Integer, &["expiration"])];

/// With a few changes, these are the `aps` dictionary.
const APS: Fields = &[
    (Struct(ALERT), &["alert"]),
    (Kept(&Integer), &["badge"]),
    (Text, &["category", "thread-id", "interruption_level", "name", "event", "attributes-type"]),
    (TEXTS, &["url-args"]),
    (Float, &["volume"]),
    (Map(&Any), &["content-state", "attributes"]),
    (Integer, &["stale-date", "dismissal-date", "timestamp"]),
    (Kept(&Float), &["relevance-score"]),
];

const ALERT: Fields = &[
    (Text, &["title", "subtitle", "body", "action", "launch-image", "summary-arg"]),
    (Text, &["loc-key", "title-loc-key", "action-loc-key"]),
    (TEXTS, &["loc-args", "title-loc-args"]),
    (Integer, &["summary-arg-count"]),
];

/// gorush writes these before `data`, so an `aps` in `data` replaces them. On any other it panics.
const REPLACEABLE: [&str; 6] =
    ["badge", "sound", "content-available", "mutable-content", "thread-id", "url-args"];

pub fn recipients(mut tokens: Vec<String>) -> Result<Vec<Recipient>, Fault> {
    // As in gorush, an empty token does not keep the others from their push.
    let had_tokens = !tokens.is_empty();
    tokens.retain(|token| !token.is_empty());
    require(!had_tokens || !tokens.is_empty(), "the device token cannot be empty")?;
    Ok(tokens.into_iter().map(Recipient::Token).collect())
}

pub fn request<'a>(mut shared: Object<'a>, members: &Members<'a>) -> Result<Object<'a>, Fault> {
    let mut request = Object::of("headers", headers(&mut shared, members.read(HEADERS)?)?);
    let aps = aps(&mut shared, members.read(APS)?);
    let mut payload = shared.take_object("data");
    if payload.has("aps") {
        for (key, value) in aps.iter() {
            let is_plain_alert = key == "alert" && value.as_text().is_some();
            require(
                is_plain_alert || REPLACEABLE.contains(&&**key),
                format_args!("data.aps replaces all of aps, so it cannot go with aps.{key}"),
            )?;
        }
    } else {
        payload.set("aps", aps);
    }
    request.set("payload", payload);
    Ok(request)
}

fn headers<'a>(shared: &mut Object<'a>, mut given: Object<'a>) -> Result<Object<'a>, Fault> {
    // Where gorush has `alert` for want of a `push_type`, the topic and the payload decide.
    let mut headers = Object::default();
    for (header, field, value) in [
        ("apns-topic", "topic", shared.take("topic")),
        ("apns-id", "apns_id", given.take("apns_id")),
        ("apns-collapse-id", "collapse_id", given.take("collapse_id")),
        ("apns-push-type", "push_type", given.take("push_type")),
    ] {
        let text = value.as_ref().and_then(Json::as_text).unwrap_or_default();
        require(
            !text.bytes().any(|byte| byte.is_ascii_control() && byte != b'\t'),
            format_args!("{field} is sent as a header, so it cannot hold a control character"),
        )?;
        headers.set_some(header, value);
    }
    match shared.text_at("priority") {
        Some("high") => headers.set("apns-priority", "10"),
        Some("normal") => headers.set("apns-priority", "5"),
        _ => {}
    }
    drop_negative(&mut given, "expiration");
    if let Some(Json::Number(seconds)) = given.take("expiration") {
        headers.set("apns-expiration", Json::Text(seconds));
    }
    Ok(headers)
}

fn aps<'a>(shared: &mut Object<'a>, mut aps: Object<'a>) -> Object<'a> {
    for key in ["badge", "volume", "stale-date", "dismissal-date", "timestamp"] {
        drop_negative(&mut aps, key);
    }
    aps.set_some("content-available", shared.has("content_available").then_some(Json::ONE));
    aps.set_some("mutable-content", shared.has("mutable_content").then_some(Json::ONE));
    let alert = alert(shared, aps.take_object("alert"));
    let sound = sound(shared.take("sound"), aps.take("name"), aps.take("volume"));
    let level = aps.take("interruption_level");
    aps.set_some("alert", alert);
    aps.set_some("sound", sound);
    aps.set_some("interruption-level", level);
    aps
}

fn alert<'a>(shared: &mut Object<'a>, mut alert: Object<'a>) -> Option<Json<'a>> {
    drop_negative(&mut alert, "summary-arg-count");
    let (title, message) = (shared.take("title"), shared.take("message"));
    if title.is_none() && alert.is_empty() {
        return message;
    }
    // With no `title`, gorush loses the message. It is kept unless the alert has another text.
    if !alert.has("body") && (title.is_some() || !alert.has("loc-key")) {
        alert.set_some("body", message);
    }
    if !alert.has("title") {
        alert.set_some("title", title);
    }
    Some(alert.into())
}

fn sound<'a>(
    sound: Option<Json<'a>>,
    name: Option<Json<'a>>,
    volume: Option<Json<'a>>,
) -> Option<Json<'a>> {
    // In apns2, either of the two makes a critical alert and sets `sound` aside.
    if name.is_some() || volume.is_some() {
        let mut critical = Object::of("critical", Json::ONE);
        critical.set("name", name.unwrap_or("default".into()));
        critical.set("volume", volume.unwrap_or(Json::ONE));
        return Some(critical.into());
    }
    match sound? {
        name @ Json::Text(_) => Some(name),
        Json::Object(given) => Some(sound_dictionary(given).into()),
        _ => None,
    }
}

/// gorush passes over a member of the wrong type.
fn sound_dictionary(given: Object) -> Object {
    let mut sound = Object::default();
    for (key, value) in given {
        let number = value.as_number().filter(|number| *number != 0.0);
        let is_name = value.as_text().is_some_and(|name| !name.is_empty());
        match &*key.to_ascii_lowercase() {
            "critical" if number.is_some() => sound.set("critical", value),
            "volume" if number.is_some() => sound.set("volume", value),
            "name" if is_name => sound.set("name", value),
            _ => {}
        }
    }
    sound
}

fn drop_negative(object: &mut Object, key: &str) {
    if object.get(key).and_then(Json::as_number).is_some_and(|number| number < 0.0) {
        object.take(key);
    }
}
