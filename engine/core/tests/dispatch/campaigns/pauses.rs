//! The pause of a campaign whose messages come one by one.

use corelane_core::trace::{Holdup, Step};
use corelane_core::{Lane, Outcome};
use rand::RngExt;

use super::operator::with;
use super::*;
use crate::world::*;

#[test]
fn its_messages_wait_without_holding_up_others_and_then_keep_each_users_order() {
    // As for schedules, the order holds as far as a user's line in memory has room.
    for (bounds, keeps_order) in [(Bounds::default(), true), (tight_bounds(), false)] {
        let mut world = hook_world(bounds);
        world.pause("sale");
        for id in 0..120 {
            let campaign = ["sale", "other"][id % 2];
            let user = format!("u{}", id / 2 % 5);
            world.send(Lane::Bulk, json!({"user": user, "id": id, "campaign": campaign}));
        }
        world.run_for(2000);
        assert_eq!((world.delivered().len(), world.funnel(Some("sale")).pending()), (60, 60));
        let parked = Step::Parked(Holdup::PausedCampaign);
        assert_eq!(world.trace("u0", "0").1.deciding_step(), Some(&parked));
        let paused = world.backlogs().values().map(|it| it[Lane::Bulk].paused).sum::<u64>();
        assert_eq!(paused, 60);

        world.resume("sale");
        world.run_for(1000);
        assert_eq!(world.delivered().len(), 120);
        for user in ["u0", "u1", "u2", "u3", "u4"] {
            let own = world.seen[60..].iter().filter(|seen| seen.user == user);
            let ids = Vec::from_iter(own.map(|seen| seen.id.parse::<u32>().unwrap()));
            assert!(ids.is_sorted() || !keeps_order, "{ids:?}");
        }
    }
}

#[test]
fn a_schedule_keeps_its_time_and_a_ttl_runs_out_meanwhile() {
    let mut world = hook_world(Bounds::default());
    world.pause("sale");
    for (id, delay, ttl) in [("brief", "0s", "5s"), ("soon", "0s", "20s"), ("later", "1h", "1h")] {
        let message = json!({"user": id, "id": id, "campaign": "sale", "delay": delay, "ttl": ttl});
        world.send(Lane::Normal, message);
    }
    world.run_for(10_000);
    world.resume("sale");
    world.run_to_rest();
    assert_eq!(world.ended_as(Outcome::Expired), ["brief"]);
    assert_eq!(["soon", "later"].map(|id| world.first_seen_ms(id) / 1000), [10, 3600]);
}

#[test]
fn a_pause_by_the_label_stops_each_campaign_that_has_it() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann"], with("", ""));
    world.pause("spring");
    ["one", "two"]
        .into_iter()
        .for_each(|it| world.order(it, to_all(json!({"campaign": "spring"}))));
    world.pause("two");
    world.run_for(1000);
    assert!(world.seen.is_empty());
    world.resume("spring");
    world.run_for(1000);
    assert_eq!(world.delivered(), ["one"]);
}

#[test]
fn none_leaves_during_a_pause_or_stays_after_it_through_retries_and_crashes() {
    for seed in 0..20 {
        let mut world = World::new(policy(&["hook"], 4, 1), tight_bounds(), seed);
        world.receiver = Box::new(|_, _, rng| match rng.random_range(0..5) {
            0 => (failing(429, rng.random_range(0..30_000)), 1),
            _ => (Answer::Delivered, rng.random_range(1..40)),
        });
        for id in 0..100 {
            let delay = [None, None, Some("2s"), Some("1m")][world.rng.random_range(0..4)];
            let user = format!("u{}", id % 20);
            world.send(
                Lane::Bulk,
                json!({"user": user, "id": id, "campaign": "sale", "delay": delay}),
            );
        }
        for _ in 0..4 {
            let [running_ms, paused_ms] = [300, 40_000].map(|it| world.rng.random_range(1..it));
            world.run_for(running_ms);
            world.pause("sale");
            let before = world.seen.len();
            world.run_for(paused_ms);
            assert_eq!(world.seen.len(), before, "seed {seed}");
            world.resume("sale");
            match world.rng.random_range(0..3) {
                0 => world.crash(),
                1 => world.restart_cleanly(),
                _ => {}
            }
        }
        world.run_to_rest();
        assert_eq!(BTreeSet::from_iter(world.delivered()).len(), 100, "seed {seed}");
        assert!(world.seen.iter().all(|seen| seen.at_ms < HOUR_MS), "seed {seed}");
    }
}
