//! A message's `locales`: its title and body in other languages.

use corelane_content::{Wording, clean_locale};

use super::FieldError;
use super::field::Field;
use crate::json::{Member, Members, read_members};
use crate::limits::{BODY_BYTES, LOCALES, LOCALES_BYTES, TITLE_BYTES};

/// Each clean tag, with its title and body as JSON.
pub(super) fn read(json: &str) -> Result<Vec<(String, Wording<&str>)>, FieldError> {
    let (field, mut members) = (Field::new("locales", json), Members::new());
    field.within(json.len(), LOCALES_BYTES)?;
    read_members(json, &mut members).map_err(|_| field.error("must be an object"))?;
    if !members.is_empty() {
        field.check_count(members.len(), LOCALES)?;
    }
    let mut all = Vec::<(String, _)>::with_capacity(members.len());
    for Member { key, json, .. } in members.iter().filter(|it| it.json != "null") {
        let tag = clean_locale(key).map_err(|rule| field.error(format!("{key:.64?} {rule}")))?;
        if all.iter().any(|(earlier, _)| *earlier == tag) {
            return Err(field.error(format!("{tag:?} is given twice")));
        }
        let wording = wording(json).map_err(|error| in_locale(&tag, error))?;
        all.push((tag, wording));
    }
    Ok(all)
}

/// Makes a fault in one language a fault of `locales`.
pub(super) fn in_locale(tag: &str, error: FieldError) -> FieldError {
    FieldError { field: Some("locales".into()), problem: format!("in {tag:?}, {error}"), ..error }
}

fn wording(json: &str) -> Result<Wording<&str>, FieldError> {
    let (mut members, mut wording) = (Members::new(), Wording { title: None, body: None });
    let shape = || FieldError::whole("there must be a `title`, a `body` or both, and nothing else");
    read_members(json, &mut members).map_err(|_| shape())?;
    for &Member { ref key, json, plain } in members.iter().filter(|it| it.json != "null") {
        let (name, part, limit) = match &**key {
            "title" => ("title", &mut wording.title, TITLE_BYTES),
            "body" => ("body", &mut wording.body, BODY_BYTES),
            _ => return Err(shape()),
        };
        if part.replace(Field { name, json, plain }.content(limit)?).is_some() {
            return Err(FieldError::new(name, "is given twice"));
        }
    }
    wording.title.or(wording.body).map(|_| wording).ok_or_else(shape)
}

/// The JSON of rendered languages. Absent if there are none.
pub(super) fn write(rendered: Vec<(String, Wording<String>)>) -> Option<String> {
    (!rendered.is_empty()).then(|| {
        let entry = |(tag, Wording { title, body })| {
            let parts = [("title", title), ("body", body)].into_iter();
            (tag, serde_json::Value::from_iter(parts.filter_map(|(key, it)| Some((key, it?)))))
        };
        serde_json::Value::from_iter(rendered.into_iter().map(entry)).to_string()
    })
}
