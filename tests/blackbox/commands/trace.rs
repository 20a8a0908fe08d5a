//! `corelane trace`.

use serde_json::json;

use super::{await_status, client, json};
use crate::support::{Deployment, Process, message, text};

#[test]
fn trace_tells_what_decided_and_keeps_text_as_text() {
    let deployment = Deployment::embedded().with("[content]\nblocked_words = ['casino']");
    let node = deployment.start();
    node.submit(&[json!({ "user": "a/b?é", "id": "x\x1b[2J\u{9b}&", "title": "Casino" })]);
    await_status(&node, "a%2Fb%3F%C3%A9", "blocked");
    let run = |line| Process::run(&mut client(&deployment, &node, line)).assert_success();

    let timeline = run("trace a/b?é");
    assert!(timeline.starts_with(r"x\u001b[2J\u009b&: blocked ("), "{timeline}");
    assert!(timeline.contains("casino") && timeline.contains("Z  accepted"), "{timeline}");
    assert_eq!(run("trace --user a/b?é --id x\x1b[2J\u{9b}&"), timeline);
    let reply = run("trace a/b?é --json");
    assert!(!reply.contains(['\x1b', '\u{9b}']), "{reply}");
    assert_eq!(json(&reply)["messages"][0]["id"], "x\x1b[2J\u{9b}&");
    assert!(run("trace nobody").contains("no such message"));
}

#[test]
fn trace_pages_from_the_newest_message() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    for (count, id) in ["1", "2", "3"].into_iter().enumerate() {
        node.submit(&[message("u", "normal", id)]);
        node.await_ended("normal", "delivered", count + 1);
    }
    let run = |line: &str| Process::run(&mut client(&deployment, &node, line));
    let ids = |printed: String| -> Vec<String> {
        printed.lines().map(|page| text(&json(page)["messages"][0]["id"]).to_owned()).collect()
    };
    assert_eq!(ids(run("trace u --limit 1 --all --json").assert_success()), ["3", "2", "1"]);

    let first = run("trace u --limit 2");
    let cursor = first.stderr.split_once("--before ").unwrap().1.lines().next().unwrap();
    assert_eq!(ids(run(&format!("trace u --json --before {cursor}")).assert_success()), ["1"]);
}

#[test]
fn trace_exits_with_2_for_another_tenant() {
    let deployment = Deployment::embedded().with("[tenants.shop]\nkeys = ['key']");
    let node = deployment.start();
    let mut trace = client(&deployment, &node, "trace u --key key --tenant bank");
    Process::run(&mut trace).assert_failure(2, &["403"]);
}
