//! What is recalled never leaves, wherever it waits.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    Deployment, Node, Reply, Sink, TENANTS, With, await_switches, message, on_both_stacks,
    one_each, text, wait_until,
};

on_both_stacks!(a_recall_reaches_every_place, a_recall_outlives_sigkill);

/// Each is a user whose messages wait there.
const PLACES: [&str; 6] = ["retry", "wheel", "memory", "spill", "pause", "log"];
/// The messages that each of them gets.
const IDS: [&str; 3] = ["by campaign", "by id", "spared"];
/// The 32 slots, less those kept for `critical`.
const SHARED_SLOTS: usize = 26;
/// What `normal` may take of the others while `bulk` holds all of those.
const SPARE_SLOTS: usize = 3;
/// More than a shard reads ahead.
const CROWD: usize = 5000;
/// More than may wait in memory behind one user's current message.
const LINE: usize = 40;

fn configured(deployment: Deployment, sink: &Sink) -> Deployment {
    deployment.sending_to(sink).with(TENANTS).with("shards = 1")
}

fn submit_for(node: &Node, place: &str, fields: Value) {
    let messages = IDS.map(|id| {
        let campaign = if id == "by campaign" { "mistake" } else { "sound" };
        json!({ "user": place, "id": id, "campaign": campaign, "tenant": "shop" })
    });
    node.submit(&messages.to_vec().with(fields));
}

/// Leaves messages in every place, and none of them able to get through.
fn scatter(node: &Node, sink: &Sink) {
    sink.reply_with(|_, sent| match (text(&sent["user"]), text(&sent["lane"])) {
        ("retry", _) => Reply::Status(503),
        (_, "critical") => Reply::Ok,
        _ => Reply::OkOnRelease,
    });
    let of_the_mistake = json!({ "campaign": "mistake", "tenant": "shop" });
    node.set_limits("ads", json!({ "paused": true }));
    await_switches(&[node]);
    node.submit(&one_each(CROWD, "bulk").with(of_the_mistake.clone()));
    wait_until("the crowd to hang on every shared slot", || sink.in_flight() == SHARED_SLOTS);
    node.submit(&one_each(SPARE_SLOTS, "normal").with(json!({ "tenant": "shop" })));
    wait_until("`normal` to hang too", || sink.in_flight() == SHARED_SLOTS + SPARE_SLOTS);

    submit_for(node, "log", json!({ "lane": "bulk" }));
    submit_for(node, "memory", json!({}));
    submit_for(node, "pause", json!({ "tenant": "ads" }));
    node.submit(&vec![json!({ "user": "spill" }); LINE].with(of_the_mistake));
    submit_for(node, "spill", json!({}));
    node.await_event("pause", "spared", "parked");
    node.await_event("spill", "spared", "parked");
    submit_for(node, "wheel", json!({ "delay": "2s" }));
    submit_for(node, "retry", json!({ "lane": "critical" }));
    node.await_event("retry", "spared", "attempt_failed");
}

fn recall_from_every_place(node: &Node) {
    for place in PLACES {
        node.recall(json!({ "user": place, "id": "by id" }));
    }
    node.recall(json!({ "campaign": "mistake" }));
}

/// Opens every way, and expects only the spared to take it.
fn assert_only_the_spared_leave(node: &Node, sink: &Sink, left_before: usize) {
    sink.reply_with(|_, _| Reply::Ok);
    sink.release();
    node.set_limits("ads", json!({ "paused": false }));
    node.submit(&[message("latecomer", "normal", "1").with(json!({ "campaign": "mistake" }))]);

    let recalled = CROWD + LINE + PLACES.len() + 1 - left_before;
    let counts = json!({ "delivered": left_before, "recalled": recalled });
    let stats = node.await_funnel("?campaign=mistake", counts);
    assert!(stats["funnels"][0]["recalled_at"].is_string(), "{stats}");
    let counts = json!({ "delivered": PLACES.len(), "recalled": PLACES.len() });
    let stats = node.await_funnel("?campaign=sound", counts);
    assert!(stats["funnels"][0]["recalled_at"].is_null(), "{stats}");
    for place in PLACES {
        let arrivals = sink.arrivals(|sent| sent["user"] == place);
        let ids: BTreeSet<_> = arrivals.iter().map(|it| text(&it.message["id"])).collect();
        assert_eq!(ids, ["spared"].into(), "from the {place}");
        node.await_status(place, "by id", "recalled");
        node.await_status(place, "by campaign", "recalled");
    }
    assert_eq!(sink.arrivals(|sent| sent["campaign"] == "mistake").len(), SHARED_SLOTS);
}

fn a_recall_reaches_every_place(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = configured(deployment, &sink);
    let node = deployment.start();
    scatter(&node, &sink);
    recall_from_every_place(&node);
    await_switches(&[&node]);
    assert_only_the_spared_leave(&node, &sink, SHARED_SLOTS);
}

fn a_recall_outlives_sigkill(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = configured(deployment, &sink);
    let node = deployment.start();
    scatter(&node, &sink);
    recall_from_every_place(&node);
    node.kill();
    // The node never heard of the requests that hung, and must not make them again.
    assert_only_the_spared_leave(&deployment.start(), &sink, 0);
}

#[test]
fn a_recall_ends_what_waits_in_the_store_for_a_later_time() {
    let sink = Sink::start();
    sink.reply_with(|_, _| Reply::TooManyRequests { retry_after_s: 3600 });
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    submit_for(&node, "schedule", json!({ "delay": "30d" }));
    submit_for(&node, "retry", json!({}));
    node.await_status("retry", "spared", "retrying");
    node.stop();

    let node = deployment.start();
    node.recall(json!({ "campaign": "mistake" }));
    for (place, status) in [("schedule", "scheduled"), ("retry", "retrying")] {
        node.recall(json!({ "user": place, "id": "by id" }));
        node.await_status(place, "by id", "recalled");
        node.await_status(place, "by campaign", "recalled");
        node.await_status(place, "spared", status);
    }
    node.await_funnel("", json!({ "recalled": 4, "pending": 2 }));
}

#[test]
fn a_recall_must_name_a_campaign_or_one_message() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let refused = [
        json!({}),
        json!({ "user": "u" }),
        json!({ "id": "a" }),
        json!({ "campaign": "" }),
        json!({ "campaign": "c", "user": "u", "id": "a" }),
        json!({ "campaign": "c", "retrakt": true }),
    ];
    for recall in refused {
        node.call("POST", "/v1/recalls").json(recall).send().assert_problem(400);
    }
}
