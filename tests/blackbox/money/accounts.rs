//! Deposits, withdrawals, balances and statements.

use serde_json::{Value, json};

use super::MAX_AMOUNT;
use crate::support::{
    Deployment, Node, With, assert_fields, in_parallel, list, on_both_stacks, parse_time, terms,
};

on_both_stacks!(each_transfer_counts_once_and_no_balance_leaves_its_bounds);

fn each_transfer_counts_once_and_no_balance_leaves_its_bounds(deployment: Deployment) {
    let node = deployment.start();
    assert_ids_count_once(&node);
    assert_bounds_hold(&node);
    assert_racing_repeats_count_once(&node);
    assert_racing_spenders_cannot_overdraw(&node);
    assert_statements_are_paged(&node);
    node.books("");
}

fn assert_ids_count_once(node: &Node) {
    assert_eq!(node.balance("ann"), 0);
    let deposit = node.deposit("ann", "7", 100);
    assert_eq!(deposit, json!({ "id": "7", "amount": 100, "balance": 100 }));
    // Another operation or account has ids of its own.
    let withdrawal = node.withdraw("ann", "7", 30);
    assert_eq!(withdrawal, json!({ "id": "7", "amount": 30, "balance": 70 }));
    assert_eq!(node.deposit("a/b 李雷?", "7", 5)["balance"], 5);

    assert_eq!(node.deposit("ann", "7", 100), deposit);
    let with_an_integer_id = json!({ "id": 7, "amount": 100, "tenant": null });
    let repeat = node.transfer_call("ann", "deposits", with_an_integer_id).send();
    assert_eq!(repeat.assert_json(200), deposit);
    node.deposit_call("ann", "7", 101).send().assert_problem(409);
    node.withdrawal_call("ann", "7", 31).send().assert_problem(409);
    assert_eq!(node.withdraw("ann", "the rest", 70)["balance"], 0);
    assert_eq!(node.withdraw("ann", "7", 30), withdrawal, "a repeat needs no money");
    assert_eq!(node.balance("ann"), 0);
}

fn assert_bounds_hold(node: &Node) {
    node.withdrawal_call("bob", "out", 1).send().assert_blames(422, "amount");
    node.deposit("bob", "all", MAX_AMOUNT);
    node.deposit_call("bob", "in", 1).send().assert_problem(422);
    assert_eq!(node.balance("bob"), MAX_AMOUNT);
    // The refused ids are still free, for any amount.
    assert_eq!(node.withdraw("bob", "out", 2)["balance"], MAX_AMOUNT - 2);
    assert_eq!(node.deposit("bob", "in", 2)["balance"], MAX_AMOUNT);
}

fn assert_racing_repeats_count_once(node: &Node) {
    let replies = in_parallel(32, |client| {
        let amount = 10 + client as u64 % 2;
        (amount, node.deposit_call("cat", "contested", amount).send())
    });
    let balance = node.balance("cat");
    assert!([10, 11].contains(&balance), "{balance}");
    for (amount, reply) in replies {
        assert_eq!(reply.status, if amount == balance { 200 } else { 409 }, "{}", reply.body);
    }
}

fn assert_racing_spenders_cannot_overdraw(node: &Node) {
    node.deposit("dan", "wages", 205);
    let statuses = in_parallel(96, |index| {
        let id = index.to_string();
        let call = match index % 2 {
            0 => node.withdrawal_call("dan", &id, 10),
            _ => node.send_call(&terms("dan", &id, 10, 1)),
        };
        call.send().status
    });
    let count = |wanted: &[u16]| statuses.iter().filter(|status| wanted.contains(status)).count();
    assert_eq!((count(&[200, 201]), count(&[422])), (20, 76), "{statuses:?}");
    assert_eq!(node.balance("dan"), 5);
    assert_eq!(node.statement("dan", 100).len(), 21);
}

fn assert_statements_are_paged(node: &Node) {
    let empty = node.account_call("eve", "/statement").send().assert_json(200);
    assert_eq!(empty, json!({ "entries": [], "next": null }));
    in_parallel(100, |index| node.deposit("eve", &index.to_string(), 2));
    node.withdraw("eve", "rent", 50);
    let envelope = node.send_envelope(&terms("eve", "gift", 40, 1));
    node.claim(&envelope, "eve");
    node.await_balance("eve", 150);

    let entries = node.statement("eve", 1000);
    assert_eq!(entries.len(), 103);
    let newest = [
        json!({ "kind": "claim", "amount": 40, "balance": 150, "envelope": envelope.name }),
        json!({ "kind": "send", "amount": -40, "id": "gift", "envelope": envelope.name }),
        json!({ "kind": "withdrawal", "amount": -50, "id": "rent" }),
        json!({ "kind": "deposit", "amount": 2 }),
    ];
    entries.iter().zip(newest).for_each(|(entry, expected)| assert_fields(entry, expected));
    assert!(entries.iter().rev().map(|entry| parse_time(&entry["at"])).is_sorted());
    for page_size in [1, 7, 103] {
        assert_eq!(node.statement("eve", page_size), entries, "in pages of {page_size}");
    }
    let by_default = node.account_call("eve", "/statement").send().assert_json(200);
    assert_eq!(list(&by_default["entries"]), &entries[..100]);
}

#[test]
fn a_malformed_transfer_or_query_is_refused_and_changes_nothing() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    node.deposit("ann", "wages", 100);
    let too_long = "x".repeat(257);
    let faults = [
        ("amount", json!(0)),
        ("amount", json!(-1)),
        ("amount", json!(1.5)),
        ("amount", json!("1")),
        ("amount", json!(MAX_AMOUNT + 1)),
        ("amount", json!(u64::MAX)),
        ("amount", Value::Null),
        ("id", json!("")),
        ("id", json!(too_long)),
        ("id", Value::Null),
        ("tenant", json!("")),
        ("currency", json!("CNY")),
    ];
    let good = json!({ "id": "a", "amount": 1 });
    for operation in ["deposits", "withdrawals"] {
        for (field, value) in &faults {
            let body = good.clone().with(json!({ *field: value }));
            node.transfer_call("ann", operation, body).send().assert_blames(400, field);
        }
        node.transfer_call(&too_long, operation, good.clone()).send().assert_problem(400);
    }
    for query in ["limit=0", "limit=1001", "limit=few", "before=nonsense", "after=1"] {
        node.account_call("ann", &format!("/statement?{query}")).send().assert_problem(400);
    }
    node.account_call("ann", "?limit=1").send().assert_problem(400);
    assert_fields(&node.books(""), json!({ "deposits": 100, "withdrawals": 0, "balances": 100 }));
}
