//! Caps, quiet hours, opt-outs and content rules.

use corelane_content::Filter;
use corelane_core::dispatch::{Answer, Request};
use corelane_core::fatigue::{Cap, Caps, NameHash, Per, SettingsPatch, Window, Zone};
use corelane_core::limits::{Bounds, DAY_MS};
use corelane_core::policy::Policy;
use corelane_core::{Lane, Outcome, PerLane};
use jiff::{Timestamp, tz::TimeZone};
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use serde_json::json;

use crate::world::*;

const HOUR_MS: i64 = 3_600_000;
/// Clocks that change at 2:00, at midnight, by half an hour, and never.
const ZONES: [&str; 4] =
    ["America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Shanghai"];
const TENANTS: [&str; 2] = ["shop", "ads"];
const SCENES: [&str; 3] = ["sale", "news", ""];

fn world_with(caps: Vec<Cap>) -> World {
    World::new(Policy { caps: Caps(caps), ..policy(&["hook"], 4, 1) }, Bounds::default(), 0)
}

fn zone(name: &str) -> Zone {
    name.to_owned().try_into().unwrap()
}

fn time_ms(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_millisecond() - EPOCH_MS
}

fn set(world: &mut World, user: &str, patch: SettingsPatch) {
    world.ask(user, Request::ChangeSettings(patch));
}

#[derive(Clone, Copy)]
struct Send {
    user: usize,
    tenant: &'static str,
    scene: &'static str,
    lane: Lane,
    at_ms: i64,
}

fn random_cap(rng: &mut SmallRng) -> Cap {
    let windows = [
        Window::RollingMs(DAY_MS),
        Window::RollingMs(3 * DAY_MS),
        Window::CalendarDays(1),
        Window::CalendarDays(2),
    ];
    Cap {
        window: *windows.choose(rng).unwrap(),
        per: *[Per::User, Per::Scene, Per::Tenant].choose(rng).unwrap(),
        lanes: PerLane([false, rng.random(), true]),
        tenant: rng.random_ratio(1, 4).then(|| NameHash::of("ads")),
        scene: rng.random_ratio(1, 4).then(|| NameHash::of("sale")),
        ..Cap::new("cap", rng.random_range(1..4), 0)
    }
}

/// The rule as the manual words it, over a plain list of all that was ever sent.
fn model_allows(cap: &Cap, sent: &[Send], new: Send) -> bool {
    let covers = |send: &Send| {
        cap.lanes[send.lane]
            && (cap.tenant.is_none() || send.tenant == "ads")
            && (cap.scene.is_none() || send.scene == "sale")
    };
    let zone = TimeZone::get(ZONES[new.user]).unwrap();
    let date =
        |at_ms| zone.to_datetime(Timestamp::from_millisecond(EPOCH_MS + at_ms).unwrap()).date();
    let counts = |old: &&Send| {
        old.user == new.user
            && covers(old)
            && (cap.per != Per::Scene || old.scene == new.scene)
            && (cap.per != Per::Tenant || old.tenant == new.tenant)
            && match cap.window {
                Window::RollingMs(length_ms) => new.at_ms - old.at_ms <= length_ms,
                Window::CalendarDays(days) => {
                    (date(new.at_ms) - date(old.at_ms)).get_days() < days.into()
                }
            }
    };
    !covers(&new) || sent.iter().filter(counts).count() < cap.limit
}

#[test]
fn caps_agree_with_a_plain_model_through_restarts_and_changes_of_the_clocks() {
    let (mut delivered, mut capped) = (0, 0);
    for seed in 0..40 {
        let mut world = World::new(policy(&["hook"], 4, 1), tight_bounds(), seed);
        world.policy.caps = Caps((0..3).map(|_| random_cap(&mut world.rng)).collect());
        world.time_ms = time_ms(
            [
                "2027-03-11T00:00:00Z",
                "2027-04-01T00:00:00Z",
                "2027-09-02T00:00:00Z",
                "2027-11-04T00:00:00Z",
            ][seed as usize % 4],
        );
        world.crash();
        for (user, name) in ZONES.into_iter().enumerate() {
            set(
                &mut world,
                &user.to_string(),
                SettingsPatch { zone: Some(Some(zone(name))), ..Default::default() },
            );
        }
        let mut sent = Vec::new();
        for id in 0..150 {
            // Just off the quarter hours, so that the milliseconds of a send decide nothing.
            let quarters = world.time_ms / 900_000 + world.rng.random_range(1..8);
            let at_ms = quarters * 900_000 + 2000 * (id + 1);
            world.run_for(at_ms - world.time_ms);
            let rng = &mut world.rng;
            let (tenant, scene) = (*TENANTS.choose(rng).unwrap(), *SCENES.choose(rng).unwrap());
            let lane = *[Lane::Normal, Lane::Bulk, Lane::Bulk].choose(rng).unwrap();
            let new = Send { user: rng.random_range(0..ZONES.len()), tenant, scene, lane, at_ms };
            let scene = Some(scene).filter(|scene| !scene.is_empty());
            world.send(
                lane,
                json!({"id": id, "user": new.user.to_string(), "tenant": tenant, "scene": scene}),
            );
            world.run_to_rest();

            let is_allowed = world.policy.caps.0.iter().all(|cap| model_allows(cap, &sent, new));
            let expected = if is_allowed { Outcome::Delivered } else { Outcome::Capped };
            assert_eq!(world.endings.last(), Some(&(id.to_string(), expected)), "seed {seed}");
            sent.extend(is_allowed.then_some(new));
            *(if is_allowed { &mut delivered } else { &mut capped }) += 1;
            if world.rng.random_ratio(1, 20) {
                world.crash();
            }
        }
    }
    assert!(delivered > 1000 && capped > 1000, "{delivered} delivered, {capped} capped");
}

#[test]
fn a_deferred_message_leaves_when_the_window_has_room_and_only_its_default_expiry_moves() {
    let mut world = world_with(vec![Cap { defers: true, ..Cap::new("cap", 1, 2 * DAY_MS) }]);
    for (id, ttl) in [("first", None), ("second", None), ("third", None), ("brief", Some("1d"))] {
        world.send(Lane::Bulk, json!({"id": id, "user": "u", "ttl": ttl}));
    }
    world.run_for(5000);
    world.crash();
    world.run_to_rest();
    assert_eq!(world.delivered(), ["first", "second", "third"]);
    assert_eq!(world.ended_as(Outcome::Expired), ["brief"]);
    for pair in world.seen.windows(2) {
        assert!((1..2000).contains(&(pair[1].at_ms - pair[0].at_ms - 2 * DAY_MS)), "{pair:?}");
    }
}

#[test]
fn a_message_deferred_by_a_reservation_leaves_once_that_is_given_back() {
    let mut world = world_with(vec![Cap { defers: true, ..Cap::new("cap", 1, 7 * DAY_MS) }]);
    let mut answers = [(Answer::Refused { status: 400 }, 3000)].into_iter();
    world.receiver = Box::new(move |_, _, _| answers.next().unwrap_or((Answer::Delivered, 1)));
    TENANTS
        .into_iter()
        .for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u", "tenant": id})));
    world.run_to_rest();
    assert!((3000..6000).contains(&world.first_seen_ms("ads")));
}

#[test]
fn a_changed_rule_judges_by_the_history_of_the_old_one() {
    let mut world = world_with(vec![Cap::new("old", 9, DAY_MS)]);
    world.send(Lane::Bulk, json!({"id": "before", "user": "u", "scene": "sale"}));
    world.run_to_rest();
    world.policy.caps = Caps(vec![Cap { per: Per::Scene, ..Cap::new("new", 1, 7 * DAY_MS) }]);
    world.restart_cleanly();
    SCENES[..2]
        .iter()
        .for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u", "scene": id})));
    world.run_to_rest();
    assert_eq!(world.delivered(), ["before", "news"]);
}

#[test]
fn quiet_hours_end_by_the_users_own_clock_and_never_hold_critical() {
    let cases = [
        ("22:00-08:00", "2027-03-13T23:00:00-05:00", "2027-03-14T08:00:00-04:00"),
        ("22:00-08:00", "2027-11-06T22:00:00-04:00", "2027-11-07T08:00:00-05:00"),
        ("22:00-02:30", "2027-03-14T01:00:00-05:00", "2027-03-14T03:00:00-04:00"),
        ("22:00-01:30", "2027-11-07T01:10:00-05:00", "2027-11-07T01:30:00-05:00"),
        ("12:00-14:00", "2027-06-01T14:00:00-04:00", "2027-06-01T14:00:00-04:00"),
        ("12:00-12:00", "2027-06-01T12:00:00-04:00", "2027-06-01T12:00:00-04:00"),
    ];
    for (hours, sent_at, leaves_at) in cases {
        let mut world = world_with(Vec::new());
        let (zone, quiet_hours) = (Some(Some(zone(ZONES[0]))), Some(hours.parse().ok()));
        set(&mut world, "u", SettingsPatch { zone, quiet_hours, ..Default::default() });
        world.time_ms = time_ms(sent_at);
        world.crash();
        Lane::ALL.into_iter().for_each(|lane| world.send(lane, json!({"id": lane, "user": "u"})));
        world.run_to_rest();
        let times = Lane::ALL.map(|lane| world.first_seen_ms(lane.name()));
        assert_eq!(times, [sent_at, leaves_at, leaves_at].map(time_ms), "{hours} at {sent_at}");
    }
}

#[test]
fn an_opt_out_stops_what_was_scheduled_before_it_and_uses_up_no_cap() {
    let mut world = world_with(vec![Cap::new("cap", 1, DAY_MS)]);
    for (tenant, scene) in [("ads", "news"), ("shop", "sale"), ("shop", "news")] {
        let id = format!("{tenant} {scene}");
        world.send(
            Lane::Bulk,
            json!({"id": id, "user": "u", "tenant": tenant, "scene": scene, "delay": "1h"}),
        );
    }
    world.run_for(HOUR_MS - 1000);
    set(
        &mut world,
        "u",
        SettingsPatch { opted_out_scenes: Some(vec!["sale".into()]), ..Default::default() },
    );
    set(
        &mut world,
        "u",
        SettingsPatch { opted_out_tenants: Some(vec!["ads".into()]), ..Default::default() },
    );
    world.crash();
    world.run_to_rest();
    assert_eq!(world.delivered(), ["shop news"]);
    assert_eq!(world.ended_as(Outcome::Blocked).len(), 2);
}

#[test]
fn a_word_that_is_listed_later_still_stops_what_waits_in_the_store() {
    let mut world = world_with(Vec::new());
    world.send(
        Lane::Bulk,
        json!({"id": "old", "user": "u", "data": {"text": "Casino"}, "delay": "2h"}),
    );
    world.run_for(1000);
    world.policy.filter = Filter::new(&["casino".into()], None).unwrap().into();
    world.restart_cleanly();
    world.send(Lane::Bulk, json!({"id": "new", "user": "u", "title": "ＣＡＳＩＮＯ"}));
    world.send(Lane::Bulk, json!({"id": "casino", "user": "casino", "delay": "2h"}));
    world.run_for(1000);
    world.crash();
    world.run_to_rest();
    assert_eq!(
        (world.ended_as(Outcome::Blocked), world.delivered()),
        (vec!["new", "old"], vec!["casino"])
    );
}

/// Sends a capped message each millisecond for a second. Returns the entries that this took, and
/// the longest that a message waited.
fn trickle(lane: Lane) -> (usize, i64) {
    let cap = Cap { lanes: PerLane([true; 3]), ..Cap::new("cap", 3, DAY_MS) };
    let mut world = world_with(vec![cap]);
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 0));
    for number in 0..1000 {
        world.send(lane, json!({"id": number.to_string(), "user": format!("u{number}")}));
        world.run_for(1);
    }
    world.run_to_rest();
    assert_eq!(world.delivered().len(), 1000);
    let waits = world.seen.iter().map(|it| it.at_ms - it.id.parse::<i64>().unwrap());
    (world.stores.iter().map(|store| store.entries.len()).sum(), waits.max().unwrap())
}

#[test]
fn bulk_reservations_share_their_commits_and_critical_ones_wait_for_no_others() {
    let [(critical, critical_ms), (bulk, bulk_ms)] = [Lane::Critical, Lane::Bulk].map(trickle);
    assert!(2 * bulk < critical, "{bulk} entries, against {critical}");
    // A commit takes up to 9 ms, and may have to follow another.
    assert!(critical_ms <= 18 && bulk_ms <= 18 + 50, "{critical_ms} ms and {bulk_ms} ms");
}

#[test]
fn one_users_bulk_messages_do_not_each_wait_for_company() {
    let mut world = world_with(vec![Cap::new("cap", 1000, DAY_MS)]);
    (0..30).for_each(|id| world.send(Lane::Bulk, json!({"id": id.to_string(), "user": "u"})));
    world.run_for(30 * 12);
    assert_eq!(world.delivered().len(), 30);
}

#[test]
fn the_end_of_a_capped_burst_follows_the_rest_without_a_pause() {
    let policy = with_cap(policy(&["hook"], 20, 1), 3, DAY_MS);
    // So that the answers call for no commit.
    let mut world = World::new(policy, Bounds { uncommitted_sends: 8192, ..Bounds::default() }, 0);
    let send =
        |world: &mut World, user| world.send(Lane::Bulk, json!({"user": format!("u{user}")}));
    (0..1600).for_each(|user| send(&mut world, user));
    world.run_for(20);
    // Plenty are ready, so these reserve in no hurry.
    (1600..1610).for_each(|user| send(&mut world, user));
    world.run_for(140);
    assert_eq!(world.delivered().len(), 1610);
}

/// Delivers 30,000 capped messages that come so many each millisecond. Returns the most entries that
/// a partition took, and when the last message left.
fn flood(each_ms: usize, slots: usize) -> (u64, i64) {
    let policy = with_cap(policy(&["hook"], slots, 1), 3, DAY_MS);
    // So that the answers call for no commit.
    let mut world = World::new(policy, Bounds { uncommitted_sends: 8192, ..Bounds::default() }, 0);
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 1));
    for user in 1..=30_000 {
        world.send(Lane::Bulk, json!({"user": format!("u{user}")}));
        if user % each_ms == 0 {
            world.run_for(1);
        }
    }
    world.run_to_rest();
    assert_eq!(world.delivered().len(), 30_000);
    let entries = world.stores.iter().filter_map(|store| store.entries.keys().last());
    (*entries.max().unwrap(), world.seen.last().unwrap().at_ms)
}

#[test]
fn a_capped_flood_commits_in_few_waves_and_keeps_its_pace() {
    let [backlog, stream] = [flood(30_000, 40), flood(30, 200)];
    assert!(backlog.0 <= 35 && backlog.1 <= 1000, "{backlog:?}");
    assert!(stream.0 <= 70 && stream.1 <= 1070, "{stream:?}");
}

#[test]
fn large_bulk_messages_that_fill_their_window_wait_for_no_more() {
    let bounds = Bounds { window_bytes: 10_000, ..Bounds::default() };
    let mut world = World::new(with_cap(policy(&["hook"], 100, 1), 3, DAY_MS), bounds, 0);
    for user in 0..100 {
        world.send(Lane::Bulk, json!({"user": format!("u{user}"), "body": "x".repeat(2000)}));
    }
    // Five at a time, with 20 ms for each five, would take 400 ms.
    world.run_for(250);
    assert_eq!(world.delivered().len(), 100);
}
