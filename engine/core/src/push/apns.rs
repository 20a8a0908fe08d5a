//! The payload and the headers for APNs.

use std::borrow::Cow;

use super::json::{self, Object};
use super::options::{Options, Priority};
use super::{Content, ID_KEY, Occasion, too_large};
use crate::Lane;
use crate::field_error::FieldError;
use crate::json::{Member, Members};

pub const APNS_HEADERS: [&str; 6] = [
    "apns-id",
    "apns-topic",
    "apns-push-type",
    "apns-priority",
    "apns-collapse-id",
    "apns-expiration",
];
const PAYLOAD_BYTES: usize = 4096;
const VOIP_PAYLOAD_BYTES: usize = 5120;
/// The push types that go with an ending of the topic.
const TOPIC_SUFFIXES: [(&str, &str); 9] = [
    ("voip", ".voip"),
    ("pushtotalk", ".voip-ptt"),
    ("liveactivity", ".push-type.liveactivity"),
    ("widgets", ".push-type.widgets"),
    ("controls", ".push-type.controls"),
    ("accessory", ".push-type.accessory"),
    ("location", ".location-query"),
    ("complication", ".complication"),
    ("fileprovider", ".pushkit.fileprovider"),
];
const MDM_TOPIC_PREFIX: &str = "com.apple.mgmt.";

pub struct ApnsRequest<'a> {
    /// For each of [`APNS_HEADERS`]. The channel fills in the first two if they are absent.
    pub headers: [Option<Cow<'a, str>>; APNS_HEADERS.len()],
    pub payload: Cow<'a, str>,
}

impl<'a> Content<'a> {
    pub fn for_apns(
        &self,
        channel_topic: Option<&str>,
        occasion: Occasion,
    ) -> Result<ApnsRequest<'a>, FieldError> {
        let mut options = self.options()?;
        let named_type = named_type(&options, channel_topic);
        let payload = self.apns_payload(&options, named_type.as_deref(), occasion)?;
        let mut headers = std::mem::take(&mut options.apns.headers);
        let [_, topic, push_type, priority, collapse_id, expiration] = &mut headers;

        *push_type = named_type.or_else(|| type_of_payload(&payload).map(Cow::Borrowed));
        if topic.is_none() {
            *topic = topic_for_type(channel_topic, push_type.as_deref()).map(Cow::Owned);
        }
        if push_type.as_deref() == Some("background") {
            // For Apple a background push at priority 10 is an error, whoever asked for that.
            *priority = priority.take().filter(|it| it != "10").or(Some("5".into()));
        } else if !self.is_as_given(options.apns.payload, &options) {
            let can_wait =
                options.priority.map_or(occasion.lane == Lane::Bulk, |it| it != Priority::High);
            priority.get_or_insert(if can_wait { "5" } else { "10" }.into());
        }
        collapse_id.get_or_insert_with(|| {
            options.collapse_id.unwrap_or_else(|| self.default_collapse_id(occasion)).into()
        });
        expiration.get_or_insert_with(|| (occasion.expires_ms / 1000).to_string().into());
        Ok(ApnsRequest { headers, payload })
    }

    pub(super) fn apns_payload(
        &self,
        options: &Options<'a>,
        named_type: Option<&str>,
        occasion: Occasion,
    ) -> Result<Cow<'a, str>, FieldError> {
        let limit = if named_type == Some("voip") { VOIP_PAYLOAD_BYTES } else { PAYLOAD_BYTES };
        let build = |id| -> Result<Cow<'a, str>, FieldError> {
            let payload = match options.apns.payload {
                Some(own) if self.is_as_given(options.apns.payload, options) => own.into(),
                own => {
                    let is_silent = self.is_silent(options)
                        && matches!(named_type, None | Some("alert" | "background"))
                        && !own.is_some_and(|own| aps_of(own).iter().any(is_noticed));
                    let built = self.build_apns_payload(options, is_silent, id, occasion)?;
                    own.map(|own| json::merge(&built, own)).unwrap_or(Cow::Owned(built))
                }
            };
            Ok(if payload.len() > limit { json::compact(&payload).into() } else { payload })
        };
        let mut payload = build(self.id)?;
        if payload.len() > limit {
            payload = build(None)?;
        }
        if payload.len() > limit {
            return Err(too_large("APNs", payload.len(), limit));
        }
        Ok(payload)
    }

    fn build_apns_payload(
        &self,
        options: &Options,
        is_silent: bool,
        mut id: Option<&str>,
        occasion: Occasion,
    ) -> Result<String, FieldError> {
        let alert = Object::default().json("title", self.title).json("body", self.body).finish();
        let aps = finish_aps(Object::default().json("alert", alert), options, is_silent);
        let mut payload = Object::default();
        payload.json("aps", aps.as_deref().or(Some("{}")));
        payload.json("image", options.image);
        for member in json::members(&self.data_for_app(occasion)) {
            if member.key == "aps" || member.key == "image" && options.image.is_some() {
                let problem = format!("for APNs it must not have the key {:?}", member.key);
                return Err(FieldError::new("data", problem));
            }
            id = id.filter(|_| member.key != ID_KEY);
            payload.json(&member.key, Some(member.json));
        }
        Ok(payload.json(ID_KEY, id).finish().unwrap_or_default())
    }
}

/// FCM passes the same dictionary on to Apple's devices, and adds the alert itself.
pub(super) fn finish_aps(aps: &mut Object, options: &Options, is_silent: bool) -> Option<String> {
    aps.text("sound", options.sound.as_ref())
        .json("badge", options.badge.map(|badge| badge.to_string()))
        .text("category", options.category.as_ref())
        .text("thread-id", options.thread_id.as_ref())
        .json("mutable-content", options.image.map(|_| "1"))
        .json("content-available", is_silent.then_some("1"))
        .finish()
}

/// The push type that the message's header names, or else its topic.
pub(super) fn named_type<'a>(
    options: &Options<'a>,
    channel_topic: Option<&str>,
) -> Option<Cow<'a, str>> {
    let [_, topic, push_type, ..] = &options.apns.headers;
    push_type.clone().or_else(|| Some(type_of_topic(topic.as_deref().or(channel_topic)?)?.into()))
}

pub(super) fn type_of_topic(topic: &str) -> Option<&'static str> {
    let by_suffix = TOPIC_SUFFIXES.iter().find(|(_, suffix)| topic.ends_with(suffix));
    by_suffix.map(|it| it.0).or(topic.starts_with(MDM_TOPIC_PREFIX).then_some("mdm"))
}

/// The channel's bundle id with the ending that this push type needs, if it needs one.
fn topic_for_type(channel_topic: Option<&str>, push_type: Option<&str>) -> Option<String> {
    let (_, suffix) = TOPIC_SUFFIXES.iter().find(|it| Some(it.0) == push_type)?;
    let bundle_id = channel_topic.filter(|topic| type_of_topic(topic).is_none())?;
    Some(format!("{bundle_id}{suffix}"))
}

/// None for a payload with no `aps`, such as MDM's.
pub(super) fn type_of_payload(payload: &str) -> Option<&'static str> {
    let aps = json::members(json::at(payload, &["aps"])?);
    let wakes_app =
        |it: &Member| it.key == "content-available" && matches!(it.json, "1" | "true" | r#""1""#);
    let is_shown = aps.iter().any(|member| is_noticed(member) && member.json != "null");
    Some(if !is_shown && aps.iter().any(wakes_app) { "background" } else { "alert" })
}

fn aps_of(payload: &str) -> Members<'_> {
    json::members(json::at(payload, &["aps"]).unwrap_or_default())
}

fn is_noticed(member_of_aps: &Member) -> bool {
    matches!(&*member_of_aps.key, "alert" | "sound" | "badge")
}
