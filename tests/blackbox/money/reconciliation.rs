//! The books are recomputed from what is stored.

use std::time::SystemTime;

use mongodb::bson::{Document, doc};
use serde_json::json;

use super::storm::Storm;
use crate::support::{
    A_USER_OF_EACH_PARTITION, Cluster, Deployment, Node, assert_fields, list, number,
    on_both_stacks, terms, wait_until, watch,
};

on_both_stacks!(the_books_balance_while_traffic_runs);

const SEQUENCE_BITS: u32 = 48;

fn the_books_balance_while_traffic_runs(deployment: Deployment) {
    let node = deployment.start();
    let empty = node.books("");
    assert_fields(&empty, json!({ "deposits": 0, "balances": 0, "finished_credits": 0 }));
    let storm = Storm::prepare(&node);
    storm.during(&node, 8, || {
        storm.await_progress();
        let mut entries = number(&empty["entries"]);
        for _ in 0..6 {
            let goal = format!("more than {entries} entries");
            let books =
                watch(&goal, || node.books(""), |books| number(&books["entries"]) > entries);
            entries = number(&books["entries"]);
        }
    });
    storm.audit(&node);
}

#[test]
fn reconciliation_runs_on_its_schedule_and_a_recent_report_can_be_had_again() {
    let reconciled_at = |node: &Node| node.metrics().value("reconciled_timestamp_seconds");
    let deployment = Deployment::embedded();
    let node = deployment.start();
    assert_eq!(reconciled_at(&node), 0.0);
    let report = node.books("");
    node.deposit("ann", "in", 5);
    assert_eq!(node.books("?max_age=1h"), report);
    assert_eq!(node.books("")["deposits"], 5);
    for query in ["?max_age=soon", "?user=ann"] {
        node.reconciliation_call(query).send().assert_problem(400);
    }
    node.stop();

    let deployment = deployment.with("envelopes.reconcile_every = '1s'");
    let node = deployment.start();
    let mut latest = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - 1.0;
    for run in ["a run", "another run"] {
        latest = watch(run, || reconciled_at(&node), |&time| time > latest);
    }
    assert_eq!(node.metrics().count("ledger_discrepancies"), 0);
    assert_eq!(node.books("?max_age=1h")["deposits"], 5);
}

fn entry_with(cluster: &Cluster, words: &str) -> Document {
    cluster.in_collection("ledger", async |ledger| {
        let mut entries = ledger.find(doc! {}).await?;
        while entries.advance().await? {
            if String::from_utf8_lossy(entries.current().as_bytes()).contains(words) {
                return entries.deserialize_current();
            }
        }
        panic!("no entry of the ledger has {words:?}")
    })
}

fn put(cluster: &Cluster, entry: &Document) {
    let place = doc! { "_id": entry.get("_id") };
    cluster.in_collection("ledger", async |it| it.replace_one(place, entry).upsert(true).await);
}

#[track_caller]
fn assert_is_found(node: &Node, entry: &Document, damage: &str) {
    let books = node.reconciliation_call("").send().assert_json(200);
    assert_eq!(books["balanced"], false, "with {damage}: {books}");
    let partition = entry.get_i64("_id").unwrap() >> SEQUENCE_BITS;
    let mut discrepancies = list(&books["discrepancies"]).iter();
    let is_named =
        discrepancies.any(|it| it["partition"] == partition && it["problem"].is_string());
    assert!(is_named, "with {damage} in partition {partition}: {books}");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn an_entry_that_was_altered_or_deleted_is_a_discrepancy() {
    let deployment = Deployment::clustered().with("envelopes.reconcile_every = '1s'");
    let (node, cluster) = (deployment.start(), deployment.cluster());
    let sender = A_USER_OF_EACH_PARTITION[2];
    node.deposit(sender, "marked", 500);
    let envelope = node.send_envelope(&terms(sender, "gift", 100, 2));
    node.claim(&envelope, "bob");
    node.settled_books("");
    let entry = entry_with(cluster, "marked");

    let length = entry.get_binary_generic("bytes").unwrap().len();
    for position in [0, length / 2, length - 1] {
        let mut altered = entry.clone();
        altered.get_binary_generic_mut("bytes").unwrap()[position] ^= 1;
        put(cluster, &altered);
        assert_is_found(&node, &entry, &format!("byte {position} altered"));
    }
    put(cluster, &entry);
    let alarm = || node.metrics().count("ledger_discrepancies");
    wait_until("the schedule to clear the alarm", || alarm() == 0);

    let place = doc! { "_id": entry.get("_id") };
    cluster.in_collection("ledger", async |ledger| ledger.delete_one(place).await);
    wait_until("the schedule to raise the alarm", || alarm() > 0);
    assert_is_found(&node, &entry, "the entry deleted");
    put(cluster, &entry);
    assert_eq!(node.books("")["deposits"], 500);
}
