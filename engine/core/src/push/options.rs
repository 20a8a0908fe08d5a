//! A message's `options`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::APNS_HEADERS;
use crate::field_error::FieldError;
use crate::json::{Member, Members, Text, read_members};

pub(super) const COLLAPSE_ID_BYTES: usize = 64;

const FIELDS: [&str; 10] = [
    "sound",
    "badge",
    "category",
    "thread_id",
    "collapse_id",
    "priority",
    "image",
    "apns",
    "fcm",
    "gorush",
];

/// Each `&str` is JSON, as it was written.
#[derive(Default)]
pub(super) struct Options<'a> {
    pub sound: Option<String>,
    pub badge: Option<u32>,
    pub category: Option<String>,
    pub thread_id: Option<String>,
    pub collapse_id: Option<String>,
    pub priority: Option<Priority>,
    pub image: Option<&'a str>,
    pub apns: Apns<'a>,
    pub fcm: Option<&'a str>,
    /// A [`Feedback`]. Only a node writes it.
    pub gorush: Option<&'a str>,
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
    pub payload: Option<&'a str>,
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

/// Calls `set` with each member of an object that is not null. Only `known` keys may be there.
fn read_fields<'a>(
    object: &'a str,
    known: &[&str],
    mut set: impl FnMut(&Member<'a>) -> Result<(), String>,
) -> Result<(), String> {
    let mut members = Members::new();
    let list = || known.join("`, `");
    read_members(object, &mut members)
        .map_err(|_| format!("a value is wrong; expected an object with `{}`", list()))?;
    for (at, member @ Member { key, .. }) in members.iter().enumerate() {
        if !known.contains(&&**key) {
            return Err(format!("unknown field `{key}`, expected one of `{}`", list()));
        } else if members[..at].iter().any(|earlier| earlier.key == *key) {
            return Err(format!("duplicate field `{key}`"));
        } else if member.json != "null" {
            set(member)?;
        }
    }
    Ok(())
}

fn value<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| without_value(&error))
}

fn starting<'a>(start: char, json: &'a str, problem: &str) -> Result<Option<&'a str>, String> {
    if json.starts_with(start) { Ok(Some(json)) } else { Err(problem.into()) }
}

impl<'a> Apns<'a> {
    fn read(&mut self, json: &'a str) -> Result<(), String> {
        read_fields(json, &["headers", "payload"], |&Member { ref key, json, .. }| {
            if key == "headers" {
                return self.read_headers(json);
            }
            self.payload = starting('{', json, "`apns.payload` must be an object")?;
            Ok(())
        })
    }

    fn read_headers(&mut self, json: &'a str) -> Result<(), String> {
        let mut headers = Members::new();
        read_members(json, &mut headers).map_err(|_| "`apns.headers` must be an object")?;
        for &Member { ref key, json, plain } in &headers {
            let place = APNS_HEADERS.iter().position(|known| known.eq_ignore_ascii_case(key));
            let place = place.ok_or_else(|| format!("APNs takes {}", APNS_HEADERS.join(", ")))?;
            let text = match plain {
                Some(text) => text.into(),
                None if json == "null" => continue,
                None if json.bytes().all(|byte| byte.is_ascii_digit()) => json.into(),
                None => value::<Text>(json)?.0,
            };
            check_header(APNS_HEADERS[place], &text)?;
            self.headers[place] = Some(text);
        }
        Ok(())
    }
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
        Some((_, kind)) => format!("a value is wrong; expected {kind}"),
        None => problem.into(),
    }
}

impl<'a> Options<'a> {
    pub fn parse(json: &'a str) -> Result<Options<'a>, FieldError> {
        let mut options = Options::default();
        read_fields(json, &FIELDS, |member| options.set(member))
            .map_err(|problem| FieldError::new("options", problem))?;
        Ok(options)
    }

    fn set(&mut self, &Member { ref key, json, .. }: &Member<'a>) -> Result<(), String> {
        match &**key {
            "sound" => self.sound = value(json)?,
            "badge" => self.badge = value(json)?,
            "category" => self.category = value(json)?,
            "thread_id" => self.thread_id = value(json)?,
            "collapse_id" => check_header(key, self.collapse_id.insert(value(json)?))?,
            "priority" => self.priority = value(json)?,
            "image" => self.image = starting('"', json, "`image` must be a string")?,
            "apns" => self.apns.read(json)?,
            "fcm" => self.fcm = starting('{', json, "`fcm` must be an object")?,
            _ => self.gorush = Some(json),
        }
        Ok(())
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
