//! What a starting node makes of the topics that it finds.

use mongodb::bson::doc;

use crate::sources_faults::await_fault;
use crate::support::{A_USER_OF_EACH_PARTITION, Deployment, PARTITIONS, Sink, message, wait_until};

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn missing_topics_are_made() {
    let deployment = Deployment::clustered();
    let cluster = deployment.cluster();
    cluster.create_topic("normal", PARTITIONS);
    assert_eq!(cluster.partitions_of("bulk"), None);

    let _node = deployment.start();
    for lane in ["critical", "normal", "bulk"] {
        assert_eq!(cluster.partitions_of(lane), Some(PARTITIONS), "{lane}");
    }
    assert!(cluster.partitions_of("dead").is_some());
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_topic_with_another_partition_count_is_refused_before_any_is_made() {
    let deployment = Deployment::clustered();
    let cluster = deployment.cluster();
    cluster.create_topic("bulk", 6);

    deployment.fail_to_start(&[]).assert_failure(1, &[&cluster.topic("bulk"), "6 partitions"]);
    assert_eq!(cluster.partitions_of("critical"), None);
}

/// What arrives ahead of a new record, when one was written before the first start.
fn delivered_when_starting_at(start_at: &str) -> Vec<String> {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink);
    // Both take the same way, so the old one can only arrive first.
    let produce = |deployment: &Deployment, id| {
        deployment.cluster().produce("normal", &["-p", "0"], &[message("u", "normal", id)]);
    };
    deployment.cluster().create_topic("normal", PARTITIONS);
    produce(&deployment, "old");
    deployment.fail_to_start(&[]).assert_failure(1, &["start_at", "earliest", "latest"]);

    let deployment = deployment.with(&format!("kafka.start_at = '{start_at}'"));
    deployment.start().stop();
    // `start_at` counts only once: a later start must not skip what came while the node was down.
    produce(&deployment, "new");
    let _node = deployment.start();
    sink.ids_before("new")
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_first_start_at_earliest_sends_what_the_topics_held() {
    assert_eq!(delivered_when_starting_at("earliest"), ["old"]);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_first_start_at_latest_leaves_what_the_topics_held() {
    assert_eq!(delivered_when_starting_at("latest"), [""; 0]);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn records_that_kafka_deleted_unread_are_reported_and_block_nothing() {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink);
    deployment.start().stop();
    let records = ["gone", "kept"].map(|id| message("u", "normal", id));
    deployment.cluster().produce("normal", &["-p", "0"], &records);
    deployment.cluster().delete_records("normal", 0, 1);

    let node = deployment.start();
    assert_eq!(sink.ids_before("kept"), [""; 0]);
    let is_report =
        |line: &str| line.contains("ERROR unread records") && line.contains("normal [0]");
    wait_until("the loss to be logged", || node.process.stderr().lines().any(is_report));
    await_fault(&node, "records_lost", &deployment.cluster().topic("normal"));
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_lane_topic_that_has_gone_is_not_made_anew() {
    let deployment = Deployment::clustered();
    deployment.start().stop();
    deployment.cluster().delete_topic("bulk");
    deployment
        .fail_to_start(&[])
        .assert_failure(1, &[&deployment.cluster().topic("bulk"), "is gone"]);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_lane_topic_that_was_made_anew_and_has_grown_as_long_stops_the_start() {
    let deployment = Deployment::clustered();
    let (cluster, node) = (deployment.cluster(), deployment.start());
    let produce = |id| {
        let record = message(A_USER_OF_EACH_PARTITION[0], "bulk", id);
        cluster.produce("bulk", &["-p", "0"], &[record]);
    };
    produce("old");
    wait_until("the node to have noted the topic", || {
        cluster.in_collection("notes", async |notes| notes.count_documents(doc! {}).await) > 0
    });
    node.stop();
    deployment.start().stop();

    cluster.delete_topic("bulk");
    cluster.create_topic("bulk", PARTITIONS);
    produce("new");
    deployment.fail_to_start(&[]).assert_failure(1, &[&cluster.topic("bulk"), "made anew"]);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_running_node_reports_a_lane_topic_that_grows_or_goes() {
    let deployment = Deployment::clustered();
    let (cluster, node) = (deployment.cluster(), deployment.start());
    cluster.grow_topic("normal", PARTITIONS + 1);
    cluster.delete_topic("bulk");
    await_fault(&node, "partitions_changed", &cluster.topic("normal"));
    await_fault(&node, "topic_recreated", &cluster.topic("bulk"));
}
