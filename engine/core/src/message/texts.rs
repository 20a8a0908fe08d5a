//! Holds all that a user would read against the content rules: title, body, and the strings in data.

use std::borrow::Cow;

use corelane_content::{Filter, Finding};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Message;
use super::plain::plain_len;

impl Message<'_> {
    pub(crate) fn judge(&self, filter: &Filter, scratch: &mut String) -> Option<Finding> {
        judge([&self.title, &self.body, &self.data].map(Option::as_deref), filter, scratch)
    }
}

/// The same for a delivery's JSON.
pub(crate) fn judge_delivery(
    json: &[u8],
    filter: &Filter,
    scratch: &mut String,
) -> Option<Finding> {
    #[derive(Deserialize)]
    struct Content<'a> {
        #[serde(borrow)]
        title: Option<&'a RawValue>,
        body: Option<&'a RawValue>,
        data: Option<&'a RawValue>,
    }
    let Content { title, body, data } = serde_json::from_slice(json).ok()?;
    judge([title, body, data].map(|part| part.map(RawValue::get)), filter, scratch)
}

fn judge(parts: [Option<&str>; 3], filter: &Filter, scratch: &mut String) -> Option<Finding> {
    parts
        .into_iter()
        .flatten()
        .flat_map(string_values)
        .find_map(|text| filter.judge(&text, scratch))
}

/// The text of each string in well-formed JSON that is not a key.
fn string_values(mut json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        loop {
            let string = &json[json.find('"')?..];
            let plain_end = 1 + plain_len(&string[1..]);
            let mut end = plain_end;
            while string[end..].starts_with('\\') {
                end += 2;
                end += plain_len(&string[end..]);
            }
            json = &string[end + 1..];
            if !json.trim_ascii_start().starts_with(':') {
                let is_plain = end == plain_end;
                return Some(if is_plain {
                    string[1..end].into()
                } else {
                    unescape(&string[..=end])
                });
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
