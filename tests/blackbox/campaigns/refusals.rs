//! What the routes of campaigns refuse.

use serde_json::{Value, json};

use super::{to_all, users};
use crate::support::{Deployment, TENANTS, With, list};

#[test]
fn a_bad_plan_is_refused_by_its_field_and_makes_nothing() {
    let deployment = Deployment::embedded().with("templates.hello.title = 'Hi {{ name }}'");
    let node = deployment.start();
    let many_tags = Vec::from_iter((0..257).map(|number| number.to_string()));
    let many_locales =
        Value::from_iter((0..129).map(|it| (format!("de-x{it:04}"), json!({ "title": "a" }))));
    for (change, status, field) in [
        (json!({ "audience": null }), 400, "audience"),
        (json!({ "audience": "everyone" }), 400, "audience"),
        (json!({ "audience": { "tags": { "any": [] } } }), 400, "audience.tags"),
        (json!({ "audience": { "tags": { "any": many_tags } } }), 400, "audience.tags.any"),
        (json!({ "message": null }), 400, "message"),
        (json!({ "message": { "locales": { "de": { "title": "Hallo" } } } }), 400, "message"),
        (json!({ "audience": { "tags": [["vip"]] } }), 400, "audience.tags"),
        (json!({ "message": { "user": "u" } }), 400, "message.user"),
        (json!({ "message": { "delay": "1h" } }), 400, "message.delay"),
        (json!({ "message": { "title": "Hi", "channel": "pigeon" } }), 400, "message.channel"),
        (json!({ "message": { "template": "hello" } }), 400, "message.params"),
        (json!({ "message": { "tenant": "other" } }), 400, "message.tenant"),
        (json!({ "message": { "locales": many_locales } }), 413, "message.locales"),
        (json!({ "local_time": "2030-01-01T10:00:00Z" }), 400, "local_time"),
        (json!({ "send_at": "2999-01-01T10:00:00Z" }), 400, "send_at"),
        (json!({ "rate": 0 }), 400, "rate"),
    ] {
        let reply = node.campaign_call("PUT", "sale").json(to_all("Hi").with(change)).send();
        reply.assert_blames(status, field);
    }
    for (method, rest) in
        [("GET", ""), ("GET", "/funnel"), ("GET", "/recipients"), ("POST", "/resume")]
    {
        node.campaign_call(method, &format!("sale{rest}")).send().assert_problem(404);
    }

    node.put_campaign("sale", to_all("Hi"));
    for change in
        [json!({ "audience": "list" }), json!({ "message": { "title": "Hi", "lane": "normal" } })]
    {
        node.campaign_call("PUT", "sale").json(change).send().assert_problem(409);
    }
    node.campaign_call("POST", "sale/recipients").json(json!(users(1))).send().assert_problem(409);
    node.put_campaign("few", json!({ "audience": "list", "message": { "title": "Hi" } }));
    node.campaign_call("POST", "few/recipients")
        .json(json!(users(10_001)))
        .send()
        .assert_problem(413);
}

#[test]
fn a_tenant_has_only_its_own_campaigns_and_lanes() {
    let deployment = Deployment::embedded().with(TENANTS).with("tenants.ads.lanes = ['bulk']");
    let node = deployment.start();
    node.import(&users(3));
    let as_ads = |method, rest| node.campaign_call(method, rest).key("ads-key");
    node.put_campaign("sale?tenant=shop", to_all("Hi").with(json!({ "paused": true })));
    as_ads("GET", "sale").send().assert_problem(404);
    as_ads("POST", "sale/resume?tenant=shop").send().assert_problem(403);
    assert!(
        list(&node.get("/v1/campaigns").key("ads-key").send().assert_json(200)["campaigns"])
            .is_empty()
    );
    let urgent = json!({ "audience": "all", "message": { "lane": "critical" } });
    as_ads("PUT", "sale").json(urgent).send().assert_blames(403, "message.lane");
    node.get("/v1/users").key("ads-key").send().assert_problem(403);

    as_ads("PUT", "sale").json(to_all("Hi")).send().assert_json(200);
    assert_eq!(node.await_campaign("sale?tenant=ads", "done")["funnel"]["delivered"], 3);
    assert_eq!(node.campaign("sale?tenant=shop")["remaining"], 3);
    node.campaign_call("POST", "sale/pause?tenant=shopp").send().assert_blames(400, "tenant");
}

#[test]
fn an_edit_that_names_no_lane_or_id_keeps_them() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    node.import(&users(1));
    let message = json!({ "title": "Hi", "lane": "normal", "id": "own" });
    node.put_campaign("sale", json!({ "audience": "all", "message": message, "paused": true }));
    node.put_campaign("sale", json!({ "message": { "title": "Hello" }, "paused": false }));
    assert_eq!(node.await_status("u0", "own", "delivered").0["lane"], "normal");
}
