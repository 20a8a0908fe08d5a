//! `tests/fixtures/version-1` says what its data holds.

use serde_json::{Value, json};

use super::{CONFIG, assert_money_works, restore};
use crate::support::{
    Deployment, Node, Reply, Sink, TENANTS, With, list, message, on_both_stacks, text,
};

on_both_stacks!(data_of_version_1_opens_whole);

const CAP: &str = "caps = [{ name = 'yearly', limit = 3, window = '366d' }]";
const WAITING_EACH: usize = 50;
/// What the release sent as `delivery_id`: for one from the store, and one from the log.
const DELIVERY_IDS: [(&str, &str, &str); 2] = [
    ("eve", "retry", "52fbc30defef287488c953e541be708e"),
    ("dan", "ads-0", "e94ab392484237615028a2ee7cc4eda9"),
];

fn assert_what_waited_is_counted(node: &Node) {
    for tenant in ["shop", "ads"] {
        let query = format!("?tenant={tenant}&campaign=waiting&lane=normal");
        node.await_funnel(&query, json!({ "delivered": 2 * (WAITING_EACH + 1) }));
    }
}

fn data_of_version_1_opens_whole(deployment: Deployment) {
    let sink = Sink::start();
    sink.reply_with(|_, sent| if sent["lane"] == "bulk" { Reply::Ok } else { Reply::OkOnRelease });
    let deployment = deployment.sending_to(&sink).with(TENANTS).with(CONFIG).with(CAP);
    restore(&deployment, "version-1");
    let lines = [("bob", "shop"), ("bob", "ads"), ("dan", "shop"), ("dan", "ads")];
    let node = deployment.start();
    node.submit(&lines.map(|(user, tenant)| {
        let id = format!("{tenant}-{WAITING_EACH}");
        json!({ "user": user, "id": id, "tenant": tenant, "campaign": "waiting" })
    }));
    sink.release();

    assert_what_waited_is_counted(&node);
    node.await_funnel("?campaign=retried", json!({ "delivered": 2 }));
    for (user, tenant) in lines {
        let arrivals = sink.arrivals(|sent| sent["user"] == user && sent["tenant"] == tenant);
        let ids = Vec::from_iter(arrivals.iter().map(|arrival| text(&arrival.message["id"])));
        assert_eq!(ids, Vec::from_iter((0..=WAITING_EACH).map(|id| format!("{tenant}-{id}"))));
    }
    for (user, id, delivery_id) in DELIVERY_IDS {
        let arrivals = sink.arrivals(|sent| sent["user"] == user && sent["id"] == id);
        assert_eq!(arrivals[0].message["delivery_id"], delivery_id);
    }
    node.await_status("bob", "ads-49", "delivered");
    node.stop();

    // By now the journal has entries of both builds.
    let node = deployment.start();
    let offers = |users: [&str; 2], ids: [&str; 3]| -> Vec<Value> {
        let messages = users.iter().flat_map(|user| ids.map(|id| message(user, "bulk", id)));
        Vec::from_iter(messages).with(json!({ "tenant": "shop", "campaign": users[0] }))
    };
    node.submit(&offers(["ann", "cat"], ["sent-1", "third", "fourth"]));
    node.submit(&offers(["eve", "gus"], ["second", "third", "fourth"]));
    node.await_funnel("?campaign=ann", json!({ "duplicate": 2, "delivered": 2, "capped": 2 }));
    node.await_funnel("?campaign=eve", json!({ "delivered": 4, "capped": 2 }));
    assert_what_waited_is_counted(&node);
    let stats = node.stats("");
    assert!(list(&stats["funnels"]).iter().all(|row| row["pending"] == 0), "{stats}");
    assert_eq!(sink.ids().len(), lines.len() * (WAITING_EACH + 1) + 2 + 6, "all that arrived");
    assert_money_works(&node);
}
