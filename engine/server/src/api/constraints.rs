//! Adds to the API's description what the handlers check, and a field's type does not say.
//!
//! A field has the same limits in every request, so they go by its name. JSON Schema counts
//! characters where the limits are in bytes, which is the same for ASCII.

use corelane_core::limits::*;
use corelane_ledger::limits::MEMBERS;
use serde_json::{Value, json};

use super::call::LARGEST_PAGE;
use super::v1::receipts::BATCH_RECEIPTS;
use crate::config::Envelopes;

/// The schemas that requests' bodies are made of, apart from those that say it all themselves.
const REQUESTS: &str =
    "Device Limits Message NewEnvelope OptOut Options Plan Recall Settings TagFilter Translation";
/// A number and one unit, up to a year. The node also reads longer forms, such as `1h 30m`.
const DURATION: &str = "[1-9][0-9]{0,6}m?s|[1-9][0-9]{0,4}m|[1-9][0-9]{0,2}h\
    |([1-9][0-9]?|[12][0-9]{2}|3[0-5][0-9]|36[0-5])d";
const TIME_OF_DAY: &str = "(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)";
const LOCALE: &str = "^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,3}$";
const LOCAL_TIME: &str = "^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(:[0-9]{2})?$";
/// No control character, and no space at either end.
const TRIMMED: &str = r"^[^\s\x00-\x1f\x7f-\x9f]([^\x00-\x1f\x7f-\x9f]*[^\s\x00-\x1f\x7f-\x9f])?$";

pub fn add(document: &mut Value, envelopes: &Envelopes) {
    for (path, item) in members(&mut document["paths"]) {
        let lists = members(item).filter_map(|(_, it)| it.get_mut("parameters")?.as_array_mut());
        for parameter in lists.flatten() {
            let limits = of_parameter(path, parameter["name"].as_str().unwrap_or_default());
            extend(&mut parameter["schema"], limits);
        }
    }
    let schemas = &mut document["components"]["schemas"];
    for request in REQUESTS.split(' ') {
        for (name, schema) in members(&mut schemas[request]["properties"]) {
            extend(schema, of_field(name));
        }
    }
    let time_of_day = json!({ "type": "string", "pattern": format!("^{TIME_OF_DAY}$") });
    let recipients = ["tokens", "to", "topic", "condition"];
    let closed = json!({ "additionalProperties": false });
    for (pointer, limits) in [
        ("/Name", text(NAME_BYTES)),
        ("/Name", json!({ "minimum": i64::MIN, "maximum": u64::MAX })),
        ("/Message", message()),
        ("/Messages/oneOf/1", json!({ "maxItems": REQUEST_MESSAGES })),
        ("/Receipts/oneOf/1", json!({ "maxItems": BATCH_RECEIPTS })),
        ("/Translation", json!({ "anyOf": [only(&["title"], &[]), only(&["body"], &[])] })),
        ("/Translation", closed.clone()),
        ("/Plan", either("send_at", "local_time")),
        ("/Settings", json!({ "not": { "required": ["device", "devices"] } })),
        ("/FailureFilter/properties/limit", of_field("limit")),
        ("/GorushNotification", json!({ "anyOf": recipients.map(|name| only(&[name], &[])) })),
        (
            "/GorushNotification/properties/tokens",
            json!({ "minItems": 1, "items": of_field("token") }),
        ),
        ("/Options", closed.clone()),
        ("/Recipient/oneOf/1", closed.clone()),
        (
            "/Recall",
            json!({ "oneOf": [only(&["campaign"], &["user", "id"]), only(&["user", "id"], &["campaign"])] }),
        ),
        ("/QuietHours/oneOf/0", closed),
        ("/QuietHours/oneOf/0/properties", json!({ "start": time_of_day, "end": time_of_day })),
        ("/QuietHours/oneOf/1", json!({ "pattern": format!("^{TIME_OF_DAY}-{TIME_OF_DAY}$") })),
        ("/NewEnvelope/properties/amount", json!({ "maximum": envelopes.max_amount })),
        (
            "/NewEnvelope/properties/shares",
            json!({ "minimum": 1, "maximum": envelopes.max_shares }),
        ),
    ] {
        schemas.pointer_mut(pointer).into_iter().for_each(|it| extend(it, limits.clone()));
    }
    add_variants(schemas);
}

/// Fills in the schemas that are another one with a few fields more or less.
fn add_variants(schemas: &mut Value) {
    let mut user = schemas["Settings"].clone();
    extend(&mut user["properties"], schemas["User"]["properties"].take());
    (user["required"], user["description"]) =
        (json!(["user"]), schemas["User"]["description"].take());
    schemas["User"] = user;

    let mut fields = schemas["Message"]["properties"].clone();
    let addressing = ["user", "users", "tokens", "send_at", "delay", "resend"];
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|name, _| !addressing.contains(&&**name)));
    let rules =
        json!({ "properties": fields, "additionalProperties": false, "allOf": content_rules() });
    extend(&mut schemas["CampaignMessage"], rules);
    let content = ["template", "title", "body", "data", "options"].map(|name| only(&[name], &[]));
    extend(&mut schemas["CampaignMessage"], json!({ "anyOf": content }));
}

fn of_parameter(path: &str, name: &str) -> Value {
    match (path, name) {
        // Any span of an envelope's claims may be asked for.
        ("/v1/envelopes/{envelope}", "offset" | "limit") => {
            json!({ "maximum": u32::MAX, "format": "int64" })
        }
        ("/v1/accounts/{user}/statement", "before") => json!({ "pattern": r"^[0-9]+\.[0-9]+$" }),
        ("/v1/users/{user}/messages", "before") => {
            json!({ "pattern": r"^[0-9]{1,18}\.(critical|normal|bulk)\.[0-9]{1,19}$" })
        }
        ("/v1/users/{user}/messages", "id") | ("/v1/failures", "channel") => json!({}),
        ("/v1/users", "after") => json!({ "pattern": r"^[0-9]{1,9}\.[0-9]{1,9}$" }),
        ("/v1/previews", "locale") => json!({ "pattern": format!("^$|{LOCALE}") }),
        (_, "user" | "id" | "channel" | "template" | "name") => text(NAME_BYTES),
        (_, "Idempotency-Key") => {
            json!({ "pattern": "^[!-~]([ -~]*[!-~])?$", "maxLength": NAME_BYTES })
        }
        (_, "limit" | "max_age") => of_field(name),
        // The others are filters, which take any text.
        _ => json!({}),
    }
}

fn of_field(name: &str) -> Value {
    let token = json!({ "type": "string", "maxLength": TOKEN_BYTES, "pattern": TRIMMED });
    match name {
        "tenant" | "campaign" | "scene" | "channel" | "template" => text(NAME_BYTES),
        "title" => json!({ "maxLength": TITLE_BYTES }),
        "body" => json!({ "maxLength": BODY_BYTES }),
        "locale" => json!({ "pattern": LOCALE }),
        "locales" => json!({ "maxProperties": LOCALES, "propertyNames": { "pattern": LOCALE } }),
        "local_time" => json!({ "pattern": LOCAL_TIME }),
        "tags" | "all" | "any" | "none" => {
            let tag = json!({ "type": "string", "maxLength": TAG_BYTES, "pattern": TRIMMED });
            json!({ "maxItems": TAGS, "items": tag })
        }
        "token" => token,
        "tokens" => json!({ "minItems": 1, "maxItems": DEVICES, "items": token }),
        "users" => json!({ "minItems": 1, "maxItems": MESSAGE_USERS }),
        "devices" => json!({ "maxItems": DEVICES }),
        "members" => json!({ "minItems": 1, "maxItems": MEMBERS }),
        "scenes" | "tenants" => json!({ "maxItems": OPT_OUTS }),
        "limit" => json!({ "minimum": 1, "maximum": LARGEST_PAGE }),
        "rate" => json!({ "maximum": MAX_RATE }),
        "badge" => json!({ "maximum": u32::MAX, "format": "int64" }),
        "priority" => json!({ "enum": ["high", "normal", null] }),
        "collapse_id" => json!({ "maxLength": 64, "pattern": TRIMMED }),
        "apns" => json!({
            "properties": { "headers": { "type": ["object", "null"] }, "payload": { "type": ["object", "null"] } },
            "additionalProperties": false,
        }),
        "ttl" | "expires_in" => json!({ "pattern": format!("^({DURATION})$") }),
        "delay" | "max_age" => json!({ "pattern": format!("^(0s?|{DURATION})$") }),
        _ => json!({}),
    }
}

/// Which of a message's fields go together.
fn message() -> Value {
    let address =
        json!({ "oneOf": [only(&["user"], &["users"]), only(&["users"], &["user", "tokens"])] });
    let rules = [[address, either("delay", "send_at")], content_rules()].concat();
    json!({ "additionalProperties": false, "allOf": rules })
}

fn content_rules() -> [Value; 2] {
    let from_template = only(&["template"], &["title", "body", "locales"]);
    [
        json!({ "anyOf": [only(&[], &["template", "params"]), from_template] }),
        either("ttl", "expires_at"),
    ]
}

fn either(one: &str, other: &str) -> Value {
    json!({ "anyOf": [only(&[], &[one]), only(&[], &[other])] })
}

/// An object that has some fields and lacks others. A null means absent.
fn only(present: &[&str], absent: &[&str]) -> Value {
    let nothing = json!({ "type": "null" });
    let present_ones = present.iter().map(|&name| (name, json!({ "not": nothing })));
    let fields = present_ones.chain(absent.iter().map(|&name| (name, nothing.clone())));
    json!({ "required": present, "properties": Value::from_iter(fields) })
}

fn text(most_bytes: usize) -> Value {
    json!({ "minLength": 1, "maxLength": most_bytes })
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn extend(schema: &mut Value, limits: Value) {
    if let (Some(schema), Value::Object(limits)) = (schema.as_object_mut(), limits) {
        schema.extend(limits);
    }
}
