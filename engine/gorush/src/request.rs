//! The request, and the fields that both platforms share.

use serde::Deserialize;

use crate::json::{Json, Object};
use crate::refusal::{Fault, Refusal, require};
use crate::shape::Shape::{Any, Flag, Integer, Map, Text};
use crate::shape::{Fields, Members, TEXTS, is_null};
use crate::{Environment, Expiry, Notification, Platform, apns, fcm, repair};

const SHARED: Fields = &[
    (Integer, &["platform"]),
    (TEXTS, &["tokens"]),
    (Text, &["topic", "message", "title", "priority", "notif_id"]),
    (Map(&Any), &["data"]),
    (Any, &["sound"]),
    (Flag, &["content_available", "mutable_content", "production", "development", "dry_run"]),
];

/// Reads all of a request or none of it. It may hold `most` notifications.
pub fn read(body: &[u8], most: usize) -> Result<Vec<Notification>, Refusal> {
    let body = repair::unicode(body);
    let list = list(&body)?;
    match list.len() {
        0 => Err(Refusal::Empty),
        count if count > most => Err(Refusal::TooMany { count, most }),
        _ => (list.iter().enumerate())
            .map(|(index, members)| notification(members).map_err(|fault| fault.at(index)))
            .collect(),
    }
}

fn list(body: &str) -> Result<Vec<Members<'_>>, Refusal> {
    /// Nearly every request is just this, and takes one pass less.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Usual<'a> {
        #[serde(borrow)]
        notifications: Vec<Members<'a>>,
    }
    if body.starts_with('{')
        && let Ok(Usual { notifications }) = serde_json::from_str(body)
    {
        return Ok(notifications);
    }
    // Like gorush, this does not look past the first value.
    let request = Members::deserialize(&mut serde_json::Deserializer::from_str(body))
        .map_err(|error| Refusal::Unreadable(format!("The body is not a JSON object: {error}")))?;
    let list = request.last("notifications").filter(|list| !is_null(list));
    list.and_then(|list| serde_json::from_str(list.get()).ok()).ok_or_else(|| {
        Refusal::Unreadable(r#"The body must be {"notifications": [{...}, ...]}"#.to_owned())
    })
}

fn notification(members: &Members) -> Result<Notification, Fault> {
    let mut shared = members.read(SHARED)?;
    let platform = platform(&shared)?;
    let tokens: Vec<_> = match shared.take("tokens") {
        Some(Json::List(tokens)) => tokens.into_iter().filter_map(Json::into_text).collect(),
        _ => Vec::new(),
    };
    let counted = tokens.len() + usize::from(shared.has("topic"));
    let mut is_high_priority = shared.text_at("priority") == Some("high");
    let is_dry_run = shared.has("dry_run");
    let environment = match (shared.has("production"), shared.has("development")) {
        (true, _) => Environment::Production,
        (false, true) => Environment::Development,
        (false, false) => Environment::Default,
    };
    let [notif_id, message] =
        ["notif_id", "message"].map(|key| shared.text_at(key).unwrap_or_default().to_owned());
    let (recipients, options) = match platform {
        Platform::Ios => {
            (apns::recipients(tokens)?, Object::of("apns", apns::request(shared, members)?))
        }
        Platform::Android => {
            let recipients = fcm::recipients(tokens, shared.text_at("topic"), members)?;
            let message = fcm::message(shared, members)?;
            is_high_priority |= message.text_at("android.priority") == Some("high");
            (recipients, Object::of("fcm", message))
        }
    };
    let seconds = |path| options.text_at(path)?.split(['.', 's']).next()?.parse().ok();
    let expiry = (seconds("apns.headers.apns-expiration").map(Expiry::AtUnixTime))
        .or_else(|| seconds("fcm.android.ttl").map(Expiry::After));
    require(!recipients.is_empty(), "please provide at least one device token")?;
    Ok(Notification {
        platform,
        recipients,
        counted,
        is_high_priority,
        is_dry_run,
        environment,
        expiry,
        notif_id,
        message,
        options: Json::from(options).to_line(),
    })
}

fn platform(shared: &Object) -> Result<Platform, Fault> {
    let cause = match shared.get("platform").and_then(Json::as_number) {
        Some(1.0) => return Ok(Platform::Ios),
        Some(2.0) => return Ok(Platform::Android),
        Some(3.0) => "platform 3 (Huawei) is not supported: use 1 (iOS) or 2 (FCM)",
        _ => "platform must be 1 (iOS) or 2 (FCM)",
    };
    Err(Fault::Unsendable(cause.to_owned()))
}
