//! The `kafka` channel.

use serde_json::{Value, json};

use crate::support::{Cluster, Deployment, With, assert_fields, message, text, wait_until};

fn writing_to(cluster: &Cluster) -> Deployment {
    let (brokers, topic) = (&cluster.brokers, cluster.topic("events"));
    Deployment::embedded()
        .with(&format!("[channels.sms]\nkind = 'kafka'\nbrokers = '{brokers}'\ntopic = '{topic}'"))
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn deliveries_are_keyed_by_their_users_and_keep_their_order() {
    let cluster = Cluster::fresh();
    cluster.create_topic("events", 3);
    let deployment = writing_to(&cluster);
    let node = deployment.start();
    let users = ["顾客 \"42\"", "bob"];
    node.add_device(users[0], "sms", "+15550100");
    let ids = Vec::from_iter((0..20).map(|id| id.to_string()));
    let messages = ids.iter().flat_map(|id| users.map(|user| message(user, "normal", id)));
    node.submit(&Vec::from_iter(messages).with(json!({ "body": "Your code" })));
    node.await_ended("normal", "delivered", 40);

    let records = cluster.consume("events");
    for (user, token) in users.into_iter().zip([json!("+15550100"), Value::Null]) {
        let own = records.iter().filter(|record| record["key"] == user);
        let seen = own.map(|record| {
            let delivery: Value = serde_json::from_str(text(&record["payload"])).unwrap();
            assert_fields(
                &delivery,
                json!({ "type": "message", "user": user, "body": "Your code" }),
            );
            assert_eq!(delivery["token"], token);
            text(&delivery["id"]).to_owned()
        });
        assert_eq!(Vec::from_iter(seen), ids);
    }
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn messages_wait_for_a_topic_that_does_not_exist_yet() {
    let cluster = Cluster::fresh();
    let deployment = writing_to(&cluster).with("channels.sms.timeout = '500ms'");
    let node = deployment.start();
    node.submit(&[message("ada", "critical", "1")]);
    wait_until("a complaint", || node.process.stderr().contains("channel sms"));
    assert_eq!(cluster.partitions_of("events"), None);

    cluster.create_topic("events", 1);
    node.await_ended("critical", "delivered", 1);
    assert_eq!(cluster.consume("events")[0]["key"], "ada");
}
