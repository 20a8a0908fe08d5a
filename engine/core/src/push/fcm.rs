//! The body of a request to FCM's v1 API.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::apns::finish_aps;
use super::json::{self, Object};
use super::options::{Options, Priority};
use super::{Content, Occasion, too_large};
use crate::Lane;
use crate::limits::DAY_MS;
use crate::message::{FieldError, Member};

/// What follows these in a token is a topic, or a condition on topics.
pub const TOPIC_PREFIX: &str = "/topics/";
pub const CONDITION_PREFIX: &str = "/condition/";
const PAYLOAD_BYTES: usize = 4096;
const TOPIC_PAYLOAD_BYTES: usize = 2048;
const LONGEST_TTL_MS: i64 = 28 * DAY_MS;

pub(super) fn is_for_many(token: &str) -> bool {
    target(token).0 != "token"
}

fn target(token: &str) -> (&'static str, &str) {
    let topic = token.strip_prefix(TOPIC_PREFIX).map(|topic| ("topic", topic));
    let condition = || token.strip_prefix(CONDITION_PREFIX).map(|it| ("condition", it));
    topic.or_else(condition).unwrap_or(("token", token))
}

fn has_android_ttl(message: &str) -> bool {
    let has_ttl = |android| json::members(android).iter().any(|field| field.key == "ttl");
    json::members(message).iter().any(|field| field.key == "android" && has_ttl(field.json))
}

impl Content<'_> {
    pub fn for_fcm(&self, token: &str, occasion: Occasion) -> Result<String, FieldError> {
        let options = self.options()?;
        let own = options.fcm.map(RawValue::get);
        let adds_ttl = self.has_own_expiry && !own.is_some_and(has_android_ttl);
        let is_as_given = self.is_bare() && !options.has_common() && !adds_ttl;
        let fields = match own {
            Some(own) if is_as_given => own.into(),
            Some(own) => json::merge(&self.fcm_fields(&options, occasion), own),
            None => Cow::Owned(self.fcm_fields(&options, occasion)),
        };
        let ((kind, target), fields) = (target(token), json::members(&fields));
        check(&fields, if kind == "token" { PAYLOAD_BYTES } else { TOPIC_PAYLOAD_BYTES })?;
        let mut message = Object::default();
        message.text(kind, Some(target));
        fields.iter().for_each(|field| _ = message.json(&field.key, Some(field.json)));
        Ok(Object::default().json("message", message.finish()).finish().unwrap_or_default())
    }

    fn fcm_fields(&self, options: &Options, occasion: Occasion) -> String {
        let object = Object::default;
        let notification = (object().json("title", self.title).json("body", self.body))
            .json("image", options.image.map(RawValue::get))
            .finish();
        let (mut data, retraction) = (object(), self.retraction_data());
        for member in retraction.as_deref().or(self.data).map(json::members).into_iter().flatten() {
            if member.json.starts_with('"') {
                data.json(&member.key, Some(member.json));
            } else {
                data.text(&member.key, Some(json::compact(member.json)));
            }
        }
        let priority = options.priority.or(match occasion.lane {
            Lane::Critical => Some(Priority::High),
            Lane::Normal => None,
            Lane::Bulk => Some(Priority::Normal),
        });
        let is_high = priority.map(|priority| priority == Priority::High);
        let expires_ms = self.has_own_expiry.then_some(occasion.expires_ms);
        let ttl_s =
            expires_ms.map(|at_ms| (at_ms - occasion.now_ms).clamp(0, LONGEST_TTL_MS) / 1000);

        let shown = (object().text("sound", options.sound.as_ref()))
            .json("notification_count", options.badge.map(|badge| badge.to_string()))
            .text("tag", options.collapse_id.as_ref())
            .finish();
        let android = (object()
            .text("priority", is_high.map(|it| if it { "high" } else { "normal" })))
        .text("ttl", ttl_s.map(|ttl_s| format!("{ttl_s}s")))
        .text("collapse_key", options.collapse_id.as_ref())
        // With a notification of its own, Android would show a message that has no text.
        .json("notification", shown.filter(|_| notification.is_some()))
        .finish();

        let own = json::members(options.fcm.map_or("", RawValue::get));
        let is_silent = self.is_silent(options)
            && own.iter().all(|field| !matches!(&*field.key, "notification" | "apns"));
        let can_wait = is_silent || is_high == Some(false);
        let headers = (object().text("apns-priority", can_wait.then_some("5")))
            .text("apns-collapse-id", options.collapse_id.as_ref())
            .text("apns-expiration", expires_ms.map(|at_ms| (at_ms / 1000).to_string()))
            .finish();
        let payload = object().json("aps", finish_aps(&mut object(), options, is_silent)).finish();
        let web_headers = object().text("TTL", ttl_s.map(|ttl_s| ttl_s.to_string())).finish();

        (object().json("notification", notification).json("data", data.finish()))
            .json("android", android)
            .json("apns", object().json("headers", headers).json("payload", payload).finish())
            .json("webpush", object().json("headers", web_headers).finish())
            .finish()
            .unwrap_or_default()
    }
}

/// FCM counts the keys and the values of the notification and the data.
fn check(fields: &[Member], limit: usize) -> Result<(), FieldError> {
    let mut bytes = 0;
    for field in fields {
        match &*field.key {
            "token" | "topic" | "condition" => {
                let problem = format!("`fcm` must not have `{}`; name it in `tokens`", field.key);
                return Err(FieldError::new("options", problem));
            }
            "notification" | "data" => {}
            _ => continue,
        }
        for Member { key, json, plain } in json::members(field.json) {
            let is_reserved = matches!(&*key, "from" | "message_type")
                || key.starts_with("google.")
                || key.starts_with("gcm.");
            if is_reserved && field.key == "data" {
                return Err(FieldError::new(
                    "data",
                    format!("FCM keeps the key {key:?} for itself"),
                ));
            }
            let unescaped = || serde_json::from_str(json).map_or(json.len(), |it: String| it.len());
            bytes += key.len() + plain.map_or_else(unescaped, str::len);
        }
    }
    if bytes > limit { Err(too_large("FCM", bytes, limit)) } else { Ok(()) }
}
