//! Holds all that a user would read against the content rules: title, body, and the strings in data
//! and in payloads for providers.

use std::borrow::Cow;

use corelane_content::{Filter, Finding};

use super::plain::plain_len;
use super::{Message, content_of_delivery};
use crate::push::Content;

impl Message<'_> {
    pub(crate) fn judge(&self, filter: &Filter, scratch: &mut String) -> Option<Finding> {
        judge(self.content(), filter, scratch)
    }
}

/// The same for a delivery's JSON.
pub(crate) fn judge_delivery(
    json: &[u8],
    filter: &Filter,
    scratch: &mut String,
) -> Option<Finding> {
    judge(content_of_delivery(json).ok()?, filter, scratch)
}

fn judge(content: Content, filter: &Filter, scratch: &mut String) -> Option<Finding> {
    let parts = content.shown_parts().into_iter().flatten();
    parts.flat_map(string_values).find_map(|text| filter.judge(&text, scratch))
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
fn string_values(mut json: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        loop {
            let string;
            [_, string, json] = split_at_string(json)?;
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
