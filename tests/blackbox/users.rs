//! A user's settings, and the opt-outs among them.

use serde_json::{Value, json};

use crate::support::{
    CAP, CAP_CONFIG, Deployment, Node, Reply, Sink, TENANTS, With, message, on_both_stacks,
};

on_both_stacks!(an_opt_out_is_judged_when_the_message_is_about_to_leave);

fn settings_of(node: &Node, user: &str) -> Value {
    let reply = node.get(&format!("/v1/users/{user}")).send().assert_json(200);
    json!([reply["timezone"], reply["quiet_hours"], reply["opt_out"]])
}

#[test]
fn settings_are_merged_checked_durable_and_erased_without_the_cap_history() {
    let deployment = Deployment::embedded().with(CAP_CONFIG);
    let node = deployment.start();
    let none = json!([null, null, { "scenes": [], "tenants": [] }]);
    assert_eq!(settings_of(&node, "u"), none);
    node.submit(&vec![json!({ "user": "u", "lane": "bulk" }); CAP]);
    node.await_ended("bulk", "delivered", CAP);

    let opt_out = json!({ "scenes": ["sale"], "tenants": ["ads"] });
    node.set_user("u", json!({ "timezone": "Asia/Shanghai", "opt_out": { "scenes": ["sale"] } }));
    node.set_user("u", json!({ "opt_out": { "tenants": ["ads"] } }));
    let reply = node.set_user("u", json!({ "quiet_hours": "22:00-08:00" }));
    assert_eq!(reply["timezone"], "Asia/Shanghai");
    let refused = [
        json!({ "timezone": "Mars/Olympus" }),
        json!({ "timezone": "UTC", "quiet_hours": "25:00-08:00" }),
        json!({ "quiet_hours": { "start": "22:00" } }),
        json!({ "opt_out": { "scene": ["sale"] } }),
        json!({ "time_zone": "UTC" }),
    ];
    for settings in refused {
        node.call("PUT", "/v1/users/u").json(settings).send().assert_problem(400);
    }
    node.kill();

    let node = deployment.start();
    let night = json!({ "start": "22:00", "end": "08:00" });
    assert_eq!(settings_of(&node, "u"), json!(["Asia/Shanghai", night, opt_out]));
    node.set_user("u", json!({ "timezone": null }));
    assert_eq!(settings_of(&node, "u"), json!([null, night, opt_out]));
    assert_eq!(node.call("DELETE", "/v1/users/u").send().status, 204);
    node.kill();

    let node = deployment.start();
    assert_eq!(settings_of(&node, "u"), none);
    node.submit(&[message("u", "bulk", "one too many").with(json!({ "scene": "sale" }))]);
    node.await_status("u", "one too many", "capped");
}

fn an_opt_out_is_judged_when_the_message_is_about_to_leave(deployment: Deployment) {
    let sink = Sink::start();
    sink.reply_with(|_, _| Reply::OkOnRelease);
    let deployment = deployment.sending_to(&sink).with(TENANTS);
    let node = deployment.start();
    node.set_user("returner", json!({ "opt_out": { "scenes": ["sale"] } }));
    for user in ["leaver", "returner"] {
        // The others wait behind the first, which gets no answer yet.
        let messages = ["first", "sale", "order"].map(|id| json!({ "id": id, "scene": id }));
        node.submit(&messages.to_vec().with(json!({ "user": user, "tenant": "shop" })));
        node.await_status(user, "order", "queued");
    }
    node.set_user("leaver", json!({ "opt_out": { "scenes": ["sale"], "tenants": ["ads"] } }));
    node.set_user("returner", json!({ "opt_out": null }));
    sink.release();

    node.await_status("leaver", "sale", "blocked").assert_reason("sale");
    node.await_status("returner", "sale", "delivered");
    for lane in ["critical", "normal", "bulk"] {
        node.post(message("leaver", lane, lane)).key("ads-key").send().assert_accepted();
        node.await_status("leaver", lane, "blocked").assert_reason("ads");
    }
    node.await_ended("normal", "delivered", 5);
    assert_eq!(sink.ids().len(), 5);
}
