//! A shop's sale from end to end, with the shop's own key.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::titles;
use crate::support::{
    Deployment, Node, Sink, TENANTS, With, assert_fields, list, number, on_both_stacks, rfc3339,
    text, wait_until, watch,
};

on_both_stacks!(a_sale_in_local_time_is_corrected_overtaken_and_accounted_for);

const USERS: usize = 1800;
const LOCALES: [Option<&str>; 3] = [Some("de-AT"), Some("fr"), None];

/// The sale's time has passed for those in the east, and is hours ahead in the west.
fn is_in_the_east(number: usize) -> bool {
    number.is_multiple_of(2)
}

fn is_staff(number: usize) -> bool {
    number.is_multiple_of(5)
}

fn customer(number: usize) -> Value {
    json!({
        "user": format!("u{number}"),
        "locale": LOCALES[number % 3],
        "timezone": if is_in_the_east(number) { "Asia/Tokyo" } else { "America/New_York" },
        "tags": if is_staff(number) { json!(["newsletter", "staff"]) } else { json!(["newsletter"]) },
        "device": { "channel": "hook", "token": format!("phone-{number}") },
    })
}

fn wording(title: &str, in_german: &str) -> Value {
    json!({ "title": title, "locales": { "de": { "title": in_german } } })
}

#[track_caller]
fn as_shop(node: &Node, method: &str, path: &str, body: Value, status: u16) -> Value {
    let call = node.call(method, path).key("shop-key");
    if body.is_null() { call } else { call.json(body) }.send().assert_json(status)
}

fn a_sale_in_local_time_is_corrected_overtaken_and_accounted_for(deployment: Deployment) {
    let sink = Sink::start();
    let deployment =
        deployment.sending_to(&sink).with(TENANTS).with("tenants.shop.rights = ['send', 'users']");
    let node = deployment.start();
    let call = |method, path: &str, body| as_shop(&node, method, path, body, 200);
    let sale = |method, rest: &str, body| call(method, &format!("/v1/campaigns/sale{rest}"), body);
    let await_sale =
        |goal, is_so: &dyn Fn(&Value) -> bool| watch(goal, || sale("GET", "", Value::Null), is_so);

    call("POST", "/v1/users", (0..USERS).map(customer).collect());
    let audience = json!({ "tags": { "all": ["newsletter"], "none": ["staff"] } });
    let invited = Vec::from_iter((0..USERS).filter(|&number| !is_staff(number)));
    let in_the_east = invited.iter().filter(|&&number| is_in_the_east(number)).count();
    let count = call("POST", "/v1/audiences/count", json!({ "audience": audience }));
    assert_eq!(count["users"], invited.len());

    let local_time = rfc3339(SystemTime::now() - Duration::from_secs(60))[..19].to_owned();
    let message = wording("Half prize", "Halber Pries");
    let plan =
        json!({ "audience": audience, "message": message, "local_time": local_time, "rate": 10 });
    assert_fields(
        &sale("PUT", "", plan.clone()),
        plan.with(json!({ "audience_size": invited.len(), "version": 1 })),
    );
    wait_until("the typo to go out", || titles(&sink, "sale").len() >= 5);

    let few = Vec::from_iter((0..20).map(|number| json!({ "user": format!("u{number}") })));
    call(
        "PUT",
        "/v1/campaigns/flash",
        json!({ "audience": "list", "message": { "title": "Flash" } }),
    );
    call("POST", "/v1/campaigns/flash/recipients", json!(few));
    wait_until("the flash sale to pass the sale", || titles(&sink, "flash").len() == few.len());

    assert_eq!(sale("POST", "/pause", Value::Null)["state"], "paused");
    let correction = json!({ "message": wording("Half price", "Halber Preis"), "rate": null });
    assert_fields(&sale("PUT", "", correction), json!({ "state": "paused", "version": 2 }));
    sale("POST", "/resume", Value::Null);
    let midway = await_sale("the east to have it", &|it| it["funnel"]["delivered"] == in_the_east);
    assert_fields(&midway, json!({ "state": "running", "remaining": invited.len() - in_the_east }));
    let export = || {
        let reply = node.get("/v1/campaigns/sale/recipients?format=csv").key("shop-key").send();
        let mut rows =
            reply.body.lines().map(|line| Vec::from_iter(line.split(',').map(String::from)));
        assert_eq!(
            rows.next().unwrap(),
            ["user", "status", "reason", "channel", "at", "opened", "clicked"]
        );
        let rows = Vec::from_iter(rows);
        assert_eq!(rows.len(), invited.len());
        BTreeMap::from_iter(rows.into_iter().map(|row| (row[0].clone(), row)))
    };
    let outcomes = export();
    for &number in &invited {
        let expected = if is_in_the_east(number) { "delivered" } else { "waiting" };
        assert_eq!(outcomes[&format!("u{number}")][1], expected);
    }

    sale("PUT", "", json!({ "local_time": null }));
    await_sale("the west to have it", &|it| it["state"] == "done");
    let (got, mut typos) = (titles(&sink, "sale"), 0);
    assert_eq!(got.len(), invited.len());
    for &number in &invited {
        let versions = match LOCALES[number % 3] {
            Some("de-AT") => ["Halber Pries", "Halber Preis"],
            _ => ["Half prize", "Half price"],
        };
        let [title] = &got[&format!("u{number}")][..] else { panic!("u{number} got it twice") };
        typos += usize::from(title == versions[0]);
        assert!(
            title == versions[1] || (title == versions[0] && is_in_the_east(number)),
            "{title}"
        );
    }
    assert!((5..in_the_east).contains(&typos), "{typos}");

    let opening = |user| json!({ "user": user, "id": "sale", "event": "opened" });
    let received =
        as_shop(&node, "POST", "/v1/receipts", json!(["u1", "u0", "u2", "u1"].map(opening)), 202);
    assert_eq!(received["accepted"], 3);
    assert_fields(&list(&received["refused"])[0], json!({ "index": 1, "status": 404 }));
    await_sale("the receipts to count", &|it| it["funnel"]["opened"] == 2);
    let opened = export().into_values().filter(|row| row[5] == "true").map(|row| row[0].clone());
    assert!(opened.eq(["u1", "u2"]));

    let funnel = sale("GET", "/funnel", Value::Null);
    let [channel] = list(&funnel["channels"]) else { panic!("{funnel}") };
    assert_fields(channel, json!({ "channel": "hook", "delivered": invited.len(), "opened": 2 }));
    let hours = list(&funnel["hours"]);
    assert_eq!(
        hours.iter().map(|hour| number(&hour["delivered"])).sum::<u64>(),
        invited.len() as u64
    );
    assert!(hours.iter().all(|hour| text(&hour["hour"]).ends_with(":00:00.000Z")));
}
