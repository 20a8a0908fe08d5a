//! Random traffic through random failures. A failing seed replays exactly.

use std::collections::{BTreeMap, BTreeSet};

use corelane_core::Lane;
use corelane_core::dispatch::Answer;
use corelane_core::funnel::Stage;
use rand::RngExt;
use serde_json::json;

use crate::world::*;

const MESSAGES: usize = 400;
const LIMIT: usize = 3;

/// Returns the world at rest, and each message's user and lane. A message's id is its index.
fn run(seed: u64, window_ms: i64, crashes: bool) -> (World, Vec<(String, Lane)>) {
    let batch = 1 + seed as usize % 3;
    let policy = with_cap(policy(&["steady", "flaky"], 4, batch), LIMIT, window_ms);
    let policy = with_tenants(policy, &[("free", None), ("slow", Some(50))]);
    let mut world = World::new(policy, tight_bounds(), seed);
    world.receiver = Box::new(|attempt, time_ms, rng| match rng.random_range(0..40) {
        _ if attempt.channel == 1 && time_ms % 8000 < 1500 => (Answer::NOT_SENT, 1500),
        0 | 1 => (Answer::NOT_SENT, 1),
        2 => (Answer::Failed { status: None, retry_after_ms: 20_000 }, 1),
        _ => (Answer::Delivered, rng.random_range(1..20)),
    });
    let (mut sent, mut records) = (Vec::new(), 0);
    while sent.len() < MESSAGES {
        let lane = Lane::ALL[world.rng.random_range(0..3)];
        let channel = ["steady", "flaky"][world.rng.random_range(0..2)];
        let users = [1, 3, 40][world.rng.random_range(0..3)];
        let tenant = ["free", "slow"][world.rng.random_range(0..2)];
        let is_paused = world.rng.random_ratio(1, 3);
        world.set_paused("free", is_paused);
        for _ in 0..world.rng.random_range(1..50) {
            let user = format!("u{}", world.rng.random_range(0..users));
            let message =
                json!({"id": sent.len(), "user": user, "channel": channel, "tenant": tenant});
            for _ in 0..1 + usize::from(world.rng.random_ratio(1, 10)) {
                world.send(lane, message.clone());
                records += 1;
            }
            sent.push((user, lane));
        }
        let pause_ms = world.rng.random_range(0..600);
        world.run_for(pause_ms);
        match world.rng.random_range(0..6) {
            0 | 1 if crashes => world.crash(),
            2 => world.restart_cleanly(),
            _ => {}
        }
    }
    world.set_paused("free", false);
    world.run_to_rest();
    let counts = world.funnel(None);
    let ended = [Stage::Delivered, Stage::Capped].map(|stage| counts.get(stage)).iter().sum();
    assert_eq!(
        [counts.get(Stage::Accepted), ended, counts.pending()],
        [records, sent.len() as u64, 0],
        "seed {seed}"
    );
    assert_eq!(
        counts.get(Stage::Delivered),
        BTreeSet::from_iter(world.delivered()).len() as u64,
        "seed {seed}"
    );
    (world, sent)
}

fn assert_all_that_is_owed_arrived(world: &World, sent: &[(String, Lane)], seed: u64) {
    let delivered: BTreeSet<usize> =
        world.delivered().iter().map(|id| id.parse().unwrap()).collect();
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    for (id, key) in sent.iter().enumerate() {
        let (sent, arrived) = counts.entry(key).or_default();
        (*sent, *arrived) = (*sent + 1, *arrived + usize::from(delivered.contains(&id)));
    }
    for ((user, lane), (sent, arrived)) in counts {
        let owed = if *lane == Lane::Bulk { sent.min(LIMIT) } else { sent };
        assert_eq!(arrived, owed, "seed {seed}: {user} on {lane}");
    }
}

fn assert_first_attempts_in_order(world: &World, crashes: bool, seed: u64) {
    let mut attempted = BTreeSet::new();
    let mut previous = BTreeMap::new();
    for seen in world.seen.iter().filter(|seen| attempted.insert(&seen.id)) {
        let Some(before) =
            previous.insert((&seen.tenant, &seen.user, seen.lane, seen.channel), seen)
        else {
            continue;
        };
        let number = |seen: &Seen| seen.id.parse::<usize>().unwrap();
        assert!(number(before) < number(seen), "seed {seed}: {seen:?} after {before:?}");
        assert!(
            crashes || before.answered_ms <= seen.at_ms,
            "seed {seed}: {seen:?} beside {before:?}"
        );
    }
}

#[test]
fn crashes_lose_nothing_and_break_neither_caps_nor_order() {
    let (mut parked, mut compacted) = (0, 0);
    for seed in 0..150 {
        let (world, sent) = run(seed, i64::from(u32::MAX), true);
        assert_all_that_is_owed_arrived(&world, &sent, seed);
        assert_first_attempts_in_order(&world, true, seed);
        parked += usize::from(world.most_parcels > 5);
        compacted += usize::from(world.stores.iter().all(|store| store.floor > 0));
    }
    assert!(parked > 100 && compacted > 100, "too easy: {parked} parked, {compacted} compacted");
}

#[test]
fn clean_restarts_repeat_nothing_and_leave_no_parcel() {
    for seed in 0..60 {
        let (world, sent) = run(seed, i64::from(u32::MAX), false);
        assert_all_that_is_owed_arrived(&world, &sent, seed);
        assert_first_attempts_in_order(&world, false, seed);
        let delivered = world.delivered();
        assert_eq!(BTreeSet::from_iter(&delivered).len(), delivered.len(), "seed {seed}");
        assert!(world.stores.iter().all(|store| store.parcels.is_empty()), "seed {seed}");
    }
}

#[test]
fn no_rolling_window_ever_holds_more_than_the_limit() {
    const WINDOW_MS: i64 = 700;
    let mut refilled = 0;
    for seed in 0..60 {
        let (world, _) = run(seed, WINDOW_MS, true);
        let mut arrivals = BTreeMap::<_, Vec<_>>::new();
        let mut arrived = BTreeSet::new();
        for seen in &world.seen {
            if seen.lane == Lane::Bulk
                && seen.answer == Answer::Delivered
                && arrived.insert(&seen.id)
            {
                arrivals.entry(&seen.user).or_default().push(seen.at_ms);
            }
        }
        for times in arrivals.values().flat_map(|times| times.windows(LIMIT + 1)) {
            assert!(times[LIMIT] - times[0] > WINDOW_MS, "seed {seed}: {times:?}");
            refilled += 1;
        }
    }
    assert!(refilled > 100, "the windows hardly rolled");
}
