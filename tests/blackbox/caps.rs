//! Caps for a user, a scene and a tenant, and what they do with the excess.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Deployment, Node, Sink, TENANTS, With, message, on_both_stacks};

on_both_stacks!(each_rule_counts_its_own_and_a_changed_rule_keeps_the_history);

const RULES: &str = "caps = [
    { name = 'overall', limit = 5, window = '7d' },
    { name = 'each-tenant', limit = 3, window = '7d', per = 'tenant' },
    { name = 'each-shop-scene', limit = 2, window = '7d', per = 'scene', tenant = 'shop' },
    { name = 'coupons', limit = 1, window = '7d', scene = 'coupon', lanes = ['normal'] },
]";
const CHANGED_RULES: &str = "caps = [
    { name = 'monthly', limit = 6, window = '30d' },
    { name = 'each-scene', limit = 3, window = '30d', per = 'scene' },
]";

/// A lane, a scene, and the rule that must drop the message.
type Case<'a> = (&'a str, Option<&'a str>, Option<&'a str>);

#[track_caller]
fn assert_judged(node: &Node, user: &str, tenant: &str, cases: &[Case]) {
    let to_message =
        |(lane, scene, _): &Case| json!({ "user": user, "lane": lane, "scene": scene });
    let messages = Value::from_iter(cases.iter().map(to_message));
    let ids = node.post(messages).key(&format!("{tenant}-key")).send().assert_accepted();
    for (id, (.., rule)) in ids.iter().zip(cases) {
        match rule {
            Some(rule) => node.await_status(user, id, "capped").assert_reason(rule),
            None => _ = node.await_status(user, id, "delivered"),
        }
    }
}

fn each_rule_counts_its_own_and_a_changed_rule_keeps_the_history(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(TENANTS).with(RULES);
    let node = deployment.start();
    let bulk = |scene, rule| ("bulk", Some(scene), rule);
    let (sale, news) = (bulk("sale", None), bulk("news", None));

    let second_news = bulk("news", Some("each-tenant"));
    let third_sale = bulk("sale", Some("each-shop-scene"));
    assert_judged(&node, "ann", "shop", &[sale, sale, third_sale, news, second_news]);
    assert_judged(&node, "ann", "ads", &[news, news, bulk("game", Some("overall"))]);
    // The rule for scenes neither limits nor counts another tenant's messages.
    assert_judged(&node, "bob", "ads", &[sale, sale, sale, bulk("sale", Some("each-tenant"))]);
    assert_judged(&node, "bob", "shop", &[sale]);
    let no_scene = |rule| ("bulk", None, rule);
    let cases = [
        no_scene(None),
        no_scene(None),
        no_scene(Some("each-shop-scene")),
        bulk("coupon", None),
        ("normal", Some("order"), None),
        ("normal", Some("coupon"), None),
        ("normal", Some("coupon"), Some("coupons")),
        ("normal", Some("order"), None),
        ("critical", Some("coupon"), None),
    ];
    assert_judged(&node, "cat", "shop", &cases);
    node.stop();

    let deployment = deployment.with(CHANGED_RULES);
    let node = deployment.start();
    let cases = [bulk("news", Some("each-scene")), sale, bulk("game", Some("monthly"))];
    assert_judged(&node, "ann", "shop", &cases);
    assert_eq!(sink.arrivals(|sent| sent["user"] == "ann").len(), 6);
}

#[test]
fn a_deferred_message_leaves_once_the_window_has_room() {
    let sink = Sink::start();
    let rules = "caps = [
        { name = 'paced', limit = 1, window = '1s', action = 'defer' },
        { name = 'weekly', limit = 1, window = '7d', action = 'defer', lanes = ['normal'] },
    ]";
    let deployment = Deployment::embedded().sending_to(&sink).with(rules);
    let node = deployment.start();
    node.submit(&["a", "b", "c"].map(|id| message("u", "bulk", id)));
    node.submit(&[
        message("u", "normal", "first"),
        message("u", "normal", "next week"),
        message("u", "normal", "too brief").with(json!({ "ttl": "6d" })),
    ]);

    let paced = sink.await_arrivals(3, |sent| sent["lane"] == "bulk");
    for pair in paced.windows(2) {
        let gap = pair[1].at - pair[0].at;
        assert!(gap >= Duration::from_millis(999), "only {gap:?} apart");
    }
    // The default ttl of a day moves with the deferral, and one that was asked for does not.
    node.await_status("u", "next week", "scheduled").assert_detail("deferred", "weekly");
    node.await_status("u", "too brief", "expired");
    node.await_funnel("", json!({ "delivered": 4, "pending": 1, "expired": 1 }));
}
