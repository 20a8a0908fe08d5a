//! Campaigns whose audience is an uploaded list.

use serde_json::json;

use super::titles;
use crate::support::{Deployment, Sink, assert_fields, on_both_stacks};

on_both_stacks!(each_gets_their_own_parameters_and_language_once);

const TEMPLATE: &str = "
    [templates.offer]
    title = 'Hello {{ name }}'
    options = { image = 'https://shop.example/{{ picture }}.png' }
    locales.de.title = 'Hallo {{ name }}'
";

fn each_gets_their_own_parameters_and_language_once(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(TEMPLATE);
    let node = deployment.start();
    node.set_user("ann", json!({ "locale": "de_CH" }));
    let message = json!({ "template": "offer", "params": { "picture": "sale" } });
    node.put_campaign("offer", json!({ "audience": "list", "message": message, "paused": true }));
    let add = |list| node.campaign_call("POST", "offer/recipients").json(list).send();
    let named = |user, name| json!({ "user": user, "params": { "name": name } });

    let refusal = add(json!([named("bob", "Refused"), "nameless"])).assert_problem(400);
    assert_fields(&refusal, json!({ "index": 1, "field": "params" }));
    let reply = add(json!([named("ann", "Ann"), named("=1+1", "Sum"), named("ann", "Again")]));
    assert_eq!(reply.assert_json(200), json!({ "added": 2, "repeated": 1 }));
    assert_fields(&node.campaign("offer"), json!({ "audience_size": 2, "remaining": 2 }));
    node.await_funnel("?campaign=offer", json!({ "pending": 2 }));
    assert!(node.outcomes("offer").values().map(|row| &row["status"]).eq(["waiting"; 2]));
    node.put_campaign("offer", json!({ "paused": false }));
    node.await_campaign("offer", "done");
    let reply = add(json!([named("ann", "Again"), named("bob", "Bob")]));
    assert_eq!(reply.assert_json(200), json!({ "added": 1, "repeated": 1 }));

    assert_eq!(node.await_campaign("offer", "done")["funnel"]["delivered"], 3);
    let expected = json!({ "=1+1": ["Hello Sum"], "ann": ["Hallo Ann"], "bob": ["Hello Bob"] });
    assert_eq!(json!(titles(&sink, "offer")), expected);
    assert_eq!(sink.await_confirmed(3)[0]["options"]["image"], "https://shop.example/sale.png");
    let csv = node.campaign_call("GET", "offer/recipients").header("accept", "text/csv").send();
    assert!(csv.body.lines().any(|row| row.starts_with("'=1+1,delivered,")), "{}", csv.body);
}
