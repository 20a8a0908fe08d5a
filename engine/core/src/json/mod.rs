//! Reads and writes JSON in pieces, so that what a sender wrote is passed on as it is.

mod members;
mod plain;

use std::borrow::Cow;

pub(crate) use self::members::{Member, Members, Text, read_members};
use self::plain::plain_len;
use crate::field_error::FieldError;

pub(crate) fn as_text(bytes: &[u8]) -> Result<&str, FieldError> {
    std::str::from_utf8(bytes)
        .map(corelane_text::without_bom)
        .map_err(|error| FieldError::whole(format!("the text is not UTF-8: {error}")))
}

pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    if plain_len(text) == text.len() {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    } else {
        // Writing to a Vec cannot fail.
        _ = serde_json::to_writer(out, text);
    }
}

/// What comes before the first string in well-formed JSON, the string with its quotes, and the rest.
pub(crate) fn split_at_string(json: &str) -> Option<[&str; 3]> {
    let (before, string) = json.split_at(json.find('"')?);
    let mut end = 1 + plain_len(&string[1..]);
    while string[end..].starts_with('\\') {
        end += 2;
        end += plain_len(&string[end..]);
    }
    Some([before, &string[..=end], &string[end + 1..]])
}

/// The text of each string in well-formed JSON that is not a key.
pub(crate) fn string_values(mut json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        loop {
            let string;
            // A title or a body is one string, whose end needs no search.
            let is_one_string = json.starts_with('"') && json.ends_with('"');
            [_, string, json] = if is_one_string { ["", json, ""] } else { split_at_string(json)? };
            if !json.trim_ascii_start().starts_with(':') {
                let text = &string[1..string.len() - 1];
                return Some(if text.contains('\\') { unescape(string) } else { text.into() });
            }
        }
    })
}

/// As bytes, so that half a surrogate pair, which `data` may hold, hides nothing after it.
fn unescape(string: &str) -> Cow<'static, str> {
    let bytes: bytes::Bytes = serde_json::from_str(string).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_string_value_is_found_with_its_escapes_undone() {
        let json = r#"{"key" : "a\"b\\", "n": [1, "\u4e70", {"k\"": ""}], "x": "\ud800y"}"#;
        let texts: Vec<_> = string_values(json).collect();
        assert_eq!(texts[..3], ["a\"b\\", "买", ""]);
        assert!(texts.len() == 4 && texts[3].ends_with('y'));
    }
}
