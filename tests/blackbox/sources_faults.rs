//! What happens to a source's topic behind the node's back is reported, and costs no new record.

use rustix::process::Signal;

use crate::sources::{EVENTS, await_titles, reading, team_with, write};
use crate::support::{Deployment, Node, Sink, wait_until};

/// Waits for both the count and the error in the log.
#[track_caller]
pub fn await_fault(node: &Node, kind: &str, topic: &str) {
    let is_report = |line: &str| ["ERROR", kind, topic].iter().all(|words| line.contains(words));
    wait_until(&format!("{kind} to be reported"), || {
        faults(node, kind, topic) > 0 && node.process.stderr().lines().any(is_report)
    });
}

fn faults(node: &Node, kind: &str, topic: &str) -> usize {
    node.metrics().count(&format!(r#"kafka_faults_total{{kind="{kind}",topic="{topic}"}}"#))
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn records_lost_to_retention_are_reported_and_those_that_were_copied_are_not() {
    let (team, sink) = (team_with(1), Sink::start());
    let (deployment, topic) = (reading(Deployment::embedded(), &team, &sink), team.topic(EVENTS));
    deployment.start().stop();
    write(&team, 0, &["lost", "lost", "kept"]);
    team.delete_records(EVENTS, 0, 2);

    let node = deployment.start();
    assert_eq!(await_titles(&sink, 1), ["kept"]);
    await_fault(&node, "records_lost", &topic);
    assert!(node.process.stderr().contains("offsets 0 to 1 of partition 0"));
    node.stop();

    team.delete_records(EVENTS, 0, 3);
    write(&team, 0, &["next"]);
    let node = deployment.start();
    assert_eq!(await_titles(&sink, 2), ["kept", "next"]);
    assert_eq!(["records_lost", "topic_recreated"].map(|kind| faults(&node, kind, &topic)), [0, 0]);

    node.process.signal(Signal::STOP);
    // This may still answer a fetch that was under way.
    write(&team, 0, &["maybe"]);
    write(&team, 0, &["lost", "last"]);
    team.delete_records(EVENTS, 0, 6);
    node.process.signal(Signal::CONT);
    sink.await_arrivals(1, |message| message["title"] == "last");
    await_fault(&node, "records_lost", &topic);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_topic_that_is_made_anew_is_reported_and_read_from_its_start() {
    let (team, sink) = (team_with(1), Sink::start());
    let (deployment, topic) = (reading(Deployment::embedded(), &team, &sink), team.topic(EVENTS));
    let recreate = |titles| {
        team.delete_topic(EVENTS);
        team.create_topic(EVENTS, 1);
        write(&team, 0, titles);
    };
    let node = deployment.start();
    write(&team, 0, &["same"]);
    await_titles(&sink, 1);
    node.stop();

    // It is longer than the old one, so its offsets alone give nothing away.
    recreate(&["same", "longer"]);
    let node = deployment.start();
    assert_eq!(await_titles(&sink, 3), ["same", "same", "longer"]);
    await_fault(&node, "topic_recreated", &topic);

    recreate(&["shorter"]);
    assert_eq!(await_titles(&sink, 4), ["same", "same", "longer", "shorter"]);
    assert!(faults(&node, "topic_recreated", &topic) > 1);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn partitions_that_appear_later_are_reported_and_read_from_their_start() {
    let (team, sink) = (team_with(1), Sink::start());
    let deployment =
        reading(Deployment::embedded(), &team, &sink).with("sources.orders.start_at = 'latest'");
    deployment.start().stop();
    team.grow_topic(EVENTS, 2);
    write(&team, 1, &["while down"]);

    let node = deployment.start();
    await_titles(&sink, 1);
    await_fault(&node, "partitions_changed", &team.topic(EVENTS));
    team.grow_topic(EVENTS, 3);
    write(&team, 2, &["while up"]);
    assert_eq!(await_titles(&sink, 2), ["while down", "while up"]);
    assert_eq!(faults(&node, "partitions_changed", &team.topic(EVENTS)), 2);
}
