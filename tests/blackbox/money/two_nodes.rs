//! Any node of a cluster answers for money, whichever owns it.

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::grabs::{assert_sold_out_grabs_are_free, claim_through_a_crowd, crowds_results};
use super::storm::Storm;
use crate::support::{
    A_USER_OF_EACH_PARTITION, Call, Deployment, Envelope, Link, MONEY_RIGHTS, Node, PARTITIONS,
    Proxy, TENANTS, With, assert_fields, number, terms, wait_until,
};

const STORMS_CLIENTS: usize = 4;

fn user_of(node: &Node) -> &'static str {
    A_USER_OF_EACH_PARTITION[node.partitions()[0]]
}

/// One test, since a second node takes seconds to join.
#[test]
#[ignore = "needs the local stack: use tests/run"]
fn either_node_serves_every_route_and_grabs_are_right_with_or_without_redis() {
    let deployment = Deployment::clustered().with(TENANTS).with(MONEY_RIGHTS);
    let redis = Proxy::start(deployment.cluster().redis_address(), Link::Up);
    let deployment = deployment.with(&format!("redis.url = 'redis://{}'", redis.address));
    let [first, second] = &deployment.start_two();
    assert_answers_for_the_owner(first, second);
    assert_answers_for_the_owner(second, first);
    for node in [first, second] {
        // No key opens the route by which the nodes ask each other.
        node.as_admin("POST", "/peer/2/ledger").json("{}").send().assert_problem(401);
        let books = node.settled_books("?tenant=shop");
        assert_fields(&books, json!({ "deposits": 200, "withdrawals": 20, "balances": 180 }));
    }

    let envelope = sell_out_through(second, first, "with Redis", || ());
    assert!(redis.has_relayed(&deployment.cluster().name), "no key had the prefix");
    assert_sold_out_grabs_are_free(second, &envelope);
    sell_out_through(second, first, "flushed", || {
        assert!(deployment.cluster().delete_redis_keys() > 0, "Redis held nothing");
    });
    sell_out_through(second, first, "silent", || redis.set(Link::Silent));
    redis.set(Link::Down);
    sell_out_through(first, second, "down, and back", || redis.set(Link::Up));
    first.settled_books("");
}

/// Each call goes to the other node first, and then to the owner, who must say the same.
fn assert_answers_for_the_owner(other: &Node, owner: &Node) {
    let (sender, claimer) = (user_of(owner), user_of(other));
    let ask_both = |key: &str, status: u16, call: &dyn Fn(&Node) -> Call| {
        let [forwarded, direct] = [other, owner].map(|node| call(node).key(key).send());
        assert_eq!((forwarded.status, &forwarded.body), (status, &direct.body));
        assert_eq!(forwarded.header("content-type"), direct.header("content-type"));
        serde_json::from_str::<Value>(&forwarded.body).unwrap()
    };
    let ask = |status, call: &dyn Fn(&Node) -> Call| ask_both("shop-key", status, call);
    ask(200, &|node| node.deposit_call(sender, "in", 100));
    ask(409, &|node| node.deposit_call(sender, "in", 101));
    ask(200, &|node| node.withdrawal_call(sender, "out", 10));
    ask(422, &|node| node.withdrawal_call(sender, "too much", 1000));
    let gift = terms(sender, "gift", 40, 1).with(json!({ "members": [claimer, "bob"] }));
    let envelope = &Envelope::from_reply(&ask(201, &|node| node.send_call(&gift)));
    ask(200, &|node| node.account_call(sender, ""));
    ask(200, &|node| node.account_call(sender, "/statement?limit=2"));
    let before = number(&ask(200, &|node| node.account_call(claimer, ""))["balance"]);

    let grab = other.grab_call(envelope, claimer).key("shop-key").send().assert_json(200);
    assert_eq!(grab["result"], "granted");
    for call in [Node::grab_call, Node::open_call] {
        ask(403, &|node| call(node, envelope, "outsider"));
        ask_both("ads-key", 404, &|node| call(node, envelope, claimer));
    }
    ask_both("ads-key", 404, &|node| node.details_call(envelope, ""));
    assert_eq!(ask(200, &|node| node.open_call(envelope, claimer))["amount"], 40);
    assert_eq!(ask(200, &|node| node.open_call(envelope, "bob"))["result"], "sold_out");
    assert_eq!(ask(200, &|node| node.details_call(envelope, ""))["luckiest"], claimer);
    wait_until("the credit to reach the other node", || {
        let account = owner.account_call(claimer, "?tenant=shop").send().assert_json(200);
        account["balance"] == before + 40
    });
}

/// Grabs and opens go to the node that does not own the envelope.
fn sell_out_through(other: &Node, owner: &Node, id: &str, midway: impl FnOnce()) -> Envelope {
    let envelope = owner.fund_and_send(terms(user_of(owner), id, 100, 3));
    claim_through_a_crowd(other, &envelope, "bob");
    midway();
    claim_through_a_crowd(other, &envelope, "cat");
    // The other node has no reply of its own to learn from.
    owner.claim(&envelope, "dan");
    wait_until(&format!("the news of the sell-out, {id}"), || {
        crowds_results(other, &envelope) == ["sold_out"]
    });
    envelope
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn in_mid_storm_a_node_joins_and_one_leaves_and_every_answer_holds() {
    let deployment = Deployment::clustered();
    let first = deployment.start();
    let storm = Storm::prepare(&first);
    let second = storm.during(&first, STORMS_CLIENTS, || {
        let second = deployment.start();
        second.await_metric("partitions", PARTITIONS / 2);
        storm.await_progress();
        second
    });
    storm.during(&second, STORMS_CLIENTS, || {
        storm.await_progress();
        first.stop();
        second.await_metric("partitions", PARTITIONS);
        storm.await_progress();
    });
    storm.audit(&second);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn in_mid_storm_a_node_is_killed_and_the_other_finishes_its_credits() {
    let deployment = Deployment::clustered();
    let [victim, survivor] = deployment.start_two();
    let storm = Storm::prepare(&survivor);
    storm.during(&survivor, STORMS_CLIENTS, || {
        storm.await_progress();
        victim.kill();
        survivor.await_metric("partitions", PARTITIONS);
        storm.await_progress();
    });
    storm.audit(&survivor);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn while_an_owner_is_out_of_reach_its_requests_are_refused_and_its_credits_wait() {
    // Bound but never listening, it refuses every connection.
    let nowhere = TcpSocket::new_v4().unwrap();
    nowhere.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let deployment = Deployment::clustered();
    let node = deployment.start();
    let deployment = deployment.with(&format!("advertise = '{}'", nowhere.local_addr().unwrap()));
    let unreachable = deployment.start();
    unreachable.await_metric("partitions", PARTITIONS / 2);
    let (sender, claimer) = (user_of(&node), user_of(&unreachable));

    node.claim(&node.fund_and_send(terms(sender, "gift", 100, 1)), claimer);
    node.deposit_call(claimer, "in", 5).send().assert_problem(503);
    node.await_metric("pending_credits", 1);
    assert_fields(&node.books(""), json!({ "deposits": 100, "balances": 0, "credits": 100 }));
    assert_eq!(unreachable.balance(claimer), 0);

    unreachable.stop();
    node.await_metric("partitions", PARTITIONS);
    node.await_balance(claimer, 100);
    node.await_metric("pending_credits", 0);
    assert_fields(&node.books(""), json!({ "deposits": 100, "balances": 100, "credits": 0 }));
}
