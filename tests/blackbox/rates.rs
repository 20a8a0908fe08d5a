//! A tenant's rate is an upper bound for all shards and nodes together.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{
    A_USER_OF_EACH_PARTITION, Deployment, Link, Node, PARTITIONS, Proxy, Sink, TENANTS, With,
    await_switches, message, one_each, wait_for,
};

const RATE: usize = 200;
/// What a tenant that was idle may send at once.
const BURST: usize = RATE / 2;
/// Enough that twice the rate would show.
const MESSAGES: usize = 2 * RATE;

fn throttled(deployment: Deployment, sink: &Sink) -> Deployment {
    deployment.sending_to(sink).with(TENANTS).with(&format!("tenants.ads.rate = {RATE}"))
}

#[track_caller]
fn assert_rate_holds(node: &Node, sink: &Sink, round: &str, midway: impl FnOnce()) {
    assert_eq!(excess(node, sink, round, midway), None);
}

/// Sends messages of `ads` in both lanes that count, and calls `midway` once some have arrived.
/// Returns the first sign that they came too fast.
fn excess(node: &Node, sink: &Sink, round: &str, midway: impl FnOnce()) -> Option<String> {
    let messages = [one_each(MESSAGES / 2, "normal"), one_each(MESSAGES / 2, "bulk")].concat();
    let start = Instant::now();
    node.submit(&messages.with(json!({ "tenant": "ads", "id": round })));
    sink.await_arrivals(MESSAGES / 4, |sent| sent["id"] == round);
    midway();
    let arrivals = sink.await_arrivals(MESSAGES, |sent| sent["id"] == round);
    assert_eq!(arrivals.len(), MESSAGES);
    arrivals[BURST..].iter().enumerate().find_map(|(beyond_burst, arrival)| {
        let (took, count) = (arrival.at - start, BURST + beyond_burst + 1);
        let least = Duration::from_secs_f64(beyond_burst as f64 / RATE as f64);
        (took < least).then(|| format!("{round}: {count} messages in {took:?}"))
    })
}

#[test]
fn shards_share_the_rate_and_critical_is_not_counted() {
    let sink = Sink::start();
    let deployment = throttled(Deployment::embedded(), &sink).with("shards = 4");
    let deployment = deployment.with("tenants.shop.rate = 1");
    let node = deployment.start();
    assert_rate_holds(&node, &sink, "four shards", || ());

    // If these were counted, they would take five minutes.
    node.submit(&one_each(300, "critical").with(json!({ "tenant": "shop" })));
    node.await_ended("critical", "delivered", 300);
}

/// One test, since a second node takes seconds to join.
#[test]
#[ignore = "needs the local stack: use tests/run"]
fn two_nodes_share_the_rate_with_or_without_redis_and_obey_each_others_switches() {
    let sink = Sink::start();
    let deployment = throttled(Deployment::clustered(), &sink);
    let redis = Proxy::start(deployment.cluster().redis_address(), Link::Down);
    let deployment = deployment.with(&format!("redis.url = 'redis://{}'", redis.address));
    let [first, second] = &deployment.start_two();
    let fallbacks = || [first, second].map(|node| node.metrics().count("lease_fallbacks_total"));

    assert_rate_holds(first, &sink, "down at the start", || ());
    assert!(!fallbacks().contains(&0), "{:?}", fallbacks());

    redis.set(Link::Up);
    let mut rounds = (0..).map(|number| format!("up {number}"));
    // While one node is back on Redis and the other is not, the first may lease the whole rate.
    let excess = wait_for("a round that is leased from Redis alone", || {
        let before = fallbacks();
        let excess = excess(second, &sink, &rounds.next().unwrap(), || ());
        (fallbacks() == before).then_some(excess)
    });
    assert_eq!(excess, None);
    assert!(redis.has_relayed(&deployment.cluster().name), "no key had the prefix");

    let before = fallbacks();
    assert_rate_holds(first, &sink, "cut", || redis.set(Link::Silent));
    assert_ne!(fallbacks(), before);

    assert_switches_reach_both(first, second, &sink);
}

fn assert_switches_reach_both(first: &Node, second: &Node, sink: &Sink) {
    first.set_limits("shop", json!({ "paused": true }));
    await_switches(&[second, first]);
    let limits = second.as_admin("GET", "/v1/tenants/shop/limits").send().assert_json(200);
    assert_eq!(limits["paused"], true);
    for campaign in ["kept", "withdrawn"] {
        let messages = A_USER_OF_EACH_PARTITION.map(|user| message(user, "normal", campaign));
        first.submit(&messages.to_vec().with(json!({ "tenant": "shop", "campaign": campaign })));
    }
    for user in A_USER_OF_EACH_PARTITION {
        first.await_reason(user, "withdrawn", "paused");
        second.await_reason(user, "withdrawn", "paused");
    }

    second.recall(json!({ "campaign": "withdrawn" }));
    await_switches(&[first, second]);
    second.set_limits("shop", json!({ "paused": false }));
    for node in [first, second] {
        node.await_funnel(
            "?tenant=shop",
            json!({ "delivered": PARTITIONS, "recalled": PARTITIONS }),
        );
    }
    assert_eq!(sink.arrivals(|sent| sent["id"] == "withdrawn").len(), 0);
}
