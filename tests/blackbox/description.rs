//! What a node says of itself: its routes, its overview and its dedup window.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    Deployment, TENANTS, With, await_switches, list, message, parse_time, terms, text, wait_until,
};

const OPERATIONS: [&str; 50] = [
    "POST /v1/messages",
    "POST /v1/previews",
    "GET /v1/templates/{template}",
    "GET /v1/users/{user}/messages",
    "GET /v1/users/{user}",
    "PUT /v1/users/{user}",
    "DELETE /v1/users/{user}",
    "POST /v1/users/{user}/devices",
    "DELETE /v1/users/{user}/devices/{channel}/{token}",
    "GET /v1/users",
    "POST /v1/users",
    "GET /v1/campaigns",
    "GET /v1/campaigns/{name}",
    "PUT /v1/campaigns/{name}",
    "POST /v1/campaigns/{name}/pause",
    "POST /v1/campaigns/{name}/resume",
    "GET /v1/campaigns/{name}/recipients",
    "POST /v1/campaigns/{name}/recipients",
    "GET /v1/campaigns/{name}/funnel",
    "POST /v1/audiences/count",
    "GET /v1/failures",
    "POST /v1/failures/resend",
    "POST /api/push",
    "GET /api/stat/app",
    "POST /v1/recalls",
    "POST /v1/receipts",
    "GET /v1/stats",
    "GET /v1/dedup",
    "GET /v1/whoami",
    "GET /v1/tenants",
    "GET /v1/tenants/{tenant}/limits",
    "PUT /v1/tenants/{tenant}/limits",
    "POST /v1/accounts/{user}/deposits",
    "POST /v1/accounts/{user}/withdrawals",
    "GET /v1/accounts/{user}",
    "GET /v1/accounts/{user}/statement",
    "POST /v1/envelopes",
    "GET /v1/envelopes/{envelope}",
    "POST /v1/envelopes/{envelope}/grab",
    "POST /v1/envelopes/{envelope}/open",
    "GET /v1/reconciliation",
    "GET /v1/hold",
    "DELETE /v1/hold",
    "GET /v1/overview",
    "GET /v1/cluster",
    "GET /healthz",
    "GET /readyz",
    "GET /metrics",
    "GET /openapi.json",
    "GET /ui",
];

fn assert_references_resolve(part: &Value, document: &Value) {
    if let Some(reference) = part["$ref"].as_str() {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference} leads nowhere");
    }
    let members = part.as_object().into_iter().flat_map(|object| object.values());
    for child in members.chain(part.as_array().into_iter().flatten()) {
        assert_references_resolve(child, document);
    }
}

#[test]
fn openapi_needs_no_key_and_names_every_route_and_only_real_ones() {
    let deployment = Deployment::embedded().with(TENANTS).with("templates.sale.title = 'Hi'");
    let node = deployment.start();
    let document = node.get("/openapi.json").send().assert_json(200);
    assert!(text(&document["openapi"]).starts_with("3."));
    assert_references_resolve(&document, &document);

    let envelope = node.fund_and_send(terms("u", "gift", 1, 1));
    node.as_admin("PUT", "/v1/campaigns/sale")
        .json(r#"{"audience": "list", "message": {"title": "Hi"}}"#)
        .send()
        .assert_json(200);
    let mut described = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in ["GET", "PUT", "POST", "DELETE"] {
            let real_path = path.replace("{user}", "u").replace("{tenant}", "shop");
            let real_path =
                real_path.replace("{envelope}", &envelope.name).replace("{template}", "sale");
            let real_path = real_path.replace("{name}", "sale");
            let status = node.as_admin(method, &real_path).send().status;
            let is_described = item.get(method.to_lowercase()).is_some();
            assert_eq!(![404, 405].contains(&status), is_described, "{method} {path}: {status}");
            described.extend(is_described.then(|| format!("{method} {path}")));
        }
    }
    assert_eq!(described, OPERATIONS.map(String::from).into());
}

#[test]
fn messages_that_have_left_the_log_still_count_as_waiting() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    node.call("PUT", "/v1/tenants/default/limits")
        .json(r#"{"paused": true}"#)
        .send()
        .assert_json(200);
    await_switches(&[&node]);
    node.submit(&["a", "b", "c"].map(|id| message("u", "bulk", id)));
    node.submit(&[json!({ "user": "u", "lane": "bulk", "delay": "1h" })]);

    let expected = json!({ "queued": 0, "failing": 0, "paused": 3, "scheduled": 1 });
    wait_until("the store to have them all", || {
        let bulk = &node.get("/v1/overview").send().assert_json(200)["lanes"][2];
        bulk["lag"] == 0 && bulk["waiting"] == expected
    });
    assert_eq!(node.metrics().value(r#"waiting_messages{lane="bulk",state="paused"}"#), 3.0);
}

#[test]
fn a_key_is_told_its_tenant_and_rights() {
    let bank = "tenants.bank = { keys = ['bank-key'], rights = ['funds', 'envelopes'] }";
    let deployment = Deployment::embedded().with(TENANTS).with(bank);
    let node = deployment.start();
    let own = node.get("/v1/whoami").key("bank-key").send().assert_json(200);
    assert_eq!(own, json!({ "tenant": "bank", "rights": ["envelopes", "funds"] }));
    let admin = node.as_admin("GET", "/v1/whoami").send().assert_json(200);
    assert!(admin["tenant"].is_null() && list(&admin["rights"]).contains(&json!("send")));
    node.get("/v1/whoami").key("wrong-key").send().assert_problem(401);
}

#[test]
fn the_overview_counts_each_lane_and_dedup_gives_its_window() {
    let deployment = Deployment::embedded().with("dedup.window = '2h'");
    let node = deployment.start();
    node.submit(&["a", "b", "a"].map(|id| message("u", "bulk", id)));
    node.await_ended("bulk", "delivered", 2);
    node.await_ended("bulk", "duplicate", 1);
    node.await_idle();

    let overview = node.get("/v1/overview").send().assert_json(200);
    parse_time(&overview["time"]);
    let summaries = list(&overview["lanes"]).iter().map(|lane| {
        let counts = list(&lane["latency"]["counts"]);
        assert_eq!(counts.len(), list(&lane["latency"]["bounds_ms"]).len() + 1);
        let timed: u64 = counts.iter().filter_map(Value::as_u64).sum();
        json!([lane["lane"], lane["delivered"], lane["ended"], lane["lag"], timed])
    });
    let expected = json!([["critical", 0, 0, 0, 0], ["normal", 0, 0, 0, 0], ["bulk", 2, 3, 0, 2]]);
    assert_eq!(Value::from_iter(summaries), expected);
    let dedup = node.get("/v1/dedup").send().assert_json(200);
    assert_eq!(dedup, json!({ "window_seconds": 7200, "configured_window_seconds": 7200 }));
}

/// These are the rules of `promtool check metrics` that depend on the format and the names.
#[test]
fn metrics_are_prometheus_text_unless_open_metrics_is_accepted() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let plain = node.get("/metrics").header("accept", "*/*").send();
    assert!(plain.header("content-type").unwrap().starts_with("text/plain; version=0.0.4"));
    let families =
        plain.body.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    assert!(families.clone().count() > 40);
    for (name, kind) in families {
        assert!(plain.body.contains(&format!("# HELP {name} ")), "{name}");
        assert_eq!(name.ends_with("_total"), kind == "counter", "{name}");
        assert!(
            !name.split('_').any(|word| ["counter", "gauge", "histogram"].contains(&word)),
            "{name}"
        );
    }

    let accept = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5";
    let open = node.get("/metrics").header("accept", accept).send();
    assert!(open.header("content-type").unwrap().starts_with("application/openmetrics-text"));
    assert!(open.body.ends_with("# EOF\n"));
}

/// The values at the edges of what a schema allows, and those just past them.
fn edges(schema: &Value, example: &Value) -> Vec<(Value, Value)> {
    let of_size = |size: u64| match example {
        Value::String(_) => json!("x".repeat(size as usize)),
        Value::Array(_) => Value::from_iter((0..size).map(|item| format!("{item:064}"))),
        _ => json!(size),
    };
    let kind = match example {
        Value::String(_) => "Length",
        Value::Array(_) => "Items",
        _ => "imum",
    };
    let edge = |(key, limit): (&String, &Value)| match (key.strip_suffix(kind)?, limit.as_u64()?) {
        ("min", least) => Some((of_size(least), of_size(least.checked_sub(1)?))),
        ("max", most) => Some((of_size(most), of_size(most + 1))),
        _ => None,
    };
    schema.as_object().unwrap().iter().filter_map(edge).collect()
}

#[test]
fn the_schema_has_the_limits_that_the_node_keeps() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let document = node.get("/openapi.json").send().assert_json(200);
    let schemas = &document["components"]["schemas"];
    let (post, limits) = (("POST", "/v1/messages"), ("PUT", "/v1/tenants/default/limits"));
    let (user, word, words) = (json!({ "user": "u" }), json!(""), json!([]));
    let field = |name: &str| &schemas["Message"]["properties"][name];
    for ((method, path), base, name, schema, example) in [
        (post, &user, "id", &schemas["Name"], &word),
        (post, &user, "title", field("title"), &word),
        (post, &user, "body", field("body"), &word),
        (post, &user, "campaign", field("campaign"), &word),
        (post, &user, "tokens", field("tokens"), &words),
        (post, &json!({ "delay": "1h" }), "users", field("users"), &words),
        (limits, &json!({}), "rate", &schemas["Limits"]["properties"]["rate"], &json!(1)),
    ] {
        let edges = edges(schema, example);
        assert_eq!(edges.len(), if ["title", "body"].contains(&name) { 1 } else { 2 }, "{name}");
        for (within, past) in edges {
            let is_taken = |value| {
                node.call(method, path)
                    .json(base.clone().with(json!({ name: value })))
                    .send()
                    .status
                    < 300
            };
            assert_eq!([within, past].map(is_taken), [true, false], "{name}");
        }
    }
    for path in
        ["/v1/stats", "/v1/failures", "/v1/users/{user}/messages", "/v1/accounts/{user}/statement"]
    {
        let parameters = list(&document["paths"][path]["get"]["parameters"]);
        let limit = parameters.iter().find(|it| it["name"] == "limit").unwrap();
        let status = |limit| {
            node.get(&format!("{}?limit={limit}", path.replace("{user}", "u"))).send().status
        };
        let edges = edges(&limit["schema"], &json!(1)).into_iter();
        assert_eq!(
            Vec::from_iter(edges.map(|it| [it.0, it.1].map(status))),
            [[200, 400]; 2],
            "{path}"
        );
    }
}

#[test]
fn every_reply_has_a_content_type_that_the_schema_names() {
    let deployment = Deployment::embedded().with(TENANTS);
    let node = deployment.start();
    let document = node.get("/openapi.json").send().assert_json(200);
    for (method, path) in OPERATIONS.map(|it| it.split_once(' ').unwrap()) {
        let responses = &document["paths"][path][method.to_lowercase()]["responses"];
        let path = path.replace(['{', '}'], "");
        for reply in [node.call(method, &path).send(), node.as_admin(method, &path).send()] {
            let Some(content_type) = reply.header("content-type") else { continue };
            let described =
                responses.get(reply.status.to_string()).unwrap_or(&responses["default"]);
            let essence = content_type.split(';').next().unwrap();
            assert!(described["content"].get(essence).is_some(), "{method} {path}: {content_type}");
        }
    }
}
