//! `tests/fixtures/version-2` says what its data holds.

use serde_json::{Value, json};

use super::{CONFIG, assert_money_works, restore};
use crate::support::{Deployment, Node, Sink, TENANTS, With, message, on_both_stacks, text};

on_both_stacks!(data_of_version_2_opens_whole_and_gains_a_ledger);

const RULES: &str = "
    trace.retention = '366d'
    caps = [{ name = 'yearly', limit = 3, window = '366d', per = 'scene' }]
";
const WAITING_EACH: usize = 20;
const GUS_DELIVERY_ID: &str = "14d9781a1a70a2a5a3567124e348e51e";

fn assert_history_is_there(node: &Node) {
    for user in ["ann", "cat"] {
        assert_eq!(node.trace(user, "sent-0").events(), ["accepted", "delivered", "opened"]);
        assert_eq!(node.trace(user, "later").status(), "scheduled");
        let settings = node.as_admin("GET", &format!("/v1/users/{user}")).send().assert_json(200);
        assert_eq!(settings["timezone"], "Asia/Shanghai");
    }
    node.await_funnel("?campaign=sent", json!({ "delivered": 4, "opened": 2 }));
    node.await_funnel("?campaign=scheduled", json!({ "pending": 2 }));
    node.await_funnel("?campaign=refused", json!({ "failed": 1, "duplicate": 1999 }));
    node.await_funnel("?campaign=retried", json!({ "delivered": 2 }));
}

fn assert_rules_still_apply(node: &Node) {
    let submit = |ids: &[&str], fields: Value| {
        let to_both = ids.iter().flat_map(|id| ["ann", "cat"].map(|it| message(it, "bulk", id)));
        node.submit(&Vec::from_iter(to_both).with(json!({ "tenant": "shop" })).with(fields));
    };
    submit(&["sent-1", "third", "fourth"], json!({ "scene": "sale", "campaign": "new" }));
    submit(&["other scene"], json!({ "scene": "news", "campaign": "new" }));
    submit(&["opted out"], json!({ "scene": "games", "campaign": "new" }));
    submit(&["too late"], json!({ "campaign": "withdrawn" }));
    let counts = json!({ "duplicate": 2, "delivered": 4, "capped": 2, "blocked": 2 });
    node.await_funnel("?campaign=new", counts);
    node.await_funnel("?campaign=withdrawn", json!({ "recalled": 2 }));
}

fn data_of_version_2_opens_whole_and_gains_a_ledger(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(TENANTS).with(CONFIG).with(RULES);
    restore(&deployment, "version-2");
    let node = deployment.start();
    assert_history_is_there(&node);
    let retry = &sink.arrivals(|sent| sent["user"] == "gus")[0].message;
    assert_eq!([&retry["title"], &retry["delivery_id"]], ["Once more", GUS_DELIVERY_ID]);
    assert_money_works(&node);
    assert_eq!(sink.ids(), ["retry", "retry"], "`ads` is paused");

    assert_eq!(node.set_limits("ads", json!({ "paused": false }))["rate"], 5000);
    node.await_funnel("?campaign=waiting", json!({ "delivered": 2 * WAITING_EACH }));
    for user in ["bob", "dan"] {
        let arrivals = sink.arrivals(|sent| sent["user"] == user);
        let ids = Vec::from_iter(arrivals.iter().map(|arrival| text(&arrival.message["id"])));
        assert_eq!(ids, Vec::from_iter((0..WAITING_EACH).map(|id| format!("ads-{id}"))));
    }
    node.stop();

    // By now the journal has entries of both builds.
    let node = deployment.start();
    assert_history_is_there(&node);
    assert_rules_still_apply(&node);
    assert_eq!(node.statement("cat", 10).len(), 1);
    assert_money_works(&node);
    assert_eq!(sink.ids().len(), 2 + 2 * WAITING_EACH + 4, "all that arrived");
    node.stop();

    if deployment.cluster.is_none() {
        std::fs::remove_file(deployment.folder().join("corelane-data/ledger.redb")).unwrap();
        deployment.fail_to_start(&[]).assert_failure(1, &["ledger.redb", "is missing"]);
    }
}
