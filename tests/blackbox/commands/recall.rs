//! `corelane recall`.

use serde_json::json;

use super::{await_status, client};
use crate::support::{Deployment, Process, Sink, message, text};

#[test]
fn recall_stops_a_campaign_that_waits() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    node.submit(&[json!({ "user": "u", "campaign": "spring", "delay": "1h" })]);
    await_status(&node, "u", "scheduled");
    let mut recall = client(&deployment, &node, "recall --campaign spring");
    assert!(Process::run(&mut recall).assert_success().starts_with("Recalled campaign spring."));
    await_status(&node, "u", "recalled");
}

#[test]
fn recall_retracts_a_message_that_was_delivered() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    node.submit(&[message("u", "normal", "a")]);
    await_status(&node, "u", "delivered");
    Process::run(&mut client(&deployment, &node, "recall --user u --id a --retract"))
        .assert_success();
    let retraction = &sink.await_confirmed(2)[1];
    assert_eq!((&retraction["type"], &retraction["id"]), (&json!("retraction"), &json!("a")));
}

#[test]
fn recall_exits_with_2_when_it_is_unclear_or_not_allowed() {
    let deployment = Deployment::embedded().with("[tenants.shop]\nkeys = ['key']");
    let node = deployment.start();
    let run = |line| Process::run(&mut client(&deployment, &node, line));
    for line in ["recall", "recall --user u", "recall --id a", "recall --campaign c --id a"] {
        run(line).assert_failure(2, &["Usage"]);
    }
    run("recall --campaign c --key key --tenant bank").assert_failure(2, &["403"]);
}

#[test]
fn a_user_and_an_id_may_be_negative_numbers() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let run = |line| Process::run(&mut client(&deployment, &node, line)).assert_success();
    run("send --user -100123 --id -7 --delay 1h");
    await_status(&node, "-100123", "scheduled");
    run("recall --user -100123 --id -7");
    await_status(&node, "-100123", "recalled");
    for line in ["trace -100123", "trace --user -100123 --id -7"] {
        assert!(run(line).starts_with("-7: recalled"), "{line}");
    }
}

#[test]
fn a_corrected_campaign_with_the_same_id_reaches_those_who_never_had_it() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    let run = |line: &str| Process::run(&mut client(&deployment, &node, line)).assert_success();
    let send = |rest| run(&format!("send --users-file users.csv --id sale {rest}"));
    deployment.write("users.csv", "user\nann\n");
    send("--campaign spring --title Wrong");
    await_status(&node, "ann", "delivered");
    deployment.write("users.csv", "user\nann\nbob\ncy\n");
    send("--campaign spring --title Wrong --delay 1h");
    assert!(run("campaign status spring").starts_with("spring: scheduled"));

    run("recall --campaign spring");
    send("--campaign spring-2 --title Right");
    node.await_funnel("?campaign=spring-2", json!({ "delivered": 2, "duplicate": 1 }));
    let had =
        |sent: &serde_json::Value| format!("{} {}", text(&sent["user"]), text(&sent["title"]));
    let mut all = Vec::from_iter(sink.await_confirmed(3).iter().map(had));
    all.sort();
    assert_eq!(all, ["ann Wrong", "bob Right", "cy Right"]);
}
