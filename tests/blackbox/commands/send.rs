//! `corelane send` with one message or a file of them.

use std::process::Command;

use serde_json::{Value, json};

use super::{TEMPLATE, await_status};
use crate::support::{Deployment, Node, Process, Sink, corelane};

fn send(node: &Node, options: &[&str]) -> Command {
    let mut command = corelane(&["send", "--url", &format!("http://{}", node.address)]);
    command.args(options);
    command
}

#[test]
fn send_posts_its_options_or_its_input_and_prints_the_reply() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    let options = ["--user", "u", "--id", "a", "--title", "-50%", "--data", r#"{"n":1}"#];
    let printed = Process::run(&mut send(&node, &options)).assert_success();
    let reply: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(reply, json!({ "accepted": 1, "ids": ["a"] }));
    let lines = "{\"user\":\"u\",\"id\":\"b\"}\n{\"user\":\"u\",\"id\":\"c\"}\n";
    Process::spawn(&mut send(&node, &["--file", "-"]), lines).wait().assert_success();

    let delivered = sink.await_confirmed(3);
    assert_eq!(sink.ids(), ["a", "b", "c"]);
    assert_eq!((&delivered[0]["title"], &delivered[0]["data"]["n"]), (&json!("-50%"), &json!(1)));
}

#[test]
fn send_exits_with_2_when_it_is_refused() {
    let deployment = Deployment::embedded().with("admin_keys = ['key']");
    let node = deployment.start();
    let run = |options| Process::run(&mut send(&node, options));
    run(&["--user", "u"]).assert_failure(2, &["401"]);
    run(&["--key", "key", "--user", "u", "--ttl", "soon"]).assert_failure(2, &["400", "ttl"]);
    run(&["--key", "key", "--title", "for nobody"]).assert_failure(2, &["--user"]);
    run(&["--key", "key", "--user", "u"]).assert_success();
}

#[test]
fn send_exits_with_1_when_nothing_answers() {
    let mut sink = Sink::start();
    sink.go_down();
    let mut send = corelane(&["send", "--url", &sink.url(), "--user", "u"]);
    Process::run(&mut send).assert_failure(1, &["no answer"]);
}

#[test]
fn send_names_the_line_of_a_bad_message_in_a_file() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    deployment.write("bad.jsonl", "{\"user\": \"u\"}\r\n\r\n{\"usr\": \"u\"}\r\n");
    let url = format!("http://{}", node.address);
    Process::run(&mut deployment.command(&["send", "--url", &url, "--file", "bad.jsonl"]))
        .assert_failure(2, &["message 1", "`usr`", "(line 3)"]);
}

#[test]
fn send_renders_a_template_with_its_parameters_as_text() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with(TEMPLATE);
    let node = deployment.start();
    let options = ["--user", "u", "--template", "sale", "--param", "name=a=b"];
    Process::run(&mut send(&node, &options)).assert_failure(2, &["400", "code"]);
    Process::run(send(&node, &options).args(["--param", "code=007"])).assert_success();
    let delivered = &sink.await_confirmed(1)[0];
    assert_eq!((&delivered["title"], &delivered["body"]), (&json!("Hi a=b"), &json!("Use 007")));
}

#[test]
fn send_schedules_a_message() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    Process::run(&mut send(&node, &["--user", "later", "--delay", "1h"])).assert_success();
    await_status(&node, "later", "scheduled");
    let options = ["--user", "u", "--send-at", "2999-01-01T00:00:00Z"];
    Process::run(&mut send(&node, &options)).assert_failure(2, &["400", "send_at"]);
}

#[test]
fn send_refuses_options_that_it_would_ignore() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    for options in [
        &["--user", "u", "--dry-run"][..],
        &["--file", "-", "--dry-run"],
        &["--file", "-", "--delay", "1h"],
        &["--user", "u", "--param", "a=b"],
        &["--user", "u", "--title", "t", "--param", "a=b"],
        &["--user", "u", "--users-file", "-"],
    ] {
        Process::run(&mut send(&node, options)).assert_failure(2, &["Usage"]);
    }
}
