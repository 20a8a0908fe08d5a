//! While the store is out of reach, a node says that it does not know.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::guest;
use crate::support::{
    Call, Deployment, Link, POLL_INTERVAL, assert_fields, in_parallel, repeat_during, terms,
    wait_for,
};

fn repeat_until_answered(call: &Call) -> Value {
    let reply = wait_for("an answer", || Some(call.clone().send()).filter(|it| !it.is_transient()));
    reply.assert_json(200)
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn without_mongodb_opens_time_out_and_nothing_is_called_sold_out() {
    let (deployment, mongodb) = Deployment::clustered().with_mongodb_proxy();
    let node = deployment.start();
    let envelope = node.fund_and_send(terms("ann", "gift", 100, 1));
    let mut calls = Vec::from_iter((0..4).map(|number| node.open_call(&envelope, &guest(number))));
    calls.push(node.deposit_call("bob", "in", 5));

    // One open takes the last share in memory. A crash would give it back, so none may know of it.
    mongodb.set(Link::Silent);
    let is_cut_off = AtomicBool::new(true);
    let looks = [node.grab_call(&envelope, "cat"), node.details_call(&envelope, "")];
    let look = || {
        in_parallel(looks.len(), |index| {
            let reply = looks[index].clone().send();
            let is_too_soon = reply.body.contains("sold_out") && is_cut_off.load(Ordering::SeqCst);
            assert!(!is_too_soon, "{reply:?}");
        });
        std::thread::sleep(10 * POLL_INTERVAL);
    };
    repeat_during(2, look, || {
        in_parallel(calls.len(), |index| calls[index].clone().send().assert_problem(504));
        is_cut_off.store(false, Ordering::SeqCst);
        mongodb.set(Link::Up);
    });

    let mut answers = Vec::from_iter(calls.iter().map(repeat_until_answered));
    assert_eq!(answers.pop().unwrap()["balance"], 5);
    let (winner, _) = node.claims(&envelope).remove(0);
    for (number, answer) in answers.into_iter().enumerate() {
        let won = json!({ "result": "opened", "amount": 100 });
        assert_eq!(
            answer,
            if guest(number) == winner { won } else { json!({"result": "sold_out"}) }
        );
    }
    node.await_balance(&winner, 100);
    assert_eq!(node.grab(&envelope, "cat"), "sold_out");
    assert_fields(&node.settled_books(""), json!({ "deposits": 105, "balances": 105 }));
}
