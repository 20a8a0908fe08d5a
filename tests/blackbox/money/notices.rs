//! Pushes that tell a sender what became of an envelope.

use serde_json::{Value, json};

use super::expiry::opened_in_time;
use super::guest;
use crate::support::{
    CAP, CAP_CONFIG, Deployment, Envelope, MONEY_RIGHTS, Node, Sink, TENANTS, With, assert_fields,
    message, on_both_stacks, terms, text, wait_until,
};

on_both_stacks!(each_event_is_pushed_to_the_sender_once);

const ALL_NOTICES: &str = "
    templates.won = { title = 'All gone', body = '{{ user }} won {{ amount }}' }
    [envelopes.notices]
    opened = { lane = 'critical' }
    sold_out = { template = 'won' }
    refunded = {}
";

/// Waits for the notice with this ending to its id, and asserts what it says.
#[track_caller]
fn await_notice(sink: &Sink, envelope: &Envelope, ending: &str, about: (&str, &Value)) -> Value {
    let id = format!("{}:{ending}", envelope.name);
    let notice = sink.await_arrivals(1, |sent| sent["id"] == id).remove(0).message;
    let (event, (user, amount)) = (ending.split(':').next(), about);
    let data = json!({ "event": event, "envelope": envelope.name, "user": user, "amount": amount });
    assert_fields(&notice, json!({ "scene": "envelope", "tenant": "shop", "data": data }));
    assert!(!text(&notice["title"]).is_empty() && !text(&notice["body"]).is_empty(), "{notice}");
    notice
}

fn sell_out_and_await_notices(node: &Node, sink: &Sink, sender: &str, id: &str) {
    let envelope = node.fund_and_send(terms(sender, id, 100, 3).with(json!({ "tenant": "shop" })));
    for index in 0..3 {
        let share = json!(node.claim(&envelope, &guest(index)));
        node.claim(&envelope, &guest(index));
        let ending = format!("opened:{index}");
        let notice = await_notice(sink, &envelope, &ending, (&guest(index), &share));
        assert_fields(&notice, json!({ "user": sender, "lane": "critical" }));
    }
    let details = node.details(&envelope);
    let luckiest = text(&details["luckiest"]);
    let share = json!(node.claim(&envelope, luckiest));
    let notice = await_notice(sink, &envelope, "sold_out", (luckiest, &share));
    let body = format!("{luckiest} won {share}");
    assert_fields(&notice, json!({ "user": sender, "lane": "normal", "body": body }));
    node.await_status(sender, text(&notice["id"]), "delivered");
}

fn each_event_is_pushed_to_the_sender_once(deployment: Deployment) {
    let sink = Sink::start();
    let deployment = deployment.sending_to(&sink).with(TENANTS).with(MONEY_RIGHTS);
    let deployment = deployment.with(ALL_NOTICES);
    let node = deployment.start();
    let (sender, expiring) = opened_in_time(&node, "sender", 2, json!({ "tenant": "shop" }));
    sell_out_and_await_notices(&node, &sink, &sender, "before");
    let rest = &node.details(&expiring);
    let rest = json!(rest["remaining"].as_u64().max(rest["refunded"].as_u64()));
    assert_eq!(await_notice(&sink, &expiring, "refunded", (&sender, &rest))["user"], sender);
    node.stop();

    // Repeats would be ahead of these in their lanes.
    let node = deployment.start();
    sell_out_and_await_notices(&node, &sink, &sender, "after");
    assert_eq!(sink.arrivals(|sent| sent["user"] == sender).len(), 2 + 4 + 4, "{:?}", sink.ids());
}

#[test]
fn notices_are_off_until_each_is_turned_on_and_then_obey_the_caps() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink).with(CAP_CONFIG);
    let cause_every_event = |node: &Node, id: &str| {
        let envelope = node.fund_and_send(terms("ann", id, 100, CAP + 2));
        (0..CAP + 2).for_each(|number| _ = node.claim(&envelope, &guest(number)));
        let brief = terms("ann", &format!("{id}, brief"), 1, 1);
        let brief = node.fund_and_send(brief.with(json!({ "expires_in": "1ms" })));
        wait_until("the refund", || node.details(&brief)["refunded"] == 1);
        node.submit(&[message("ann", "normal", id)]);
        node.await_ended("normal", "delivered", 1);
        envelope
    };
    let node = deployment.start();
    cause_every_event(&node, "off");
    node.stop();
    assert_eq!(sink.ids(), ["off"]);

    let deployment = deployment.with("envelopes.notices.opened.lane = 'bulk'");
    let node = deployment.start();
    let envelope = cause_every_event(&node, "on");
    node.await_ended("bulk", "capped", 2);
    node.await_ended("bulk", "delivered", CAP);
    node.stop();
    let notices = sink.ids().into_iter().filter(|id| id != "off" && id != "on");
    let expected = (0..CAP).map(|index| format!("{}:opened:{index}", envelope.name));
    assert_eq!(Vec::from_iter(notices), Vec::from_iter(expected));
}
