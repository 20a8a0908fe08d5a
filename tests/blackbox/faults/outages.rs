//! A node outlasts an outage of either server, and goes on with what does not need it.

use serde_json::json;

use crate::support::{CAP_CONFIG, Deployment, Link, Sink, Traffic, With, message, wait_until};

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn without_mongodb_uncapped_sends_go_on_to_their_bound_and_capped_ones_wait() {
    let (sink, bound) = (Sink::start(), 2048);
    let deployment =
        Deployment::clustered().sending_to(&sink).with(CAP_CONFIG).with("partitions = 2");
    let (deployment, mongodb) = deployment.with_mongodb_proxy();
    let (node, mut traffic) = (deployment.start(), Traffic::default());
    mongodb.set(Link::Down);

    node.submit(&traffic.round("shopper", 50, "bulk"));
    // It is due after any lease from before the outage has run out.
    node.submit(&[traffic.next("buyer", "critical").with(json!({"delay": "6s"}))]);
    node.submit(&traffic.round("reader", 3 * bound, "normal"));
    sink.await_arrivals(1, |sent| sent["lane"] == "critical");
    sink.await_arrivals(2 * bound, |sent| sent["lane"] == "normal");
    node.submit(&[traffic.next("buyer", "critical")]);
    sink.await_arrivals(2, |sent| sent["lane"] == "critical");
    assert_eq!(sink.ids().len(), 2 + 2 * bound, "the bound for each partition, and nothing capped");

    mongodb.set(Link::Up);
    assert_eq!(traffic.audit(node, &sink), 0, "repeats");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn without_kafka_intake_is_refused_and_what_is_scheduled_still_goes_out() {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink).with(CAP_CONFIG);
    let (deployment, kafka) = deployment.with_kafka_proxy();
    let node = deployment.start();
    // Both are due once the node has lost its session, and the second waits in the store.
    let scheduled = [("critical", "12s"), ("bulk", "16s")]
        .map(|(lane, delay)| message("ann", lane, lane).with(json!({"delay": delay})));
    node.submit(&scheduled);
    node.await_status("ann", "bulk", "scheduled");
    node.await_status("ann", "critical", "scheduled");
    kafka.set(Link::Down);

    node.post(message("bob", "critical", "refused")).send().assert_problem(503);
    wait_until("the node to leave its group", || node.get("/readyz").send().status == 503);
    sink.await_confirmed(2);
    node.await_status("ann", "bulk", "delivered");

    kafka.set(Link::Up);
    wait_until("the node to be back", || node.get("/readyz").send().status == 200);
    node.submit(&[message("ann", "critical", "after")]);
    assert_eq!(sink.ids_before("after"), ["critical", "bulk"]);
    node.deposit("ann", "in", 5);
    kafka.set(Link::Silent);
    node.stop();
}
