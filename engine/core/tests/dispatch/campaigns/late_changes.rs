//! What is ordered long before a recipient's turn still holds when that comes.

use corelane_content::Filter;
use corelane_core::campaign::Start;
use corelane_core::dispatch::{Reply, Request};
use corelane_core::funnel::Stage;
use corelane_core::policy::Policy;
use corelane_core::state::MessageRecall;

use super::operator::with;
use super::rules::quiet_until_nine;
use super::*;
use crate::world::*;

fn tomorrow(order: Order) -> Order {
    Order { start: Some(Start::At(EPOCH_MS + DAY_MS)), ..order }
}

#[test]
fn a_ttl_counts_from_the_order_to_start_at_once() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann"], with("", ""));
    world.order("sale", tomorrow(to_all(json!({"ttl": "1m"}))));
    world.run_for(120_000);
    world.order("sale", Order { start: Some(Start::Now), ..Order::default() });
    world.run_for(1000);
    assert_eq!(world.reached("sale"), ["ann"]);
}

#[test]
fn a_recall_takes_one_user_out_of_a_list_or_an_audience_that_is_not_yet_chosen() {
    let mut world = hook_world(Bounds::default());
    world.import(&["ann", "bob"], with("", ""));
    world.order("all", tomorrow(to_all(titled("Sale"))));
    world.order("list", tomorrow(to_list(titled("Sale"))));
    world.add_users("list", &["ann", "bob"]).unwrap();
    for id in ["all", "list", "all"] {
        let (id, at_ms) = (id.into(), world.now().wall_ms);
        let recall = MessageRecall { tenant: None, id, retracts: false, at_ms };
        assert!(matches!(world.ask("ann", Request::Recall(recall)), Reply::Done));
    }
    world.crash();
    world.run_to_rest();
    for name in ["all", "list"] {
        assert_eq!(world.reached(name), ["bob"]);
        assert_eq!(world.stages(name, [Stage::Accepted, Stage::Recalled]), [2, 1]);
    }
}

#[test]
fn a_recall_holds_though_the_users_owner_hears_of_the_campaign_after_it() {
    for is_by_next_owner in [false, true] {
        let mut world = hook_world(Bounds::default());
        world.import(&["ann", "bob"], with("", ""));
        let unaware = world.controls.clone();
        world.order("sale", tomorrow(to_all(titled("Sale"))));
        let aware = std::mem::replace(&mut world.controls, unaware);
        world.restart_cleanly();
        let (id, at_ms) = ("sale".into(), world.now().wall_ms);
        world.ask(
            "ann",
            Request::Recall(MessageRecall { tenant: None, id, retracts: false, at_ms }),
        );
        if is_by_next_owner {
            world.controls = aware;
            world.crash();
        } else {
            world.order("sale", tomorrow(to_all(titled("Sale"))));
        }
        world.run_to_rest();
        assert_eq!(world.reached("sale"), ["bob"]);
        assert_eq!(world.stages("sale", [Stage::Accepted, Stage::Recalled]), [2, 1]);
    }
}

#[test]
fn one_who_is_erased_and_registers_again_is_in_no_audience_from_before() {
    let (mut world, users) = (hook_world(Bounds::default()), crowd(20));
    world.import(&users, with("", ""));
    world.order("sale", Order { rate: Some(Some(1)), ..to_all(titled("Sale")) });
    world.run_for(2000);
    let leaver = world.remaining("sale").pop().unwrap();
    world.erase(&leaver);
    world.import(&[&leaver], with("", ""));
    world.restart_cleanly();
    world.order("later", to_all(titled("Sale")));
    world.run_to_rest();
    assert_eq!(world.reached("later"), users);
    assert!(world.reached("sale").iter().eq(users.iter().filter(|&user| *user != leaver)));
}

#[test]
fn a_deferred_message_gets_the_correction_though_its_own_text_is_blocked_by_now() {
    for bounds in [Bounds::default(), tight_bounds()] {
        let (mut world, users) = (World::new(quiet_until_nine(), bounds, 0), crowd(50));
        world.import(&users, with("", ""));
        world.order("sale", to_all(titled("Casino")));
        world.run_for(5000);
        let filter = Filter::new(&words("casino"), None).unwrap().into();
        world.reload(Policy { filter, ..world.policy.clone() });
        world.order("sale", saying(titled("Sale")));
        world.run_to_rest();
        assert_eq!(world.count_titled("sale", "Sale"), users.len());
    }
}

#[test]
fn more_campaigns_than_may_wait_awake_all_go_on_once_there_is_room() {
    let (mut world, users) = (hook_world(tight_bounds()), crowd(40));
    let names = Vec::from_iter((0..40).map(|number| format!("sale-{number}")));
    world.receiver = Box::new(|_, _, _| (Answer::Delivered, 20));
    world.import(&users, with("", ""));
    names.iter().for_each(|name| world.order(name, to_all(titled("Sale"))));
    world.run_to_rest();
    assert!(names.iter().all(|name| world.reached(name) == users));
}
