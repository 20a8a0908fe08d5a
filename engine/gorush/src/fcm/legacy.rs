//! Fields of FCM's older API. gorush's README lists them, and gorush itself drops them.

use crate::json::{Json, Object};
use crate::refusal::{Fault, require};
use crate::shape::Shape::{Any, Integer, Kept, Struct, Text};
use crate::shape::{Fields, Members};

const FIELDS: Fields = &[
    (Text, &["collapse_key", "restricted_package_name"]),
    (Kept(&Integer), &["time_to_live"]),
    (Struct(NOTIFICATION), &["notification"]),
];

const NOTIFICATION: Fields = &[
    (Text, &["icon", "tag", "color", "click_action", "body_loc_key", "title_loc_key"]),
    (Any, &["body_loc_args", "title_loc_args"]),
];

/// FCM refuses a message that asks for more.
const LONGEST_TTL_S: f64 = 28.0 * 86_400.0;

/// Puts them where FCM has them now, unless `android` says otherwise.
pub fn add<'a>(message: &mut Object<'a>, members: &Members<'a>) -> Result<(), Fault> {
    let mut android = members.read(FIELDS)?;
    if let Some(seconds) = android.take("time_to_live").as_ref().and_then(Json::as_number) {
        require(seconds >= 0.0, "time_to_live must not be negative")?;
        android.set("ttl", format!("{}s", seconds.min(LONGEST_TTL_S)));
    }
    let mut shown = android.take_object("notification");
    for key in ["body_loc_args", "title_loc_args"] {
        let arguments = shown.take(key).map(arguments).filter(|list| !list.is_empty());
        shown.set_some(key, arguments.map(Json::List));
    }
    fill(message, &["android"], android);
    fill(message, &["android", "notification"], shown);
    Ok(())
}

fn fill<'a>(message: &mut Object<'a>, path: &[&'a str], defaults: Object<'a>) {
    if !defaults.is_empty() {
        message.edit(path, |own| *own = defaults.into_iter().chain(std::mem::take(own)).collect());
    }
}

/// The older API took a list, or its JSON in a string. The README also allows one plain string.
fn arguments(given: Json) -> Vec<Json> {
    match given {
        Json::List(items) => items.into_iter().map(as_text).collect(),
        Json::Text(text) if text.is_empty() => Vec::new(),
        Json::Text(text) => match serde_json::from_str::<Vec<String>>(&text) {
            Ok(items) => items.into_iter().map(Json::from).collect(),
            Err(_) => vec![Json::Text(text)],
        },
        other => vec![as_text(other)],
    }
}

fn as_text(value: Json) -> Json {
    if value.as_text().is_some() { value } else { value.to_line().into() }
}
