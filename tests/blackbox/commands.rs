//! `corelane check` and `corelane send`, with their exit codes.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Deployment, Ended, Node, Process, Sink, corelane};

fn check(config: &str) -> Ended {
    let deployment = Deployment::embedded();
    deployment.write("checked.toml", config);
    Process::run(&mut deployment.command(&["check", "--config", "checked.toml"]))
}

#[test]
fn check_passes_a_good_config() {
    let printed = check("[channels.log]\nkind = 'stdout'\n").assert_success();
    assert!(printed.contains("checked.toml is valid"), "{printed}");
}

#[test]
fn check_names_the_line_and_the_key_of_an_error() {
    check("shards = 1\npartitons = 4\n").assert_failure(2, &["line 2", "partitons"]);
    check("[channels.hook]\nkind = 'webhook'\nurl = 'nowhere'\n")
        .assert_failure(2, &["line 3", "channels.hook.url"]);
    check("shards = 1\n\n[kafka\n").assert_failure(2, &["line 3"]);
}

#[test]
fn check_refuses_a_missing_file() {
    let mut check = corelane(&["check", "--config", "missing.toml"]);
    Process::run(&mut check).assert_failure(2, &["missing.toml"]);
}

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
