//! Finds the messages in a request body, one at a time, so that the caller can yield between them.

use serde::de::IgnoredAny;

use super::{FieldError, too_large};
use crate::json::as_text;
use crate::limits::FAN_OUT_BYTES;

/// Yields the JSON of each message in one object, an array, or a sequence of objects (NDJSON).
pub struct Splitter<'a> {
    text: &'a str,
    rest: &'a str,
    in_array: bool,
    first: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(body: &'a [u8]) -> Result<Splitter<'a>, FieldError> {
        let text = as_text(body)?;
        let elements = text.trim_ascii_start().strip_prefix('[');
        let (rest, in_array) = (elements.unwrap_or(text), elements.is_some());
        Ok(Splitter { text, rest, in_array, first: true })
    }

    fn advance(&mut self) -> Result<Option<&'a str>, FieldError> {
        self.rest = self.rest.trim_ascii_start();
        let first = std::mem::take(&mut self.first);
        if self.in_array {
            if let Some(after) = self.rest.strip_prefix(']') {
                self.rest = after.trim_ascii_start();
                if !self.rest.is_empty() {
                    return Err(self.malformed("there is more after the array"));
                }
                return Ok(None);
            }
            if !first {
                let after = self.rest.strip_prefix(',');
                self.rest = after.ok_or_else(|| self.malformed("expected `,` or `]`"))?;
            }
        }
        self.rest = self.rest.trim_ascii_start();
        // Looking no further than a message may reach bounds the work of one step.
        let reach = &self.rest[..self.rest.floor_char_boundary(FAN_OUT_BYTES)];
        let mut values = serde_json::Deserializer::from_str(reach).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(IgnoredAny)) => {
                let json;
                (json, self.rest) = self.rest.split_at(values.byte_offset());
                Ok(Some(json))
            }
            Some(Err(error)) if error.is_eof() && reach.len() < self.rest.len() => Err(too_large()),
            Some(Err(error)) => {
                // The parser counts lines from the message's start.
                let text = error.to_string();
                let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
                Err(malformed(self.line_of(self.rest) + error.line() - 1, cause))
            }
            None if self.in_array => Err(self.malformed("the array is not closed")),
            None => Ok(None),
        }
    }

    fn malformed(&self, cause: &str) -> FieldError {
        malformed(self.line_of(self.rest), cause)
    }

    /// The line, from 1, on which a part of the body begins.
    pub fn line_of(&self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.text[..offset].bytes().filter(|&byte| byte == b'\n').count() + 1
    }
}

fn malformed(line: usize, cause: &str) -> FieldError {
    FieldError::whole(format!("malformed JSON on line {line}: {cause}"))
}

impl<'a> Iterator for Splitter<'a> {
    type Item = Result<&'a str, FieldError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance().transpose();
        if !matches!(next, Some(Ok(_))) {
            (self.rest, self.in_array) = ("", false);
        }
        next
    }
}
