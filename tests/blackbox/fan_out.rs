//! `users` and templates, over HTTP and Kafka.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Deployment, Sink, With, list, message, on_both_stacks, text};

on_both_stacks!(each_user_gets_the_template_with_their_own_parameters);

const TEMPLATES: &str = "
    [templates.offer]
    title = 'Hello {{ name }}'
    body = '{{ percent }}% off'
    data = { link = 'app://offers/{{ percent }}', version = 2 }
    [templates.plain]
    body = 'For {{ name }}'
";
/// Markup, JSON's quotes and a template's own syntax must all come through as they are.
const AWKWARD_NAME: &str = r#"<b>"}, {{ percent }} \ 李"#;

fn offer(id: &str) -> Value {
    let users = json!([
        "ann",
        42,
        { "user": "bob", "params": { "name": "Bob", "percent": 50 } },
        { "user": "cat", "params": { "name": AWKWARD_NAME } },
    ]);
    let params = json!({ "name": "friend", "percent": 10 });
    json!({ "id": id, "users": users, "template": "offer", "params": params, "campaign": id })
}

#[track_caller]
fn assert_offer_arrives(sink: &Sink, id: &str) {
    let expected = [
        ("ann", "friend", 10),
        ("42", "friend", 10),
        ("bob", "Bob", 50),
        ("cat", AWKWARD_NAME, 10),
    ];
    for (user, name, percent) in expected {
        let sent = sink.await_arrivals(1, |sent| sent["id"] == id && sent["user"] == user);
        let expected = message(user, "normal", id).with(json!({
            "campaign": id,
            "title": format!("Hello {name}"),
            "body": format!("{percent}% off"),
            "data": { "link": format!("app://offers/{percent}"), "version": 2 },
            "type": "message",
            "delivery_id": text(&sent[0].message["delivery_id"]),
        }));
        assert_eq!(sent[0].message, expected);
    }
}

fn each_user_gets_the_template_with_their_own_parameters(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(TEMPLATES).with_channel("batch = 100");
    let node = deployment.start();
    let everyone = json!({ "users": Vec::from_iter(0..10_000), "lane": "bulk", "campaign": "all" });
    let reply = node.post(json!([offer("sale"), everyone])).send().assert_json(202);
    assert_eq!((&reply["accepted"], &reply["ids"][0]), (&json!(10_004), &json!("sale")));
    assert_eq!(list(&reply["ids"]).len(), 2);
    node.post(offer("sale")).send().assert_json(202);

    assert_offer_arrives(&sink, "sale");
    node.await_funnel("?campaign=sale", json!({ "delivered": 4, "duplicate": 4 }));
    node.await_funnel("?campaign=all", json!({ "delivered": 10_000 }));
    let arrivals = sink.arrivals(|sent| sent["id"] == reply["ids"][1]);
    for field in ["user", "delivery_id"] {
        let distinct: BTreeSet<_> = arrivals.iter().map(|it| text(&it.message[field])).collect();
        assert_eq!((arrivals.len(), distinct.len()), (10_000, 10_000), "{field}");
    }
}

#[test]
fn a_bad_campaign_is_refused_whole() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with(TEMPLATES);
    let node = deployment.start();
    let named = json!({ "user": "u", "params": { "name": "U" } });
    let refused = [
        (json!({ "users": [named, "nameless"], "template": "plain" }), &["params"][..]),
        (json!({ "user": "u", "template": "unknown" }), &["template"]),
        (json!({ "user": "u", "users": ["u"] }), &["user", "users"]),
        (json!({ "users": [] }), &["users"]),
        (json!({ "users": ["u", 1.5] }), &["user", "users"]),
        (json!({ "users": [{ "user": "u", "parms": {} }] }), &["users"]),
        (offer("both").with(json!({ "title": "Hello" })), &["template", "title"]),
        (offer("both").with(json!({ "data": {} })), &["template", "data"]),
    ];
    for (bad, culprits) in refused {
        let problem = node.post(json!([{ "user": "u" }, bad])).send().assert_problem(400);
        assert!(culprits.iter().any(|field| problem["field"] == *field), "{bad}: {problem}");
        assert_eq!(problem["index"], 1, "{problem}");
    }
    let to_many = |count| json!({ "users": vec!["u"; count] });
    node.post(to_many(10_001)).send().assert_problem(413);
    node.post(json!([vec![to_many(10_000); 10], vec![to_many(1)]].concat()))
        .send()
        .assert_problem(413);
    let long_title = json!({ "name": "x".repeat(1024), "percent": 1 });
    node.post(offer("long").with(json!({ "params": long_title }))).send().assert_problem(413);

    node.submit(&[named.with(json!({ "id": "last", "template": "plain", "data": { "n": 1 } }))]);
    assert_eq!(sink.ids_before("last"), [""; 0]);
    let last = &sink.await_confirmed(1)[0];
    assert_eq!((&last["body"], &last["data"]), (&json!("For U"), &json!({ "n": 1 })));
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_record_is_fanned_out_rendered_screened_and_scheduled_like_a_request() {
    let sink = Sink::start();
    let deployment = Deployment::clustered().sending_to(&sink).with(TEMPLATES);
    let deployment = deployment.with("content.blocked_words = ['casino']");
    let (node, cluster) = (deployment.start(), deployment.cluster());
    let named = |user, name| json!({ "user": user, "params": { "name": name } });
    let plain = |id, users: Value| json!({ "id": id, "template": "plain", "users": users });
    let incomplete = plain("incomplete", json!([named("ann", "Ann"), "nameless"]));
    let records = [
        incomplete.clone(),
        offer("sale"),
        offer("sale"),
        plain("screened", json!([named("ann", "Ann"), named("bob", "the Casino")])),
        json!({ "id": "tomorrow", "users": ["ann", "bob"], "delay": "1d" }),
        // Equal records without an id are two messages.
        json!({ "users": Vec::from_iter(0..20) }),
        json!({ "users": Vec::from_iter(0..20) }),
    ];
    cluster.produce("normal", &["-p", "0"], &records);

    assert_offer_arrives(&sink, "sale");
    let counts = json!({ "delivered": 45, "duplicate": 4, "blocked": 1, "pending": 2 });
    node.await_funnel("", counts);
    node.await_status("bob", "screened", "blocked").assert_reason("casino");
    node.await_status("bob", "tomorrow", "scheduled");
    node.await_ended("normal", "dead", 1);
    let dead = cluster.consume("dead");
    assert_eq!(dead[0]["payload"], incomplete.to_string());
    assert!(dead[0]["headers"].to_string().contains("params"), "{}", dead[0]);
    assert_eq!(sink.ids().len(), 45);
}
