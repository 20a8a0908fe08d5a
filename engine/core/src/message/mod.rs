//! The message format: the same JSON over HTTP, in the logs and, with two more fields, on the way out.

mod decode;
mod encode;
mod members;
mod plain;
mod split;

use std::borrow::Cow;
use std::fmt;

pub use split::Splitter;

use crate::Lane;
use crate::limits::{DEFAULT_TTL_MS, MESSAGE_BYTES};

/// A checked message that borrows from the bytes it was read from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message<'a> {
    pub user: Cow<'a, str>,
    pub id: Option<Cow<'a, str>>,
    pub lane: Option<Lane>,
    pub tenant: Option<Cow<'a, str>>,
    pub campaign: Option<Cow<'a, str>>,
    pub scene: Option<Cow<'a, str>>,
    pub channel: Option<Cow<'a, str>>,
    // Content is only ever passed on, so it stays as the JSON that was written.
    title: Option<&'a str>,
    body: Option<&'a str>,
    data: Option<&'a str>,
    expiry: Option<Expiry<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expiry<'a> {
    After { json: &'a str, ttl_ms: i64 },
    At { json: &'a str, time_ms: i64 },
}

impl Message<'_> {
    pub fn expires_at_ms(&self, accepted_ms: i64) -> i64 {
        match self.expiry {
            Some(Expiry::At { time_ms, .. }) => time_ms,
            Some(Expiry::After { ttl_ms, .. }) => accepted_ms + ttl_ms,
            None => accepted_ms + DEFAULT_TTL_MS,
        }
    }
}

/// Why a message was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// Absent when the message as a whole is at fault.
    pub field: Option<String>,
    pub problem: String,
    /// Whether the fault is a size limit.
    pub too_large: bool,
}

impl FieldError {
    pub fn new(field: &str, problem: impl Into<String>) -> FieldError {
        FieldError { field: Some(field.to_owned()), problem: problem.into(), too_large: false }
    }

    fn whole(problem: impl Into<String>) -> FieldError {
        FieldError { field: None, problem: problem.into(), too_large: false }
    }

    fn past_limit(self) -> FieldError {
        FieldError { too_large: true, ..self }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "field `{field}`: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

impl std::error::Error for FieldError {}

fn too_large() -> FieldError {
    FieldError::whole(format!("the message is larger than {MESSAGE_BYTES} bytes")).past_limit()
}

/// Editors on Windows put a byte order mark before UTF-8 text.
fn as_text(bytes: &[u8]) -> Result<&str, FieldError> {
    std::str::from_utf8(bytes)
        .map(|text| text.trim_start_matches('\u{feff}'))
        .map_err(|error| FieldError::whole(format!("the text is not UTF-8: {error}")))
}

#[cfg(test)]
mod tests;
