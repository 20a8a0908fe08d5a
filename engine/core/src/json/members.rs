//! Splits a JSON object into its members as written, so that each error can name its field.
//!
//! Reading JSON is the largest cost of a message, so `skim` steps over objects and plain strings
//! by itself. Every other value, and every object that it gives up on, is for serde_json to judge.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::plain::plain_len;

/// Bounds the stack, and how often a text is read again when a level gives up on it.
const SKIMMED_DEPTH: usize = 4;

#[derive(Debug, PartialEq)]
pub(crate) struct Member<'a> {
    pub key: Cow<'a, str>,
    /// Well-formed JSON of any type.
    pub json: &'a str,
    /// The value's text, if it is a string with no escape.
    pub plain: Option<&'a str>,
}

pub(crate) type Members<'a> = SmallVec<[Member<'a>; 12]>;

/// Fills an empty list, which is too large to be returned cheaply.
pub(crate) fn read_members<'a>(
    object: &'a str,
    members: &mut Members<'a>,
) -> serde_json::Result<()> {
    if skim(object, members).is_none() {
        *members = parse(object)?;
    }
    Ok(())
}

fn skim<'a>(object: &'a str, members: &mut Members<'a>) -> Option<()> {
    let rest = after_object(object, SKIMMED_DEPTH, |key, json, plain| {
        members.push(Member { key: key.into(), json, plain });
    });
    skip_space(rest?).is_empty().then_some(())
}

/// Hands on each member of the object that the JSON starts with, and returns what follows it.
#[inline]
fn after_object<'a>(
    json: &'a str,
    depth: usize,
    mut each: impl FnMut(&'a str, &'a str, Option<&'a str>),
) -> Option<&'a str> {
    let mut rest = after(json, '{')?;
    loop {
        let key = plain_string(rest)?;
        let value = after(&rest[key.len() + 2..], ':')?;
        let plain = plain_string(value);
        rest = match plain {
            Some(text) => &value[text.len() + 2..],
            None => after_value(value, depth)?,
        };
        each(key, &value[..value.len() - rest.len()], plain);
        match after(rest, ',') {
            Some(next) => rest = next,
            None => return skip_space(rest).strip_prefix('}'),
        }
    }
}

/// `depth` is how many more levels of objects may be skimmed.
fn after_value(json: &str, depth: usize) -> Option<&str> {
    let skimmed = || after_object(json, depth.checked_sub(1)?, |_, _, _| {});
    skimmed().or_else(|| {
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
        values.next()?.ok().map(|_| &json[values.byte_offset()..])
    })
}

/// What follows a punctuation mark and the white space around it, if the JSON starts with that.
#[inline]
fn after(json: &str, mark: char) -> Option<&str> {
    skip_space(json).strip_prefix(mark).map(skip_space)
}

fn skip_space(json: &str) -> &str {
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
    &json[json.bytes().take_while(is_space).count()..]
}

/// The text of the string that the JSON starts with, unless it has an escape.
fn plain_string(json: &str) -> Option<&str> {
    let inner = json.strip_prefix('"')?;
    let (text, rest) = inner.split_at(plain_len(inner));
    rest.starts_with('"').then_some(text)
}

fn parse(object: &str) -> serde_json::Result<Members<'_>> {
    let mut json = serde_json::Deserializer::from_str(object);
    let members = json.deserialize_map(Object)?;
    json.end().map(|()| members)
}

/// A string that is borrowed unless it has an escape. Serde would always copy a bare `Cow`.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

struct Object;

impl<'de> Visitor<'de> for Object {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
        let mut members = Members::new();
        while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
            members.push(Member { key, json: value.get(), plain: plain_string(value.get()) });
        }
        Ok(members)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const OBJECT: &str = r#" {"user":"订单 u1", "id" : -12,"":"a\"\u00e9","data":{"a":[1,"}"],"o":{"p":{}}},"b":null} "#;

    #[test]
    fn objects_nest_deeper_than_they_are_skimmed() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
        let mut members = Members::new();
        read_members(&deep, &mut members).unwrap();
        assert_eq!(members[0].json, &deep[5..deep.len() - 1]);
    }

    #[test]
    fn what_is_skimmed_is_what_serde_json_reads() {
        let strays: Vec<char> = "{}[]\",:\\ \t\r\n\u{c}\0\u{a0}é0.e-u".chars().collect();
        let (mut rng, mut skimmed) = (SmallRng::seed_from_u64(0), 0);
        for _ in 0..100_000 {
            let mut characters: Vec<char> = OBJECT.chars().collect();
            for _ in 0..rng.random_range(1..4) {
                let at = rng.random_range(0..characters.len());
                let (removed, added) = (rng.random_range(0..2), rng.random_range(0..2));
                characters.splice(at..at + removed, strays.sample(&mut rng, added).copied());
            }
            let (object, mut members) = (String::from_iter(characters), Members::new());
            if skim(&object, &mut members).is_some() {
                assert_eq!(Some(&members), parse(&object).ok().as_ref(), "{object:?}");
                skimmed += 1;
            }
        }
        assert!(skimmed > 10_000, "only {skimmed} objects were skimmed");
    }
}
