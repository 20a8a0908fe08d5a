use serde_json::{Value, json};

use super::*;
use crate::identity::DeliveryId;
use crate::limits;

fn refusal(json: &str) -> FieldError {
    Message::decode(json.as_bytes()).unwrap_err()
}

fn split(body: &str) -> Result<Vec<&str>, FieldError> {
    Splitter::new(body.as_bytes())?.collect()
}

#[test]
fn a_delivery_is_one_line_with_every_field_intact() {
    let mut fields = json!({
        "user": "u\"1\n", "id": "订单", "lane": "bulk", "tenant": "shop", "campaign": "c",
        "scene": "s", "channel": "hook", "ttl": "90s", "title": "a\\b", "body": "line\nline",
        "data": {"nested": [1, {"x": "}\n"}]},
    });
    let pretty = serde_json::to_string_pretty(&fields).unwrap().replace('\n', "\r\n");
    let message = Message::decode(pretty.as_bytes()).unwrap();
    let mut out = Vec::new();
    message.encode_delivery(DeliveryId::of_message("shop", "u42", "order-81", "hook"), &mut out);

    assert!(!out.contains(&b'\n') && !out.contains(&b'\r'));
    fields["type"] = json!("message");
    // Receivers deduplicate on this value across upgrades.
    fields["delivery_id"] = json!("be93418b07f87e192c7ae166bd5a1bf2");
    assert_eq!(serde_json::from_slice::<Value>(&out).unwrap(), fields);
}

#[test]
fn integers_nulls_and_escaped_keys_read_as_users_expect() {
    let message = Message::decode(br#"{"\u0075ser": 42, "id": 7, "lane": null}"#).unwrap();
    assert_eq!(message, Message::decode(br#"{"user": "42", "id": "7"}"#).unwrap());
}

#[test]
fn expiry_counts_from_the_due_time_unless_it_is_a_time() {
    let expiry = |json: &str| Message::decode(json.as_bytes()).unwrap().expires_at_ms(1000);
    assert_eq!(expiry(r#"{"user": "u"}"#), 86_401_000);
    assert_eq!(expiry(r#"{"user": "u", "ttl": "250ms"}"#), 1250);
    assert_eq!(expiry(r#"{"user": "u", "expires_at": "1970-01-01T08:00:05+08:00"}"#), 5000);
}

#[test]
fn each_refusal_names_its_field() {
    let deep = format!(r#""data": {{"a": {}{}}}"#, "[".repeat(16), "]".repeat(16));
    let cases = [
        (r#""sendat": 1"#, "sendat"),
        (r#""user": "twice""#, "user"),
        (r#""id": """#, "id"),
        (r#""id": 1.5"#, "id"),
        (r#""lane": "urgent""#, "lane"),
        (r#""title": 5"#, "title"),
        (r#""body": "\ud800""#, "body"),
        (r#""data": []"#, "data"),
        (&deep, "data"),
        (r#""users": ["v"]"#, "users"),
        (r#""params": {}"#, "params"),
        (r#""template": "t", "title": "x""#, "template"),
        (r#""delay": "367d""#, "delay"),
        (r#""delay": "1M""#, "delay"),
        (r#""send_at": "2030-01-31 09:00""#, "send_at"),
        (r#""delay": "1s", "send_at": "2030-01-31T09:00:00Z""#, "send_at"),
        (r#""ttl": 60"#, "ttl"),
        (r#""ttl": "0s""#, "ttl"),
        (r#""ttl": "400d""#, "ttl"),
        (r#""expires_at": "2030-01-31 09:00""#, "expires_at"),
        (r#""ttl": "1s", "expires_at": "2030-01-31T09:00:00Z""#, "expires_at"),
    ];
    for (member, field) in cases {
        let error = refusal(&format!(r#"{{"user": "u", {member}}}"#));
        assert_eq!(error.field.as_deref(), Some(field), "{member}");
    }
    assert_eq!(refusal(r#"{"user": null}"#), FieldError::new("user", "is required"));
    assert_eq!(refusal(r#"["u"]"#).field, None);
}

#[test]
fn brackets_inside_strings_are_not_nesting() {
    let json = json!({"user": "u", "data": {"text": format!("\\\"{}", "[{".repeat(40))}});
    assert!(Message::decode(json.to_string().as_bytes()).is_ok());
}

#[test]
fn the_largest_message_still_fits_once_a_node_has_rewritten_it() {
    let escaped = |bytes| "\u{1}".repeat(bytes);
    let name = escaped(limits::NAME_BYTES);
    let mut fields = json!({
        "user": name, "id": name, "tenant": name, "campaign": name, "scene": name, "channel": name,
        "title": escaped(limits::TITLE_BYTES), "body": escaped(limits::BODY_BYTES),
        "data": {"k": "x".repeat(limits::DATA_BYTES - 8)},
    });
    let mut rewritten = Vec::new();
    Message::decode(fields.to_string().as_bytes()).unwrap().encode(&mut rewritten);
    assert!(Message::decode(&rewritten).is_ok());

    fields["title"] = json!(escaped(limits::TITLE_BYTES + 1));
    let error = refusal(&fields.to_string());
    assert!(error.too_large && error.field.as_deref() == Some("title"));
}

#[test]
fn a_body_splits_the_same_in_every_shape() {
    for body in ["[{}, {\"a\":[1]}]", "{}\n{\"a\":[1]}", "\u{feff}{}\r\n\r\n {\"a\":[1]}\r\n"] {
        assert_eq!(split(body).unwrap(), ["{}", "{\"a\":[1]}"], "{body:?}");
    }
    assert_eq!(split(" [ ] ").unwrap(), [""; 0]);
}

#[test]
fn a_malformed_body_is_refused_with_its_line() {
    for body in [
        "[{}\n{}]",
        "[{},\n]",
        "[{}\n",
        "[{}]\n{}",
        "{}\n{\"a\"",
        "{}\n,{}",
        "[\n,{}]",
        "{\n\"a\" 1}",
    ] {
        let problem = split(body).unwrap_err().problem;
        assert!(problem.starts_with("malformed JSON on line 2"), "{body:?}: {problem}");
    }
}

#[test]
fn an_oversized_message_in_a_body_is_refused_for_its_size() {
    let body = json!([{"user": "u", "body": "é".repeat(limits::MESSAGE_BYTES)}]).to_string();
    assert!(refusal(split(&body).unwrap()[0]).too_large);
    let body = json!([{"users": ["u"], "body": "é".repeat(limits::FAN_OUT_BYTES)}]).to_string();
    assert!(split(&body).unwrap_err().too_large);
}
