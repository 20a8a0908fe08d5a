//! The ledger forgets nothing, however much comes after it.

use mongodb::bson::doc;
use serde_json::{Value, json};

use crate::support::{
    Call, Deployment, Node, Sink, With, assert_fields, in_parallel, message, on_both_stacks, terms,
    wait_until, watch,
};

on_both_stacks!(
    ids_claims_and_statements_outlive_checkpoints_and_a_restart,
    the_traces_retention_and_the_journals_compaction_leave_the_ledger_whole,
);

/// Their names alone are more than the 512 KiB after which a partition makes a checkpoint.
const CLAIMERS: usize = 2400;

fn claimer(number: usize) -> String {
    format!("{number:0256}")
}

/// Calls that must get the same reply for good.
fn early_calls(node: &Node) -> Vec<Call> {
    let (small, private) = (terms("ann", "small", 30, 1), terms("ann", "private", 20, 2));
    let private = private.with(json!({ "members": ["bob", "cat"] }));
    node.deposit("ann", "in", 100);
    let (sold_out, half_open) = (node.send_envelope(&small), node.send_envelope(&private));
    vec![
        node.deposit_call("ann", "in", 100),
        node.deposit_call("ann", "in", 101),
        node.withdrawal_call("ann", "out", 10),
        node.withdrawal_call("ann", "out", 11),
        node.send_call(&small),
        node.send_call(&private),
        node.send_call(&small.with(json!({ "amount": 31 }))),
        node.open_call(&sold_out, "bob"),
        node.open_call(&sold_out, "cat"),
        node.grab_call(&sold_out, "cat"),
        node.details_call(&sold_out, ""),
        node.open_call(&half_open, "bob"),
        node.open_call(&half_open, "dan"),
        node.grab_call(&half_open, "dan"),
        node.details_call(&half_open, ""),
        node.account_call("ann", ""),
        node.account_call("ann", "/statement"),
    ]
}

fn early_replies(node: &Node) -> Vec<(u16, String)> {
    let replies = early_calls(node).into_iter().map(Call::send);
    replies.map(|reply| (reply.status, reply.body)).collect()
}

fn ids_claims_and_statements_outlive_checkpoints_and_a_restart(deployment: Deployment) {
    let deployment = deployment.with("partitions = 1\nshards = 1");
    let node = deployment.start();
    let replies = early_replies(&node);
    let refusals = replies.iter().map(|reply| reply.0).filter(|&status| status >= 400);
    assert_eq!(Vec::from_iter(refusals), [409, 409, 409, 403, 403]);

    let large = node.fund_and_send(terms("eve", "large", 1_000_000, CLAIMERS + 1));
    let shares = in_parallel(CLAIMERS, |number| {
        if number % 100 == 0 {
            node.deposit("saver", &number.to_string(), 1);
        }
        node.claim(&large, &claimer(number))
    });
    if let Some(cluster) = &deployment.cluster {
        wait_until("a checkpoint", || {
            cluster
                .in_collection("ledger_rows", async |rows| rows.find_one(doc! {}).await)
                .is_some()
        });
    }
    let (details, statement) = (node.details(&large), node.statement("saver", 1000));
    assert_eq!(statement.len(), CLAIMERS / 100);
    let assert_all_is_remembered = |node: &Node| {
        assert_eq!(early_replies(node), replies);
        assert_eq!(node.statement("saver", 5), statement);
        for number in (0..CLAIMERS).step_by(100) {
            node.deposit_call("saver", &number.to_string(), 2).send().assert_problem(409);
            assert_eq!(node.claim(&large, &claimer(number)), shares[number]);
            node.await_balance(&claimer(number), shares[number]);
        }
        assert!(node.metrics().count("ledger_lookups_total") > 0, "it all came from memory");
    };
    assert_all_is_remembered(&node);
    node.stop();

    let node = deployment.start();
    assert_all_is_remembered(&node);
    assert_eq!(node.details(&large), details);
    assert_eq!(details["remaining"], node.claim(&large, "last"));
    assert_all_is_remembered(&node);
    let sold_out = node.details(&large);
    let page = node.details_call(&large, "?offset=1000&limit=1200").send().assert_json(200);
    assert_eq!(page["claims"], Value::from(&sold_out["claims"].as_array().unwrap()[1000..2200]));
    let deposits = 100 + 1_000_000 + statement.len();
    assert_fields(&node.settled_books(""), json!({ "deposits": deposits, "withdrawals": 10 }));
}

fn the_traces_retention_and_the_journals_compaction_leave_the_ledger_whole(deployment: Deployment) {
    let sink = Sink::start();
    let deployment =
        deployment.sending_to(&sink).with("partitions = 1\nshards = 1\ntrace.retention = '1s'");
    let node = deployment.start();
    let replies = early_replies(&node);
    let books = node.settled_books("");

    // The trace of these repeats takes the journal past the size at which it is compacted.
    let long_id = "x".repeat(256);
    node.submit(&vec![message("ann", "normal", &long_id); 3000]);
    node.await_ended("normal", "duplicate", 2999);
    node.await_trace("ann", &long_id, "be forgotten", |traced| traced.0.is_null());
    if let Some(cluster) = &deployment.cluster {
        wait_until("the journal to be compacted", || cluster.compacted_partitions() == 1);
        let blocks =
            || cluster.in_collection("trace", async |trace| trace.count_documents(doc! {}).await);
        watch("the trace to be deleted", blocks, |&count| count == 0);
    }
    node.stop();

    let node = deployment.start();
    assert_eq!(early_replies(&node), replies);
    let figures = |books: &Value| ["deposits", "balances", "envelopes"].map(|it| books[it].clone());
    assert_eq!(figures(&node.books("")), figures(&books));
}
