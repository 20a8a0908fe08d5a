//! Campaigns through crashes, handovers and snapshots.

use corelane_core::fatigue::{Cap, Caps, SettingsPatch};
use corelane_core::funnel::Stage;
use corelane_core::policy::Policy;
use rand::RngExt;

use super::operator::with;
use super::*;
use crate::devices::providers;
use crate::world::*;

const USERS: usize = 150;
const SEEDS: u64 = 30;

/// A campaign by tags and one by a list, with messages in every place where one can wait.
fn busy_world(seed: u64) -> World {
    let cap = Cap { defers: true, ..Cap::new("cap", 1, 20_000) };
    let caps = Caps(Vec::from_iter(seed.is_multiple_of(2).then_some(cap)));
    let has_devices = seed % 3 == 2;
    let channels =
        if has_devices { providers(4) } else { policy(&["hook"], 4, 1 + seed as usize % 3) };
    let policy = Policy { caps, ..channels };
    let (mut world, users) = (World::new(policy, tight_bounds(), seed), crowd(USERS));
    world.receiver = Box::new(|_, _, rng| {
        let retry_after_ms = rng.random_range(0..30_000);
        match rng.random_range(0..12) {
            0 => (Answer::Failed { status: Some(429), retry_after_ms }, 1),
            1 => (Answer::Unknown { status: Some(500), retry_after_ms }, 1),
            2 => (Answer::Failed { status: Some(503), retry_after_ms: 0 }, 1),
            _ => (Answer::Delivered, rng.random_range(1..40)),
        }
    });
    for (number, user) in users.iter().enumerate().filter(|_| has_devices) {
        world.register(user, [&["i"][..], &["a"], &["i", "a"]][number % 3]);
    }
    world.import(&users, with("de", "vip"));
    let quiet_hours = Some("22:00-08:01".parse().ok());
    world.import(&users[..USERS / 5], SettingsPatch { quiet_hours, ..SettingsPatch::default() });
    let rate = Some(seed.is_multiple_of(5).then_some(50));
    world.order("tags", Order { rate, ..to_all(version("tags", 0)) });
    world.order("list", to_list(version("list", 0)));
    world.add_users("list", &users).unwrap();
    world
}

/// Only the list's message has an id of its own.
fn version(name: &str, number: usize) -> Value {
    json!({"title": number.to_string(), "id": (name == "list").then_some(name)})
}

/// Edits, pauses and resumes at random, and restarts in between.
fn disturb(world: &mut World, restart: fn(&mut World)) {
    for round in 1..25 {
        let longest_ms = [20, 200, 20_000][world.rng.random_range(0..3)];
        let running_ms = world.rng.random_range(1..longest_ms);
        world.run_for(running_ms);
        let name = ["tags", "list"][world.rng.random_range(0..2)];
        match world.rng.random_range(0..9) {
            0 => world.pause(name),
            1 => world.resume(name),
            2 | 3 => world.order(name, saying(version(name, round))),
            4 => {
                let audience = tagged(["vip", "", &round.to_string()]);
                world.order("tags", Order { audience, ..Order::default() });
            }
            5 => world.set_paused("default", round % 3 == 0),
            _ => restart(world),
        }
    }
}

/// Runs to the end, and checks that each user has one version and the funnel has each user once.
fn finish(world: &mut World, seed: u64) {
    ["tags", "list"].into_iter().for_each(|name| world.resume(name));
    world.set_paused("default", false);
    world.run_to_rest();
    let mut versions = BTreeMap::new();
    for seen in world.seen.iter().filter(|seen| seen.answer.may_have_arrived()) {
        let title = field(&seen.json, "title");
        let first = versions.entry((&seen.id, &seen.user)).or_insert(title.clone());
        assert_eq!(*first, title, "seed {seed}: {seen:?}");
    }
    for name in ["tags", "list"] {
        assert!(world.titles(name).into_keys().eq(crowd(USERS)), "{name}, seed {seed}");
        let counts = world.stages(name, [Stage::Accepted, Stage::Delivered]);
        assert_eq!((counts, world.progress(name)), ([USERS; 2], (USERS as u64, 0)), "seed {seed}");
    }
    assert!(world.stores.iter().all(|store| store.floor > 0), "no snapshot, seed {seed}");
    assert!((0..PARTITIONS).all(|it| world.stored_state(it).walks.iter().next().is_none()));
}

#[test]
fn through_handovers_each_user_gets_one_version_once() {
    for seed in 0..SEEDS {
        let mut world = busy_world(seed);
        disturb(&mut world, World::restart_cleanly);
        finish(&mut world, seed);
        let (mut devices, mut all) =
            (BTreeSet::new(), world.deliveries("tags").chain(world.deliveries("list")));
        assert!(all.all(|it| devices.insert((&it.id, &it.user, &it.token))), "seed {seed}");
    }
}

#[test]
fn through_crashes_each_user_gets_one_version() {
    for seed in 0..SEEDS {
        let mut world = busy_world(seed);
        disturb(&mut world, World::crash);
        finish(&mut world, seed);
    }
}

#[test]
fn a_crash_repeats_no_more_than_the_bound() {
    for seed in 0..10 {
        let mut world = World::new(policy(&["hook"], 4, 1), tight_bounds(), seed);
        world.import(&crowd(USERS), with("", ""));
        world.order("sale", to_all(titled("Sale")));
        world.run_for(60 + 10 * seed as i64);
        assert!((1..USERS).contains(&world.seen.len()), "{}", world.seen.len());
        world.crash();
        world.run_to_rest();
        let most = USERS + PARTITIONS as usize * world.bounds.uncommitted_sends;
        assert!(world.titles("sale").len() == USERS && world.seen.len() <= most, "seed {seed}");
    }
}

#[test]
fn a_recall_after_crashes_retracts_all_that_may_have_arrived() {
    for seed in 0..SEEDS {
        let mut world = busy_world(seed);
        disturb(&mut world, World::crash);
        world.crash();
        world.set_paused("default", false);
        let before = world.seen.len();
        ["tags", "list"].into_iter().for_each(|name| world.recall_campaign(name, true));
        world.run_to_rest();
        let (earlier, later) = world.seen.split_at(before);
        assert!(later.iter().all(|seen| seen.is_retraction), "seed {seed}");
        let retracted = BTreeSet::from_iter(later.iter().map(|seen| (&seen.id, &seen.user)));
        for seen in earlier.iter().filter(|seen| seen.answer.may_have_arrived()) {
            assert!(retracted.contains(&(&seen.id, &seen.user)), "seed {seed}: {seen:?}");
        }
        assert_eq!(world.funnel(None).pending(), 0, "seed {seed}");
    }
}

#[test]
fn nothing_leaves_before_the_store_has_its_version() {
    let mut world = hook_world(Bounds::default());
    world.import(&crowd(10), with("", ""));
    world.store_is_down = true;
    world.order("sale", to_all(titled("Sael")));
    world.run_for(5000);
    assert!(world.seen.is_empty());
    world.crash();
    world.store_is_down = false;
    world.order("sale", saying(titled("Sale")));
    world.run_to_rest();
    assert_eq!(world.count_titled("sale", "Sale"), 10);
}

#[test]
fn an_owner_that_has_yet_to_hear_of_a_wider_audience_leaves_nobody_out() {
    let (mut world, users) = (hook_world(Bounds::default()), crowd(20));
    world.import(&users, with("", ""));
    let (audience, rate) = (tagged(["vip", "", ""]), Some(Some(2)));
    world.order("sale", Order { audience, rate, ..saying(titled("Sale")) });
    let before_the_edit = world.controls.clone();
    let widened = Order { audience: tagged([""; 3]), ..Order::default() };
    world.order("sale", widened.clone());
    world.run_for(2000);
    world.controls = before_the_edit;
    world.restart_cleanly();
    world.run_for(2000);
    world.order("sale", widened);
    world.run_to_rest();
    assert_eq!(world.reached("sale"), users);
}

#[test]
fn what_a_deposed_owner_may_still_send_keeps_its_version() {
    for (before_due_ms, expected) in [(500, "Sael"), (1500, "Sale")] {
        let mut world = World::new(rules::quiet_until_nine(), Bounds::default(), 0);
        world.import(&["ann"], with("", ""));
        world.order("sale", to_all(titled("Sael")));
        world.run_for(HOUR_MS - before_due_ms - world.time_ms);
        world.crash();
        world.order("sale", saying(titled("Sale")));
        world.run_to_rest();
        assert_eq!(field(&world.delivery("sale", "ann").json, "title"), expected);
    }
}
