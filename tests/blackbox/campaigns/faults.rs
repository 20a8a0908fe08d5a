//! Campaigns through crashes and handovers.

use serde_json::json;

use super::{titles, to_all, users};
use crate::support::{Deployment, Sink, With, assert_fields, on_both_stacks, wait_until};

on_both_stacks!(after_a_crash_a_repeat_keeps_its_version);

const USERS: usize = 3000;

fn after_a_crash_a_repeat_keeps_its_version(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink);
    let node = deployment.start();
    node.import(&users(USERS));
    node.put_campaign("sale", to_all("first").with(json!({ "rate": 40 })));
    wait_until("some to arrive", || titles(&sink, "sale").len() >= 40);
    node.put_campaign("sale", json!({ "message": { "title": "second" }, "paused": true }));
    node.kill();

    let node = deployment.start();
    assert_fields(&node.campaign("sale"), json!({ "state": "paused", "version": 2, "rate": 40 }));
    node.put_campaign("sale", json!({ "rate": null, "paused": false }));
    let done = node.await_campaign("sale", "done");
    assert_fields(&done["funnel"], json!({ "accepted": USERS, "delivered": USERS }));
    let got = titles(&sink, "sale");
    assert_eq!(got.len(), USERS);
    assert!(got.values().all(|titles| titles.iter().all(|title| *title == titles[0])));
    assert!(got.values().any(|titles| titles[0] == "second"));
    assert_eq!(node.outcomes("sale").len(), USERS);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn either_node_takes_orders_and_a_handover_repeats_nothing() {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink);
    let [leaver, stayer] = deployment.start_two();
    leaver.import(&users(USERS));
    leaver.put_campaign("sale", to_all("Sale").with(json!({ "rate": 40 })));
    assert_eq!(stayer.campaign("sale")["audience_size"], USERS);
    wait_until("some to arrive", || titles(&sink, "sale").len() >= 40);
    assert_eq!(stayer.outcomes("sale").len(), USERS);
    leaver.stop();

    stayer.put_campaign("sale", json!({ "rate": null }));
    assert_eq!(stayer.await_campaign("sale", "done")["funnel"]["delivered"], USERS);
    let got = titles(&sink, "sale");
    assert_eq!(got.len(), USERS);
    assert!(got.values().all(|titles| titles.len() == 1));
}
