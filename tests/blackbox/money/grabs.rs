//! The advisory step before an open.

use std::time::{Duration, Instant};

use super::guest;
use crate::support::{Deployment, Envelope, Node, in_parallel, on_both_stacks, terms, watch};

on_both_stacks!(grabs_filter_a_crowd_and_cost_nothing_once_it_is_sold_out);

const SHARDS: usize = 2;
/// So many connections reach every shard.
const CROWD: usize = 64;
/// Twice the time after which an allowance is renewed.
const TWO_RENEWALS: Duration = Duration::from_millis(500);

fn grabs_filter_a_crowd_and_cost_nothing_once_it_is_sold_out(deployment: Deployment) {
    let node = deployment.start();
    let envelope = node.fund_and_send(terms("ann", "gift", 300, 3));
    assert_unknown_envelopes_leave_no_counters(&node, &envelope);

    let results = in_parallel(300, |number| node.grab(&envelope, &guest(number)));
    assert!(results.iter().any(|result| result == "busy"), "{results:?}");
    assert!(node.metrics().count("grab_renewals_total") > 0);
    assert_eq!(node.details(&envelope)["claimed"], 0, "a grab reserves nothing");
    for user in ["bob", "cat", "dan"] {
        claim_through_a_crowd(&node, &envelope, user);
    }
    assert_eq!(crowds_results(&node, &envelope), ["sold_out"]);
    assert_sold_out_grabs_are_free(&node, &envelope);
}

/// The different results that a crowd of grabbers gets.
pub fn crowds_results(node: &Node, envelope: &Envelope) -> Vec<String> {
    let mut results = in_parallel(CROWD, |number| node.grab(envelope, &guest(number)));
    results.sort_unstable();
    results.dedup();
    results
}

/// The crowd grabs before each of the user's tries, and never opens.
#[track_caller]
pub fn claim_through_a_crowd(node: &Node, envelope: &Envelope, user: &str) {
    let grab_behind_the_crowd = || {
        let results = crowds_results(node, envelope);
        assert!(results.iter().all(|it| it == "granted" || it == "busy"), "{results:?}");
        node.grab(envelope, user)
    };
    let result = watch(&format!("{user}'s turn"), grab_behind_the_crowd, |it| it != "busy");
    assert_eq!(result, "granted");
    node.claim(envelope, user);
}

/// Every shard must have heard of the sell-out.
#[track_caller]
pub fn assert_sold_out_grabs_are_free(node: &Node, envelope: &Envelope) {
    let answers = r#"grabs_total{result="sold_out"}"#;
    // A credit may cause a lookup of its own.
    node.settled_books("");
    let (before, start, mut grabs) = (node.metrics(), Instant::now(), 0);
    while grabs == 0 || start.elapsed() < TWO_RENEWALS {
        assert_eq!(crowds_results(node, envelope), ["sold_out"]);
        grabs += CROWD;
    }
    let after = node.metrics();
    assert_eq!(after.count(answers), before.count(answers) + grabs);
    for cost in ["grab_renewals_total", "ledger_lookups_total"] {
        assert_eq!(after.count(cost), before.count(cost), "{cost}");
    }
}

fn assert_unknown_envelopes_leave_no_counters(node: &Node, real: &Envelope) {
    let mistyped = (0..real.name.len()).map(|position| {
        let mut name = real.name.clone();
        let letter = if &name[position..=position] == "A" { "B" } else { "A" };
        name.replace_range(position..=position, letter);
        name
    });
    let malformed =
        ["x".into(), real.name[1..].into(), format!("{}A", real.name), "%FF".repeat(46)];
    let unknown = Vec::from_iter(mistyped.chain(malformed));
    in_parallel(unknown.len(), |index| {
        let envelope = Envelope { name: unknown[index].clone(), ..real.clone() };
        node.grab_call(&envelope, "bob").send().assert_problem(404);
        node.open_call(&envelope, "bob").send().assert_problem(404);
        node.details_call(&envelope, "").send().assert_problem(404);
    });

    // Once the gauge shows this counter, it would show the others.
    assert_eq!(node.grab(real, "first"), "granted");
    let counters = watch("a counter", || node.metrics().count("grab_counters"), |&it| it > 0);
    assert!(counters <= SHARDS, "{counters} counters");
}
