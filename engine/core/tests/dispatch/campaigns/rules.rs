//! The rules of every message hold for a campaign's too.

use corelane_content::Filter;
use corelane_core::campaign::Start;
use corelane_core::fatigue::{Cap, Caps, SettingsPatch};
use corelane_core::funnel::Stage;
use corelane_core::identity::{Digest, partition_of};
use corelane_core::policy::Policy;
use corelane_core::trace::Query;
use corelane_core::{Lane, Outcome, PerLane};

use super::operator::with;
use super::*;
use crate::world::*;

/// They end an hour after the world begins.
pub fn quiet_until_nine() -> Policy {
    Policy { quiet_hours: "22:00-09:00".parse().ok(), ..policy(&["hook"], 4, 1) }
}

#[test]
fn campaigns_and_records_share_a_users_cap() {
    let mut world = World::new(with_cap(policy(&["hook"], 4, 1), 2, DAY_MS), tight_bounds(), 0);
    let users = crowd(60);
    world.import(&users, with("", ""));
    ["one", "two"].into_iter().for_each(|name| world.order(name, to_all(titled("Sale"))));
    users.iter().for_each(|user| world.send(Lane::Bulk, json!({"user": user})));
    world.run_to_rest();
    assert!(users.iter().all(|it| world.seen.iter().filter(|seen| seen.user == *it).count() == 2));
    assert_eq!(world.ended_as(Outcome::Capped).len(), 60);
}

#[test]
fn an_opt_out_blocks_it_and_only_a_critical_one_passes_quiet_hours() {
    let mut world = World::new(quiet_until_nine(), Bounds::default(), 0);
    let none = SettingsPatch::default();
    world.import(&["ann"], none.clone());
    world.import(&["bob"], SettingsPatch { opted_out_scenes: Some(words("ads")), ..none.clone() });
    world.import(&["cy"], SettingsPatch { opted_out_tenants: Some(words("default")), ..none });
    world.order("sale", to_all(json!({"scene": "ads"})));
    world.order("alarm", to_all(json!({"lane": "critical"})));
    world.run_to_rest();
    assert_eq!([world.reached("sale"), world.reached("alarm")], [words("ann"), words("ann bob")]);
    let [sale, alarm] = ["sale", "alarm"].map(|id| world.delivery(id, "ann"));
    assert_eq!(
        [sale, alarm].map(|it| (it.lane, it.at_ms / 1000)),
        [(Lane::Bulk, 3600), (Lane::Critical, 0)]
    );
    assert_eq!(world.stages("sale", [Stage::Blocked]), [2]);
}

#[test]
fn an_id_of_its_own_makes_it_a_repeat_of_other_messages_with_that_id() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann", "bob"], with("", ""));
    world.send(Lane::Bulk, json!({"user": "ann", "id": "own"}));
    world.run_for(1000);
    ["one", "two"].into_iter().for_each(|name| world.order(name, to_all(json!({"id": "own"}))));
    world.run_for(1000);
    world.crash();
    world.send(Lane::Bulk, json!({"user": "bob", "id": "own"}));
    world.run_to_rest();
    assert_eq!(world.reached("own"), ["ann", "bob"]);
    assert_eq!(world.ended_as(Outcome::Duplicate).len(), 4);
}

#[test]
fn a_users_messages_of_one_lane_are_not_in_flight_together() {
    let mut world = hook_world(Bounds::default());
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 500));
    world.import(&["ann"], with("", ""));
    world.send(Lane::Bulk, json!({"user": "ann", "id": "record"}));
    world.run_for(10);
    world.order("sale", to_all(titled("Sale")));
    world.run_to_rest();
    assert!(world.first_seen_ms("sale") >= world.delivery("record", "ann").answered_ms);
}

#[test]
fn a_reloaded_word_blocks_the_rest() {
    let mut world = hook_world(tight_bounds());
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 20));
    world.import(&crowd(200), with("", ""));
    world.order("sale", to_all(titled("Casino")));
    world.run_for(200);
    let (before, filter) = (world.seen.len(), Filter::new(&words("casino"), None).unwrap().into());
    world.reload(Policy { filter, ..world.policy.clone() });
    world.run_to_rest();
    assert_eq!(world.stages("sale", [Stage::Delivered, Stage::Blocked]), [before, 200 - before]);
}

#[test]
fn it_waits_for_a_config_that_has_its_template() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann"], with("", ""));
    world.order("sale", to_all(json!({"template": "hello", "params": {"name": "Ann"}})));
    world.run_for(1000);
    assert_eq!((world.progress("sale"), world.deadline_ms()), ((1, 1), None));
    world.reload(languages::with_template());
    world.run_for(1000);
    assert_eq!(world.count_titled("sale", "Hello Ann"), 1);
}

#[test]
fn an_erased_user_gets_nothing_wherever_their_message_waits() {
    const GONE: &str = "to-be-erased";
    let mut world = World::new(quiet_until_nine(), Bounds::default(), 0);
    world.import(&["ann", GONE], with("", "vip"));
    let soon = Some(Start::Local(EPOCH_MS + 2 * HOUR_MS));
    world.order("stored", to_all(titled("Sale")));
    world.order("withdrawn", to_all(titled("Sale")));
    world.order("chosen", Order { start: soon, ..to_all(titled("Sale")) });
    world.order("listed", Order { start: soon, ..to_list(titled("Sale")) });
    world.add_users("listed", &["ann", GONE]).unwrap();
    world.run_for(2000);
    world.pause("withdrawn");
    world.set_paused("default", true);
    world.order("in memory", to_all(json!({"lane": "critical"})));
    world.run_for(2000);
    world.erase(GONE);
    assert_eq!([world.remaining("listed"), world.remaining("chosen")], [["ann"], ["ann"]]);
    world.set_paused("default", false);
    world.run_for(HOUR_MS);
    world.resume("withdrawn");
    world.run_to_rest();

    assert!(world.seen.iter().all(|seen| seen.user == "ann") && world.seen.len() == 5);
    assert_eq!(world.funnel(None).pending(), 0);
    assert_eq!(world.read_trace(Query { user: GONE.into(), limit: 9, ..Query::default() }).1, []);
    let state = world.stored_state(partition_of(GONE, PARTITIONS));
    assert!(state.roster.of(Digest::of_user(GONE)).is_none());
}

#[test]
fn an_erasure_ends_the_count_of_a_message_that_was_withdrawn_from_the_store() {
    let mut world = World::new(quiet_until_nine(), Bounds::default(), 0);
    world.import(&["ann"], with("", ""));
    world.order("sale", to_all(titled("Sale")));
    world.run_for(2000);
    world.pause("sale");
    world.run_for(2 * HOUR_MS);
    world.erase("ann");
    world.resume("sale");
    world.run_to_rest();
    assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Recalled]), [1, 1]);
}

#[test]
fn a_recall_ends_the_rest_at_once_and_retracts_what_has_left() {
    for is_paused in [false, true] {
        let mut world = hook_world(tight_bounds());
        world.import(&crowd(200), with("", ""));
        world.order("sale", Order { rate: Some(Some(10)), ..to_all(titled("Sale")) });
        world.run_for(3000);
        world.order("sale", Order { is_paused: Some(is_paused), ..Order::default() });
        let reached = world.reached("sale");
        world.recall_campaign("sale", true);
        world.run_for(3000);
        let retractions = world.seen.iter().filter(|seen| seen.is_retraction);
        let retracted = BTreeSet::from_iter(retractions.map(|seen| seen.user.clone()));
        assert_eq!(
            [Vec::from_iter(retracted), world.reached("sale")],
            [reached.clone(), reached.clone()]
        );
        let counts = world.stages("sale", [Stage::Accepted, Stage::Recalled]);
        assert_eq!((counts, world.progress("sale")), ([200, 200 - reached.len()], (200, 0)));
        world.run_for(120_000);
        assert!((0..PARTITIONS).all(|it| world.stored_state(it).walks.is_closed(0)));
    }
}

#[test]
fn a_recall_before_the_start_reaches_nobody_and_closes_a_list() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann"], with("", ""));
    let start = Some(Start::At(EPOCH_MS + HOUR_MS));
    world.order("sale", Order { start, ..to_all(titled("Sale")) });
    world.order("list", Order { start, ..to_list(titled("Sale")) });
    world.add_users("list", &["ann"]).unwrap();
    ["sale", "list"].into_iter().for_each(|name| world.recall_campaign(name, true));
    world.run_to_rest();
    assert!(world.seen.is_empty() && world.add_users("list", &["bob"]).is_err());
    assert_eq!(world.ended_as(Outcome::Recalled), ["list"]);
}

#[test]
fn a_correction_under_the_same_id_reaches_only_those_whom_the_recalled_one_did_not() {
    let mut world = World::new(quiet_until_nine(), Bounds::default(), 0);
    world.import(&["ann", "bob"], with("", ""));
    world.order("wrong", Order { rate: Some(Some(1)), ..to_all(json!({"id": "own"})) });
    world.run_for(HOUR_MS + 500);
    assert_eq!(world.seen.len(), 1);
    world.recall_campaign("wrong", false);
    world.order("right", to_all(json!({"id": "own"})));
    world.run_to_rest();
    assert_eq!(world.reached("own"), ["ann", "bob"]);
}

#[test]
fn a_correction_leaves_out_one_whose_message_was_made_anew_and_put_off_before_it_left() {
    let cap = Cap { defers: true, lanes: PerLane([true; 3]), ..Cap::new("cap", 1, 5000) };
    let policy = Policy { caps: Caps(vec![cap]), ..quiet_until_nine() };
    let mut world = World::new(policy, Bounds::default(), 0);
    world.import(&["ann"], with("", ""));
    world.order("wrong", to_all(json!({"id": "own"})));
    world.run_for(HOUR_MS - 2000);
    world.order("wrong", saying(json!({"id": "own", "title": "Edited"})));
    world.send(Lane::Critical, json!({"user": "ann"}));
    world.run_for(10_000);
    world.recall_campaign("wrong", false);
    world.order("right", to_all(json!({"id": "own"})));
    world.run_to_rest();
    assert_eq!(field(&world.delivery("own", "ann").json, "title"), "Edited");
}
