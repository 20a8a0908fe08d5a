//! `tests/fixtures/version-2-ledger` and `version-3` say what their data holds.

use serde_json::{Value, json};

use super::{CONFIG, restore};
use crate::support::{Deployment, Node, Sink, assert_fields, on_both_stacks, text};

on_both_stacks!(a_ledger_beside_version_2_opens_whole, data_of_version_3_opens_whole);

/// Checks the books, and lets the waiting messages go.
fn open(deployment: &Deployment, version: &str) -> Node {
    restore(deployment, version);
    let node = deployment.start();
    assert_eq!(["ann", "bob", "cat"].map(|user| node.balance(user)), [700, 100, 60]);
    assert_eq!(node.deposit("ann", "pay", 1000)["balance"], 1000, "as it was first answered");
    let envelope = std::fs::read_to_string(deployment.folder().join("envelope")).unwrap();
    let last =
        node.call("POST", &format!("/v1/envelopes/{envelope}/open")).json(json!({"user": "dan"}));
    assert_eq!(last.send().assert_json(200), json!({"result": "opened", "amount": 100}));
    assert_fields(
        &node.settled_books(""),
        json!({"deposits": 1000, "withdrawals": 40, "balances": 960}),
    );
    node.set_limits("default", json!({"paused": false}));
    node
}

fn arrivals(sink: &Sink, count: usize) -> Vec<String> {
    let name = |sent: &Value| {
        format!(
            "{} {} {}",
            text(&sent["user"]),
            text(&sent["id"]),
            sent["token"].as_str().unwrap_or("-")
        )
    };
    let mut names = Vec::from_iter(sink.await_confirmed(count).iter().map(name));
    names.sort();
    names
}

fn a_ledger_beside_version_2_opens_whole(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(CONFIG);
    let _node = open(&deployment, "version-2-ledger");
    assert_eq!(arrivals(&sink, 2), ["bob waiting -", "dan waiting -"]);
}

fn data_of_version_3_opens_whole(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(CONFIG);
    let node = open(&deployment, "version-3");
    let resent = node.call("POST", "/v1/failures/resend").json("{}").send().assert_json(202);
    assert_eq!(resent["resent"], 1);
    let expected = [
        "ann half ann-tablet",
        "bob waiting named",
        "cat half cat-tablet",
        "dan refused -",
        "dan waiting named",
    ];
    assert_eq!(arrivals(&sink, 5), expected);

    let device = |token| json!({"channel": "hook", "token": token});
    node.set_user("eve", json!({"devices": [device("ann-phone")]}));
    assert_eq!(
        node.get("/v1/users/ann").send().assert_json(200)["devices"],
        json!([device("ann-tablet")])
    );
}
