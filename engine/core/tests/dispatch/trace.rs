//! The trace and the funnel.

use corelane_core::dispatch::{Answer, Note, Reply, Request};
use corelane_core::funnel::Stage;
use corelane_core::limits::{Bounds, DAY_MS};
use corelane_core::trace::{Cause, Holdup, Query, Reach, Reader, Receipt, Status, Step};
use corelane_core::{Lane, Outcome};
use serde_json::json;

use crate::world::*;

const HOUR_MS: i64 = DAY_MS / 24;

#[test]
fn a_trace_has_each_step_once_with_its_time_and_cause() {
    let mut world = World::new(with_cap(policy(&["hook"], 4, 1), 1, DAY_MS), Bounds::default(), 0);
    let mut answers = [Answer::Failed { status: Some(429), retry_after_ms: 60_000 }].into_iter();
    world.receiver = Box::new(move |_, _, _| (answers.next().unwrap_or(Answer::Delivered), 1));
    world.send(Lane::Bulk, json!({"id": "a", "user": "u", "delay": "5s"}));
    for (pause_ms, status) in [(1000, Status::Scheduled), (9000, Status::Retrying)] {
        world.run_for(pause_ms);
        world.crash();
        assert_eq!(world.trace("u", "a").1.status(false, world.now().wall_ms), status);
    }
    ["a", "b"].into_iter().for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u"})));
    world.run_to_rest();

    let steps = world.trace("u", "a").1.steps;
    let ended = |outcome, cause, reach| Step::Ended { outcome, cause, reach };
    assert_eq!(steps.len(), 4, "{steps:?}");
    assert_eq!(steps[0], (EPOCH_MS, Step::Scheduled { due_ms: EPOCH_MS + 5000 }));
    assert!(matches!(steps[1].1, Step::AttemptFailed { status: Some(429), .. }));
    assert_eq!(
        steps[2],
        (EPOCH_MS + 10_000, ended(Outcome::Duplicate, Cause::None, Reach::NeverArrived))
    );
    let delivered = ended(Outcome::Delivered, Cause::None, Reach::MayHaveArrived);
    assert_eq!(steps[3], (EPOCH_MS + world.seen[1].answered_ms, delivered));
    let capped = ended(Outcome::Capped, Cause::Cap("cap".into()), Reach::NeverArrived);
    assert_eq!(world.trace("u", "b").1.deciding_step(), Some(&capped));
}

#[test]
fn a_waiting_message_says_what_holds_it_up_in_memory_and_in_the_store() {
    let mut world = World::new(policy(&["hook"], 4, 1), tight_bounds(), 0);
    world.set_paused("default", true);
    (0..100).for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": id.to_string()})));
    world.run_for(2000);
    assert_eq!(world.trace("0", "0").1.holdup, Some(Holdup::PausedTenant));
    assert_eq!(
        world.trace("99", "99").1.deciding_step(),
        Some(&Step::Parked(Holdup::PausedTenant))
    );
    assert_eq!(world.funnel(None).pending(), 100);
}

#[test]
fn pages_cover_a_busy_users_messages_once_each() {
    let mut world = World::new(policy(&["hook"], 4, 1), tight_bounds(), 0);
    for id in 0..500 {
        world.send(Lane::Normal, json!({"id": id, "user": "u"}));
        world.run_for(id % 3);
        if id % 97 == 0 {
            world.crash();
        }
    }
    world.run_to_rest();
    let (mut ids, mut before) = (Vec::new(), None);
    while ids.is_empty() || before.is_some() {
        let (_, traces, next) =
            world.read_trace(Query { user: "u".into(), before, limit: 70, ..Query::default() });
        assert!(
            traces.iter().all(|trace| trace.status(false, 0) == Status::Ended(Outcome::Delivered))
        );
        ids.extend(traces.iter().map(|trace| trace.label().id.parse::<i64>().unwrap()));
        before = next;
    }
    assert!(ids.into_iter().eq((0..500).rev()));
}

#[test]
fn of_two_receipts_decided_on_the_same_trace_one_counts() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    world.send(Lane::Bulk, json!({"id": "a", "user": "u", "campaign": "c"}));
    world.run_to_rest();
    let (version, trace) = world.trace("u", "a");
    let receipt = Request::Note(version, trace.into(), Note::Receipt(Receipt::Opened));
    assert!(matches!(world.ask("u", receipt.clone()), Reply::Done));
    assert!(matches!(world.ask("u", receipt), Reply::Outdated));
    world.crash();
    world.run_to_rest();
    assert_eq!(world.funnel(Some("c")).get(Stage::Opened), 1);
}

fn receipt_needs_store(world: &mut World, id: &str) -> bool {
    let Reply::Looked(_, newest) = world.ask("u", Request::Look) else { panic!() };
    let (user, id) = ("u".into(), Some(id.into()));
    let query = Query { user, id, limit: 9, ends_at_arrival: true, ..Query::default() };
    Reader::new(query, &newest).unwrap().needs_store()
}

#[test]
fn a_receipt_needs_the_store_only_if_that_may_have_events_of_its_message() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 1));
    let send = |world: &mut World, message| {
        world.run_for(10);
        world.send(Lane::Bulk, message);
        world.run_for(1000);
    };
    send(&mut world, json!({"id": "a", "user": "u"}));
    assert!(!receipt_needs_store(&mut world, "a") && receipt_needs_store(&mut world, "none"));

    // Its first event is flushed, and its ending is not.
    send(&mut world, json!({"id": "slow", "user": "u", "delay": "5s"}));
    (0..200).for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u"})));
    world.run_for(6000);
    assert!(world.trace("u", "slow").1.has_ended() && receipt_needs_store(&mut world, "slow"));

    let doubts: [fn(&mut World); 2] = [World::crash, |world| world.clock_step_ms = -60_000];
    for (id, doubt) in ["b", "c"].into_iter().zip(doubts) {
        world.run_for(10_000);
        send(&mut world, json!({"id": id, "user": "u"}));
        assert!(!receipt_needs_store(&mut world, id));
        doubt(&mut world);
        world.run_for(1000);
        assert!(receipt_needs_store(&mut world, id));
        let Reply::Looked(_, newest) = world.ask("u", Request::Look) else { panic!() };
        assert_eq!(newest.doubted_below[Lane::Bulk], world.trace("u", id).1.offset + 1);
    }
}

#[test]
fn a_flush_is_no_earlier_than_its_events_when_the_clock_slips_back() {
    let mut world = World::new(policy(&["hook"], 100, 1), Bounds::default(), 0);
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 0));
    world.run_for(1000);
    world.send(Lane::Bulk, json!({"id": "slow", "user": "u", "delay": "5s"}));
    world.run_for(1);
    world.clock_step_ms = -450;
    (0..200).for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u"})));
    world.run_for(6000);
    assert!(world.trace("u", "slow").1.has_ended() && receipt_needs_store(&mut world, "slow"));
}

#[test]
fn a_receipt_that_outlives_its_messages_ending_is_no_trace() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    world.send(Lane::Bulk, json!({"id": "a", "user": "u"}));
    world.run_to_rest();
    [3 * DAY_MS, 1000, 1000].into_iter().for_each(|pause_ms| world.run_for(pause_ms));
    let (version, trace) = world.trace("u", "a");
    world.ask("u", Request::Note(version, trace.into(), Note::Receipt(Receipt::Opened)));
    world.stores.iter_mut().for_each(|store| store.blocks.clear());
    assert_eq!(world.read_trace(Query { user: "u".into(), limit: 9, ..Query::default() }).1, []);
}

#[test]
fn an_idle_partition_files_its_events_and_keeps_no_copy_in_its_journal() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    world.send(Lane::Bulk, json!({"user": "to-be-forgotten"}));
    world.run_to_rest();
    let is_in_journal = |world: &World| {
        let mut entries = world.stores.iter().flat_map(|store| store.entries.values());
        entries.any(|entry| String::from_utf8_lossy(entry).contains("to-be-forgotten"))
    };
    assert!(is_in_journal(&world));
    world.run_for(DAY_MS);
    (0..3).for_each(|_| world.run_for(1000));
    assert!(!is_in_journal(&world));
    assert_eq!(world.stores.iter().map(|store| store.blocks.len()).sum::<usize>(), 1);
}

#[test]
fn a_campaign_for_each_message_is_counted_and_not_kept() {
    let mut world = World::new(policy(&["hook"], 64, 1), Bounds::default(), 0);
    (0..20_000).for_each(|n| {
        world.send(Lane::Bulk, json!({"user": n.to_string(), "campaign": format!("c{n}")}))
    });
    world.run_to_rest();
    assert_eq!(world.funnel(None).get(Stage::Delivered), 20_000);
    assert_eq!(world.funnel(Some("c7")).stages, [1, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
    let state = world.stored_state(0);
    assert!(postcard::to_stdvec(&state.base.funnel).unwrap().len() < 100_000);
}

#[test]
fn a_schedule_that_is_longer_than_the_retention_stays_in_the_trace() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    world.send(Lane::Bulk, json!({"id": "far", "user": "u", "delay": "60d"}));
    for _ in 0..4 * 59 {
        world.run_for(DAY_MS / 4);
        world.report_log_ends();
        let (now_ms, trace) = (world.now().wall_ms, world.trace("u", "far").1);
        assert_eq!(trace.status(false, now_ms), Status::Scheduled);
        assert!(trace.steps.last().unwrap().0 > now_ms - 7 * DAY_MS);
    }
    assert!(world.stored_messages < 20, "{}", world.stored_messages);
}

#[test]
fn a_message_that_is_parked_for_longer_than_the_retention_stays_in_the_trace() {
    let mut world = World::new(policy(&["hook"], 4, 1), tight_bounds(), 0);
    world.policy.trace_retention_ms = 2 * HOUR_MS;
    world.restart_cleanly();
    world.set_paused("default", true);
    (0..100).for_each(|id| world.send(Lane::Bulk, json!({"id": id, "user": "u"})));
    world.send(Lane::Bulk, json!({"id": "due", "user": "u", "delay": "20m"}));
    for _ in 0..30 {
        world.run_for(HOUR_MS / 6);
        world.report_log_ends();
    }
    let since_ms = world.now().wall_ms - 2 * HOUR_MS;
    for id in ["99", "due"] {
        let trace = world.trace("u", id).1;
        assert!(trace.holdup.is_some() || trace.steps.last().unwrap().0 > since_ms, "{trace:?}");
    }
}

#[test]
fn a_record_that_does_not_decode_has_a_trace_if_it_names_its_user() {
    let mut world = World::new(policy(&["hook"], 4, 1), Bounds::default(), 0);
    world.send(Lane::Bulk, json!({"user": "u", "id": "ttl", "campaign": "c", "ttl": 3600}));
    world.send(Lane::Bulk, json!({"user": "u", "id": "colour", "campaign": "c", "colour": 1}));
    world.produce(Lane::Bulk, 0, r#"{"user": {}, "campaign": "c"}"#);
    world.run_to_rest();
    for field in ["ttl", "colour"] {
        let trace = world.trace("u", field).1;
        let Some(Step::Ended { cause: Cause::Invalid(why), .. }) = trace.deciding_step() else {
            panic!("{trace:?}")
        };
        assert!(why.contains(field), "{why}");
    }
    assert_eq!((world.dead.len(), world.funnel(Some("c")).get(Stage::Failed)), (3, 2));
}
