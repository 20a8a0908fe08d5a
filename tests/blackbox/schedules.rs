//! `send_at` and `delay`.

use std::time::Duration;

use serde_json::json;

use crate::support::{
    Deployment, Moment, Sink, TENANTS, With, message, on_both_stacks, wait_until,
};

on_both_stacks!(schedules_outlive_sigkill_and_a_change_of_key);

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

#[test]
fn nothing_leaves_early_and_a_scheduled_message_holds_up_none() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    let moments = [1200, 400, 800].map(|wait_ms| Moment::after(Duration::from_millis(wait_ms)));
    let delayed = Moment::after(2 * SECOND);
    let mut messages = vec![
        json!({ "id": "next year", "delay": "366d" }),
        // It would have expired by the time it is due, if the ttl counted from acceptance.
        json!({ "id": "delayed", "delay": "2s", "ttl": "1900ms" }),
        json!({ "id": "overdue", "send_at": "2020-01-01T08:00:00+08:00" }),
    ];
    messages.extend(moments.iter().map(|at| json!({ "id": at.rfc3339, "send_at": at.rfc3339 })));
    let messages = messages.with(json!({ "user": "u" }));
    node.submit(&messages);

    let arrival = |id: &str| sink.await_arrivals(1, |sent| sent["id"] == id).remove(0);
    for moment in &moments {
        moment.assert_reached_by(arrival(&moment.rfc3339).at, "a message with send_at");
    }
    delayed.assert_reached_by(arrival("delayed").at, "a message with a delay");
    assert_eq!(arrival("delayed").message["delay"], "2s");
    assert_eq!(arrival("overdue").message["send_at"], messages[2]["send_at"]);

    let traced = node.await_status("u", "delayed", "delivered");
    assert_eq!(traced.events(), ["accepted", "scheduled", "delivered"]);
    node.await_status("u", "next year", "scheduled");
    wait_until("the log to be free of it", || {
        node.metrics().of_lane("lag_messages", "normal") == 0
    });
    assert_eq!(sink.ids().len(), messages.len() - 1);
}

#[test]
fn a_schedule_that_cannot_be_kept_is_refused() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let [tomorrow, too_far] = [DAY, 367 * DAY].map(|wait| Moment::after(wait).rfc3339);
    let refused = [
        (json!({ "delay": "367d" }), &["delay"][..]),
        (json!({ "delay": "soon" }), &["delay"]),
        (json!({ "send_at": too_far }), &["send_at"]),
        (json!({ "send_at": "2030-01-31 09:00" }), &["send_at"]),
        (json!({ "send_at": tomorrow, "delay": "1s" }), &["send_at", "delay"]),
        (json!({ "send_at": tomorrow, "expires_at": tomorrow }), &["send_at", "expires_at"]),
        (json!({ "delay": "2d", "expires_at": tomorrow }), &["delay", "expires_at"]),
    ];
    for (schedule, culprits) in refused {
        let problem = node.post(schedule.with(json!({ "user": "u" }))).send().assert_problem(400);
        assert!(culprits.iter().any(|field| problem["field"] == *field), "{problem}");
    }
}

fn schedules_outlive_sigkill_and_a_change_of_key(deployment: Deployment) {
    let mut sink = Sink::start();
    // However late the kill comes, nothing has been delivered before it.
    sink.go_down();
    let deployment = deployment.sending_to(&sink).with(TENANTS);
    let node = deployment.start();
    let [due, lapsed, later] = [1, 2, 4].map(|seconds| Moment::after(seconds * SECOND));
    let messages = vec![
        json!({ "id": "due while down", "send_at": due.rfc3339 }),
        json!({ "id": "expired while down", "send_at": due.rfc3339, "ttl": "1s" }),
        json!({ "id": "later", "send_at": later.rfc3339 }),
        json!({ "id": "in five minutes", "delay": "5m" }),
        json!({ "id": "tomorrow", "delay": "1d" }),
    ];
    let messages = messages.with(json!({ "user": "u" }));
    node.post(json!(messages)).key("shop-key").send().assert_accepted();
    node.await_status("u", "tomorrow", "scheduled");
    node.kill();
    wait_until("the ttl to run out", || lapsed.has_passed());

    sink.come_up();
    let deployment = deployment.with("tenants.shop.keys = ['new-key']");
    let node = deployment.start();
    node.post(message("u", "normal", "old key")).key("shop-key").send().assert_problem(401);
    // A producer that repeats its request must not double what is scheduled.
    node.post(json!(messages)).key("new-key").send().assert_accepted();

    node.await_funnel("", json!({ "delivered": 2, "expired": 1, "pending": 2, "duplicate": 5 }));
    let mut delivered = sink.ids();
    delivered.sort();
    assert_eq!(delivered, ["due while down", "later"]);
    let last = sink.arrivals(|sent| sent["id"] == "later").remove(0);
    later.assert_reached_by(last.at, "the later message");
    assert_eq!(last.message["tenant"], "shop");
    node.await_status("u", "expired while down", "expired");
    for id in ["in five minutes", "tomorrow"] {
        node.await_status("u", id, "scheduled");
    }
}
