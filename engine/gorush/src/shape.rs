//! Reads JSON as Go reads it into a struct and writes it out again: a key matches in any letter
//! case, the last one wins, and unknown keys, nulls and zero values are left out.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::json::{Json, Object};
use crate::refusal::Mistyped;

/// Of a value with no fixed shape. Each level scans its text again.
const MOST_DEPTH: usize = 32;

/// A struct's fields: each shape, with the names that have it.
pub type Fields = &'static [(Shape, &'static [&'static str])];

pub enum Shape {
    Flag,
    Integer,
    Float,
    Text,
    OneOf(&'static [&'static str]),
    /// A text that is rewritten by the function, or else is not what the words describe.
    Form(fn(&str) -> Option<String>, &'static str),
    Any,
    /// Its zero value is kept, as behind a Go pointer.
    Kept(&'static Shape),
    List(&'static Shape),
    Map(&'static Shape),
    Struct(Fields),
    /// A struct that keeps its other keys as they are.
    Open(Fields),
    TextOr(Fields),
}

pub const TEXTS: Shape = Shape::List(&Shape::Text);

/// An object's members in their order, with the values still unread.
#[derive(Default)]
pub struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    pub fn of(raw: &'a RawValue) -> Result<Self, Mistyped> {
        parse(raw, "an object")
    }

    pub fn last(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, raw)| *raw)
    }

    pub fn read(&self, fields: Fields) -> Result<Object<'a>, Mistyped> {
        let mut object = Object::default();
        for (key, raw) in self.0.iter().filter(|(_, raw)| !is_null(raw)) {
            let field = fields.iter().find_map(|(shape, names)| {
                Some((names.iter().find(|name| key.eq_ignore_ascii_case(name))?, shape))
            });
            let Some((name, shape)) = field else { continue };
            let value = shape.read(raw, 0).map_err(|mistyped| mistyped.under(key))?;
            if shape.omits(&value) {
                object.take(name);
            } else {
                object.set(name, value);
            }
        }
        Ok(object)
    }

    fn read_each(self, shape: &Shape, depth: usize) -> Result<Object<'a>, Mistyped> {
        let read = |(key, raw): (Cow<'a, str>, _)| {
            let value = shape.read(raw, depth + 1).map_err(|mistyped| mistyped.under(&key))?;
            Ok((key, value))
        };
        self.0.into_iter().map(read).collect()
    }
}

impl Shape {
    fn read<'a>(&self, raw: &'a RawValue, depth: usize) -> Result<Json<'a>, Mistyped> {
        Ok(match self {
            Self::Text if is_null(raw) => "".into(),
            Self::Integer if is_null(raw) => Json::number(0),
            Self::Any | Self::Struct(_) if is_null(raw) => Json::Null,
            Self::Flag => Json::Flag(parse(raw, "true or false")?),
            Self::Integer => Json::number(parse::<i64>(raw, "a whole number")?),
            Self::Float => number(raw)?,
            Self::Text => Json::Text(text(raw)?),
            Self::OneOf(names) => match text(raw)? {
                name if name.is_empty() || names.contains(&&*name) => Json::Text(name),
                _ => return Err(Mistyped::expected(format!("one of {}", names.join(", ")))),
            },
            Self::Form(rewrite, form) => match &*text(raw)? {
                "" => "".into(),
                text => rewrite(text).ok_or_else(|| Mistyped::expected(*form))?.into(),
            },
            Self::Any if depth > MOST_DEPTH => {
                return Err(Mistyped::expected(format!("at most {MOST_DEPTH} levels deep")));
            }
            Self::Any => Self::of(raw).read(raw, depth)?,
            Self::Kept(shape) => shape.read(raw, depth)?,
            Self::List(shape) => {
                let items = parse::<Vec<&RawValue>>(raw, "a list")?.into_iter().enumerate();
                let items = items.map(|(index, item)| {
                    shape.read(item, depth + 1).map_err(|mistyped| mistyped.in_item(index))
                });
                Json::List(items.collect::<Result<_, _>>()?)
            }
            Self::Map(shape) => Members::of(raw)?.read_each(shape, depth)?.into(),
            Self::Struct(fields) => Members::of(raw)?.read(fields)?.into(),
            Self::Open(fields) => {
                let members = Members::of(raw)?;
                let known = members.read(fields)?;
                let all = members.read_each(&Self::Any, depth)?;
                Json::Object(all.into_iter().chain(known).collect())
            }
            Self::TextOr(_) if raw.get().starts_with('"') => Json::Text(text(raw)?),
            Self::TextOr(fields) => {
                parse::<Members>(raw, "a string or an object")?.read(fields)?.into()
            }
        })
    }

    fn of(raw: &RawValue) -> Self {
        match raw.get().bytes().next() {
            Some(b'{') => Self::Map(&Self::Any),
            Some(b'[') => Self::List(&Self::Any),
            Some(b'"') => Self::Text,
            Some(b't' | b'f') => Self::Flag,
            _ => Self::Float,
        }
    }

    fn omits(&self, value: &Json) -> bool {
        match (self, value) {
            (Self::Any | Self::Kept(_), _) => false,
            (_, Json::Null) => true,
            (_, Json::Flag(flag)) => !flag,
            (_, Json::Number(_)) => value.as_number() == Some(0.0),
            (_, Json::Text(text)) => text.is_empty(),
            (_, Json::List(items)) => items.is_empty(),
            (shape, Json::Object(object)) => matches!(shape, Self::Map(_)) && object.is_empty(),
        }
    }
}

pub fn is_null(raw: &RawValue) -> bool {
    raw.get() == "null"
}

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue, expected: &str) -> Result<T, Mistyped> {
    serde_json::from_str(raw.get()).map_err(|_| Mistyped::expected(expected))
}

/// `1.50` becomes `1.5` and `2.0` becomes `2`, as in Go: an app may parse FCM's data as an integer.
fn number(raw: &RawValue) -> Result<Json<'_>, Mistyped> {
    let written = raw.get();
    let value = written.parse::<f64>().ok().filter(|value| value.is_finite());
    let value = value.ok_or_else(|| Mistyped::expected("a number"))?;
    let has_plain_form = value == 0.0 || (1e-6..1e21).contains(&value.abs());
    let is_rewritten = has_plain_form && written.contains(['.', 'e', 'E']);
    Ok(if is_rewritten { Json::number(value) } else { Json::Number(written.into()) })
}

fn text(raw: &RawValue) -> Result<Cow<'_, str>, Mistyped> {
    match raw.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => Ok(plain.into()),
        _ => parse(raw, "a string").map(|Borrowed(text)| text),
    }
}

#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(8)))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Borrowed(key), raw)) = map.next_entry()? {
            self.0.push((key, raw));
        }
        Ok(self)
    }
}
