//! Each limit takes what is within it, and names itself beyond that.

use corelane_core::campaign::Start;
use corelane_core::control::{Controls, Directive};
use corelane_core::limits::*;
use corelane_core::message::Message;
use corelane_core::user::clean_tags;

use super::*;

fn give(controls: &mut Controls, name: impl ToString, order: Order) -> Result<(), String> {
    let order = Order { tenant: "shop".into(), name: name.to_string(), ..order };
    let directive = Directive::Campaign(order.into());
    controls.check(&directive).map(|()| controls.apply(directive))
}

/// For many orders, since a check looks at all the tenant's campaigns.
fn with_orders(count: usize, order: Order) -> Controls {
    let mut controls = Controls::default();
    for name in 0..count {
        let order = Order { tenant: "shop".into(), name: name.to_string(), ..order.clone() };
        controls.apply(Directive::Campaign(order.into()));
    }
    controls
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(result: Result<T, impl ToString>, limit: usize) {
    let problem = result.unwrap_err().to_string();
    assert!(problem.contains(&limit.to_string()), "{problem}");
}

#[test]
fn tags() {
    assert_eq!(clean_tags(crowd(TAGS)), Ok(crowd(TAGS)));
    assert_names(clean_tags(crowd(TAGS + 1)), TAGS);
    assert!(clean_tags(vec!["t".repeat(TAG_BYTES)]).is_ok());
    assert_names(clean_tags(vec!["t".repeat(TAG_BYTES + 1)]), TAG_BYTES);
    assert_eq!(clean_tags(words("b a b")), Ok(words("b a")));
    assert!(["", " a", "a\nb"].iter().all(|&tag| clean_tags(vec![tag.into()]).is_err()));
}

#[test]
fn locales() {
    let decode = |count: usize, body_bytes: usize| {
        let wording = json!({"body": "b".repeat(body_bytes)});
        let locales =
            Value::from_iter((0..count).map(|it| (format!("es-{it:03}"), wording.clone())));
        Message::decode_unaddressed(json!({"locales": locales}).to_string().as_bytes()).map(drop)
    };
    assert!(decode(LOCALES, 1).is_ok() && decode(3, BODY_BYTES).is_ok());
    assert_names(decode(LOCALES + 1, 1), LOCALES);
    assert_names(decode(1, BODY_BYTES + 1), BODY_BYTES);
    assert_names(decode(4, BODY_BYTES), LOCALES_BYTES);
}

#[test]
fn versions() {
    let mut controls = with_orders(1, to_all(json!({})));
    for version in 1..CAMPAIGN_VERSIONS {
        give(&mut controls, 0, saying(titled(&version.to_string()))).unwrap();
    }
    let moved = Order { start: Some(Start::At(5)), ..Order::default() };
    assert_names(give(&mut controls, 0, moved), CAMPAIGN_VERSIONS);
    let slowed = Order { rate: Some(Some(1)), is_paused: Some(true), ..Order::default() };
    assert_eq!(give(&mut controls, 0, slowed), Ok(()));
}

#[test]
fn open_campaigns() {
    let mut controls = with_orders(OPEN_CAMPAIGNS - 1, to_all(json!({})));
    assert_eq!(give(&mut controls, "last", to_all(json!({}))), Ok(()));
    assert_names(give(&mut controls, "next", to_all(json!({}))), OPEN_CAMPAIGNS);
    let later = Order { at_ms: CAMPAIGN_OPEN_MS, ..to_all(json!({})) };
    assert_eq!(give(&mut controls, "next", later), Ok(()));
}

#[test]
fn campaigns_ever() {
    let mut controls = with_orders(TENANT_CAMPAIGNS - 1, to_all(json!({})));
    let later = Order { at_ms: CAMPAIGN_OPEN_MS, ..to_all(json!({})) };
    assert_eq!(give(&mut controls, "last", later.clone()), Ok(()));
    assert_names(give(&mut controls, "next", later), TENANT_CAMPAIGNS);
}

#[test]
fn pauses() {
    let pause = |is_paused| Order { is_paused: Some(is_paused), ..Order::default() };
    let mut controls = with_orders(PAUSED_CAMPAIGNS, pause(true));
    assert_names(give(&mut controls, "next", pause(true)), PAUSED_CAMPAIGNS);
    for (name, is_paused) in [("0", true), ("0", false), ("next", true)] {
        assert_eq!(give(&mut controls, name, pause(is_paused)), Ok(()));
    }
}

#[test]
fn bytes_of_all_versions_still_allow_a_pause() {
    let mut controls = with_orders(1, to_all(json!({})));
    // One that is shared, so that the test takes little memory.
    let large = saying(json!({"body": "b".repeat(BODY_BYTES)}));
    for _ in 0..TENANT_CAMPAIGN_BYTES / BODY_BYTES {
        let order = Order { tenant: "shop".into(), name: "0".into(), ..large.clone() };
        controls.apply(Directive::Campaign(order.into()));
    }
    assert_names(give(&mut controls, 0, saying(titled("Sale"))), TENANT_CAMPAIGN_BYTES);
    assert_eq!(give(&mut controls, 0, Order { is_paused: Some(true), ..Order::default() }), Ok(()));
}

#[test]
fn bytes_of_lists_until_their_campaigns_close() {
    let mut world = hook_world(Bounds { list_bytes: 2000, ..Bounds::default() });
    ["one", "two"].into_iter().for_each(|name| world.order(name, to_list(json!({}))));
    assert_eq!(world.add_users("one", &crowd(100)), Ok(100));
    assert_names(world.add_users("two", &["ann"]), 2000);
    world.run_to_rest();
    world.order("three", to_list(json!({})));
    assert_eq!(world.add_users("three", &["ann"]), Ok(1));
}
