//! The body of a request to FCM's v1 API.

use std::borrow::Cow;

use super::apns::{finish_aps, type_of_payload, type_of_topic};
use super::json::{self, Object};
use super::options::{Options, Priority};
use super::{Content, ID_KEY, Occasion, too_large};
use crate::Lane;
use crate::field_error::FieldError;
use crate::json::Member;
use crate::limits::DAY_MS;

/// What follows these in a token is a topic, or a condition on topics.
pub const TOPIC_PREFIX: &str = "/topics/";
pub const CONDITION_PREFIX: &str = "/condition/";
const PAYLOAD_BYTES: usize = 4096;
const TOPIC_PAYLOAD_BYTES: usize = 2048;
const LONGEST_TTL_MS: i64 = 28 * DAY_MS;

pub(super) fn is_for_many(token: &str) -> bool {
    target(token).0 != "token"
}

fn limit_for(token: &str) -> usize {
    if is_for_many(token) { TOPIC_PAYLOAD_BYTES } else { PAYLOAD_BYTES }
}

fn target(token: &str) -> (&'static str, &str) {
    let topic = token.strip_prefix(TOPIC_PREFIX).map(|topic| ("topic", topic));
    let condition = || token.strip_prefix(CONDITION_PREFIX).map(|it| ("condition", it));
    topic.or_else(condition).unwrap_or(("token", token))
}

impl Content<'_> {
    pub fn for_fcm(&self, token: &str, occasion: Occasion) -> Result<String, FieldError> {
        let (options, limit) = (self.options()?, limit_for(token));
        let mut fields = Draft::new(self, &options, occasion, Labels::Added).fields();
        // FCM does not say how it counts a platform's own fields. No count exceeds the whole JSON's.
        if fields.len() > limit && json::compact(&fields).len() > limit {
            fields = Draft::new(self, &options, occasion, Labels::LeftOut).fields();
        }
        let ((kind, target), fields) = (target(token), json::members(&fields));
        check(&fields, limit)?;
        let mut message = Object::default();
        message.text(kind, Some(target));
        fields.iter().for_each(|field| _ = message.json(&field.key, Some(field.json)));
        Ok(Object::default().json("message", message.finish()).finish().unwrap_or_default())
    }

    pub(super) fn check_fcm(
        &self,
        options: &Options,
        token: &str,
        occasion: Occasion,
    ) -> Result<(), FieldError> {
        let fields = Draft::new(self, options, occasion, Labels::LeftOut).fields();
        check(&json::members(&fields), limit_for(token))
    }
}

/// The message's id and the default tag, which a message that is near the limit goes without.
#[derive(Clone, Copy, PartialEq)]
enum Labels {
    Added,
    LeftOut,
}

/// What the sections of one message are built from.
struct Draft<'a> {
    content: &'a Content<'a>,
    options: &'a Options<'a>,
    occasion: Occasion,
    labels: Labels,
    /// `options.fcm`, or empty.
    own: &'a str,
    is_as_given: bool,
    /// Whether it has a `notification` for all platforms, once `own` is merged in.
    is_shown: bool,
    collapse_id: Cow<'a, str>,
}

impl<'a> Draft<'a> {
    fn new(
        content: &'a Content<'a>,
        options: &'a Options<'a>,
        occasion: Occasion,
        labels: Labels,
    ) -> Draft<'a> {
        let own = options.fcm.unwrap_or_default();
        let is_shown = match json::at(own, &["notification"]) {
            Some("null") => false,
            own => content.has_text() || options.image.is_some() || has_members(own),
        };
        let collapse_id = (options.collapse_id.as_deref())
            .map_or_else(|| content.default_collapse_id(occasion).into(), Cow::Borrowed);
        let is_as_given = content.is_as_given(options.fcm, options);
        Draft { content, options, occasion, labels, own, is_as_given, is_shown, collapse_id }
    }

    fn fields(&self) -> String {
        let (Content { title, body, .. }, image) = (*self.content, self.options.image);
        let notification = (Object::default().json("title", title).json("body", body))
            .json("image", image)
            .finish();
        let built =
            (Object::default().json("notification", notification).json("data", self.data()))
                .json("android", self.android())
                .json("apns", self.apns())
                .json("webpush", self.webpush())
                .finish()
                .unwrap_or_else(|| "{}".into());
        match self.own {
            "" => built,
            own if self.is_as_given => json::with_defaults(&built, own).into_owned(),
            own => json::merge(&built, own).into_owned(),
        }
    }

    fn data(&self) -> Option<String> {
        let mut id = self.content.id.filter(|_| self.labels == Labels::Added && !self.is_as_given);
        let mut data = Object::default();
        for member in json::members(&self.content.data_for_app(self.occasion)) {
            id = id.filter(|_| member.key != ID_KEY);
            if member.json.starts_with('"') {
                data.json(&member.key, Some(member.json));
            } else {
                data.text(&member.key, Some(json::compact(member.json)));
            }
        }
        data.json(ID_KEY, id).finish()
    }

    fn android(&self) -> Option<String> {
        let Options { sound, badge, collapse_id, .. } = self.options;
        let has_tag = collapse_id.is_some() || self.labels == Labels::Added;
        let count = badge.map(|badge| i32::try_from(badge).unwrap_or(i32::MAX).to_string());
        let shown = (Object::default().text("sound", sound.as_ref()))
            .json("notification_count", count)
            .text("tag", has_tag.then_some(&self.collapse_id))
            .finish();
        let priority =
            self.priority().map(|it| if it == Priority::High { "high" } else { "normal" });
        (Object::default().text("priority", priority))
            .text("ttl", Some(format!("{}s", self.ttl_s())))
            // It gets no default, since FCM keeps only four keys for a device and drops the rest.
            .text("collapse_key", collapse_id.as_ref())
            .json("notification", shown.filter(|_| self.is_shown_on("android")))
            .finish()
    }

    fn apns(&self) -> Option<String> {
        let own_header = |name| self.own_header("apns", name);
        let is_of_other_type = own_header("apns-push-type").is_some_and(|it| it != "background")
            || own_header("apns-topic").and_then(type_of_topic).is_some()
            || json::at(self.own, &["apns", "live_activity_token"]).is_some();
        let may_be_silent =
            self.content.is_silent(self.options) && !self.is_shown && !is_of_other_type;
        let own_payload = json::at(self.own, &["apns", "payload"]);
        let is_silent = may_be_silent && own_payload.is_none() && !self.is_as_given;
        let is_background = is_silent
            || may_be_silent && own_payload.and_then(type_of_payload) == Some("background");
        let can_wait = is_background || self.priority() == Some(Priority::Normal);
        // At the sender's own priority of 10, Apple would refuse it as a background push.
        let has_type = is_background && own_header("apns-priority") != Some("10");

        let (expiration, mut headers) = (self.occasion.expires_ms / 1000, Object::default());
        for (name, value) in [
            ("apns-push-type", has_type.then_some("background")),
            ("apns-priority", can_wait.then_some("5")),
            ("apns-collapse-id", Some(&*self.collapse_id)),
            ("apns-expiration", Some(&*expiration.to_string())),
        ] {
            headers.text(name, value.filter(|_| own_header(name).is_none()));
        }
        let aps = finish_aps(&mut Object::default(), self.options, is_silent);
        let payload = Object::default().json("aps", aps).finish();
        Object::default().json("headers", headers.finish()).json("payload", payload).finish()
    }

    fn webpush(&self) -> Option<String> {
        let ttl = self.own_header("webpush", "TTL").is_none().then(|| self.ttl_s().to_string());
        let has_tag = self.labels == Labels::Added && self.is_shown_on("webpush");
        let shown = Object::default().text("tag", has_tag.then_some(&self.collapse_id)).finish();
        let headers = Object::default().text("TTL", ttl).finish();
        Object::default().json("headers", headers).json("notification", shown).finish()
    }

    fn priority(&self) -> Option<Priority> {
        self.options.priority.or(match self.occasion.lane {
            Lane::Critical => Some(Priority::High),
            Lane::Bulk if !self.is_as_given => Some(Priority::Normal),
            Lane::Bulk | Lane::Normal => None,
        })
    }

    fn ttl_s(&self) -> i64 {
        (self.occasion.expires_ms - self.occasion.now_ms).clamp(0, LONGEST_TTL_MS) / 1000
    }

    /// If not, a `notification` in the platform's section would show a message that has no text.
    fn is_shown_on(&self, platform: &str) -> bool {
        self.is_shown || has_members(json::at(self.own, &[platform, "notification"]))
    }

    /// A header's name may be in any letter case, so a merge would not find it.
    fn own_header(&self, platform: &str, name: &str) -> Option<&'a str> {
        let headers = json::members(json::at(self.own, &[platform, "headers"])?);
        let header = headers.iter().find(|header| header.key.eq_ignore_ascii_case(name))?;
        Some(header.plain.unwrap_or(header.json))
    }
}

fn has_members(object: Option<&str>) -> bool {
    object.is_some_and(|object| !json::members(object).is_empty())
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
                let problem = format!("FCM keeps the key {key:?} for itself");
                return Err(FieldError::new("data", problem));
            }
            let unescaped = || serde_json::from_str(json).map_or(json.len(), |it: String| it.len());
            bytes += key.len() + plain.map_or_else(unescaped, str::len);
        }
    }
    if bytes > limit { Err(too_large("FCM", bytes, limit)) } else { Ok(()) }
}
