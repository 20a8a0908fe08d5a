//! Whatever has not left never leaves, and what has can be retracted.

use std::collections::BTreeSet;

use corelane_core::dispatch::{Answer, Note, Reply, Request};
use corelane_core::funnel::Stage;
use corelane_core::identity::partition_of;
use corelane_core::limits::{Bounds, DAY_MS, USER_RECALLS};
use corelane_core::state::MessageRecall;
use corelane_core::trace::Step;
use corelane_core::{Failure, Lane, Outcome};
use rand::RngExt;
use serde_json::json;

use crate::world::*;

fn recall(world: &mut World, id: &str, retracts: bool) -> Reply {
    let (tenant, at_ms) = (Some("default".into()), world.now().wall_ms);
    world.ask("u", Request::Recall(MessageRecall { tenant, id: id.into(), retracts, at_ms }))
}

/// Two campaigns, with messages in every place where one can wait. Odd ids are of "wrong".
fn busy_world(seed: u64) -> World {
    let mut world = World::new(policy(&["hook"], 4, 1 + seed as usize % 3), tight_bounds(), seed);
    world.receiver = Box::new(|_, _, rng| match rng.random_range(0..10) {
        0 => (Answer::Failed { status: Some(503), retry_after_ms: rng.random_range(0..30_000) }, 1),
        _ => (Answer::Delivered, rng.random_range(1..40)),
    });
    for id in 0..600 {
        let delay = [None, None, Some("2s"), Some("1m"), Some("3h")][world.rng.random_range(0..5)];
        let user = format!("u{}", world.rng.random_range(0..[2, 99][id % 3 / 2]));
        let campaign = ["right", "wrong"][id % 2];
        world.send(
            Lane::Bulk,
            json!({"id": id, "user": user, "campaign": campaign, "delay": delay}),
        );
    }
    let pause_ms = world.rng.random_range(50..4000);
    world.run_for(pause_ms);
    world
}

fn wrong<'a>(ids: &[&'a str]) -> Vec<&'a str> {
    let mut odd: Vec<_> =
        ids.iter().copied().filter(|id| id.parse::<u32>().unwrap() % 2 == 1).collect();
    odd.sort_unstable();
    odd
}

#[test]
fn after_a_recall_nothing_of_the_campaign_leaves_and_all_else_does() {
    for seed in 0..30 {
        let mut world = busy_world(seed);
        world.recall_campaign("wrong", false);
        let before = world.seen.len();
        for _ in 0..3 {
            let pause_ms = world.rng.random_range(0..300);
            world.run_for(pause_ms);
            world.crash();
        }
        world.run_to_rest();
        let later: Vec<_> = world.seen[before..].iter().map(|seen| seen.id.as_str()).collect();
        assert_eq!(wrong(&later), [""; 0], "seed {seed}");
        assert_eq!(world.funnel(Some("right")).get(Stage::Delivered), 300, "seed {seed}");
        let counts = world.funnel(Some("wrong"));
        assert_eq!(counts.get(Stage::Delivered) + counts.get(Stage::Recalled), 300, "seed {seed}");
    }
}

#[test]
fn recalled_messages_end_long_before_they_would_be_due() {
    for seed in 0..30 {
        let mut world = busy_world(seed);
        world.recall_campaign("wrong", false);
        world.run_for(20_000);
        assert_eq!(world.funnel(Some("wrong")).pending(), 0, "seed {seed}");
    }
}

#[test]
fn just_what_arrived_is_retracted_and_once() {
    for seed in 0..30 {
        let mut world = busy_world(seed);
        world.recall_campaign("wrong", true);
        for _ in 0..4 {
            let pause_ms = world.rng.random_range(0..200);
            world.run_for(pause_ms);
            world.restart_cleanly();
        }
        world.run_to_rest();
        let mut retracted = world.retracted();
        retracted.sort_unstable();
        assert_eq!(retracted, wrong(&world.delivered()), "seed {seed}");
    }
}

#[test]
fn a_retraction_outlasts_crashes_and_passes_a_pause() {
    for seed in 0..10 {
        let mut world =
            World::new(with_cap(policy(&["hook"], 8, 1), 1000, DAY_MS), Bounds::default(), seed);
        for id in 0..1500 {
            world
                .send(Lane::Bulk, json!({"id": id, "user": (id % 3).to_string(), "campaign": "c"}));
        }
        world.run_to_rest();
        assert!(world.stores.iter().any(|store| !store.blocks.is_empty()));
        world.set_paused("default", true);
        world.recall_campaign("c", true);
        for _ in 0..5 {
            let pause_ms = world.rng.random_range(0..150);
            world.run_for(pause_ms);
            world.crash();
        }
        world.run_to_rest();
        assert_eq!(BTreeSet::from_iter(world.retracted()).len(), 1500, "seed {seed}");
    }
}

#[test]
fn a_recall_by_id_stops_that_message_alone_even_if_it_comes_first() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    for id in ["far", "kept"] {
        world.send(Lane::Normal, json!({"id": id, "user": "u", "delay": "30d"}));
    }
    world.run_for(1000);
    ["far", "late"].into_iter().for_each(|id| _ = recall(&mut world, id, false));
    world.crash();
    world.send(Lane::Normal, json!({"id": "late", "user": "u"}));
    world.send(Lane::Normal, json!({"id": "late", "user": "u", "tenant": "other"}));
    let (version, trace) = world.trace("u", "far");
    world.ask("u", Request::Note(version, trace.into(), Note::Recalled));
    world.run_for(1000);
    assert_eq!(world.ended_as(Outcome::Recalled), ["late", "far"]);

    world.run_for(2 * DAY_MS);
    world.send(Lane::Normal, json!({"id": "far", "user": "u"}));
    world.run_to_rest();
    assert_eq!(world.delivered(), ["late", "far", "kept"]);
}

#[test]
fn a_message_that_is_in_flight_when_recalled_is_retracted_after_its_answer() {
    for answer in [Answer::Delivered, Answer::UNANSWERED] {
        let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
        let mut answers = [(answer, 3000)].into_iter();
        world.receiver = Box::new(move |_, _, _| answers.next().unwrap_or((Answer::Delivered, 1)));
        world.send(Lane::Normal, json!({"id": "a", "user": "u"}));
        world.run_for(100);
        recall(&mut world, "a", true);
        world.run_to_rest();
        let seen: Vec<_> = world.seen.iter().map(|s| (s.is_retraction, s.at_ms >= 3000)).collect();
        assert_eq!(seen, [(false, false), (true, true)]);
    }
}

fn let_recalls_expire(world: &mut World) -> bool {
    world.run_for(3_600_000);
    for _ in 0..4 {
        world.report_log_ends();
        world.run_for(1000);
    }
    !world.stored_state(partition_of("u", PARTITIONS)).profiles.has_recalls()
}

#[test]
fn a_recall_stays_until_every_message_with_its_id_has_ended() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    // Or the renewal of its trace would come across the second one early.
    world.policy.trace_retention_ms = 366 * DAY_MS;
    world.crash();
    for delay in ["10d", "20d"] {
        world.send(Lane::Normal, json!({"id": "again", "user": "u", "delay": delay}));
        world.run_for(2 * DAY_MS);
    }
    recall(&mut world, "again", false);
    world.run_for(8 * DAY_MS);
    assert!(!let_recalls_expire(&mut world));
    world.run_to_rest();
    assert_eq!(world.ended_as(Outcome::Recalled), ["again", "again"]);
    assert!(let_recalls_expire(&mut world));
}

#[test]
fn a_recall_stays_while_its_message_is_in_the_log() {
    let mut world = World::new(policy(&["hook"], 1, 1), tight_bounds(), 0);
    world.receiver =
        Box::new(|_, time_ms, _| (Answer::Delivered, if time_ms == 0 { 7_200_000 } else { 1 }));
    (0..100).for_each(|id| world.send(Lane::Normal, json!({"id": id, "user": id.to_string()})));
    world.send(Lane::Normal, json!({"id": "unread", "user": "u"}));
    recall(&mut world, "unread", false);
    assert!(!let_recalls_expire(&mut world));
    world.run_to_rest();
    assert_eq!(world.ended_as(Outcome::Recalled), ["unread"]);
}

#[test]
fn one_tenants_recalls_fill_only_its_own_room_and_a_far_schedule_does_not_pin_them() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    ["0", "kept"]
        .into_iter()
        .for_each(|id| world.send(Lane::Normal, json!({"id": id, "user": "u", "delay": "300d"})));
    world.run_for(1000);
    (0..USER_RECALLS).for_each(|id| _ = recall(&mut world, &id.to_string(), false));
    assert!(matches!(recall(&mut world, "one more", false), Reply::TooManyRecalls));
    assert!(matches!(recall(&mut world, "0", false), Reply::Done));
    let others = MessageRecall {
        tenant: Some("other".into()),
        id: "x".into(),
        retracts: false,
        at_ms: EPOCH_MS,
    };
    assert!(matches!(world.ask("u", Request::Recall(others)), Reply::Done));
    assert!(let_recalls_expire(&mut world));
    world.run_to_rest();
    assert_eq!(world.delivered(), ["kept"]);
}

#[test]
fn a_retraction_for_a_removed_channel_fails_in_the_trace() {
    let mut world = World::new(policy(&["hook", "old"], 4, 1), Bounds::default(), 0);
    world.send(Lane::Normal, json!({"id": "a", "user": "u", "channel": "old"}));
    world.run_to_rest();
    world.policy.channels.pop();
    world.restart_cleanly();
    let (version, trace) = world.trace("u", "a");
    world.ask("u", Request::Note(version, trace.into(), Note::Retract));
    let (_, trace) = world.trace("u", "a");
    assert!(trace.has(&Step::RetractionQueued));
    assert!(trace.has(&Step::RetractionEnded(Outcome::Failed(Failure::ChannelRemoved))));
}

#[test]
fn what_a_crashed_owner_sent_is_retracted_though_no_journal_has_it() {
    for seed in 0..30 {
        let mut world = busy_world(seed);
        world.set_paused("default", true);
        world.crash();
        for _ in 0..seed % 3 {
            world.run_for(1500);
            if seed % 2 == 0 { world.crash() } else { world.restart_cleanly() }
        }
        world.recall_campaign("wrong", true);
        world.set_paused("default", false);
        world.run_to_rest();
        let retracted = BTreeSet::from_iter(world.retracted());
        let mut missed = wrong(&world.delivered());
        missed.retain(|id| !retracted.contains(id));
        assert_eq!(missed, [""; 0], "seed {seed}");
    }
}

#[test]
fn a_crash_has_only_the_head_of_a_backlog_retracted_and_nothing_that_a_pause_held() {
    let bounds = tight_bounds();
    let most_unrecorded = PARTITIONS as usize * 2 * (bounds.uncommitted_sends + bounds.window);
    for (is_paused, most) in [(false, most_unrecorded), (true, 0)] {
        let mut world = World::new(policy(&["hook"], 4, 1), bounds, 0);
        world.receiver = Box::new(|_, _, _| (Answer::Delivered, 60_000));
        world.set_paused("default", is_paused);
        for id in 0..1000 {
            world.send(Lane::Bulk, json!({"id": id, "user": id.to_string(), "campaign": "c"}));
        }
        world.run_for(3000);
        world.crash();
        world.recall_campaign("c", true);
        world.run_to_rest();
        assert!(world.retracted().len() <= most, "{}", world.retracted().len());
    }
}

/// Has 50 messages to send that will wait 10 s for a retry. Only one with the id `last` is delivered.
fn world_of_retries() -> World {
    let bounds = Bounds { window: 4, uncommitted_sends: 4, wheel: 100, ..Bounds::default() };
    let mut world = World::new(policy(&["hook"], 2, 1), bounds, 0);
    world.receiver = Box::new(|attempt, _, _| match &*field(&attempt.deliveries[0].body, "id") {
        "last" => (Answer::Delivered, 1),
        _ => (Answer::Failed { status: Some(429), retry_after_ms: 10_000 }, 1),
    });
    (0..50).for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u", "campaign": "c"})));
    world
}

fn send_last(world: &mut World) {
    world.send(Lane::Bulk, json!({"id": "last", "user": "u", "campaign": "c"}));
}

fn assert_last_is_retracted_after_a_crash(mut world: World) {
    assert_eq!(world.delivered(), ["last"]);
    world.crash();
    world.store_is_down = false;
    world.recall_campaign("c", true);
    world.run_to_rest();
    assert!(world.retracted().contains(&"last"), "{:?}", world.retracted());
}

#[test]
fn what_a_crashed_owner_sent_behind_retries_in_the_log_is_retracted() {
    let mut world = world_of_retries();
    world.run_for(2000);
    world.store_is_down = true;
    send_last(&mut world);
    world.run_for(100);
    assert_last_is_retracted_after_a_crash(world);
}

#[test]
fn what_a_crashed_owner_sent_behind_retries_from_a_spill_queue_is_retracted() {
    let mut world = world_of_retries();
    world.set_paused("default", true);
    send_last(&mut world);
    world.run_for(5000);
    world.set_paused("default", false);
    while world.delivered().is_empty() {
        world.run_for(1);
    }
    world.store_is_down = true;
    assert_last_is_retracted_after_a_crash(world);
}

#[test]
fn first_attempts_that_fail_run_no_further_ahead_of_the_journal_than_deliveries() {
    let mut world = world_of_retries();
    world.store_is_down = true;
    send_last(&mut world);
    world.run_for(2000);
    assert_eq!(world.seen.len(), world.bounds.uncommitted_sends);
    world.store_is_down = false;
    world.run_for(2000);
    assert_eq!(world.delivered(), ["last"]);
}

#[test]
fn a_message_that_is_retracted_by_its_id_and_with_its_campaign_is_retracted_once() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    (0..300).for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u", "campaign": "c"})));
    world.run_to_rest();
    let (version, trace) = world.trace("u", "0");
    world.ask("u", Request::Note(version, trace.into(), Note::Retract));
    world.run_for(3 * DAY_MS);
    world.recall_campaign("c", true);
    world.run_to_rest();
    assert_eq!(world.retracted().len(), 300);
}

#[test]
fn a_recall_ends_what_is_parked_behind_a_pause_and_keeps_the_order_of_the_rest() {
    for seed in 0..20 {
        let mut world = World::new(policy(&["hook"], 4, 1), tight_bounds(), seed);
        world.set_paused("default", true);
        for id in 0..400 {
            let (user, campaign) = (world.rng.random_range(0..5), ["right", "wrong"][id % 2]);
            world.send(
                Lane::Bulk,
                json!({"id": id, "user": user.to_string(), "campaign": campaign}),
            );
        }
        world.run_for(20_000);
        world.recall_campaign("wrong", false);
        world.run_for(10_000);
        let in_memory = tight_bounds().window as u64;
        assert!(world.funnel(Some("wrong")).pending() <= in_memory, "seed {seed}");
        if seed % 2 == 0 {
            world.crash();
        }
        world.set_paused("default", false);
        world.run_to_rest();
        let mut seen: Vec<(_, usize)> =
            world.seen.iter().map(|it| (&it.user, it.id.parse().unwrap())).collect();
        seen.sort_by_key(|&(user, _)| user);
        assert!(seen.len() == 200 && seen.is_sorted(), "seed {seed}: {seen:?}");
    }
}
