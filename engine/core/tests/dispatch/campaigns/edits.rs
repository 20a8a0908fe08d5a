//! A campaign that is paused, edited and resumed: nobody gets both versions, and nobody is left out.

use corelane_core::Lane;
use corelane_core::fatigue::{Cap, Caps};
use corelane_core::funnel::Stage;
use corelane_core::policy::Policy;

use super::operator::with;
use super::*;
use crate::devices::{IOS, providers};
use crate::world::*;

const USERS: usize = 120;

/// Starts a campaign with a typo, and corrects it after a while, in a pause or without one.
/// Returns how many had the typo by then.
fn correct(world: &mut World, after_ms: i64, pause_ms: Option<i64>) -> usize {
    world.import(&crowd(USERS), with("", ""));
    world.order("sale", to_all(titled("Sael")));
    world.run_for(after_ms);
    let (attempts, with_typo) = (world.seen.len(), world.count_titled("sale", "Sael"));
    if let Some(pause_ms) = pause_ms {
        world.pause("sale");
        world.run_for(pause_ms);
        assert_eq!(world.seen.len(), attempts);
    }
    world.order("sale", saying(titled("Sale")));
    world.resume("sale");
    world.run_to_rest();
    assert_eq!(world.reached("sale"), crowd(USERS));
    assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Delivered]), [USERS; 2]);
    assert_eq!(world.progress("sale"), (USERS as u64, 0));
    with_typo
}

/// Without a pause, with one that ends before the stored messages are due, and with one that ends after.
fn each_way(check: impl Fn(Bounds, Option<i64>)) {
    for bounds in [Bounds::default(), tight_bounds()] {
        [None, Some(1000), Some(3 * HOUR_MS)].into_iter().for_each(|it| check(bounds, it));
    }
}

#[test]
fn all_who_have_not_had_it_get_the_correction() {
    each_way(|bounds, pause_ms| {
        let mut world = World::new(with_cap(policy(&["hook"], 4, 1), 1, DAY_MS), bounds, 0);
        world.receiver = Box::new(|_, _, _| (Answer::Delivered, 20));
        let with_typo = correct(&mut world, 300, pause_ms);
        assert!((1..USERS).contains(&with_typo));
        assert_eq!(world.count_titled("sale", "Sael"), with_typo);
    });
}

/// The first attempt for each user with an even number gets this answer.
fn failing_once(answer: Answer) -> Receiver {
    let mut tried = BTreeSet::new();
    Box::new(move |attempt, _, _| {
        let user = field(&attempt.deliveries[0].body, "user");
        let fails = user.ends_with(['0', '2', '4', '6', '8']) && tried.insert(user);
        (if fails { answer } else { Answer::Delivered }, 1)
    })
}

#[test]
fn a_retry_that_surely_has_not_arrived_is_corrected() {
    each_way(|bounds, pause_ms| {
        for retry_after_ms in [8000, HOUR_MS] {
            let mut world = hook_world(bounds);
            world.receiver = failing_once(failing(429, retry_after_ms));
            assert_eq!(correct(&mut world, 2000, pause_ms), USERS / 2);
            assert_eq!(world.count_titled("sale", "Sale"), USERS / 2);
        }
    });
}

#[test]
fn a_retry_that_may_have_arrived_keeps_its_version() {
    each_way(|bounds, pause_ms| {
        for retry_after_ms in [8000, 3_600_000] {
            let mut world = hook_world(bounds);
            world.receiver = failing_once(Answer::Unknown { status: Some(500), retry_after_ms });
            assert_eq!(correct(&mut world, 2000, pause_ms), USERS / 2);
            assert_eq!(world.count_titled("sale", "Sael"), USERS);
        }
    });
}

#[test]
fn what_waits_for_the_end_of_quiet_hours_is_corrected() {
    each_way(|bounds, pause_ms| {
        let mut world = World::new(rules::quiet_until_nine(), bounds, 0);
        correct(&mut world, 2000, pause_ms);
        assert!(world.stored_messages >= USERS && world.first_seen_ms("sale") >= HOUR_MS);
        assert_eq!(world.count_titled("sale", "Sale"), USERS);
    });
}

#[test]
fn what_a_cap_has_put_off_is_corrected_and_still_keeps_the_cap() {
    each_way(|bounds, pause_ms| {
        let caps = Caps(vec![Cap { defers: true, ..Cap::new("cap", 1, HOUR_MS) }]);
        let mut world = World::new(Policy { caps, ..policy(&["hook"], 4, 1) }, bounds, 0);
        for user in crowd(USERS / 2) {
            world.send(Lane::Bulk, json!({"user": user, "id": "earlier"}));
        }
        world.run_for(1000);
        assert_eq!(correct(&mut world, 2000, pause_ms), USERS / 2);
        for user in crowd(USERS / 2) {
            let [earlier, sale] = ["earlier", "sale"].map(|id| world.delivery(id, &user));
            assert!(sale.at_ms - earlier.at_ms >= HOUR_MS && field(&sale.json, "title") == "Sale");
        }
    });
}

#[test]
fn a_users_other_device_gets_the_version_that_the_first_one_has() {
    each_way(|bounds, pause_ms| {
        let mut world = World::new(providers(4), bounds, 0);
        world.register("ann", &["i", "a"]);
        world.import(&["ann"], with("", ""));
        world.receiver = Box::new(|attempt, time_ms, _| match attempt.channel {
            IOS if time_ms < 1000 => (failing(429, 8000), 1),
            _ => (Answer::Delivered, 1),
        });
        world.order("sale", to_all(titled("Sael")));
        world.run_for(2000);
        world.order("sale", Order { is_paused: pause_ms.map(|_| true), ..saying(titled("Sale")) });
        world.run_for(pause_ms.unwrap_or(0));
        assert_eq!(world.reached("sale").len(), 1);
        world.resume("sale");
        world.run_to_rest();
        assert_eq!((world.count_titled("sale", "Sael"), world.reached("sale").len()), (2, 2));
    });
}

#[test]
fn a_lists_params_outlast_a_stay_in_the_store_and_an_edit() {
    let policy =
        Policy { templates: languages::with_template().templates, ..rules::quiet_until_nine() };
    let mut world = World::new(policy, Bounds::default(), 0);
    world.order("sale", to_list(json!({"template": "hello", "id": "own"})));
    world.add("sale", &[("ann", Some(r#"{"name":"Ann"}"#))]).unwrap();
    world.run_for(2000);
    world.restart_cleanly();
    world.order("sale", saying(json!({"template": "hello", "id": "own", "scene": "news"})));
    world.run_to_rest();
    let json = &world.delivery("own", "ann").json;
    assert_eq!(["title", "scene"].map(|name| field(json, name)), ["Hello Ann", "news"]);
}

#[test]
fn one_who_waits_in_the_store_and_is_not_in_the_new_audience_ends_as_recalled() {
    let mut world = World::new(rules::quiet_until_nine(), Bounds::default(), 0);
    world.import(&["ann"], with("", ""));
    world.import(&["bob"], with("", "staff"));
    world.order("sale", to_all(titled("Sale")));
    world.run_for(2000);
    world.order("sale", Order { audience: tagged(["", "", "staff"]), ..Order::default() });
    world.run_to_rest();
    assert_eq!(world.reached("sale"), ["ann"]);
    assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Recalled]), [2, 1]);
}
