//! Making an envelope, and the limits on it.

use std::time::Duration;

use serde_json::{Value, json};

use super::{MAX_AMOUNT, guest};
use crate::support::{Deployment, With, assert_fields, in_parallel, parse_time, terms};

const LIMITS: &str = "
    [envelopes]
    max_amount = 500
    max_shares = 50
    default_expiry = '2h'
    max_expiry = '3h'
";

#[test]
fn a_send_debits_at_once_and_only_once() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    node.deposit("ann", "wages", 150);
    let gift = terms("ann", "gift", 100, 2).with(json!({ "members": ["bob", "cat", 7] }));
    let envelopes = in_parallel(16, |_| node.send_envelope(&gift));
    let envelope = &envelopes[0];
    assert!(envelopes.iter().all(|each| each == envelope), "{envelopes:?}");
    assert_eq!(node.balance("ann"), 50);
    let is_url_safe = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    assert!(envelope.name.len() == 46 && envelope.name.chars().all(is_url_safe), "{envelope:?}");

    let details = node.details(envelope);
    assert_fields(&details, json!({ "sender": "ann", "amount": 100, "shares": 2, "claims": [] }));
    assert_fields(&details, json!({ "split": "lucky", "state": "open", "remaining": 100 }));
    assert_eq!(parse_time(&details["expires_at"]), envelope.expires_at);
    assert_eq!(parse_time(&details["sent_at"]) + Duration::from_hours(24), envelope.expires_at);

    let same = gift.clone().with(json!({ "members": ["7", "cat", "bob"], "split": "lucky" }));
    assert_eq!(&node.send_envelope(&same), envelope);
    let changes = [
        json!({ "amount": 40 }),
        json!({ "shares": 3 }),
        json!({ "split": "equal" }),
        json!({ "expires_in": "1h" }),
        json!({ "members": ["bob", "cat"] }),
        json!({ "members": null }),
    ];
    for change in changes {
        node.send_call(&gift.clone().with(change)).send().assert_problem(409);
    }
    assert_eq!(node.balance("ann"), 50);
    let anothers = node.fund_and_send(gift.with(json!({ "sender": "bob" })));
    assert_ne!(anothers.name, envelope.name);
}

#[test]
fn a_refused_send_names_its_field_and_changes_nothing() {
    let deployment = Deployment::embedded().with(LIMITS);
    let node = deployment.start();
    node.deposit("ann", "wages", 499);
    let send = |change: Value| node.send_call(&terms("ann", "gift", 100, 10).with(change)).send();
    let faults = [
        ("amount", json!(501)),
        ("amount", json!(MAX_AMOUNT + 1)),
        ("amount", json!(0)),
        ("amount", json!(99.5)),
        ("shares", json!(0)),
        ("shares", json!(-1)),
        ("shares", json!(51)),
        ("shares", Value::Null),
        ("split", json!("fair")),
        ("expires_in", json!("0s")),
        ("expires_in", json!("181m")),
        ("expires_in", json!("soon")),
        ("members", json!([])),
        ("members", json!(["bob", ""])),
        ("sender", json!("x".repeat(257))),
        ("sender", Value::Null),
        ("id", Value::Null),
        ("greeting", json!("Happy new year")),
    ];
    for (field, value) in faults {
        send(json!({ field: value })).assert_blames(400, field);
    }
    send(json!({ "amount": 9 })).assert_blames(400, "shares");
    send(json!({ "amount": 500 })).assert_blames(422, "amount");
    let too_many = Vec::from_iter((0..=10_000).map(guest));
    send(json!({ "members": too_many })).assert_blames(413, "members");
    send(json!({ "members": vec!["x".repeat(256); 5000] })).assert_problem(413);
    assert_eq!(node.statement("ann", 10).len(), 1);
    assert_fields(&node.books(""), json!({ "balances": 499, "envelopes": 0 }));

    node.deposit("ann", "tip", 1);
    let members = Vec::from_iter((0..10_000).map(|number| format!("{number:064}")));
    let at_every_limit = json!({ "expires_in": "3h", "members": members });
    let largest = node.send_envelope(&terms("ann", "gift", 500, 50).with(at_every_limit));
    node.claim(&largest, &members[9999]);
    let plain = node.fund_and_send(terms("ann", "plain", 1, 1));
    let sent_at = parse_time(&node.details(&plain)["sent_at"]);
    assert_eq!(sent_at + Duration::from_hours(2), plain.expires_at);
}
