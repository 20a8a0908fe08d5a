//! A 200 means that all of a request is durable, and an error that none of it is sent.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Providers, android, assert_accepted, assert_refused, ios, push};
use crate::support::{Apns, Deployment, Reply, With, on_both_stacks, wait_until};

on_both_stacks!(what_got_a_200_outlives_sigkill);

fn what_got_a_200_outlives_sigkill(deployment: Deployment) {
    let providers = Providers::start();
    let both = [&*providers.apns, &*providers.fcm];
    both.iter().for_each(|provider| provider.script("*", &[Reply::Never]));
    let deployment = (providers.serve(deployment))
        .with("channels = { ios.max_in_flight = 16, android.max_in_flight = 16 }");
    let node = deployment.start();
    let tokens = Vec::from_iter((0..300).map(|number| format!("{number:064x}")));
    let tokens = Vec::from_iter(tokens.iter().map(String::as_str));
    let (apples, androids) = tokens.split_at(150);
    assert_accepted(push(&node, &[ios(apples), android(androids)]), 300);
    wait_until("pushes to be in flight", || both.iter().all(|it| !it.pushes().is_empty()));
    node.kill();

    both.iter().for_each(|provider| provider.script("*", &[Reply::Ok]));
    let _node = deployment.start();
    for (provider, tokens) in both.into_iter().zip([apples, androids]) {
        // The killed node's last requests may be read only now, so some tokens get two.
        wait_until("every token to be reached", || {
            let confirmed = provider.pushes().into_iter().filter(|push| push.is_confirmed);
            BTreeSet::from_iter(confirmed.map(|push| push.token)).iter().eq(tokens)
        });
    }
}

#[test]
fn one_bad_notification_keeps_the_whole_request_back() {
    let apns = Apns::start();
    let deployment =
        Deployment::embedded().with(&apns.config("ios")).with("gorush.max_notifications = 2");
    let node = deployment.start();
    let good = ios(&["aa"]);
    let with = |fields| good.clone().with(fields);
    for (bad, status, words) in [
        (with(json!({ "platform": 3 })), 400, "(Huawei) is not supported"),
        (android(&["bb"]), 400, "there is no `gorush.android_channel`"),
        (with(json!({ "message": "x".repeat(4096) })), 413, "the limit is 4096"),
        (with(json!({ "apns_id": "7" })), 400, "must be a UUID"),
        (with(json!({ "collapse_id": "c".repeat(65) })), 400, "64 bytes at most"),
        (ios(&["bb", "/topics/all"]), 400, "must not start with `/`"),
    ] {
        assert_refused(push(&node, &[good.clone(), bad]), status, words);
    }
    let three = vec![good.clone(); 3];
    assert_refused(push(&node, &three), 400, "Number of notifications(3) over limit(2)");
    assert_refused(node.get("/api/push"), 405, "use POST");

    // A token's pushes keep their order.
    assert_accepted(push(&node, &[with(json!({ "message": "last" }))]), 1);
    assert_eq!(apns.await_confirmed(1)[0].payload, json!({ "aps": { "alert": "last" } }));
    assert_eq!(apns.pushes().len(), 1);
}

#[test]
fn only_an_idempotency_key_makes_a_repeat_a_duplicate() {
    let providers = Providers::start();
    let (_deployment, node) = providers.node_with("");
    let call = push(&node, &[ios(&["aa"]).with(json!({ "notif_id": "n-1" }))]);
    let keyed = call.clone().header("idempotency-key", "k-1");
    [call.clone(), call, keyed.clone(), keyed].into_iter().for_each(|it| assert_accepted(it, 1));
    node.await_ended("normal", "duplicate", 1);
    node.await_ended("normal", "delivered", 3);
    assert_eq!(providers.apns.pushes().len(), 3);
}

#[test]
fn a_request_is_read_whatever_its_content_type_or_query() {
    let providers = Providers::start();
    let (_deployment, node) = providers.node_with("gorush.networks.default = ['127.0.0.1']");
    let long_token = "t".repeat(300);
    let body = json!({ "notifications": [android(&[&long_token])] });
    let call = node.call("POST", "/api/push?source=cron").json(body);
    for content_type in ["text/plain", "application/x-www-form-urlencoded"] {
        assert_accepted(call.clone().header("content-type", content_type).chunked(), 1);
    }
    assert!(providers.fcm.await_confirmed(2).iter().all(|push| push.token == long_token));
}
