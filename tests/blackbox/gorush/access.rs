//! gorush's clients send no key, so their address may stand for one.

use serde_json::json;

use super::{Providers, assert_accepted, assert_refused, ios, push};
use crate::support::{Node, TENANTS, With, list, wait_for};

fn tenant_of(node: &Node, token: &str) -> String {
    let is_its = |tenant: &&str| {
        let page = node.trace_call(token, &format!("?tenant={tenant}")).send().assert_json(200);
        !list(&page["messages"]).is_empty()
    };
    wait_for("the push to be traced", || ["shop", "ads"].into_iter().find(is_its)).into()
}

#[test]
fn the_narrowest_network_names_the_tenant_unless_a_key_does() {
    let providers = Providers::start();
    let networks = "gorush.networks = { ads = ['127.0.0.0/8'], shop = ['::1', '127.0.0.1'] }";
    let (_deployment, node) = providers.node_with(&format!("{TENANTS}{networks}"));
    let to = |token| push(&node, &[ios(&[token])]);
    assert_accepted(to("keyless"), 1);
    assert_accepted(to("keyed").key("ads-key"), 1);
    assert_accepted(to("proxied").header("authorization", "Basic dTpw"), 1);
    let tenants = ["keyless", "keyed", "proxied"].map(|token| tenant_of(&node, token));
    assert_eq!(tenants, ["shop", "ads", "shop"]);
    node.get("/api/stat/app").send().assert_json(200);

    assert_refused(to("browser").header("origin", "https://example.com"), 401, "key");
    node.post(r#"{"user": "u1"}"#).send().assert_problem(401);
    node.get("/metrics").send().assert_problem(401);
}

#[test]
fn outside_the_networks_it_takes_a_key_with_the_right_and_the_lane() {
    let providers = Providers::start();
    let config = "
        gorush.networks.shop = ['10.0.0.0/8']
        tenants.ads = { keys = ['ads-key'], lanes = ['normal'] }
        tenants.shop = { keys = ['shop-key'], rights = ['users'] }
    ";
    let (_deployment, node) = providers.node_with(config);
    let call = push(&node, &[ios(&["aa"])]);
    assert_refused(call.clone(), 401, "key");
    assert_refused(call.clone().header("x-forwarded-for", "10.0.0.1"), 401, "key");
    assert_refused(node.get("/api/stat/app"), 401, "key");
    assert_refused(call.clone().key("shop-key"), 403, "`send`");
    let urgent = push(&node, &[ios(&["aa"]).with(json!({ "priority": "high" }))]);
    assert_refused(urgent.key("ads-key"), 403, "may not use critical");
    assert_accepted(call.key("ads-key"), 1);
    assert_eq!(providers.apns.await_confirmed(1).len(), 1);
}
