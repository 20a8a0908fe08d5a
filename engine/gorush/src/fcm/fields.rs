//! The parts of an FCM message that the Firebase SDK for Go knows, and so passes on.

use crate::shape::Shape::{
    self, Any, Flag, Float, Form, Integer, Kept, List, Map, OneOf, Open, Struct, Text, TextOr,
};
use crate::shape::{Fields, TEXTS};

const TEXT_MAP: Shape = Map(&Text);
const LABEL: Shape = Struct(&[(Text, &["analytics_label"])]);
const DURATION: Shape = Form(duration, r#"seconds that are not negative, such as "3.5s""#);

pub const MESSAGE: Fields = &[
    // gorush's own, which goes into `notification`.
    (Text, &["image"]),
    (Struct(&[(Text, &["title", "body", "image"])]), &["notification"]),
    (Struct(ANDROID), &["android"]),
    (Struct(WEBPUSH), &["webpush"]),
    (Struct(APNS), &["apns"]),
    (LABEL, &["fcm_options"]),
];

const ANDROID: Fields = &[
    (Text, &["collapse_key", "priority", "restricted_package_name"]),
    (DURATION, &["ttl"]),
    (TEXT_MAP, &["data"]),
    (Struct(ANDROID_NOTIFICATION), &["notification"]),
    (LABEL, &["fcm_options"]),
    (Flag, &["direct_boot_ok"]),
];

const ANDROID_NOTIFICATION: Fields = &[
    (Text, &["title", "body", "icon", "color", "sound", "tag", "image", "ticker"]),
    (Text, &["click_action", "channel_id", "body_loc_key", "title_loc_key"]),
    (TEXTS, &["body_loc_args", "title_loc_args"]),
    (Flag, &["sticky", "local_only"]),
    (Flag, &["default_vibrate_timings", "default_sound", "default_light_settings"]),
    (Form(time, r#"a time such as "2026-01-31T08:00:00Z""#), &["event_time"]),
    (OneOf(PRIORITIES), &["notification_priority"]),
    (List(&DURATION), &["vibrate_timings"]),
    (Struct(LIGHT), &["light_settings"]),
    (OneOf(&["PRIVATE", "PUBLIC", "SECRET"]), &["visibility"]),
    (Kept(&Integer), &["notification_count"]),
    (OneOf(&["ALLOW", "DENY", "IF_PRIORITY_LOWERED"]), &["proxy"]),
];

const PRIORITIES: &[&str] =
    &["PRIORITY_MIN", "PRIORITY_LOW", "PRIORITY_DEFAULT", "PRIORITY_HIGH", "PRIORITY_MAX"];

const LIGHT: Fields = &[
    (Struct(&[(Kept(&Float), &["red", "green", "blue", "alpha"])]), &["color"]),
    (DURATION, &["light_on_duration", "light_off_duration"]),
];

const WEBPUSH: Fields = &[
    (TEXT_MAP, &["headers", "data"]),
    (Open(WEBPUSH_NOTIFICATION), &["notification"]),
    (Struct(&[(Text, &["link"])]), &["fcm_options"]),
];

const WEBPUSH_NOTIFICATION: Fields = &[
    (Text, &["title", "body", "icon", "badge", "dir", "image", "lang", "tag"]),
    (Flag, &["renotify", "requireInteraction", "silent"]),
    (List(&Struct(&[(Text, &["action", "title", "icon"])])), &["actions"]),
    (Any, &["data"]),
    (Kept(&Integer), &["timestamp"]),
    (List(&Integer), &["vibrate"]),
];

const APNS: Fields = &[
    (TEXT_MAP, &["headers"]),
    (Open(&[(Open(APS), &["aps"])]), &["payload"]),
    (Struct(&[(Text, &["analytics_label", "image"])]), &["fcm_options"]),
    (Text, &["live_activity_token"]),
];

const APS: Fields = &[
    (TextOr(ALERT), &["alert"]),
    (Kept(&Integer), &["badge"]),
    (TextOr(&[(Integer, &["critical"]), (Text, &["name"]), (Float, &["volume"])]), &["sound"]),
    (Integer, &["content-available", "mutable-content"]),
    (Text, &["category", "thread-id"]),
];

const ALERT: Fields = &[
    (Text, &["title", "subtitle", "body", "launch-image"]),
    (Text, &["title-loc-key", "subtitle-loc-key", "loc-key", "action-loc-key"]),
    (TEXTS, &["title-loc-args", "subtitle-loc-args", "loc-args"]),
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
