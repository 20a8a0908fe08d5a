//! What a campaign leaves behind: its progress, traces, counts and failures.

use corelane_core::campaign::Start;
use corelane_core::dispatch::{Note, Reply, Request};
use corelane_core::failed::FailedMessage;
use corelane_core::funnel::{Counts, Stage};
use corelane_core::policy::{Policy, Reports};
use corelane_core::trace::{CampaignQuery, CampaignReader, Holdup, Receipt, Status, Step};
use corelane_core::{Failure, Lane, Outcome};

use super::operator::{in_zone, with};
use super::*;
use crate::devices::providers;
use crate::world::*;

/// Each recipient that has a trace, from all buckets. Sorted.
fn statuses(world: &mut World, campaign: &str) -> Vec<(String, Status)> {
    let (tenant, campaign) = ("default".into(), campaign.into());
    let (query, mut all) = (CampaignQuery { tenant, campaign, id: None, since_ms: 0 }, Vec::new());
    for partition in 0..PARTITIONS {
        for bucket in 0..=u8::MAX {
            let reply = world.ask_partition(partition, Request::LookAtBucket(bucket));
            let Reply::Looked(_, newest) = reply else { break };
            let stored =
                world.stores[partition as usize].blocks.range((bucket, 0)..=(bucket, u64::MAX));
            let mut reader = CampaignReader::new(&query);
            reader.add_block(&newest.block).unwrap();
            stored.rev().for_each(|(_, block)| reader.add_block(block).unwrap());
            let traces = reader.finish().into_iter();
            all.extend(traces.map(|it| (it.label().user.to_owned(), it.status(false, 0))));
        }
    }
    all.sort_by(|one, other| one.0.cmp(&other.0));
    all
}

#[test]
fn each_recipient_either_remains_or_has_an_outcome() {
    let (mut world, users) = (hook_world(Bounds::default()), crowd(700));
    world.import(&users, with("", ""));
    world.order("other", to_list(titled("Other")));
    world.add_users("other", &users[..5]).unwrap();
    world.order("sale", Order { rate: Some(Some(100)), ..to_all(titled("Sale")) });
    world.run_for(1000);
    world.pause("sale");
    for wait_ms in [1000, 2 * DAY_MS] {
        world.run_for(wait_ms);
        world.restart_cleanly();
        let (reached, remaining) = (world.reached("sale"), world.remaining("sale"));
        let delivered = reached.iter().map(|it| (it.clone(), Status::Ended(Outcome::Delivered)));
        assert_eq!(statuses(&mut world, "sale"), Vec::from_iter(delivered));
        assert_eq!(world.progress("sale"), (700, remaining.len() as u64));
        let mut all = [reached, remaining].concat();
        all.sort();
        assert_eq!(all, users);
    }
}

#[test]
fn a_message_that_is_made_anew_has_one_trace_and_takes_a_receipt() {
    let mut world = World::new(rules::quiet_until_nine(), Bounds::default(), 0);
    world.import(&["ann"], with("", ""));
    world.order("sale", to_all(titled("Sael")));
    world.run_for(2000);
    assert_eq!(world.trace("ann", "sale").1.status(false, world.now().wall_ms), Status::Scheduled);
    world.order("sale", saying(titled("Sale")));
    world.run_for(2 * HOUR_MS);
    let (version, trace) = world.trace("ann", "sale");
    let steps = Vec::from_iter(trace.steps.iter().map(|(_, step)| step));
    assert!(matches!(steps[..], [Step::Deferred { .. }, Step::Ended { .. }]), "{steps:?}");
    world.ask("ann", Request::Note(version, trace.into(), Note::Receipt(Receipt::Opened)));
    world.run_to_rest();
    assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Delivered, Stage::Opened]), [1; 3]);
}

#[test]
fn a_message_in_memory_says_that_its_campaign_is_paused() {
    let mut world = hook_world(Bounds::default());
    world.receiver = Box::new(|_, _, _| (failing(429, 8000), 1));
    world.import(&["ann"], with("", ""));
    world.order("sale", to_all(titled("Sale")));
    world.run_for(1000);
    world.pause("sale");
    assert_eq!(world.trace("ann", "sale").1.holdup, Some(Holdup::PausedCampaign));
}

#[test]
fn the_funnel_is_sliced_by_channel_and_hour() {
    let mut world = World::new(providers(4), Bounds::default(), 0);
    for (user, token, zone) in
        [("ann", "i1", "Europe/Berlin"), ("bob", "a", "UTC"), ("cy", "i2", "UTC")]
    {
        world.register(user, &[token]);
        world.import(&[user], in_zone(zone));
    }
    let start = Some(Start::Local(EPOCH_MS + 2 * HOUR_MS));
    world.order("sale", Order { start, ..to_all(titled("Sale")) });
    world.run_to_rest();
    let mut slices = BTreeMap::<_, Counts>::new();
    for ((_, slice), counts) in world.stores.iter().flat_map(|store| &store.slices) {
        let Some(slice) = slice else { continue };
        *slices.entry((slice.hour % 24, slice.channel.as_str())).or_default() += *counts;
    }
    let delivered = Vec::from_iter(slices.iter().map(|(key, it)| (*key, it.get(Stage::Delivered))));
    assert_eq!(delivered, [((9, "ios"), 1), ((10, "android"), 1), ((10, "ios"), 1)]);
    assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Delivered]), [3, 3]);
}

#[test]
fn a_refused_message_is_reported_and_kept_and_can_go_again() {
    let reports = Reports { channel: Some(1), outcomes: [true; 9], ..Reports::default() };
    let policy = Policy { reports, ..policy(&["hook", "reports"], 4, 1) };
    let mut world = World::new(policy, Bounds::default(), 0);
    world.receiver = Box::new(|attempt, time_ms, _| match attempt.channel {
        0 if time_ms < 1000 => (Answer::Refused { status: 400 }, 1),
        _ => (Answer::Delivered, 1),
    });
    world.import(&["ann"], with("de", ""));
    world.order("sale", to_all(json!({"title": "Sale", "locales": {"de": {"title": "Angebot"}}})));
    world.run_for(2000);
    let report = &world.delivery("sale", "ann").json;
    assert_eq!(["type", "status"].map(|name| field(report, name)), ["outcome", "failed"]);
    let kept = Vec::from_iter(world.stores.iter().flat_map(|store| &store.failures));
    let [record] = kept[..] else { panic!("{kept:?}") };
    let json = FailedMessage::decode(record).unwrap().1.as_message().unwrap();
    let mut again: Value = serde_json::from_str(&json).unwrap();
    again["resend"] = "1".into();
    world.send(Lane::Bulk, again);
    world.run_to_rest();
    assert_eq!(world.count_titled("sale", "Angebot"), 1);
}

#[test]
fn a_recipient_with_no_device_or_with_params_that_do_not_render_fails_alone() {
    let policy = Policy { templates: languages::with_template().templates, ..providers(4) };
    let mut world = World::new(policy, Bounds::default(), 0);
    ["ann", "bob"].into_iter().for_each(|user| world.register(user, &["i"]));
    world.order("sale", to_list(json!({"template": "hello"})));
    let params = Some(r#"{"name":"X"}"#);
    world.add("sale", &[("ann", params), ("bob", None), ("cy", params)]).unwrap();
    world.run_for(1000);
    let outcomes = [Outcome::Delivered, Outcome::Dead, Outcome::Failed(Failure::NoDevice)];
    let expected = words("ann bob cy").into_iter().zip(outcomes.map(Status::Ended));
    assert_eq!(statuses(&mut world, "sale"), Vec::from_iter(expected));
    world.run_to_rest();
    assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Failed]), [3, 2]);
}
