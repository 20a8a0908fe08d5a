//! A message's `options`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::APNS_HEADERS;
use crate::field_error::FieldError;
use crate::json::Text;

pub(super) const COLLAPSE_ID_BYTES: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options<'a> {
    pub sound: Option<String>,
    pub badge: Option<u32>,
    pub category: Option<String>,
    pub thread_id: Option<String>,
    pub collapse_id: Option<String>,
    pub priority: Option<Priority>,
    #[serde(borrow)]
    pub image: Option<&'a RawValue>,
    #[serde(deserialize_with = "apns")]
    pub apns: Apns<'a>,
    pub fcm: Option<&'a RawValue>,
    /// A [`Feedback`]. Only a node writes it.
    pub gorush: Option<&'a RawValue>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Priority {
    High,
    Normal,
}

#[derive(Default)]
pub(super) struct Apns<'a> {
    /// For each of [`APNS_HEADERS`].
    pub headers: [Option<Cow<'a, str>>; APNS_HEADERS.len()],
    pub payload: Option<&'a RawValue>,
}

/// What gorush's feedback hook is told of a notification that has failed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Feedback {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub notif_id: String,
    pub platform: String,
    pub token: String,
    pub message: String,
}

impl Feedback {
    /// In gorush's format.
    pub fn entry(&self, error: &str) -> serde_json::Value {
        // gorush passes on Google's wording, and its clients prune tokens by that.
        let error = if error == "UNREGISTERED" { "Requested entity was not found." } else { error };
        let mut entry = serde_json::json!(self);
        (entry["type"], entry["error"]) = ("failed-push".into(), error.into());
        entry
    }
}

fn apns<'de: 'a, 'a, D: serde::Deserializer<'de>>(field: D) -> Result<Apns<'a>, D::Error> {
    use serde::de::Error;

    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields, expecting = r#"{"headers", "payload"}"#)]
    struct Written<'a> {
        #[serde(borrow)]
        headers: Option<BTreeMap<Text<'a>, Option<&'a RawValue>>>,
        payload: Option<&'a RawValue>,
    }
    let Written { headers, payload } = Option::deserialize(field)?.unwrap_or_default();
    let mut apns = Apns { payload, ..Apns::default() };
    for (Text(name), json) in headers.into_iter().flatten() {
        let place = APNS_HEADERS.iter().position(|known| known.eq_ignore_ascii_case(&name));
        let unknown = || D::Error::custom(format!("APNs takes {}", APNS_HEADERS.join(", ")));
        let (place, Some(json)) = (place.ok_or_else(unknown)?, json) else { continue };
        let value = match json.get() {
            digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => digits.into(),
            json => serde_json::from_str::<Text>(json).map_err(D::Error::custom)?.0,
        };
        check_header(APNS_HEADERS[place], &value).map_err(D::Error::custom)?;
        apns.headers[place] = Some(value);
    }
    Ok(apns)
}

fn check_header(name: &str, value: &str) -> Result<(), String> {
    let is_uuid = || {
        value.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && value.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
    };
    let rule = match name {
        _ if value.trim().len() < value.len()
            || value.is_empty()
            || value.contains(char::is_control) =>
        {
            "text with no control character, and no space at either end"
        }
        "apns-id" if !is_uuid() => "a UUID",
        "apns-priority" if !matches!(value, "1" | "5" | "10") => "1, 5 or 10",
        "apns-expiration" if value.parse::<u64>().is_err() => "a Unix time in seconds",
        "apns-collapse-id" | "collapse_id" if value.len() > COLLAPSE_ID_BYTES => "64 bytes at most",
        _ => return Ok(()),
    };
    Err(format!("`{name}` must be {rule}"))
}

/// serde's errors quote the value, and a refusal may be logged.
fn without_value(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem);
    match problem.rsplit_once(", expected ") {
        Some((_, kind)) if !problem.starts_with("unknown field") => {
            format!("a value is wrong; expected {kind}")
        }
        _ => problem.into(),
    }
}

impl<'a> Options<'a> {
    pub fn parse(json: &'a str) -> Result<Options<'a>, FieldError> {
        let refusal = |problem: &str| FieldError::new("options", problem);
        let options: Options =
            serde_json::from_str(json).map_err(|error| refusal(&without_value(&error)))?;
        if let Some(id) = &options.collapse_id {
            check_header("collapse_id", id).map_err(|problem| refusal(&problem))?;
        }
        let kinds = [
            (options.image, '"', "`image` must be a string"),
            (options.apns.payload, '{', "`apns.payload` must be an object"),
            (options.fcm, '{', "`fcm` must be an object"),
        ];
        let is_wrong = |json: &RawValue, start| !json.get().starts_with(start);
        match kinds.iter().find(|(json, start, _)| json.is_some_and(|json| is_wrong(json, *start)))
        {
            Some((.., problem)) => Err(refusal(problem)),
            None => Ok(options),
        }
    }

    /// Whether it says anything that both providers have.
    pub fn has_common(&self) -> bool {
        self.makes_itself_known()
            || [&self.category, &self.thread_id, &self.collapse_id].iter().any(|it| it.is_some())
            || self.priority.is_some()
    }

    /// Whether the user notices it even without a text.
    pub fn makes_itself_known(&self) -> bool {
        self.sound.is_some() || self.badge.is_some() || self.image.is_some()
    }
}
