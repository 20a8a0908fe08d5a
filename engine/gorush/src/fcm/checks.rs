//! What the Firebase SDK for Go refuses to send. Each cause starts with the SDK's words.

use crate::json::{Json, Object};
use crate::refusal::{Fault, require};

type Holds = fn(&str) -> bool;

const TEXTS: [(&str, Holds, &str); 6] = [
    ("notification.image", is_url, "invalid image URL"),
    ("android.notification.image", is_url, "invalid image URL"),
    ("apns.fcm_options.image", is_url, "invalid image URL"),
    ("android.notification.color", is_color, "color must be in the #RRGGBB form"),
    (
        "android.priority",
        |priority| matches!(priority, "normal" | "high"),
        "priority must be 'normal' or 'high'",
    ),
    (
        "webpush.notification.dir",
        |direction| matches!(direction, "" | "ltr" | "rtl" | "auto"),
        "direction must be 'ltr', 'rtl' or 'auto'",
    ),
];

/// In the object at each path, the arguments need their key.
const LOCALIZED: [(&str, &str, &str, &str); 5] = [
    ("android.notification", "title_loc_args", "title_loc_key", "titleLoc"),
    ("android.notification", "body_loc_args", "body_loc_key", "bodyLoc"),
    ("apns.payload.aps.alert", "title-loc-args", "title-loc-key", "titleLoc"),
    ("apns.payload.aps.alert", "subtitle-loc-args", "subtitle-loc-key", "subtitleLoc"),
    ("apns.payload.aps.alert", "loc-args", "loc-key", "loc"),
];

pub fn check(message: &Object) -> Result<(), Fault> {
    for (path, holds, cause) in TEXTS {
        require(message.text_at(path).is_none_or(holds), format_args!("{cause}: see {path}"))?;
    }
    for (path, args, key, name) in LOCALIZED {
        let Some(Json::Object(object)) = message.at(path) else { continue };
        require(
            object.has(key) || object.get(args).is_none_or(|args| args.as_list().is_empty()),
            format_args!("{name}Key is required when specifying {name}Args: see {path}.{args}"),
        )?;
    }
    let volume = message.at("apns.payload.aps.sound.volume").and_then(Json::as_number);
    require(
        volume.is_none_or(|volume| (0.0..=1.0).contains(&volume)),
        "critical sound volume must be in the interval [0, 1]: see apns.payload.aps.sound",
    )?;
    if let Some(Json::Object(light)) = message.at("android.notification.light_settings") {
        for key in ["color", "light_on_duration", "light_off_duration"] {
            require(light.has(key), format_args!("light_settings needs {key}"))?;
        }
    }
    if message.at("webpush.notification").is_some() && message.at("webpush.fcm_options").is_some() {
        let link = message.text_at("webpush.fcm_options.link").unwrap_or_default();
        let is_https = link.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
        let cause = "invalid link URL: webpush.fcm_options.link must be an https URL";
        require(is_https && is_url(link), cause)?;
    }
    Ok(())
}

fn is_color(text: &str) -> bool {
    let digits = text.strip_prefix('#').unwrap_or_default();
    digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// An absolute URL or path. The finer points are left to FCM.
fn is_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    let has_scheme = text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme));
    (has_scheme || text.starts_with('/')) && !text.bytes().any(|byte| byte.is_ascii_control())
}
