//! Reports of outcomes, the list of failures, and what a reload does to waiting messages.

use std::collections::BTreeSet;

use corelane_content::Filter;
use corelane_core::dispatch::Answer;
use corelane_core::failed::FailedMessage;
use corelane_core::limits::{Bounds, DAY_MS};
use corelane_core::policy::{Policy, Reports};
use corelane_core::{Lane, Outcome};
use rand::RngExt;
use serde_json::{Value, json};

use crate::devices::providers;
use crate::world::*;

const HOOK: usize = 2;

fn reporting() -> Policy {
    let reports = Reports {
        channel: Some(HOOK),
        outcomes: [true; 9],
        dead_tokens: true,
        feedback_channel: None,
    };
    Policy { reports, ..providers(8) }
}

fn reports(world: &World) -> Vec<Value> {
    let sent = world.seen.iter().filter(|it| it.channel == HOOK && it.answer == Answer::Delivered);
    sent.map(|seen| serde_json::from_slice(&seen.json).unwrap()).collect()
}

#[test]
fn crashes_leave_each_message_one_report_and_each_dead_token_its_own() {
    for seed in 0..30 {
        let mut world = World::new(reporting(), tight_bounds(), seed);
        world.receiver = Box::new(|attempt, _, rng| match attempt.deliveries[0].token() {
            "dead" => (Answer::Refused { status: 410 }, 1),
            _ => (Answer::Delivered, rng.random_range(1..20)),
        });
        for id in 0..60 {
            let token = if id % 3 == 0 { "dead" } else { "live" };
            world.send(
                Lane::Critical,
                json!({"user": format!("u{id}"), "id": id, "tokens": [token]}),
            );
            if id % 10 == 9 {
                let pause_ms = world.rng.random_range(0..400);
                world.run_for(pause_ms);
                world.crash();
            }
        }
        world.run_to_rest();
        let reports = reports(&world);
        let count = |key: &str, value: &str| {
            let matching = reports.iter().filter(|report| report[key] == value);
            BTreeSet::from_iter(matching.map(|report| report["delivery_id"].as_str())).len()
        };
        let counts =
            [count("status", "delivered"), count("status", "failed"), count("token", "dead")];
        assert_eq!(counts, [40, 20, 20], "seed {seed}");
    }
}

#[test]
fn reports_outlast_a_long_outage_in_room_of_their_own_and_hold_up_bulk_first() {
    let mut world = World::new(reporting(), Bounds { segments: 16, ..tight_bounds() }, 0);
    let back_ms = 2 * DAY_MS;
    world.receiver = Box::new(move |attempt, time_ms, _| match attempt.channel {
        HOOK if time_ms < back_ms => {
            (Answer::Failed { status: Some(503), retry_after_ms: 3_600_000 }, 1)
        }
        _ => (Answer::Delivered, 1),
    });
    let send = |world: &mut World, lane, id: &str, delay: Option<&str>| {
        let message =
            json!({"user": "ann", "id": id, "tokens": ["t"], "ttl": "9d", "delay": delay});
        world.send(lane, message);
        world.run_for(300);
    };
    (0..8).for_each(|id| send(&mut world, Lane::Bulk, &format!("early {id}"), None));
    send(&mut world, Lane::Bulk, "scheduled", Some("1m"));
    (0..400).for_each(|id| send(&mut world, Lane::Bulk, &id.to_string(), None));
    send(&mut world, Lane::Normal, "normal", None);
    world.run_for(1000);
    let delivered = world.ended_as(Outcome::Delivered);
    assert!(delivered.contains(&"scheduled") && delivered.contains(&"normal"), "{delivered:?}");
    assert!(delivered.len() < 300, "{} were taken from the log", delivered.len());

    world.time_ms = back_ms;
    world.run_to_rest();
    assert_eq!(reports(&world).len(), 410);
}

#[test]
fn a_refused_message_is_kept_and_goes_again_once_for_each_resend() {
    let mut world = World::new(providers(8), Bounds::default(), 0);
    world.receiver = Box::new(|_, _, _| (Answer::Refused { status: 400 }, 1));
    let message = json!({"user": "ann", "id": "m", "tokens": ["t"], "body": "Hi", "delay": "1s"});
    world.send(Lane::Normal, message);
    world.send(Lane::Normal, json!({"user": "ann", "id": "no device"}));
    world.run_to_rest();
    let kept = Vec::from_iter(world.stores.iter().flat_map(|store| &store.failures));
    let [record] = kept[..] else { panic!("{kept:?}") };
    let mut again: Value =
        serde_json::from_str(&FailedMessage::decode(record).unwrap().1.as_message().unwrap())
            .unwrap();
    assert_eq!(
        again,
        json!({"user": "ann", "id": "m", "lane": "normal", "body": "Hi", "tokens": ["t"]})
    );

    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 1));
    again["resend"] = "1".into();
    (0..2).for_each(|_| world.send(Lane::Normal, again.clone()));
    world.run_to_rest();
    assert_eq!(world.delivered(), ["m"]);
}

#[test]
fn reloaded_caps_and_words_hold_for_what_is_already_waiting() {
    let mut world = World::new(policy(&["hook"], 8, 1), Bounds::default(), 0);
    for delay in ["5s", "2h"] {
        let word = json!({"user": "ann", "id": delay, "body": "free money", "delay": delay});
        world.send(Lane::Normal, word);
        (0..3).for_each(|_| world.send(Lane::Bulk, json!({"user": delay, "delay": delay})));
    }
    world.run_for(1000);
    let filter = Filter::new(&["money".into()], None).unwrap();
    world.reload(Policy { filter: filter.into(), ..with_cap(world.policy.clone(), 1, 60_000) });
    world.run_to_rest();
    assert_eq!(world.ended_as(Outcome::Blocked), ["5s", "2h"]);
    assert_eq!((world.delivered().len(), world.ended_as(Outcome::Capped).len()), (2, 4));
}

#[test]
fn a_text_that_has_just_passed_is_judged_again_after_a_reload() {
    let blocking = |word: &str| Policy {
        filter: Filter::new(&[word.into()], None).unwrap().into(),
        ..policy(&["hook"], 8, 1)
    };
    let mut world = World::new(blocking("casino"), Bounds::default(), 0);
    world.send(Lane::Normal, json!({"user": "ann", "id": "before", "body": "sale"}));
    world.run_to_rest();
    world.reload(blocking("sale"));
    world.send(Lane::Normal, json!({"user": "ann", "id": "after", "body": "sale"}));
    world.run_to_rest();
    assert_eq!(world.delivered(), ["before"]);
    assert_eq!(world.ended_as(Outcome::Blocked), ["after"]);
}

#[test]
fn a_tenant_that_a_reload_brings_back_may_have_segments_for_the_reports_channel() {
    let reports = Reports { channel: Some(0), ..Reports::default() };
    let named = |names: &[_]| {
        with_tenants(Policy { reports: reports.clone(), ..policy(&["hook"], 4, 1) }, names)
    };
    let both = [("shop", None), ("other", None)];
    let mut world = World::new(named(&both), Bounds::default(), 0);
    world.send(Lane::Bulk, json!({"id": "stored", "user": "u", "tenant": "shop", "delay": "3h"}));
    world.run_for(1000);
    world.policy = named(&both[1..]);
    world.restart_cleanly();
    world.reload(named(&both));
    world.run_to_rest();
    world.send(Lane::Critical, json!({"id": "next", "user": "u", "tenant": "shop"}));
    world.run_to_rest();
    assert_eq!(world.delivered(), ["stored", "next"]);
}
