//! What is left in an envelope goes back to its sender, once.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::grabs::crowds_results;
use crate::support::{
    Deployment, Envelope, Node, With, assert_fields, in_parallel, list, number, on_both_stacks,
    parse_time, terms, wait_for,
};

on_both_stacks!(the_rest_is_refunded_once_also_after_a_race_or_a_stop);

const AMOUNT: u64 = 1_000_000;

/// An envelope of which `bob` has a share. If it expires before he comes, another sender tries.
pub fn opened_in_time(node: &Node, group: &str, shares: usize, more: Value) -> (String, Envelope) {
    let mut senders = (0..).map(|number| format!("{group}-{number}"));
    wait_for("an open that comes before the expiry", || {
        let sender = senders.next().unwrap();
        let terms = terms(&sender, "gift", AMOUNT, shares).with(json!({ "expires_in": "1500ms" }));
        let envelope = node.fund_and_send(terms.with(more.clone()));
        (node.open(&envelope, "bob")["result"] == "opened").then_some((sender, envelope))
    })
}

fn the_rest_is_refunded_once_also_after_a_race_or_a_stop(deployment: Deployment) {
    let node = deployment.start();
    let (quick_sender, sold_out) = opened_in_time(&node, "sold-out", 1, json!({}));
    let (idle_sender, idle) = opened_in_time(&node, "idle", 3, json!({}));
    crowds_results(&node, &idle);
    assert_racing_opens_have_one_outcome(&node);
    assert_is_refunded(&node, &idle_sender, &idle);

    let (absent_sender, unwatched) = opened_in_time(&node, "unwatched", 3, json!({}));
    node.stop();
    unwatched.await_expiry_time();
    let node = deployment.start();
    assert_is_refunded(&node, &absent_sender, &unwatched);
    assert_is_refunded(&node, &idle_sender, &idle);

    assert_eq!(crowds_results(&node, &sold_out), ["sold_out"]);
    assert_eq!(node.open(&sold_out, "late"), json!({ "result": "sold_out" }));
    assert_fields(&node.details(&sold_out), json!({ "state": "sold_out", "refunded": 0 }));
    assert_eq!(node.statement(&quick_sender, 10).len(), 2, "a deposit and a send");
    assert_eq!(node.settled_books("")["envelopes"], 0);
}

fn assert_racing_opens_have_one_outcome(node: &Node) {
    const CLIENTS: usize = 8;
    const OPENS_EACH: usize = 10_000;
    let (sender, envelope) = opened_in_time(node, "raced", CLIENTS * OPENS_EACH + 2, json!({}));
    let answered = in_parallel(CLIENTS, |client| {
        let users = (0..OPENS_EACH).map(|number| format!("racer-{client}-{number}"));
        Vec::from_iter(users.map_while(|user| {
            let reply = node.open(&envelope, &user);
            (reply["result"] != "expired").then(|| (user, number(&reply["amount"])))
        }))
    });
    assert_is_refunded(node, &sender, &envelope);
    let claims = BTreeMap::from_iter(node.claims(&envelope).into_iter().skip(1));
    assert_eq!(claims, BTreeMap::from_iter(answered.concat()));
}

#[track_caller]
fn assert_is_refunded(node: &Node, sender: &str, envelope: &Envelope) {
    // The envelope is not looked at first, so that only its timer can cause the refund.
    let refund = wait_for("the refund", || Some(node.balance(sender)).filter(|&it| it > 0));
    let details = node.details(envelope);
    assert_fields(&details, json!({ "state": "expired", "remaining": 0, "refunded": refund }));
    let claims = list(&details["claims"]);
    assert!(claims.iter().all(|claim| parse_time(&claim["at"]) <= envelope.expires_at));

    assert_eq!(crowds_results(node, envelope), ["expired"]);
    assert_eq!(node.open(envelope, "late"), json!({ "result": "expired" }));
    assert_eq!(claims[0]["amount"], node.claim(envelope, "bob"));
    let entries = node.statement(sender, 10);
    assert_eq!(entries.len(), 3, "{entries:?}");
    let expected = json!({ "kind": "refund", "amount": refund, "envelope": envelope.name });
    assert_fields(&entries[0], expected);
    assert!(parse_time(&entries[0]["at"]) >= envelope.expires_at, "{} is early", entries[0]);
}
