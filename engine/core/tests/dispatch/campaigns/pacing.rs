//! When a campaign's messages leave: its start, its rate, and its turn among others.

use corelane_core::Lane;
use corelane_core::campaign::Start;
use corelane_core::control::Directive;
use corelane_core::funnel::Stage;
use jiff::Timestamp;

use super::operator::{in_zone, with};
use super::*;
use crate::devices::{ANDROID, IOS, providers};
use crate::world::*;

fn utc_ms(time: &str) -> i64 {
    format!("{time}Z").parse::<Timestamp>().unwrap().as_millisecond()
}

fn at_local(time: &str, message: Value) -> Order {
    Order { start: Some(Start::Local(utc_ms(time))), ..to_all(message) }
}

/// Each user is named after their zone.
fn world_in_zones(zones: &[&str]) -> World {
    let mut world = hook_world(Bounds::default());
    zones.iter().for_each(|zone| world.import(&[zone], in_zone(zone)));
    world
}

#[track_caller]
fn assert_leaves_at(world: &World, id: &str, user: &str, utc: &str) {
    let late_ms = EPOCH_MS + world.delivery(id, user).at_ms - utc_ms(utc);
    assert!((0..200).contains(&late_ms), "{id} to {user} is {late_ms} ms late");
}

#[test]
fn each_zone_gets_it_at_its_own_time_and_at_once_where_that_has_passed() {
    let mut world = world_in_zones(&["Asia/Tokyo", "Europe/Berlin", "America/Los_Angeles"]);
    world.import(&["no zone"], with("", ""));
    world.order("sale", at_local("2027-01-15T10:00", titled("Sale")));
    world.order("brief", at_local("2027-01-15T10:00", json!({"ttl": "1h"})));
    world.run_for(3 * HOUR_MS);
    assert_eq!(world.remaining("sale"), ["America/Los_Angeles"]);
    assert_eq!(world.stored_messages, 0);
    world.crash();
    world.run_to_rest();
    for (user, utc) in [
        ("Asia/Tokyo", "2027-01-15T08:00"),
        ("Europe/Berlin", "2027-01-15T09:00"),
        ("no zone", "2027-01-15T10:00"),
        ("America/Los_Angeles", "2027-01-15T18:00"),
    ] {
        assert_leaves_at(&world, "sale", user, utc);
    }
    assert_eq!(world.stages("brief", [Stage::Delivered, Stage::Expired]), [3, 1]);
}

#[test]
fn a_time_in_a_gap_comes_later_and_one_that_repeats_means_the_first() {
    let mut world = world_in_zones(&["America/New_York"]);
    world.order("gap", at_local("2027-03-14T02:30", titled("Sale")));
    world.order("repeat", at_local("2027-11-07T01:30", titled("Sale")));
    world.run_to_rest();
    assert_leaves_at(&world, "gap", "America/New_York", "2027-03-14T07:30");
    assert_leaves_at(&world, "repeat", "America/New_York", "2027-11-07T05:30");
}

#[test]
fn a_user_who_moves_meanwhile_gets_it_at_the_time_of_the_new_zone() {
    let mut world = hook_world(Bounds::default());
    world.import(&["east", "west"], in_zone("America/New_York"));
    world.order("sale", at_local("2027-01-15T10:00", titled("Sale")));
    world.run_for(1000);
    world.import(&["east"], in_zone("Europe/Berlin"));
    world.import(&["west"], in_zone("America/Los_Angeles"));
    world.run_to_rest();
    assert_leaves_at(&world, "sale", "east", "2027-01-15T09:00");
    assert_leaves_at(&world, "sale", "west", "2027-01-15T18:00");
}

#[test]
fn a_start_can_be_moved_either_way_and_follows_a_step_of_the_clock() {
    let mut world = world_in_zones(&["UTC"]);
    let at = |time| Some(Start::At(utc_ms(time)));
    for name in ["sooner", "later", "stepped"] {
        world.order(name, Order { start: at("2027-01-15T12:00"), ..to_all(titled("Sale")) });
    }
    world.run_for(1000);
    world.order("sooner", Order { start: at("2027-01-15T09:00"), ..Order::default() });
    world.order("later", Order { start: at("2027-01-16T12:00"), ..Order::default() });
    world.run_for(2 * HOUR_MS);
    world.clock_step_ms = HOUR_MS;
    world.run_to_rest();
    assert_leaves_at(&world, "sooner", "UTC", "2027-01-15T09:00");
    assert_leaves_at(&world, "stepped", "UTC", "2027-01-15T11:00");
    assert_leaves_at(&world, "later", "UTC", "2027-01-16T11:00");
}

#[test]
fn campaigns_that_wait_ask_for_no_turn_before_their_time() {
    let mut world = world_in_zones(&["UTC"]);
    for number in 0..50 {
        let paused = Order { is_paused: Some(true), ..to_all(titled("Sale")) };
        world.order(&format!("paused {number}"), paused);
    }
    world.run_for(1000);
    assert_eq!(world.deadline_ms(), None);
    for number in 0..50 {
        let start = Some(Start::At(EPOCH_MS + DAY_MS));
        world.order(&format!("later {number}"), Order { start, ..to_all(titled("Sale")) });
    }
    world.crash();
    world.run_for(1000);
    assert_eq!((world.deadline_ms(), world.seen.len()), (Some(DAY_MS), 0));
}

#[test]
fn the_first_message_leaves_within_a_commit_of_a_resume() {
    let mut world = hook_world(Bounds::default());
    world.import(&crowd(500), with("", ""));
    world.order("sale", Order { is_paused: Some(true), ..to_all(titled("Sale")) });
    world.run_for(1000);
    let resumed_ms = world.time_ms;
    world.resume("sale");
    world.run_for(100);
    assert!(world.first_seen_ms("sale") - resumed_ms <= 60);
}

/// How many left in each second.
fn per_second(world: &World, id: &str) -> Vec<usize> {
    let mut counts = BTreeMap::<_, usize>::new();
    let first_ms = world.first_seen_ms(id);
    world
        .deliveries(id)
        .for_each(|it| *counts.entry((it.at_ms - first_ms) / 1000).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn a_rate_is_kept_and_reached() {
    for rate in [1, 3, 40, 300] {
        let (mut world, users) = (hook_world(Bounds::default()), crowd(5 * rate));
        world.import(&users, with("", ""));
        world.order("sale", Order { rate: Some(Some(rate as u32)), ..to_all(titled("Sale")) });
        world.run_for(3500);
        let speed: f64 = world.progress_of_each("sale").iter().map(|it| it.per_second).sum();
        assert!((0.7..1.4).contains(&(speed / rate as f64)), "{speed} for {rate}");
        world.run_for(1800);
        let counts = per_second(&world, "sale");
        assert!(counts.iter().all(|&it| it <= rate + rate / 10 + 1), "{counts:?} for {rate}");
        assert_eq!(world.reached("sale"), users, "{counts:?} for {rate}");
    }
}

#[test]
fn a_rate_can_be_changed_and_lifted() {
    let (mut world, users) = (hook_world(Bounds::default()), crowd(400));
    world.import(&users, with("", ""));
    world.order("sale", Order { is_paused: Some(true), ..to_all(titled("Sale")) });
    for (rate, expected) in [(Some(10), 18..24), (Some(50), 112..128), (None, 400..401)] {
        world.order("sale", Order { rate: Some(rate), is_paused: Some(false), ..Order::default() });
        world.run_for(2000);
        assert!(expected.contains(&world.seen.len()), "{} at {rate:?}", world.seen.len());
    }
}

#[test]
fn those_whom_quiet_hours_put_off_leave_at_the_rate_too() {
    let mut world = World::new(rules::quiet_until_nine(), Bounds::default(), 0);
    world.import(&crowd(100), with("", ""));
    world.order("sale", Order { rate: Some(Some(20)), ..to_all(titled("Sale")) });
    world.run_to_rest();
    let counts = per_second(&world, "sale");
    assert!(counts.iter().all(|&count| count <= 23), "{counts:?}");
    assert_eq!(world.reached("sale"), crowd(100));
    assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Delivered]), [100, 100]);
}

#[test]
fn a_small_campaign_and_records_take_turns_with_a_large_one() {
    let (mut world, users) = (hook_world(Bounds { window: 500, ..Bounds::default() }), crowd(2000));
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 20));
    world.import(&users, with("", ""));
    world.order("large", to_all(titled("Sale")));
    world.order("small", to_list(titled("Flash")));
    world.run_for(500);
    world.add_users("small", &words("a b c d e f g h i j")).unwrap();
    users[1990..].iter().for_each(|it| world.send(Lane::Bulk, json!({"user": it, "id": "record"})));
    world.run_for(500);
    assert_eq!([world.reached("small").len(), world.reached("record").len()], [10, 10]);
    assert!(world.reached("large").len() < 200);
}

#[test]
fn a_channel_that_is_down_holds_up_only_its_own_users() {
    let (mut world, users) = (World::new(providers(4), tight_bounds(), 0), crowd(200));
    for (number, user) in users.iter().enumerate() {
        world.register(user, &[["i", "a"][number % 2]]);
    }
    world.import(&users, with("", ""));
    world.receiver = Box::new(|attempt, time_ms, _| match attempt.channel {
        IOS if time_ms < 60_000 => (failing(503, 0), 1),
        _ => (Answer::Delivered, 1),
    });
    world.order("sale", to_all(titled("Sale")));
    world.run_for(20_000);
    assert_eq!(world.deliveries("sale").filter(|it| it.channel == ANDROID).count(), 100);
    world.run_to_rest();
    assert_eq!(world.reached("sale"), users);
}

#[test]
fn a_tenants_rate_holds_for_its_campaigns_and_no_others() {
    let policy = with_tenants(policy(&["hook"], 4, 1), &[("default", None), ("shop", Some(10))]);
    let mut world = World::new(policy, tight_bounds(), 0);
    world.import(&crowd(100), with("", ""));
    world.order("sale", to_all(titled("Default's")));
    let (tenant, name, at_ms) = ("shop".into(), "sale".into(), world.now().wall_ms);
    world.direct(Directive::Campaign(
        Order { tenant, name, at_ms, ..to_all(titled("Shop's")) }.into(),
    ));
    world.run_for(3000);
    let of_shop = |world: &World| world.seen.iter().filter(|seen| seen.tenant == "shop").count();
    assert_eq!(world.count_titled("sale", "Default's"), 100);
    assert!((25..=35).contains(&of_shop(&world)), "{}", of_shop(&world));
    world.run_to_rest();
    assert_eq!([of_shop(&world), world.count_titled("sale", "Shop's")], [100, 100]);
}

#[test]
fn a_paused_tenants_campaign_waits_for_days_and_loses_nobody() {
    let (mut world, users) = (hook_world(tight_bounds()), crowd(100));
    world.import(&users, with("", ""));
    world.set_paused("default", true);
    world.order("sale", to_all(titled("Sale")));
    world.run_for(1000);
    world.time_ms += 2 * DAY_MS;
    world.run_for(1000);
    assert!(world.seen.is_empty());
    world.set_paused("default", false);
    world.run_to_rest();
    assert_eq!(world.reached("sale"), users);
}
