//! Messages that go to each of a user's devices.

use std::collections::{BTreeMap, BTreeSet};

use corelane_core::device::{Device, DeviceChange};
use corelane_core::dispatch::{Answer, Reply, Request};
use corelane_core::fatigue::SettingsPatch;
use corelane_core::limits::Bounds;
use corelane_core::policy::{ChannelRate, Policy};
use corelane_core::push::Provider;
use corelane_core::{Failure, Lane, Outcome};
use rand::RngExt;
use serde_json::json;

use crate::world::*;

pub const IOS: usize = 0;
pub const ANDROID: usize = 1;

pub fn providers(max_in_flight: usize) -> Policy {
    let mut policy = policy(&["ios", "android", "hook"], max_in_flight, 1);
    policy.channels[IOS].provider = Some(Provider::Apns);
    policy.channels[ANDROID].provider = Some(Provider::Fcm);
    policy
}

impl World {
    /// A token's first letter is that of its channel.
    pub fn register(&mut self, user: &str, tokens: &[&str]) {
        let device = |token: &&str| {
            let channel =
                self.policy.channels.iter().find(|it| it.name[..1] == token[..1]).unwrap();
            let registered_ms = self.now().wall_ms;
            Device { channel: channel.name.clone(), token: token.to_string(), registered_ms }
        };
        let devices = Some(DeviceChange::Replace(tokens.iter().map(device).collect()));
        self.ask(user, Request::ChangeSettings(SettingsPatch { devices, ..Default::default() }));
    }

    fn tokens_of(&mut self, user: &str) -> Vec<String> {
        let Reply::Settings(user) = self.ask(user, Request::ReadSettings) else { panic!() };
        user.devices.into_iter().map(|device| device.token).collect()
    }

    fn tries(&self, token: &str) -> Vec<i64> {
        self.seen.iter().filter(|seen| seen.token == token).map(|seen| seen.at_ms).collect()
    }
}

#[test]
fn each_device_gets_it_once_and_it_counts_once() {
    let mut world = World::new(with_cap(providers(8), 2, 1_000_000), Bounds::default(), 0);
    world.register("ann", &["i1", "i2", "a1", "h1"]);
    (0..3).for_each(|id| world.send(Lane::Bulk, json!({"user": "ann", "id": id})));
    world.run_to_rest();
    assert_eq!(["i1", "i2", "a1", "h1"].map(|token| world.tries(token).len()), [2; 4]);
    assert_eq!(world.ended_as(Outcome::Delivered), ["0", "1"]);
    assert_eq!(world.ended_as(Outcome::Capped), ["2"]);
    let json = world.seen.iter().map(|seen| serde_json::from_slice(&seen.json).unwrap());
    let ids = BTreeSet::from_iter(json.map(|it: serde_json::Value| it["delivery_id"].to_string()));
    assert_eq!(ids.len(), 8);
}

#[test]
fn a_channel_or_tokens_narrow_it_and_no_device_falls_back_or_fails() {
    let mut world = World::new(providers(8), Bounds::default(), 0);
    world.register("ann", &["i1", "a1"]);
    let messages = [
        json!({"user": "ann", "id": "narrow", "channel": "android"}),
        json!({"user": "ann", "id": "named", "tokens": ["a", "y", "A"]}),
        json!({"user": "ann", "id": "plain", "channel": "hook"}),
        json!({"user": "bob", "id": "nowhere"}),
    ];
    messages.into_iter().for_each(|message| world.send(Lane::Normal, message));
    world.run_to_rest();
    let mut sent = Vec::from_iter(world.seen.iter().map(|it| (&*it.id, it.channel, &*it.token)));
    sent.sort();
    assert_eq!(sent, [("named", 0, "a"), ("named", 0, "y"), ("narrow", 1, "a1"), ("plain", 2, "")]);
    assert_eq!(world.ended_as(Outcome::Failed(Failure::NoDevice)), ["nowhere"]);
}

#[test]
fn only_failed_devices_are_retried_each_in_its_own_time_even_after_a_crash() {
    let mut world = World::new(providers(8), Bounds::default(), 0);
    world.register("ann", &["i-ok", "i-late", "a-soon", "a-dead"]);
    world.receiver = Box::new(|attempt, time_ms, _| match attempt.deliveries[0].token() {
        "i-late" if time_ms < 1000 => {
            (Answer::Failed { status: Some(500), retry_after_ms: 900_000 }, 1)
        }
        "a-soon" if time_ms < 1000 => {
            (Answer::Failed { status: Some(503), retry_after_ms: 5000 }, 1)
        }
        "a-dead" => (Answer::Refused { status: 410 }, 1),
        _ => (Answer::Delivered, 1),
    });
    world.send(Lane::Critical, json!({"user": "ann", "id": "m"}));
    world.run_for(1000);
    world.crash();
    world.run_to_rest();
    assert_eq!([world.tries("i-ok").len(), world.tries("a-dead").len()], [1, 1]);
    assert!(matches!(world.tries("a-soon")[..], [..1000, 5000..6000]));
    assert!(matches!(world.tries("i-late")[..], [..1000, 900_000..901_000]));
    assert_eq!(world.endings, [("m".into(), Outcome::Delivered)]);
    assert_eq!(world.tokens_of("ann"), ["i-ok", "i-late", "a-soon"]);
}

#[test]
fn a_token_that_is_registered_again_while_it_is_being_refused_stays() {
    let mut world = World::new(providers(8), Bounds::default(), 0);
    world.register("ann", &["i1"]);
    world.receiver = Box::new(|_, _, _| (Answer::Refused { status: 410 }, 500));
    world.send(Lane::Critical, json!({"user": "ann", "id": "m"}));
    world.run_for(100);
    world.register("ann", &["i1"]);
    world.run_to_rest();
    assert_eq!(world.ended_as(Outcome::Failed(Failure::Refused { status: 410 })), ["m"]);
    assert_eq!(world.tokens_of("ann"), ["i1"]);
}

#[test]
fn a_token_that_is_taken_away_gets_nothing_that_was_waiting() {
    let mut world = World::new(providers(1), Bounds::default(), 0);
    world.register("ann", &["i1", "i2"]);
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 500));
    world.send(Lane::Normal, json!({"user": "ann", "id": "half sent"}));
    world.send(Lane::Normal, json!({"user": "ann", "id": "scheduled", "delay": "1h"}));
    world.run_for(100);
    world.register("ann", &["i1", "a1"]);
    world.run_to_rest();
    assert_eq!(["i1", "i2", "a1"].map(|token| world.tries(token).len()), [2, 0, 2]);
}

#[test]
fn a_dead_provider_does_not_keep_messages_from_the_other() {
    let mut world = World::new(providers(8), tight_bounds(), 0);
    for user in 0..300 {
        world.register(&format!("u{user}"), &[&format!("i{user}"), &format!("a{user}")]);
    }
    let start_ms = world.time_ms;
    world.receiver = Box::new(move |attempt, time_ms, _| match attempt.channel {
        IOS if time_ms < start_ms + 100_000 => (Answer::NOT_SENT, 15_000),
        _ => (Answer::Delivered, 1),
    });
    (0..300).for_each(|id| world.send(Lane::Bulk, json!({"user": format!("u{id}"), "id": id})));
    world.run_for(40_000);
    assert_eq!(world.delivered().len(), 300);
    world.run_to_rest();
    assert_eq!((world.delivered().len(), world.ended_as(Outcome::Delivered).len()), (600, 300));
}

#[test]
fn a_provider_that_is_back_does_not_wait_for_the_slow_pace_of_one_that_still_fails() {
    for is_adaptive in [true, false] {
        let mut policy = providers(8);
        policy.channels[IOS].is_adaptive = is_adaptive;
        policy.channels[IOS].rate =
            (!is_adaptive).then_some(ChannelRate { shared: 1, reserved: 1 });
        let mut world = World::new(policy, tight_bounds(), 0);
        (0..60).for_each(|user| world.register(&format!("u{user}"), &["i1", "i2", "a"]));
        // A first answer this slow leaves a pacer at one request a second.
        world.receiver = Box::new(|_, _, _| (Answer::Delivered, 32_000));
        world.send(Lane::Bulk, json!({"user": "ann", "tokens": ["first"]}));
        world.run_to_rest();

        // With a 404, only the breakers of retries trip.
        let (back_ms, failed) =
            (world.time_ms + 300_000, Answer::Failed { status: Some(404), retry_after_ms: 0 });
        world.receiver = Box::new(move |attempt, time_ms, _| match attempt.channel {
            ANDROID if time_ms >= back_ms => (Answer::Delivered, 1),
            _ if time_ms >= back_ms + 100_000 => (Answer::Delivered, 1),
            _ => (failed, 1),
        });
        (0..60).for_each(|id| world.send(Lane::Bulk, json!({"user": format!("u{id}"), "id": id})));
        world.run_for(300_000 + 15_000);
        assert_eq!(world.delivered().len(), 1 + 60, "adaptive: {is_adaptive}");
        world.run_to_rest();
        assert_eq!(world.delivered().len(), 1 + 3 * 60);
    }
}

#[test]
fn probes_leave_even_if_each_starts_just_before_a_sweep() {
    for phase_ms in 0..250 {
        let mut policy = providers(8);
        policy.channels.rotate_right(1);
        let mut world = World::new(policy, Bounds::default(), 0);
        world.turn_ms = 1;
        world.register("ann", &["i", "a"]);
        world.receiver = Box::new(|attempt, time_ms, _| match attempt.channel {
            1.. if time_ms < 40_000 => (Answer::NOT_SENT, 1),
            _ => (Answer::Delivered, 1),
        });
        // It keeps the sweeps going. Once it has left, the providers have their turns before the
        // fan-out, so a probe's device sends wait for the next turn.
        world.send(Lane::Normal, json!({"user": "bob", "id": "hook", "delay": "14s"}));
        world.run_for(1000 + phase_ms);
        world.send(Lane::Normal, json!({"user": "ann", "id": "m"}));
        world.run_for(50_000);
        assert_eq!(world.delivered(), ["hook", "m", "m"], "{phase_ms} ms");
    }
}

#[test]
fn a_throttled_channel_holds_up_nobody_at_the_fan_out() {
    let mut policy = providers(8);
    policy.channels[2].rate = Some(ChannelRate { shared: 2, reserved: 1 });
    let mut world = World::new(policy, tight_bounds(), 0);
    for user in 0..200 {
        world.register(&format!("slow{user}"), &["i-slow", "h"]);
        world.register(&format!("fast{user}"), &["i-fast", "a"]);
    }
    for (kind, lane) in [("slow", Lane::Bulk), ("fast", Lane::Bulk), ("fast", Lane::Normal)] {
        (0..200).for_each(|id| world.send(lane, json!({"user": format!("{kind}{id}")})));
    }
    world.run_for(20_000);
    assert_eq!(["i-slow", "i-fast", "a"].map(|token| world.tries(token).len()), [200, 400, 400]);
    assert!(world.tries("h").len() <= 42);
    world.run_to_rest();
    assert_eq!(["i-slow", "h"].map(|token| world.tries(token).len()), [200, 200]);
}

#[test]
fn a_lane_that_hangs_fails_no_device_send_of_another_and_its_own_keep_their_order() {
    let mut world = World::new(providers(10), Bounds::default(), 0);
    world.register("ann", &["i", "a"]);
    world.receiver = Box::new(|attempt, _, _| {
        (Answer::Delivered, if attempt.deliveries[0].token() == "hangs" { 5000 } else { 1 })
    });
    for user in 0..8 {
        world.send(
            Lane::Bulk,
            json!({"user": format!("u{user}"), "channel": "android", "tokens": ["hangs"]}),
        );
    }
    world.run_for(2000);
    world.send(Lane::Critical, json!({"user": "ann", "id": "urgent"}));
    world.run_for(2);
    assert_eq!(world.tries("a").len(), 1);
    (0..9).for_each(|id| world.send(Lane::Bulk, json!({"user": "ann", "id": id})));
    world.run_to_rest();
    let android = world.seen.iter().filter(|seen| seen.token == "a").map(|seen| &*seen.id);
    assert_eq!(Vec::from_iter(android).join(" "), "urgent 0 1 2 3 4 5 6 7 8");
}

#[test]
fn a_retraction_goes_where_the_message_went() {
    let mut world = World::new(Policy { default_channel: 2, ..providers(8) }, Bounds::default(), 0);
    world.send(Lane::Bulk, json!({"user": "ann", "campaign": "c", "delay": "1h"}));
    world.run_for(1000);
    world.register("ann", &["i"]);
    world.run_to_rest();
    world.recall_campaign("c", true);
    world.run_to_rest();
    let sent = Vec::from_iter(world.seen.iter().map(|seen| (&*seen.token, seen.is_retraction)));
    assert_eq!(sent, [("i", false), ("i", true)]);
}

#[test]
fn through_faults_every_device_gets_what_the_cap_allows_in_order() {
    for seed in 0..120 {
        let (crashes, mut policy) = (seed % 2 == 0, with_cap(providers(4), 5, 1 << 40));
        policy.channels[2].batch = 3;
        let mut world = World::new(policy, tight_bounds(), seed);
        let devices = [&["i0"][..], &["i1", "a1"], &["a2", "a3", "h2"], &["h3", "h4"]];
        for (user, tokens) in devices.iter().enumerate() {
            world.register(&format!("u{user}"), tokens);
        }
        world.receiver = Box::new(|attempt, time_ms, rng| match rng.random_range(0..20) {
            _ if attempt.channel == ANDROID && time_ms % 6000 < 1500 => (Answer::NOT_SENT, 900),
            0 => (Answer::Failed { status: Some(429), retry_after_ms: 20_000 }, 1),
            1 if attempt.deliveries.len() > 1 => (Answer::Refused { status: 400 }, 1),
            _ => (Answer::Delivered, rng.random_range(1..20)),
        });
        let mut sent = BTreeMap::<(usize, Lane), usize>::new();
        for id in 0..200 {
            let (user, lane) =
                (world.rng.random_range(0..4), Lane::ALL[world.rng.random_range(0..3)]);
            world.send(lane, json!({"user": format!("u{user}"), "id": id}));
            *sent.entry((user, lane)).or_default() += 1;
            if id % 20 == 19 {
                let (pause_ms, is_paused) = (world.rng.random_range(0..300), world.rng.random());
                world.set_paused("default", is_paused && id < 190);
                world.run_for(pause_ms);
                if crashes { world.crash() } else { world.restart_cleanly() }
            }
        }
        world.run_to_rest();
        for ((user, lane), count) in sent {
            let owed = if lane == Lane::Bulk { count.min(5) } else { count };
            for token in devices[user] {
                let own =
                    world.seen.iter().filter(|seen| seen.token == *token && seen.lane == lane);
                let got = Vec::from_iter(own.filter(|seen| seen.answer == Answer::Delivered));
                let distinct = BTreeSet::from_iter(got.iter().map(|seen| &seen.id)).len();
                assert_eq!(distinct, owed, "seed {seed}: {token} on {lane}");
                assert!(crashes || got.len() == owed, "seed {seed}: {token} had a repeat");
            }
            let own =
                world.seen.iter().filter(|it| it.user == format!("u{user}") && it.lane == lane);
            let mut tried = BTreeSet::new();
            let firsts =
                own.map(|seen| seen.id.parse::<u32>().unwrap()).filter(|&id| tried.insert(id));
            assert!(firsts.is_sorted(), "seed {seed}: u{user} on {lane}");
        }
    }
}

#[test]
fn a_partition_that_winds_down_starts_only_critical_device_sends() {
    for (lane, expected) in [(Lane::Normal, 1), (Lane::Critical, 3)] {
        let mut world = World::new(providers(1), Bounds::default(), 0);
        world.register("ann", &["i1", "i2", "i3"]);
        world.receiver = Box::new(|_, _, _| (Answer::Delivered, 100));
        world.send(lane, json!({"user": "ann"}));
        world.run_for(50);
        world.wind_down();
        world.run_for(1000);
        assert_eq!(world.seen.len(), expected, "{lane}");
    }
}
