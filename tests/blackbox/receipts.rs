//! `POST /v1/receipts`.

use serde_json::{Value, json};

use crate::support::{Deployment, Node, With, message, on_both_stacks};

on_both_stacks!(a_receipt_counts_once_and_only_for_what_left);

fn report(node: &Node, user: &str, id: &str, event: &str) -> u16 {
    let receipt = json!({ "user": user, "id": id, "event": event });
    node.call("POST", "/v1/receipts").json(receipt).send().status
}

fn a_receipt_counts_once_and_only_for_what_left(deployment: Deployment) {
    let node = deployment.start();
    let messages: Vec<Value> = vec![
        message("ann", "bulk", "sale"),
        message("bob", "bulk", "sale"),
        message("cat", "bulk", "sale").with(json!({ "delay": "1d" })),
        message("dan", "bulk", "sale").with(json!({ "expires_at": "2020-01-01T00:00:00Z" })),
    ];
    node.submit(&messages.with(json!({ "campaign": "sale" })));
    let fates = json!({ "delivered": 2, "pending": 1, "expired": 1 });
    node.await_funnel("", fates.clone());

    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(report(&node, "ann", "sale", "opened"), 202));
        }
    });
    assert_eq!(report(&node, "ann", "other", "opened"), 404);
    assert_eq!(report(&node, "stranger", "sale", "opened"), 404);
    assert_eq!(report(&node, "cat", "sale", "opened"), 409);
    assert_eq!(report(&node, "dan", "sale", "clicked"), 409);
    assert_eq!(report(&node, "bob", "sale", "liked"), 400);
    node.stop();

    let node = deployment.start();
    for (user, event) in [("ann", "opened"), ("bob", "opened"), ("ann", "clicked")] {
        assert_eq!(report(&node, user, "sale", event), 202);
    }
    node.await_funnel("?campaign=sale&lane=bulk", fates.with(json!({ "opened": 2, "clicked": 1 })));
    let traced = node.await_event("ann", "sale", "clicked");
    assert_eq!(traced.events(), ["accepted", "delivered", "opened", "clicked"]);
    assert_eq!(traced.status(), "delivered");
}
