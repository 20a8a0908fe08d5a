//! The parts of an FCM message that the Firebase SDK for Go knows, and so passes on.

use crate::shape::Shape::{
    self, Any, Flag, Float, Form, Integer, Kept, List, Map, OneOf, Open, Struct, Text, TextOr,
};
use crate::shape::{Fields, TEXTS};

const TEXT_MAP: Shape = Map(&Text);
const LABEL: Shape = Struct(&[("analytics_label", Text)]);
const DURATION: Shape = Form(duration, r#"seconds that are not negative, such as "3.5s""#);

pub const MESSAGE: Fields = &[
    // gorush's own, which goes into `notification`.
    ("image", Text),
    ("notification", Struct(&[("title", Text), ("body", Text), ("image", Text)])),
    ("android", Struct(ANDROID)),
    ("webpush", Struct(WEBPUSH)),
    ("apns", Struct(APNS)),
    ("fcm_options", LABEL),
];

const ANDROID: Fields = &[
    ("collapse_key", Text),
    ("priority", Text),
    ("ttl", DURATION),
    ("restricted_package_name", Text),
    ("data", TEXT_MAP),
    ("notification", Struct(ANDROID_NOTIFICATION)),
    ("fcm_options", LABEL),
    ("direct_boot_ok", Flag),
];

const ANDROID_NOTIFICATION: Fields = &[
    ("title", Text),
    ("body", Text),
    ("icon", Text),
    ("color", Text),
    ("sound", Text),
    ("tag", Text),
    ("click_action", Text),
    ("body_loc_key", Text),
    ("body_loc_args", TEXTS),
    ("title_loc_key", Text),
    ("title_loc_args", TEXTS),
    ("channel_id", Text),
    ("image", Text),
    ("ticker", Text),
    ("sticky", Flag),
    ("event_time", Form(time, r#"a time such as "2026-01-31T08:00:00Z""#)),
    ("local_only", Flag),
    ("notification_priority", OneOf(PRIORITIES)),
    ("vibrate_timings", List(&DURATION)),
    ("default_vibrate_timings", Flag),
    ("default_sound", Flag),
    ("light_settings", Struct(LIGHT)),
    ("default_light_settings", Flag),
    ("visibility", OneOf(&["PRIVATE", "PUBLIC", "SECRET"])),
    ("notification_count", Kept(&Integer)),
    ("proxy", OneOf(&["ALLOW", "DENY", "IF_PRIORITY_LOWERED"])),
];

const PRIORITIES: &[&str] =
    &["PRIORITY_MIN", "PRIORITY_LOW", "PRIORITY_DEFAULT", "PRIORITY_HIGH", "PRIORITY_MAX"];

const SHARE: Shape = Kept(&Float);
const LIGHT: Fields = &[
    ("color", Struct(&[("red", SHARE), ("green", SHARE), ("blue", SHARE), ("alpha", SHARE)])),
    ("light_on_duration", DURATION),
    ("light_off_duration", DURATION),
];

const WEBPUSH: Fields = &[
    ("headers", TEXT_MAP),
    ("data", TEXT_MAP),
    ("notification", Open(WEBPUSH_NOTIFICATION)),
    ("fcm_options", Struct(&[("link", Text)])),
];

const WEBPUSH_NOTIFICATION: Fields = &[
    ("actions", List(&Struct(&[("action", Text), ("title", Text), ("icon", Text)]))),
    ("title", Text),
    ("body", Text),
    ("icon", Text),
    ("badge", Text),
    ("dir", Text),
    ("data", Any),
    ("image", Text),
    ("lang", Text),
    ("renotify", Flag),
    ("requireInteraction", Flag),
    ("silent", Flag),
    ("tag", Text),
    ("timestamp", Kept(&Integer)),
    ("vibrate", List(&Integer)),
];

const APNS: Fields = &[
    ("headers", TEXT_MAP),
    ("payload", Open(&[("aps", Open(APS))])),
    ("fcm_options", Struct(&[("analytics_label", Text), ("image", Text)])),
    ("live_activity_token", Text),
];

const APS: Fields = &[
    ("alert", TextOr(ALERT)),
    ("badge", Kept(&Integer)),
    ("sound", TextOr(&[("critical", Integer), ("name", Text), ("volume", Float)])),
    ("content-available", Integer),
    ("mutable-content", Integer),
    ("category", Text),
    ("thread-id", Text),
];

const ALERT: Fields = &[
    ("title", Text),
    ("title-loc-key", Text),
    ("title-loc-args", TEXTS),
    ("subtitle", Text),
    ("subtitle-loc-key", Text),
    ("subtitle-loc-args", TEXTS),
    ("body", Text),
    ("loc-key", Text),
    ("loc-args", TEXTS),
    ("action-loc-key", Text),
    ("launch-image", Text),
];

/// The SDK takes the digits after the point for nanoseconds, so that `3.5s` loses its half second.
/// Here they are a fraction, as FCM defines them.
fn duration(text: &str) -> Option<String> {
    let number = text.strip_suffix('s').unwrap_or(text);
    let (seconds, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let seconds: u64 = seconds.parse().ok()?;
    let is_fraction = fraction.len() <= 9 && fraction.bytes().all(|byte| byte.is_ascii_digit());
    is_fraction.then(|| match fraction.trim_end_matches('0') {
        "" => format!("{seconds}s"),
        fraction => format!("{seconds}.{fraction:0<9}s"),
    })
}

fn time(text: &str) -> Option<String> {
    text.parse::<jiff::Timestamp>().ok().map(|time| format!("{time:.9}"))
}
