//! The log as lines of JSON.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    Apns, Deployment, Fcm, Node, Reply, Sink, TENANTS, With, message, text, wait_until,
};

/// Returns the messages.
#[track_caller]
fn assert_json_lines(log: &str) -> String {
    let message = |line: &str| {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}"));
        assert!(entry["timestamp"].is_string() && entry["level"].is_string(), "{line}");
        format!("{}\n", text(&entry["message"]))
    };
    log.lines().map(message).collect()
}

#[test]
fn through_all_kinds_of_trouble_each_line_parses_and_holds_no_secret() {
    let (apns, fcm, mut sink) = (Apns::start(), Fcm::start(), Sink::start());
    sink.go_down();
    apns.script("SECRET-dead", &[Apns::error(410, "Unregistered")]);
    apns.script("SECRET-bad", &[Apns::error(400, "BadDeviceToken")]);
    apns.script("*", &[Reply::HangUp, Apns::error(403, "SECRET title is odd")]);
    fcm.script("SECRET-bad", &[Fcm::error(400, "INVALID_ARGUMENT", "Not for SECRET-bad")]);
    fcm.script("*", &[Fcm::error(403, "PERMISSION_DENIED", "SECRET title")]);
    let deployment = Deployment::embedded()
        .sending_to(&sink)
        .with_channel(&format!("url = '{}&SECRET'\nheaders.X-Key = 'SECRET'", sink.url()))
        .with(&(apns.config("ios") + &fcm.config("android")))
        .with(TENANTS)
        .with("default_channel = 'hook'\nlog.format = 'json'");
    let node = deployment.start();
    let content =
        json!({ "title": "SECRET title", "body": "SECRET body", "data": { "k": "SECRET" } });
    for channel in ["ios", "android", "hook"] {
        for token in ["SECRET-dead", "SECRET-bad", "SECRET-other"] {
            let target = json!({ "channel": channel, "tokens": [token], "tenant": "shop" });
            let id = format!("{channel}-{}", token.len());
            node.submit(&[message("\"two\" users", "normal", &id)
                .with(target)
                .with(content.clone())]);
        }
    }
    node.post(&content).key("SECRET-key").send().assert_problem(401);
    node.post(&content).key("shop-key").send().assert_problem(400);
    node.reload(&deployment, "admin_keys = ['SECRET' 'key']", "refused");
    node.reload(&deployment, "admin_keys = 'SECRET'", "refused");
    node.await_ended("normal", "failed", 3);
    wait_until("each channel's complaint", || {
        let log = node.process.stderr();
        ["ios", "android", "hook"].iter().all(|name| log.contains(&format!("channel {name}:")))
    });

    let Node { process, .. } = node;
    process.signal(Signal::TERM);
    let log = process.wait().stderr;
    assert!(assert_json_lines(&log).contains("stopping"));
    for secret in ["SECRET", "shop-key", "admin-key", "ya29.", "eyJ", "PRIVATE KEY"] {
        assert!(!log.contains(secret), "{secret} is in: {log}");
    }
}

#[test]
fn the_reason_for_a_failed_start_is_json_too() {
    let deployment = Deployment::embedded();
    let _holder = deployment.start();
    assert_ne!(assert_json_lines(&deployment.fail_to_start(&["--log-format", "json"]).stderr), "");
    let faulty = deployment.with("partitions = 0").fail_to_start(&["--log-format", "json"]);
    assert!(assert_json_lines(&faulty.stderr).contains("partitions"));
}
