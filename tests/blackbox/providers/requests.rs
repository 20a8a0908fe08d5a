//! What the providers are sent.

use serde_json::{Value, json};

use crate::support::{Apns, Deployment, Fcm, Push};

fn shipped(token: &str) -> Value {
    json!({
        "user": "u42", "tokens": [token], "title": "已发货 \"now\"", "body": "On its way",
        "data": { "order": 81 }, "ttl": "1h", "lane": "critical",
        "options": { "sound": "default", "badge": 1, "collapse_id": "order-81" },
    })
}

#[test]
fn apns_gets_the_documented_headers_and_payload() {
    let apns = Apns::start();
    let deployment = Deployment::embedded().with(&apns.config("ios"));
    let node = deployment.start();
    node.submit(&[shipped("740f4707")]);

    let Push { path, headers, payload, .. } = apns.await_confirmed(1).remove(0);
    assert_eq!(path, "/3/device/740f4707");
    let alert = json!({ "title": "已发货 \"now\"", "body": "On its way" });
    assert_eq!(
        payload,
        json!({ "aps": { "alert": alert, "sound": "default", "badge": 1 }, "order": 81 })
    );
    let names = ["topic", "push-type", "priority", "collapse-id"];
    let values = names.map(|name| &headers[&format!("apns-{name}")]);
    assert_eq!(values, [Apns::TOPIC, "alert", "10", "order-81"]);
    node.await_ended("critical", "delivered", 1);
}

#[test]
fn fcm_gets_the_documented_message() {
    let fcm = Fcm::start();
    let deployment = Deployment::embedded().with(&fcm.config("android"));
    let node = deployment.start();
    node.submit(&[shipped("dQw4:APA91b")]);

    let Push { path, payload, .. } = fcm.await_confirmed(1).remove(0);
    assert_eq!(path, "/v1/projects/example-shop/messages:send");
    let message = &payload["message"];
    assert_eq!(message["token"], "dQw4:APA91b");
    assert_eq!(message["notification"], json!({ "title": "已发货 \"now\"", "body": "On its way" }));
    assert_eq!(message["data"], json!({ "order": "81" }));
    assert_eq!(message["android"]["collapse_key"], "order-81");
    node.await_ended("critical", "delivered", 1);
}
