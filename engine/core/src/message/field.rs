//! Checks the value of one of a message's fields.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::{FieldError, Moment, Tokens, drop_repeats};
use crate::device::check_token;
use crate::json::Text;
use crate::{Lane, limits};

/// A member whose value is well-formed JSON of any type.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub name: &'static str,
    pub json: &'a str,
    pub plain: Option<&'a str>,
}

impl<'a> Field<'a> {
    pub fn new(name: &'static str, json: &'a str) -> Field<'a> {
        Field { name, json, plain: None }
    }

    pub fn error(self, problem: impl Into<String>) -> FieldError {
        FieldError::new(self.name, problem)
    }

    pub fn within(self, bytes: usize, limit: usize) -> Result<(), FieldError> {
        self.at_most(bytes, "bytes", limit)
    }

    /// For an array, whose name says what it holds.
    pub fn check_count(self, count: usize, limit: usize) -> Result<(), FieldError> {
        if count == 0 {
            return Err(self.error("must not be empty"));
        }
        self.at_most(count, self.name, limit)
    }

    fn at_most(self, count: usize, unit: &str, limit: usize) -> Result<(), FieldError> {
        if count > limit {
            let problem = format!("has {count} {unit}; the limit is {limit}");
            return Err(self.error(problem).past_limit());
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

    pub fn content(self, limit: usize) -> Result<&'a str, FieldError> {
        self.text(limit).map(|_| self.json)
    }

    pub fn name(self) -> Result<Cow<'a, str>, FieldError> {
        let name = self.text(limits::NAME_BYTES)?;
        if name.is_empty() { Err(self.error("must not be empty")) } else { Ok(name) }
    }

    pub fn name_or_integer(self) -> Result<Cow<'a, str>, FieldError> {
        if self.json.starts_with('"') {
            return self.name();
        }
        if !self.json.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(self.error("must be a string or an integer"));
        }
        self.within(self.json.len(), limits::NAME_BYTES)?;
        Ok(Cow::Borrowed(self.json))
    }

    pub fn lane(self) -> Result<Lane, FieldError> {
        let lane = self.text(limits::NAME_BYTES).ok().and_then(|name| Lane::from_name(&name));
        lane.ok_or_else(|| self.error(r#"must be "critical", "normal" or "bulk""#))
    }

    pub fn object(self) -> Result<&'a str, FieldError> {
        if !self.json.starts_with('{') {
            return Err(self.error("must be an object"));
        }
        self.within(self.json.len(), limits::DATA_BYTES)?;
        // Counting is far quicker than following the strings.
        let opens = |byte: &u8| u8::from(matches!(byte, b'{' | b'['));
        let count = |bytes: &[u8]| usize::from(bytes.iter().map(opens).sum::<u8>());
        let openings: usize = self.json.as_bytes().chunks(128).map(count).sum();
        if openings > limits::DATA_DEPTH && depth(self.json) > limits::DATA_DEPTH {
            return Err(self.error(format!("nests deeper than {} levels", limits::DATA_DEPTH)));
        }
        Ok(self.json)
    }

    pub fn tokens(self) -> Result<Tokens<'a>, FieldError> {
        self.within(self.json.len(), limits::TOKENS_BYTES)?;
        let given: SmallVec<[Text; 1]> = serde_json::from_str(self.json)
            .map_err(|_| self.error("must be an array of strings"))?;
        self.check_count(given.len(), limits::DEVICES)?;
        for Text(token) in &given {
            check_token(token).map_err(|problem| self.error(problem))?;
        }
        let mut tokens = given.into_iter().map(|Text(token)| token).collect();
        drop_repeats(&mut tokens);
        Ok(tokens)
    }

    pub fn wait(
        self,
        range_ms: RangeInclusive<i64>,
        range: &str,
    ) -> Result<Moment<'a>, FieldError> {
        let text = self.text(limits::NAME_BYTES).ok();
        let wait = text.and_then(|text| humantime::parse_duration(&text).ok());
        let wait = wait.ok_or_else(|| self.error(r#"must be a duration such as "90s" or "7d""#))?;
        match i64::try_from(wait.as_millis()) {
            Ok(wait_ms) if range_ms.contains(&wait_ms) => {
                Ok(Moment::After { json: self.json, wait_ms })
            }
            _ => Err(self.error(format!("must be {range}"))),
        }
    }

    pub fn time(self) -> Result<Moment<'a>, FieldError> {
        let text = self.text(limits::NAME_BYTES).ok();
        let problem = r#"must be an RFC 3339 time with its offset, such as "2030-01-31T09:00:00Z""#;
        let time = text.and_then(|text| text.parse::<jiff::Timestamp>().ok());
        let time = time.ok_or_else(|| self.error(problem))?;
        // Rounded up, a `send_at` is never early. Rounded down, an `expires_at` is never late.
        let has_fraction = self.name == "send_at" && time.subsec_nanosecond() % 1_000_000 > 0;
        Ok(Moment::At { json: self.json, time_ms: time.as_millisecond() + i64::from(has_fraction) })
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
