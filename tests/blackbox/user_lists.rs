//! `/v1/users`: import and export.

use serde_json::{Value, json};

use crate::support::{Deployment, Node, Sink, With, assert_fields, list, on_both_stacks, text};

on_both_stacks!(
    an_import_is_durable_and_its_export_imports_unchanged,
    a_token_goes_to_the_last_user_who_has_it
);

fn export(node: &Node) -> Vec<Value> {
    let (mut users, mut query) = (Vec::new(), String::new());
    loop {
        let page = node.get(&format!("/v1/users?limit=700{query}")).send().assert_json(200);
        users.extend_from_slice(list(&page["users"]));
        let Some(next) = page["next"].as_str() else { break };
        query = format!("&after={next}");
    }
    users.sort_by_key(|user| text(&user["user"]).to_owned());
    users
}

fn device(token: impl ToString) -> Value {
    json!({ "channel": "hook", "token": token.to_string() })
}

fn an_import_is_durable_and_its_export_imports_unchanged(deployment: Deployment) {
    let deployment = deployment.sending_to(&Sink::start());
    let node = deployment.start();
    let user = |number| json!({ "user": format!("u{number:04}"), "device": device(number) });
    let shared = json!({ "locale": "DE_at", "tags": ["a", "b", "a"], "timezone": "Europe/Vienna" });
    node.import(&Vec::from_iter((0..2000).map(user)).with(shared));
    let lines = [
        json!({ "user": "u0000", "device": device("tablet") }),
        json!({ "user": "u0000", "tags": null }),
    ];
    let reply =
        node.call("POST", "/v1/users").json(format!("{}\n\n{}\n", lines[0], lines[1])).send();
    assert_eq!(reply.assert_json(200)["users"], 2);
    assert_eq!(node.call("DELETE", "/v1/users/u1999").send().status, 204);
    node.kill();

    let node = deployment.start();
    let users = export(&node);
    assert_eq!(users.len(), 1999);
    assert_fields(
        &users[0],
        json!({ "locale": "de-AT", "tags": [], "devices": [device(0), device("tablet")] }),
    );
    assert_fields(
        &users[1],
        json!({ "user": "u0001", "tags": ["a", "b"], "timezone": "Europe/Vienna" }),
    );
    node.import(&users);
    assert_eq!(export(&node), users);
}

fn a_token_goes_to_the_last_user_who_has_it(deployment: Deployment) {
    let deployment = deployment.sending_to(&Sink::start());
    let node = deployment.start();
    let holders = |group| {
        (0..300).map(move |it| json!({ "user": format!("{group}{it}"), "device": device(it) }))
    };
    node.import(&Vec::from_iter(holders("old")));
    node.import(&Vec::from_iter(holders("passing").chain(holders("new"))));
    for user in export(&node) {
        let expected = Vec::from_iter(text(&user["user"]).strip_prefix("new").map(device));
        assert_eq!(list(&user["devices"]), expected, "{user}");
    }
}

#[test]
fn a_bad_user_is_named_and_none_is_changed() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let good = json!({ "user": "good", "tags": ["a"] });
    for (bad, field) in [
        (json!({ "user": null }), "user"),
        (json!({ "locale": "German language" }), "locale"),
        (json!({ "tags": ["a".repeat(129)] }), "tags"),
        (json!({ "tags": Vec::from_iter((0..257).map(|it| it.to_string())) }), "tags"),
        (json!({ "device": device("t") }), "device.channel"),
        (json!({ "tag": "a" }), "tag"),
    ] {
        let body = format!("{good}\n{}", good.clone().with(bad));
        let problem = node.call("POST", "/v1/users").json(body).send().assert_problem(400);
        assert_fields(&problem, json!({ "field": field, "index": 1 }));
        assert!(text(&problem["detail"]).ends_with("(line 2)"), "{problem}");
    }
    node.call("POST", "/v1/users").json(json!(vec![&good; 10_001])).send().assert_problem(413);
    node.call("POST", "/v1/users?check=true").json(&good).send().assert_json(200);
    assert_eq!(export(&node), [] as [Value; 0]);
}
