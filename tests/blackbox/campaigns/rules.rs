//! The rules for any message hold for a campaign's too.

use std::time::Duration;

use serde_json::json;

use super::{titles, to_all, users};
use crate::support::{
    CAP, CAP_CONFIG, Deployment, Moment, Reply, Sink, With, assert_fields, await_switches, list,
    one_each, text, watch,
};

#[test]
fn caps_opt_outs_failures_and_erasure_show_in_the_outcomes() {
    let sink = Sink::start();
    sink.reply_with(
        |_, message| if message["user"] == "u3" { Reply::Status(400) } else { Reply::Ok },
    );
    let deployment = Deployment::embedded().sending_to(&sink).with(CAP_CONFIG);
    let node = deployment.start();
    node.import(&users(5));
    node.submit(&vec![json!({ "user": "u1", "lane": "bulk" }); CAP]);
    node.await_ended("bulk", "delivered", CAP);
    node.set_user("u2", json!({ "opt_out": { "scenes": ["sale"] } }));
    node.put_campaign(
        "sale",
        json!({ "audience": "all", "message": { "title": "Hi", "scene": "sale" } }),
    );
    let funnel = json!({ "delivered": 2, "capped": 1, "blocked": 1, "failed": 1, "accepted": 5 });
    assert_fields(&node.await_campaign("sale", "done")["funnel"], funnel);
    node.trace("u1", "sale").assert_reason("weekly");

    assert_eq!(node.call("DELETE", "/v1/users/u4").send().status, 204);
    let outcomes = node.outcomes("sale");
    assert!(outcomes.values().map(|it| &it["status"]).eq([
        "delivered",
        "capped",
        "blocked",
        "failed"
    ]));
    assert!(text(&outcomes["u1"]["reason"]).contains("weekly"));

    sink.reply_with(|_, _| Reply::Ok);
    let resend = node.call("POST", "/v1/failures/resend").json(json!({ "campaign": "sale" }));
    assert_eq!(resend.send().assert_json(202)["resent"], 1);
    sink.await_arrivals(1, |message| message["user"] == "u3" && message["title"] == "Hi");
}

#[test]
fn a_recall_ends_it_for_good() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    node.import(&users(500));
    node.put_campaign("sale", to_all("Sale").with(json!({ "rate": 4 })));
    sink.await_confirmed(1);
    node.recall(json!({ "campaign": "sale" }));
    let ended = watch(
        "all to end",
        || node.campaign("sale"),
        |it| it["funnel"]["accepted"] == 500 && it["funnel"]["pending"] == 0,
    );
    assert_fields(&ended, json!({ "state": "recalled", "remaining": 0 }));
    assert_eq!(ended["funnel"]["recalled"], 500 - titles(&sink, "sale").len());
    node.campaign_call("PUT", "sale").json(to_all("Again")).send().assert_problem(409);
}

#[test]
fn messages_that_come_one_by_one_can_be_paused_and_listed() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    assert_eq!(node.campaign_call("POST", "drip/pause").send().assert_json(200)["state"], "paused");
    await_switches(&[&node]);
    node.submit(&one_each(50, "bulk").with(json!({ "campaign": "drip", "title": "Hi" })));
    node.await_reason("bulk-7", "1", r#"campaign "drip" is paused"#);
    node.await_funnel("?campaign=drip", json!({ "pending": 50 }));
    node.kill();

    let node = deployment.start();
    node.await_funnel("?campaign=drip", json!({ "pending": 50 }));
    assert_fields(
        &node.campaign("drip"),
        json!({ "state": "paused", "remaining": 50, "audience": null }),
    );
    assert!(titles(&sink, "drip").is_empty());
    node.campaign_call("POST", "drip/resume").send().assert_json(200);
    assert_eq!(node.await_campaign("drip", "done")["funnel"]["delivered"], 50);
    assert!(node.outcomes("drip").values().map(|it| &it["status"]).eq(["delivered"; 50]));
}

#[test]
fn one_that_waits_is_listed_with_its_audience_of_now() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let later = Moment::after(Duration::from_hours(1)).rfc3339;
    node.put_campaign("over", to_all("Hi"));
    node.put_campaign("later", to_all("Hi").with(json!({ "send_at": later, "rate": 1 })));
    node.put_campaign("held", to_all("Hi").with(json!({ "paused": true })));
    node.await_campaign("over", "done");
    node.import(&users(30));

    let scheduled = node.campaign("later");
    assert_fields(
        &scheduled,
        json!({ "state": "scheduled", "audience_size": 30, "send_at": later }),
    );
    assert!(text(&scheduled["estimated_end"]) > &*later);
    assert_fields(&node.campaign("over"), json!({ "state": "done", "audience_size": 0 }));
    let names = |query: &str| {
        let page = node.get(&format!("/v1/campaigns?{query}")).send().assert_json(200);
        (
            json!(Vec::from_iter(list(&page["campaigns"]).iter().map(|it| &it["name"]))),
            page["next"].clone(),
        )
    };
    assert_eq!(names("waiting=true"), (json!(["held", "later"]), json!(null)));
    let (first, next) = names("limit=2");
    assert_eq!(
        (first, names(&format!("after={}", text(&next))).0),
        (json!(["held", "later"]), json!(["over"]))
    );
}
