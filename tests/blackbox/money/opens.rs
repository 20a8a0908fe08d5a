//! Who gets a share, and how large it is.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{MAX_AMOUNT, guest};
use crate::support::{
    Deployment, Node, With, assert_fields, in_parallel, list, on_both_stacks, parse_time, terms,
};

on_both_stacks!(racing_opens_share_out_the_amount_with_one_claim_each);

fn racing_opens_share_out_the_amount_with_one_claim_each(deployment: Deployment) {
    const SHARES: usize = 100;
    const GUESTS: usize = 150;
    const TRIES: usize = 3;
    let node = deployment.start();
    let envelope = node.fund_and_send(terms("ann", "gift", 88_888, SHARES));
    node.await_metric("open_envelopes", 1);
    let replies = in_parallel(GUESTS * TRIES, |index| node.open(&envelope, &guest(index / TRIES)));

    let claims = BTreeMap::from_iter(node.claims(&envelope));
    assert_eq!(claims.len(), SHARES);
    for (index, reply) in replies.iter().enumerate() {
        let expected = match claims.get(&guest(index / TRIES)) {
            Some(share) => json!({ "result": "opened", "amount": share }),
            None => json!({ "result": "sold_out" }),
        };
        assert_eq!(*reply, expected, "for {}", guest(index / TRIES));
    }
    let refusals = node.metrics().count(r#"opens_total{result="sold_out"}"#);
    assert_eq!(refusals, (GUESTS - SHARES) * TRIES);
    for (user, &share) in &claims {
        assert_eq!(node.claim(&envelope, user), share, "a repeat after the sell-out");
        node.await_balance(user, share);
    }
    assert_fields(&node.settled_books(""), json!({ "balances": 88_888, "envelopes": 0 }));
    for (gauge, value) in [("accounts", SHARES + 1), ("open_envelopes", 0), ("pending_credits", 0)]
    {
        node.await_metric(gauge, value);
    }

    let whole = node.details(&envelope);
    let claims = list(&whole["claims"]);
    assert!(claims.iter().map(|claim| parse_time(&claim["at"])).is_sorted());
    let pages = [
        ("?limit=10", 0..10),
        ("?offset=37&limit=1", 37..38),
        ("?offset=95&limit=10", 95..100),
        ("?offset=98", 98..100),
        ("?offset=5000&limit=10", 0..0),
    ];
    for (query, range) in pages {
        let page = node.details_call(&envelope, query).send().assert_json(200);
        assert_eq!(page, whole.clone().with(json!({ "claims": claims[range] })), "{query}");
    }
    for query in ["?offset=-1", "?limit=few", "?page=2"] {
        node.details_call(&envelope, query).send().assert_problem(400);
    }
}

/// Has one guest after another take a share, and returns the shares.
fn share_out(node: &Node, split: &str, amount: u64, shares: usize) -> Vec<u64> {
    let id = format!("{amount} in {shares}, {split}");
    let envelope =
        node.fund_and_send(terms(&id, &id, amount, shares).with(json!({"split": split})));
    let claimers = (0..shares).map(|number| format!("{id}: {number}"));
    let claims = Vec::from_iter(claimers.map(|user| (user.clone(), node.claim(&envelope, &user))));
    assert_eq!(node.claims(&envelope), claims);
    assert_fields(&node.details(&envelope), json!({ "split": split, "remaining": 0 }));
    claims.into_iter().map(|(_, share)| share).collect()
}

#[test]
fn equal_shares_differ_by_a_unit_and_lucky_ones_stay_below_twice_the_mean() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    for (amount, count) in [(1, 1), (7, 7), (8, 7), (103, 10), (MAX_AMOUNT, 1), (MAX_AMOUNT, 9)] {
        let least = amount / count as u64;
        let equal = share_out(&node, "equal", amount, count);
        assert!(equal.iter().all(|share| [least, least + 1].contains(share)), "{equal:?}");

        let lucky = share_out(&node, "lucky", amount, count);
        let mut rest = amount;
        for (taken, share) in lucky[..count - 1].iter().enumerate() {
            assert!(*share < 2 * rest / (count - taken) as u64, "{lucky:?}");
            rest -= share;
        }
    }
    let [one, other] = [0, 1].map(|more| share_out(&node, "lucky", (1 << 50) + more, 3));
    assert!(one[0].abs_diff(other[0]) > 2, "{one:?} and {other:?} are not random");
    node.settled_books("");
}

#[test]
fn only_members_get_a_share_and_the_luckiest_is_named_at_the_last() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let among = |members: Value| json!({ "members": members, "split": "equal" });
    let envelope = node.fund_and_send(terms("ann", "gift", 10, 2).with(among(json!([7, "bob"]))));
    let assert_outsiders_are_refused = || {
        for outsider in ["ann", "Bob"] {
            node.grab_call(&envelope, outsider).send().assert_problem(403);
            node.open_call(&envelope, outsider).send().assert_problem(403);
        }
    };
    assert_outsiders_are_refused();
    assert_eq!(node.grab(&envelope, "bob"), "granted");
    assert_eq!(node.claim(&envelope, "bob"), 5);
    (0..16).for_each(|_| assert_outsiders_are_refused());
    assert_fields(&node.details(&envelope), json!({ "luckiest": null, "remaining": 5 }));

    assert_eq!(node.claim(&envelope, "7"), 5);
    assert_eq!(node.details(&envelope)["luckiest"], "bob", "the earlier of two equal claims");

    let own = node.fund_and_send(terms("ann", "own", 3, 1).with(among(json!(["ann"]))));
    assert_eq!(node.claim(&own, "ann"), 3);
    node.await_balance("ann", 3);
}

#[test]
fn a_malformed_grab_or_open_names_its_field_and_takes_no_share() {
    let deployment = Deployment::embedded();
    let node = deployment.start();
    let envelope = node.fund_and_send(terms("ann", "gift", 10, 1));
    let post = |step, body: Value| node.as_admin("POST", &envelope.path(step)).json(body).send();
    for step in ["/grab", "/open"] {
        post(step, json!({ "user": "bob", "amount": 5 })).assert_blames(400, "amount");
        for body in [json!({ "user": "" }), json!({ "user": null }), json!({})] {
            post(step, body).assert_blames(400, "user");
        }
    }
    assert_eq!(post("/open", json!({ "user": 7 })).assert_json(200)["amount"], 10);
    assert_eq!(node.claim(&envelope, "7"), 10, "an integer means its digits");
}
