//! Reads and checks one message.

use std::borrow::Cow;

use super::members::{self, Member, Members};
use super::{Expiry, FieldError, Message, as_text, too_large};
use crate::{Lane, limits};

pub(super) const FIELDS: [&str; 12] = [
    "user",
    "id",
    "lane",
    "title",
    "body",
    "data",
    "tenant",
    "campaign",
    "scene",
    "channel",
    "ttl",
    "expires_at",
];

impl<'a> Message<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Message<'a>, FieldError> {
        if bytes.len() > limits::MESSAGE_BYTES {
            return Err(too_large());
        }
        let mut members = Members::new();
        members::read(as_text(bytes)?, &mut members)
            .map_err(|error| FieldError::whole(format!("not a JSON message: {error}")))?;

        let mut message = Message::default();
        let mut seen = [false; FIELDS.len()];
        for &Member { ref key, json, plain } in &members {
            let index = FIELDS.iter().position(|field| field == key).ok_or_else(|| unknown(key))?;
            if std::mem::replace(&mut seen[index], true) {
                return Err(FieldError::new(key, "is given twice"));
            }
            if json != "null" {
                message.set(Field { name: FIELDS[index], json, plain })?;
            }
        }
        if message.user.is_empty() {
            return Err(FieldError::new("user", "is required"));
        }
        Ok(message)
    }

    fn set(&mut self, field: Field<'a>) -> Result<(), FieldError> {
        match field.name {
            "user" => self.user = field.name_or_integer()?,
            "id" => self.id = Some(field.name_or_integer()?),
            "lane" => self.lane = Some(field.lane()?),
            "title" => self.title = Some(field.content(limits::TITLE_BYTES)?),
            "body" => self.body = Some(field.content(limits::BODY_BYTES)?),
            "data" => self.data = Some(field.object()?),
            "tenant" => self.tenant = Some(field.name()?),
            "campaign" => self.campaign = Some(field.name()?),
            "scene" => self.scene = Some(field.name()?),
            "channel" => self.channel = Some(field.name()?),
            _ if self.expiry.is_some() => {
                return Err(field.error("give `ttl` or `expires_at`, not both"));
            }
            "ttl" => self.expiry = Some(field.ttl()?),
            _ => self.expiry = Some(field.expires_at()?),
        }
        Ok(())
    }
}

fn unknown(key: &str) -> FieldError {
    let shown = &key[..key.floor_char_boundary(limits::NAME_BYTES)];
    FieldError::new(shown, format!("is unknown; a message has {}", FIELDS.join(", ")))
}

/// A member whose value is well-formed JSON of any type.
#[derive(Clone, Copy)]
struct Field<'a> {
    name: &'static str,
    json: &'a str,
    plain: Option<&'a str>,
}

impl<'a> Field<'a> {
    fn error(self, problem: impl Into<String>) -> FieldError {
        FieldError::new(self.name, problem)
    }

    fn within(self, bytes: usize, limit: usize) -> Result<(), FieldError> {
        if bytes > limit {
            return Err(self
                .error(format!("has {bytes} bytes; the limit is {limit}"))
                .past_limit());
        }
        Ok(())
    }

    fn text(self, limit: usize) -> Result<Cow<'a, str>, FieldError> {
        let text = match self.plain {
            Some(plain) => Cow::Borrowed(plain),
            None if !self.json.starts_with('"') => return Err(self.error("must be a string")),
            None => Cow::Owned(
                serde_json::from_str(self.json)
                    .map_err(|_| self.error("has a \\u escape that is half a character"))?,
            ),
        };
        self.within(text.len(), limit)?;
        Ok(text)
    }

    fn content(self, limit: usize) -> Result<&'a str, FieldError> {
        self.text(limit).map(|_| self.json)
    }

    fn name(self) -> Result<Cow<'a, str>, FieldError> {
        let name = self.text(limits::NAME_BYTES)?;
        if name.is_empty() { Err(self.error("must not be empty")) } else { Ok(name) }
    }

    fn name_or_integer(self) -> Result<Cow<'a, str>, FieldError> {
        if self.json.starts_with('"') {
            return self.name();
        }
        if !self.json.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(self.error("must be a string or an integer"));
        }
        self.within(self.json.len(), limits::NAME_BYTES)?;
        Ok(Cow::Borrowed(self.json))
    }

    fn lane(self) -> Result<Lane, FieldError> {
        let lane = self.text(limits::NAME_BYTES).ok().and_then(|name| Lane::from_name(&name));
        lane.ok_or_else(|| self.error(r#"must be "critical", "normal" or "bulk""#))
    }

    fn object(self) -> Result<&'a str, FieldError> {
        if !self.json.starts_with('{') {
            return Err(self.error("must be an object"));
        }
        self.within(self.json.len(), limits::DATA_BYTES)?;
        if depth(self.json) > limits::DATA_DEPTH {
            return Err(self.error(format!("nests deeper than {} levels", limits::DATA_DEPTH)));
        }
        Ok(self.json)
    }

    fn ttl(self) -> Result<Expiry<'a>, FieldError> {
        let text = self.text(limits::NAME_BYTES).ok();
        let ttl = text.and_then(|text| humantime::parse_duration(&text).ok());
        let ttl = ttl.ok_or_else(|| self.error(r#"must be a duration such as "90s" or "7d""#))?;
        match i64::try_from(ttl.as_millis()) {
            Ok(ttl_ms @ 1..=limits::MAX_TTL_MS) => Ok(Expiry::After { json: self.json, ttl_ms }),
            _ => Err(self.error("must be between 1ms and 365d")),
        }
    }

    fn expires_at(self) -> Result<Expiry<'a>, FieldError> {
        let text = self.text(limits::NAME_BYTES).ok();
        let time = text.and_then(|text| text.parse::<jiff::Timestamp>().ok()).ok_or_else(|| {
            self.error(
                r#"must be an RFC 3339 time with its offset, such as "2030-01-31T09:00:00Z""#,
            )
        })?;
        Ok(Expiry::At { json: self.json, time_ms: time.as_millisecond() })
    }
}

/// How deeply well-formed JSON nests.
fn depth(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    deepest
}
