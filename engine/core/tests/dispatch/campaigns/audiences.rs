//! Who is in a campaign.

use corelane_core::campaign::{Campaign, Order, Start};
use corelane_core::dispatch::{Reply, Request};
use corelane_core::funnel::Stage;
use corelane_core::limits::{Bounds, DAY_MS};
use corelane_core::{Lane, Outcome};
use serde_json::json;

use super::operator::{in_zone, with};
use super::*;
use crate::world::*;

#[test]
fn tags_choose_and_a_count_agrees() {
    let mut world = hook_world(Bounds::default());
    for (user, tags) in [("ann", "vip de"), ("bob", "vip staff"), ("cy", "de"), ("di", "")] {
        world.import(&[user], with("", tags));
    }
    world.send(Lane::Bulk, json!({"user": "never registered"}));
    for (name, lists, expected) in [
        ("everyone", ["", "", ""], "ann bob cy di"),
        ("all", ["vip de", "", ""], "ann"),
        ("any", ["", "staff de", ""], "ann bob cy"),
        ("none", ["", "", "staff de"], "di"),
        ("each", ["vip", "de staff", "staff"], "ann"),
        ("nobody", ["unknown", "", ""], ""),
    ] {
        world.order(name, Order { audience: tagged(lists), ..saying(titled("Sale")) });
        world.run_for(1000);
        let expected = words(expected);
        assert_eq!(world.reached(name), expected, "{name}");
        assert_eq!(world.count(&filter(lists)), expected.len(), "{name}");
        assert_eq!(world.progress(name), (expected.len() as u64, 0), "{name}");
    }
}

#[test]
fn a_roster_that_takes_several_steps_is_counted_listed_and_chosen_whole() {
    let (mut world, users) = (hook_world(Bounds::default()), crowd(9000));
    let vips = Vec::from_iter(users.iter().step_by(50).cloned());
    world.import(&users, with("de", ""));
    world.import(&vips, with("fr", "vip"));
    assert_eq!([[""; 3], ["vip", "", ""]].map(|it| world.count(&filter(it))), [9000, 180]);
    let mut french = Vec::new();
    world.page_through(
        |from| Request::ListUsers { from, most: 1000 },
        |reply| {
            let Reply::Users(page, next) = reply else { panic!("{reply:?}") };
            french.extend(
                page.into_iter().filter(|it| it.1.attributes.locale == "fr").map(|it| it.0),
            );
            next
        },
    );
    french.sort();
    world.order("sale", Order { audience: tagged(["vip", "", ""]), ..saying(titled("Sale")) });
    world.run_to_rest();
    assert_eq!([french, world.reached("sale")], [vips.clone(), vips]);
}

#[test]
fn a_change_of_a_user_keeps_what_it_leaves_out() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann"], with("de", "vip"));
    world.import(&["ann"], in_zone("Europe/Vienna"));
    world.crash();
    let Reply::Settings(ann) = world.ask("ann", Request::ReadSettings) else { panic!() };
    assert_eq!((&*ann.attributes.locale, ann.attributes.tags), ("de", words("vip")));
    assert!(ann.settings.zone.is_some());
}

#[test]
fn a_list_has_each_user_once_with_their_first_params() {
    let mut world = World::new(languages::with_template(), Bounds::default(), 0);
    world.order("sale", to_list(json!({"template": "hello", "params": {"name": "friend"}})));
    let (ann, other) = (Some(r#"{"name":"Ann"}"#), Some(r#"{"name":"Other"}"#));
    assert_eq!(world.add("sale", &[("ann", ann), ("bob", None), ("ann", other)]), Ok(2));
    world.run_for(1000);
    world.crash();
    assert_eq!(world.add("sale", &[("bob", other), ("cy", other)]), Ok(1));
    world.run_for(1000);
    let titles = ["ann", "bob", "cy"].map(|it| field(&world.delivery("sale", it).json, "title"));
    assert_eq!(titles, ["Hello Ann", "Hello friend", "Hello Other"]);
    assert_eq!(world.progress("sale"), (3, 0));
}

#[test]
fn the_audience_is_chosen_at_the_start_and_one_who_loses_the_tags_is_left_out() {
    let (mut world, users) = (hook_world(Bounds::default()), crowd(20));
    world.import(&users, with("", "vip"));
    world.import(&["tagged too late"], with("", ""));
    let (start, rate) = (Some(Start::At(EPOCH_MS + 60_000)), Some(Some(1)));
    let sale = Order { audience: tagged(["vip", "", ""]), start, rate, ..saying(titled("Sale")) };
    world.order("sale", sale);
    world.run_for(30_000);
    world.import(&["just in time"], with("", "vip"));
    world.run_for(35_000);
    let waiting = world.remaining("sale");
    let leaver = waiting.iter().rfind(|it| it.starts_with('u')).unwrap();
    world.import(&[leaver], with("", ""));
    world.import(&["registered too late", "tagged too late"], with("", "vip"));
    world.restart_cleanly();
    world.run_to_rest();

    let mut expected = vec!["just in time".to_owned()];
    expected.extend(users.iter().filter(|&it| it != leaver).cloned());
    assert_eq!(world.reached("sale"), expected);
    assert_eq!(world.progress("sale"), (20, 0));
    assert_eq!(
        world.stages("sale", [Stage::Accepted, Stage::Delivered, Stage::Recalled]),
        [21, 20, 1]
    );
}

#[test]
fn a_new_audience_is_chosen_anew_and_nobody_gets_it_again() {
    let (mut world, users) = (hook_world(tight_bounds()), crowd(300));
    for (part, tag) in users.chunks(100).zip(["old", "old new", "new"]) {
        world.import(part, with("", tag));
    }
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 20));
    world.order("sale", Order { audience: tagged(["old", "", ""]), ..saying(titled("Sale")) });
    world.run_for(200);
    let mut expected = BTreeSet::from_iter(world.reached("sale"));
    assert!((1..100).contains(&expected.len()), "{}", expected.len());
    world.order("sale", Order { audience: tagged(["new", "", ""]), ..Order::default() });
    world.run_for(10_000);
    expected.extend(users[100..].iter().cloned());
    assert_eq!(world.reached("sale"), Vec::from_iter(expected.clone()));
    assert_eq!(world.progress("sale"), (expected.len() as u64, 0));

    world.order("sale", Order { audience: tagged([""; 3]), ..Order::default() });
    world.run_to_rest();
    assert_eq!(world.reached("sale"), users);
}

#[test]
fn after_a_week_it_gains_nobody_and_only_its_size_is_kept() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann", "bob"], with("", ""));
    world.order("sale", to_all(titled("Sale")));
    world.order("list", to_list(titled("Sale")));
    world.run_for(7 * DAY_MS - 1000);
    assert_eq!(world.add_users("list", &["ann"]), Ok(1));
    world.run_for(2 * HOUR_MS);
    world.crash();
    let closed = Campaign::CLOSED.to_owned();
    assert_eq!(world.add_users("list", &["bob"]), Err(closed.clone()));
    let widened = Order { audience: tagged(["", "", "staff"]), ..Order::default() };
    assert_eq!(world.try_order("sale", widened), Err(closed));
    world.order("sale", saying(titled("Edited")));
    world.run_to_rest();
    assert_eq!([world.progress("sale"), world.progress("list")], [(2, 0), (1, 0)]);
    assert_eq!(world.ended_as(Outcome::Delivered).len(), 3);
    assert!((0..PARTITIONS).all(|it| world.stored_state(it).walks.iter().next().is_none()));
}

#[test]
fn those_who_still_wait_after_a_week_get_it() {
    let (mut world, users) = (hook_world(Bounds::default()), crowd(20));
    world.import(&users, with("", ""));
    world.order("sale", Order { rate: Some(Some(1)), ..to_all(titled("Sale")) });
    world.run_for(5000);
    world.pause("sale");
    world.run_for(9 * DAY_MS);
    world.restart_cleanly();
    world.resume("sale");
    world.run_to_rest();
    assert_eq!(world.reached("sale"), users);
}
