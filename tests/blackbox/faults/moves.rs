//! Partitions move at awkward moments.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    A_USER_OF_EACH_PARTITION, CAP_CONFIG, Deployment, Link, Node, PARTITIONS, Reply, Sink, Traffic,
    assert_fields, list, message, terms, wait_until,
};

fn await_sharing(nodes: [&Node; 2]) {
    let has_half = |node: &&Node| node.partitions().len() == PARTITIONS / 2;
    wait_until("the nodes to share the partitions", || nodes.iter().all(has_half));
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_deposed_owner_sends_nothing_that_it_held_and_gives_no_share_twice() {
    const SHARED_SLOTS: usize = 26;
    let sink = Sink::start();
    sink.reply_with(|_, _| Reply::OkOnRelease);
    let deployment = Deployment::clustered().sending_to(&sink).with(CAP_CONFIG);
    let (zombie, mut traffic) = (deployment.start(), Traffic::default());
    let envelope = zombie.fund_and_send(terms("ann", "gift", 100, 1));
    for lane in ["normal", "bulk", "bulk", "bulk", "bulk"] {
        zombie.submit(&traffic.round(lane, 100, lane));
    }
    wait_until("all slots to be taken", || sink.in_flight() == SHARED_SLOTS);
    zombie.await_metric("held_messages", 500);
    zombie.process.signal(Signal::STOP);
    sink.release();

    let heir = deployment.start();
    wait_until("the heir to serve all", || heir.partitions().len() == PARTITIONS);
    assert_eq!(heir.claim(&envelope, "bob"), 100);
    sink.await_confirmed(traffic.total_owed() + SHARED_SLOTS);
    heir.await_idle();
    // It finds this waiting as it wakes, with the share still unclaimed in its memory.
    let late_open = zombie.open_call(&envelope, "cat");
    let reply = std::thread::scope(|scope| {
        let opening = scope.spawn(|| late_open.send());
        zombie.process.signal(Signal::CONT);
        opening.join().unwrap()
    });
    assert!(reply.is_transient() || reply.body.contains("sold_out"), "{reply:?}");

    await_sharing([&zombie, &heir]);
    assert_eq!(zombie.claims(&envelope), [("bob".into(), 100)]);
    assert_fields(&zombie.settled_books(""), json!({"deposits": 100, "balances": 100}));
    zombie.stop();
    assert_eq!(traffic.audit(heir, &sink), SHARED_SLOTS, "only what was in flight is repeated");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn held_back_partitions_that_move_away_and_return_resume_where_the_journal_says() {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink);
    let (first, mut traffic) = (deployment.start(), Traffic::default());
    // More than a shard reads ahead, at a rate that leaves most of it in the log.
    first.set_limits("default", json!({"rate": 50}));
    (0..30).for_each(|_| first.submit(&traffic.round("reader", 300, "normal")));
    sink.await_confirmed(1);

    let second = deployment.start();
    await_sharing([&first, &second]);
    wait_until("the nodes to find each other", || {
        second.cluster()["unserved_partitions"] == json!([])
    });
    let cluster = second.cluster();
    assert_eq!(list(&cluster["nodes"]).len(), 2);
    assert_eq!(cluster["nodes"][1]["address"], first.address.to_string());
    wait_until("the second to deliver", || second.metrics().ended("normal", "delivered") > 0);
    let delivered =
        [&first, &second].map(|node| node.metrics().ended("normal", "delivered") as u64);
    wait_until("the first to know of the second", || list(&first.cluster()["nodes"]).len() == 2);
    assert!(first.cluster()["lanes"][1]["delivered"].as_u64() >= Some(delivered.iter().sum()));
    second.stop();

    first.set_limits("default", json!({"rate": null}));
    assert_eq!(traffic.audit(first, &sink), 0, "repeats");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_node_that_joins_during_a_commit_waits_for_it_and_every_partition_drains() {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink).with(CAP_CONFIG);
    let direct = deployment.config();
    let (deployment, mongodb) = deployment.with_mongodb_proxy();
    let (first, mut traffic) = (deployment.start(), Traffic::default());
    mongodb.set(Link::Silent);
    first.submit(&traffic.round("reader", 80, "normal"));
    first.submit(&traffic.round("shopper", 80, "bulk"));
    sink.await_confirmed(80);

    let deployment = deployment.with(&direct);
    let second = deployment.start();
    assert_eq!(second.partitions(), [0_usize; 0]);
    second.submit(&traffic.round("reader", 80, "normal"));
    mongodb.set(Link::Up);
    await_sharing([&first, &second]);
    first.stop();
    assert_eq!(traffic.audit(second, &sink), 0, "repeats");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_bulk_request_that_hangs_in_a_handover_holds_up_no_critical_message() {
    let sink = Sink::start();
    sink.reply_with(|_, sent| if sent["lane"] == "bulk" { Reply::OkOnRelease } else { Reply::Ok });
    let deployment = Deployment::clustered().sending_to(&sink).with_channel("timeout = '2m'");
    let (leaving, staying) = (deployment.start(), deployment.start());
    await_sharing([&leaving, &staying]);
    let round = |lane| A_USER_OF_EACH_PARTITION.map(|user| message(user, lane, lane));
    staying.submit(&round("bulk"));
    wait_until("bulk to hang", || sink.in_flight() == PARTITIONS);
    leaving.process.signal(Signal::TERM);
    wait_until("the stop to begin", || leaving.get("/readyz").send().status == 503);

    staying.submit(&round("critical"));
    sink.await_confirmed(PARTITIONS);
    sink.release();
    leaving.process.wait().assert_success();
    wait_until("the other to serve all", || staying.partitions().len() == PARTITIONS);
    staying.await_idle();
    assert_eq!(sink.requests().len(), 2 * PARTITIONS);
}
