//! Partitions move between the nodes of a cluster.

use crate::support::{CAP_CONFIG, Deployment, Node, PARTITIONS, Sink, Traffic, wait_until};

/// Keeps messages coming through `intake` for as long as it waits.
fn load_until(what: &str, intake: &Node, traffic: &mut Traffic, mut is_so: impl FnMut() -> bool) {
    wait_until(what, || {
        // Shoppers keep appearing, so that some reach their cap on either side of a move.
        let shoppers = format!("shopper-{}", traffic.total_owed() / 150);
        let mut messages = traffic.round(&shoppers, 8, "bulk");
        messages.extend(traffic.round("reader", 12, "normal"));
        messages.extend(traffic.round("buyer", 4, "critical"));
        intake.submit(&messages);
        is_so()
    });
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_node_joins_and_one_leaves_under_load_with_nothing_lost_or_repeated() {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink).with(CAP_CONFIG);
    let mut traffic = Traffic::default();
    let serves = |node: &Node, partitions| {
        let metrics = node.metrics();
        metrics.count("partitions") == partitions && metrics.ended("normal", "delivered") >= 50
    };
    let first = deployment.start();
    load_until("the first node to deliver", &first, &mut traffic, || serves(&first, PARTITIONS));

    let second = std::thread::scope(|scope| {
        let joining = scope.spawn(|| deployment.start());
        load_until("the second node to start", &first, &mut traffic, || joining.is_finished());
        joining.join().unwrap()
    });
    load_until("the nodes to share the partitions", &first, &mut traffic, || {
        serves(&first, PARTITIONS / 2) && serves(&second, PARTITIONS / 2)
    });

    std::thread::scope(|scope| {
        scope.spawn(|| first.stop());
        load_until("the second to take over", &second, &mut traffic, || {
            serves(&second, PARTITIONS)
        });
    });
    assert_eq!(traffic.audit(second, &sink), 0, "repeats");
}
