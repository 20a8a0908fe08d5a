//! Puts JSON together from parts as they were written, so that no number or string is altered.

use std::borrow::Cow;

use crate::json::{Members, read_members, split_at_string, write_string};

/// Room for further members, so that most objects are allocated once.
const SPARE_BYTES: usize = 384;

/// An object that is being written.
#[derive(Default)]
pub(super) struct Object(Vec<u8>);

impl Object {
    fn key(&mut self, key: &str, value_bytes: usize) {
        self.0.reserve(key.len() + value_bytes + if self.0.is_empty() { SPARE_BYTES } else { 8 });
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        write_string(key, &mut self.0);
        self.0.push(b':');
    }

    pub fn json(&mut self, key: &str, json: Option<impl AsRef<str>>) -> &mut Object {
        if let Some(json) = json {
            self.key(key, json.as_ref().len());
            self.0.extend_from_slice(json.as_ref().as_bytes());
        }
        self
    }

    pub fn text(&mut self, key: &str, text: Option<impl AsRef<str>>) -> &mut Object {
        if let Some(text) = text {
            self.key(key, text.as_ref().len());
            write_string(text.as_ref(), &mut self.0);
        }
        self
    }

    /// Nothing, if it has no member.
    pub fn finish(&mut self) -> Option<String> {
        let mut json = Some(std::mem::take(&mut self.0)).filter(|json| !json.is_empty())?;
        json.push(b'}');
        String::from_utf8(json).ok()
    }
}

/// None for any other JSON than an object.
pub(super) fn members(json: &str) -> Members<'_> {
    let mut members = Members::new();
    if json.starts_with('{') && read_members(json, &mut members).is_err() {
        members.clear();
    }
    members
}

pub(super) fn at<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |json, key| {
        members(json).iter().rfind(|member| member.key == *key).map(|member| member.json)
    })
}

/// As JSON Merge Patch has it: objects are merged, a null removes, and any other value replaces.
pub(super) fn merge<'a>(base: &str, patch: &'a str) -> Cow<'a, str> {
    combine(base, patch, |old, new| {
        let old = old.filter(|old| old.starts_with('{')).unwrap_or("{}");
        (new != "null").then(|| merge(old, new))
    })
}

/// Adds what `own` lacks, and changes nothing that it has, not even a null.
pub(super) fn with_defaults<'a>(defaults: &str, own: &'a str) -> Cow<'a, str> {
    combine(defaults, own, |default, own| Some(with_defaults(default.unwrap_or_default(), own)))
}

/// Of two objects, the members of `over` as `choose` has them, and those that only `base` has.
fn combine<'a>(
    base: &str,
    over: &'a str,
    choose: impl Fn(Option<&str>, &'a str) -> Option<Cow<'a, str>>,
) -> Cow<'a, str> {
    if !base.starts_with('{') || !over.starts_with('{') {
        return over.into();
    }
    let (base, over, mut combined) = (members(base), members(over), Object::default());
    for old in base.iter().filter(|old| over.iter().all(|new| new.key != old.key)) {
        combined.json(&old.key, Some(old.json));
    }
    for new in &over {
        let old = base.iter().find(|old| old.key == new.key);
        combined.json(&new.key, choose(old.map(|old| old.json), new.json));
    }
    combined.finish().map_or("{}".into(), Cow::Owned)
}

/// Without white space and needless escapes, which would count against a provider's limit.
pub(super) fn compact(mut json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    while let Some([before, string, rest]) = split_at_string(json) {
        out.extend(before.split_ascii_whitespace());
        match serde_json::from_str::<serde_json::Value>(string) {
            Ok(text) => out += &text.to_string(),
            Err(_) => out += string,
        }
        json = rest;
    }
    out.extend(json.split_ascii_whitespace());
    out
}
