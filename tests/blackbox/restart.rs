//! What was accepted, who was capped and which ids were seen all outlive the process.

use serde_json::Value;

use crate::support::{
    CAP, CAP_CONFIG, Deployment, Node, Reply, Sink, Traffic, on_both_stacks, wait_until,
};

on_both_stacks!(
    sigkill_in_mid_flood_loses_nothing,
    sigkill_and_another_shard_count_lose_nothing,
    sigterm_finishes_what_is_in_flight_and_repeats_nothing,
    ids_and_caps_outlive_a_stop,
    ids_and_caps_outlive_compaction_and_sigkill,
);

/// Fewer than a flood is owed, so that it always stalls half-way.
const ANSWERS_BEFORE_STALL: usize = 700;
const BUSY_USERS_MESSAGES: usize = 600;
/// The busy user stalls here at the latest, however far ahead of the others, so the rest are parked.
const BUSY_USERS_STALLING_ID: &str = "50";

fn flood(traffic: &mut Traffic) -> Vec<Value> {
    let mut messages: Vec<_> =
        (0..BUSY_USERS_MESSAGES).map(|_| traffic.next("busy", "normal")).collect();
    // Shoppers get from one to five offers, so some stay under the cap and some pass it.
    for round in 0..5 {
        messages.extend(traffic.round("shopper", 500 - 100 * round, "bulk"));
        messages.extend(traffic.round("buyer", 20, "critical"));
        messages.extend(traffic.round("reader", 40, "normal"));
    }
    messages
}

/// Returns a node with requests in flight, a backlog, and messages parked in the store.
fn stall_in_mid_flood(deployment: &Deployment, sink: &Sink, stall: Reply) -> (Node, Traffic) {
    sink.reply_with(move |before, message| {
        let stalls = before >= ANSWERS_BEFORE_STALL || message["id"] == BUSY_USERS_STALLING_ID;
        if stalls { stall } else { Reply::Ok }
    });
    let (node, mut traffic) = (deployment.start(), Traffic::default());
    node.submit(&flood(&mut traffic));
    wait_until("the sink to stall", || sink.requests().len() > ANSWERS_BEFORE_STALL);
    wait_until("messages to be parked", || node.metrics().count("parcels") > 0);
    (node, traffic)
}

fn kill_and_restart(deployment: Deployment, options: &[&str]) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(CAP_CONFIG);
    let (node, mut traffic) = stall_in_mid_flood(&deployment, &sink, Reply::Never);
    node.kill();

    sink.reply_with(|_, _| Reply::Ok);
    let node = Node::start(&mut deployment.serve(options));
    node.submit(&traffic.round("shopper", 500, "bulk"));
    node.submit(&[traffic.next("busy", "normal")]);
    let repeats = traffic.audit(node, &sink);
    assert!(repeats > 0, "the unanswered requests must have been made again");
}

fn sigkill_in_mid_flood_loses_nothing(deployment: Deployment) {
    kill_and_restart(deployment, &[]);
}

fn sigkill_and_another_shard_count_lose_nothing(deployment: Deployment) {
    kill_and_restart(deployment, &["--shards", "3"]);
}

fn sigterm_finishes_what_is_in_flight_and_repeats_nothing(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(CAP_CONFIG);
    let (node, traffic) = stall_in_mid_flood(&deployment, &sink, Reply::OkOnRelease);
    node.begin_to_stop();
    node.post(r#"{"user": "too late"}"#).send().assert_problem(503);
    sink.release();
    node.process.wait().assert_success();
    assert!(sink.ids().len() < traffic.total_owed(), "the backlog must wait for the next start");

    assert_eq!(traffic.audit(deployment.start(), &sink), 0, "repeats");
}

/// Fills the caps of so many users, and restarts. Then all that came before must count as a
/// duplicate, and anything new as capped. Returns the number of repeats at the sink.
fn fill_caps_and_restart(
    deployment: Deployment,
    users: usize,
    end: impl FnOnce(Node, &Deployment),
) -> usize {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(CAP_CONFIG).with_channel("batch = 100");
    let (node, mut traffic) = (deployment.start(), Traffic::default());
    let messages: Vec<_> = (0..CAP).flat_map(|_| traffic.round("user", users, "bulk")).collect();
    node.submit(&messages);
    node.await_ended("bulk", "delivered", messages.len());
    end(node, &deployment);

    let node = deployment.start();
    node.submit(&messages);
    node.submit(&traffic.round("user", users, "bulk"));
    node.await_ended("bulk", "duplicate", messages.len());
    node.await_ended("bulk", "capped", users);
    traffic.audit(node, &sink)
}

fn ids_and_caps_outlive_a_stop(deployment: Deployment) {
    assert_eq!(fill_caps_and_restart(deployment, 50, |node, _| _ = node.stop()), 0, "repeats");
}

/// Each partition journals about twice the 512 KiB at which a snapshot starts.
fn ids_and_caps_outlive_compaction_and_sigkill(deployment: Deployment) {
    fill_caps_and_restart(deployment.with("partitions = 2"), 10_000, |node, deployment| {
        node.await_idle();
        if let Some(cluster) = &deployment.cluster {
            wait_until("both journals to be compacted", || cluster.compacted_partitions() == 2);
        }
        node.kill();
    });
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_slow_exit_does_not_crash_the_threads_that_still_run() {
    let deployment = Deployment::clustered();
    // A library's destructor runs after the exit handlers.
    let source = "#include <unistd.h>\n__attribute__((destructor)) void linger(void) { sleep(3); }";
    let (source, library) =
        (deployment.write("slow.c", source), deployment.folder().join("slow.so"));
    let mut compile = std::process::Command::new("cc");
    assert!(compile.arg("-shared").arg("-o").args([&library, &source]).status().unwrap().success());
    Node::start(deployment.serve(&[]).env("LD_PRELOAD", library)).stop();
}
