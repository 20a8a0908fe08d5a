//! The payload and the headers for APNs.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::json::{self, Object};
use super::options::{Options, Priority};
use super::{Content, Occasion, too_large};
use crate::Lane;
use crate::message::FieldError;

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

pub struct ApnsRequest<'a> {
    /// For each of [`APNS_HEADERS`]. The channel fills in the first two if they are absent.
    pub headers: [Option<Cow<'a, str>>; APNS_HEADERS.len()],
    pub payload: Cow<'a, str>,
}

impl<'a> Content<'a> {
    pub fn for_apns(&self, occasion: Occasion) -> Result<ApnsRequest<'a>, FieldError> {
        self.apns_request(self.options()?, occasion)
    }

    pub(super) fn apns_request(
        &self,
        mut options: Options<'a>,
        occasion: Occasion,
    ) -> Result<ApnsRequest<'a>, FieldError> {
        let mut headers = std::mem::take(&mut options.apns.headers);
        let [_, _, push_type, priority, collapse_id, expiration] = &mut headers;
        let mut payload = match options.apns.payload.map(RawValue::get) {
            Some(own) if self.is_bare() && !options.has_common() => own.into(),
            own => {
                let is_background = self.is_silent(&options) && !own.is_some_and(is_noticed);
                let built = self.apns_payload(&options, is_background)?;
                push_type.get_or_insert(if is_background { "background" } else { "alert" }.into());
                // Apple refuses a background push that is in a hurry.
                let can_wait = push_type.as_deref() == Some("background")
                    || options
                        .priority
                        .map_or(occasion.lane == Lane::Bulk, |it| it != Priority::High);
                priority.get_or_insert(if can_wait { "5" } else { "10" }.into());
                own.map_or_else(|| built.clone().into(), |own| json::merge(&built, own))
            }
        };
        *collapse_id = collapse_id.take().or(options.collapse_id.map(Cow::Owned));
        if self.has_own_expiry {
            expiration.get_or_insert_with(|| (occasion.expires_ms / 1000).to_string().into());
        }
        let is_voip = push_type.as_deref() == Some("voip");
        let limit = if is_voip { VOIP_PAYLOAD_BYTES } else { PAYLOAD_BYTES };
        if payload.len() > limit {
            payload = json::compact(&payload).into();
        }
        if payload.len() > limit {
            return Err(too_large("APNs", payload.len(), limit));
        }
        Ok(ApnsRequest { headers, payload })
    }

    pub(super) fn is_silent(&self, options: &Options) -> bool {
        !self.has_text() && !options.makes_itself_known()
    }

    fn apns_payload(&self, options: &Options, is_silent: bool) -> Result<String, FieldError> {
        let alert = Object::default().json("title", self.title).json("body", self.body).finish();
        let mut payload = Object::default();
        payload.json("aps", finish_aps(Object::default().json("alert", alert), options, is_silent));
        payload.json("image", options.image.map(RawValue::get));
        let retraction = self.retraction_data();
        for member in retraction.as_deref().or(self.data).map(json::members).into_iter().flatten() {
            if member.key == "aps" || member.key == "image" && options.image.is_some() {
                let problem = format!("for APNs it must not have the key {:?}", member.key);
                return Err(FieldError::new("data", problem));
            }
            payload.json(&member.key, Some(member.json));
        }
        Ok(payload.finish().unwrap_or_default())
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

fn is_noticed(payload: &str) -> bool {
    let aps = json::members(payload).into_iter().filter(|member| member.key == "aps");
    let mut members = aps.flat_map(|aps| json::members(aps.json));
    members.any(|member| matches!(&*member.key, "alert" | "sound" | "badge"))
}
