//! Reports of how messages ended.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{
    Apns, Deployment, Reply, Sink, With, assert_fields, message, on_both_stacks, one_each,
    parse_time, text, wait_for,
};

const USERS: usize = 300;

on_both_stacks!(reports_that_a_webhook_has_not_taken_outlive_sigkill);

fn reporting_to(deployment: Deployment, sink: &Sink) -> Deployment {
    deployment.with(&format!(
        "outcomes.channel = 'events'\n[channels.events]\nkind = 'webhook'\nurl = '{}'\nbatch = 50\ntimeout = '2m'",
        sink.url()
    ))
}

#[test]
fn each_ending_is_reported_with_its_names_and_without_its_text() {
    let (apns, events) = (Apns::start(), Sink::start());
    apns.script("bad", &[Apns::error(400, "BadDeviceToken")]);
    apns.script("dead", &[Apns::error(410, "Unregistered")]);
    apns.script("busy", &[Apns::error(429, "TooManyRequests")]);
    let deployment = reporting_to(Deployment::embedded(), &events).with(&apns.config("ios")).with(
        "content.blocked_words = ['casino']\ncaps = [{ name = 'weekly', limit = 1, window = '7d' }]",
    );
    let node = deployment.start();
    let names = json!({ "campaign": "spring", "scene": "sale", "channel": "ios" });
    let send = |id: &str, lane, token: &str, fields| {
        let content = json!({ "tokens": [token], "title": "Half price" });
        node.submit(&[message("ada", lane, id).with(names.clone()).with(content).with(fields)]);
    };
    send("delivered", "bulk", "good", json!({}));
    send("capped", "bulk", "good", json!({}));
    send("failed", "normal", "bad", json!({}));
    send("gone", "normal", "dead", json!({}));
    send("blocked", "normal", "good", json!({ "body": "casino" }));
    send("expired", "critical", "busy", json!({ "ttl": "500ms" }));

    let reports = events.await_confirmed(7);
    let find = |kind: &str, id: &str| {
        let report = reports.iter().find(|it| it["type"] == kind && it["id"] == id);
        report.unwrap_or_else(|| panic!("no {kind} for {id} in {}", json!(reports)))
    };
    for status in ["delivered", "capped", "failed", "blocked", "expired"] {
        let expected = json!({ "user": "ada", "status": status }).with(names.clone());
        assert_fields(find("outcome", status), expected);
        parse_time(&find("outcome", status)["at"]);
    }
    assert_eq!(find("outcome", "failed")["reason"], "the channel answered 400: BadDeviceToken");
    assert_eq!(find("outcome", "gone")["status"], "failed");
    assert_fields(find("dead_token", "gone"), json!({ "token": "dead", "reason": "Unregistered" }));
    assert_eq!(BTreeSet::from_iter(reports.iter().map(|it| text(&it["delivery_id"]))).len(), 7);
    assert!(!json!(reports).to_string().contains("Half price"));
    node.await_metric(r#"reports_total{outcome="delivered"}"#, 7);
}

#[test]
fn only_the_chosen_events_are_reported() {
    let (sink, events) = (Sink::start(), Sink::start());
    sink.reply_with(|_, it| if it["id"] == "refused" { Reply::Status(400) } else { Reply::Ok });
    let deployment = reporting_to(Deployment::embedded().sending_to(&sink), &events);
    let deployment = deployment.with("outcomes.events = ['failed']");
    let node = deployment.start();
    node.submit(&["taken", "refused"].map(|id| message("ada", "normal", id)));
    events.await_confirmed(1);
    node.await_idle();
    assert_eq!(events.ids(), ["refused"]);
}

/// Returns once every user has a report, and fails if one has two that cannot be told to be the same.
fn await_one_for_each_user(mut reports: impl FnMut() -> Vec<Value>) {
    wait_for("a report for each user", || {
        let mut ids = BTreeMap::new();
        for report in reports() {
            assert_eq!(report["status"], "delivered");
            let id = ids.entry(report["user"].to_string()).or_insert(report["delivery_id"].clone());
            assert_eq!(*id, report["delivery_id"]);
        }
        (ids.len() == USERS).then_some(())
    });
}

fn reports_that_a_webhook_has_not_taken_outlive_sigkill(deployment: Deployment) {
    let (sink, events) = (Sink::start(), Sink::start());
    events.reply_with(|_, _| Reply::Never);
    let deployment = reporting_to(deployment.sending_to(&sink), &events);
    let node = deployment.start();
    node.submit(&one_each(USERS, "normal"));
    let unanswered = wait_for("a report", || events.requests().pop());
    node.kill();

    events.reply_with(|_, _| Reply::Ok);
    let _node = deployment.start();
    await_one_for_each_user(|| {
        [events.await_confirmed(USERS), unanswered.messages.clone()].concat()
    });
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn reports_reach_a_topic_through_sigkill_in_mid_flood() {
    let (sink, deployment) = (Sink::start(), Deployment::clustered());
    sink.reply_with(|count, _| if count < USERS / 2 { Reply::Ok } else { Reply::OkOnRelease });
    deployment.cluster().create_topic("events", 2);
    let topic = deployment.cluster().topic("events");
    let deployment = deployment.sending_to(&sink).with(&format!(
        "outcomes.channel = 'events'\nchannels.events = {{ kind = 'kafka', topic = '{topic}' }}"
    ));
    let node = deployment.start();
    node.submit(&one_each(USERS, "normal"));
    sink.await_confirmed(USERS / 2 + 1);
    node.kill();

    sink.release();
    let _node = deployment.start();
    await_one_for_each_user(|| {
        let records = deployment.cluster().consume("events");
        records.iter().map(|it| serde_json::from_str(text(&it["payload"])).unwrap()).collect()
    });
}
