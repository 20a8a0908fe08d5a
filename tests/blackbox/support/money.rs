//! An admin's calls about accounts, envelopes and the books.

use std::collections::HashSet;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{Call, Node, list, number, parse_time, percent_encoded, text, wait_until, watch};

#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    pub name: String,
    pub expires_at: SystemTime,
}

/// The body of a send.
pub fn terms(sender: &str, id: &str, amount: u64, shares: usize) -> Value {
    json!({ "sender": sender, "id": id, "amount": amount, "shares": shares })
}

impl Envelope {
    #[track_caller]
    pub fn from_reply(reply: &Value) -> Envelope {
        let name = text(&reply["envelope"]).to_owned();
        Envelope { name, expires_at: parse_time(&reply["expires_at"]) }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/v1/envelopes/{}{rest}", self.name)
    }

    /// Asks no node, so that nothing but the time can have caused what follows.
    pub fn await_expiry_time(&self) {
        wait_until("the expiry time", || SystemTime::now() > self.expires_at);
    }
}

fn account_path(user: &str, rest: &str) -> String {
    format!("/v1/accounts/{}{rest}", percent_encoded(user))
}

/// Accounts.
impl Node {
    /// The operation is `deposits` or `withdrawals`.
    pub fn transfer_call(&self, user: &str, operation: &str, body: Value) -> Call {
        self.as_admin("POST", &account_path(user, &format!("/{operation}"))).json(body)
    }

    pub fn deposit_call(&self, user: &str, id: &str, amount: u64) -> Call {
        self.transfer_call(user, "deposits", json!({ "id": id, "amount": amount }))
    }

    pub fn withdrawal_call(&self, user: &str, id: &str, amount: u64) -> Call {
        self.transfer_call(user, "withdrawals", json!({ "id": id, "amount": amount }))
    }

    pub fn account_call(&self, user: &str, rest: &str) -> Call {
        self.as_admin("GET", &account_path(user, rest))
    }

    #[track_caller]
    pub fn deposit(&self, user: &str, id: &str, amount: u64) -> Value {
        self.deposit_call(user, id, amount).send().assert_json(200)
    }

    #[track_caller]
    pub fn withdraw(&self, user: &str, id: &str, amount: u64) -> Value {
        self.withdrawal_call(user, id, amount).send().assert_json(200)
    }

    #[track_caller]
    pub fn balance(&self, user: &str) -> u64 {
        number(&self.account_call(user, "").send().assert_json(200)["balance"])
    }

    #[track_caller]
    pub fn await_balance(&self, user: &str, expected: u64) {
        let goal = format!("{user} to have {expected}");
        watch(&goal, || self.balance(user), |&balance| balance == expected);
    }

    /// Every entry, newest first. Also asserts that each balance follows from the one before.
    #[track_caller]
    pub fn statement(&self, user: &str, page_size: usize) -> Vec<Value> {
        let (mut entries, mut before) = (Vec::new(), String::new());
        loop {
            let query = format!("/statement?limit={page_size}{before}");
            let page = self.account_call(user, &query).send().assert_json(200);
            let found = list(&page["entries"]);
            entries.extend_from_slice(found);
            if page["next"].is_null() {
                assert!(found.len() <= page_size, "{page}");
                break;
            }
            assert_eq!(found.len(), page_size, "{page}");
            before = format!("&before={}", percent_encoded(text(&page["next"])));
        }
        let mut balance = 0;
        for entry in entries.iter().rev() {
            balance += entry["amount"].as_i64().unwrap();
            assert!(balance >= 0 && entry["balance"] == balance, "{user} has {balance} at {entry}");
        }
        entries
    }
}

/// Envelopes.
impl Node {
    pub fn send_call(&self, terms: &Value) -> Call {
        self.as_admin("POST", "/v1/envelopes").json(terms)
    }

    pub fn grab_call(&self, envelope: &Envelope, user: &str) -> Call {
        self.as_admin("POST", &envelope.path("/grab")).json(json!({ "user": user }))
    }

    pub fn open_call(&self, envelope: &Envelope, user: &str) -> Call {
        self.as_admin("POST", &envelope.path("/open")).json(json!({ "user": user }))
    }

    pub fn details_call(&self, envelope: &Envelope, query: &str) -> Call {
        self.as_admin("GET", &envelope.path(query))
    }

    #[track_caller]
    pub fn send_envelope(&self, terms: &Value) -> Envelope {
        Envelope::from_reply(&self.send_call(terms).send().assert_json(201))
    }

    /// First deposits the envelope's amount, under its id.
    #[track_caller]
    pub fn fund_and_send(&self, terms: Value) -> Envelope {
        let deposit =
            json!({ "id": terms["id"], "amount": terms["amount"], "tenant": terms["tenant"] });
        self.transfer_call(text(&terms["sender"]), "deposits", deposit).send().assert_json(200);
        self.send_envelope(&terms)
    }

    /// Returns the result.
    #[track_caller]
    pub fn grab(&self, envelope: &Envelope, user: &str) -> String {
        text(&self.grab_call(envelope, user).send().assert_json(200)["result"]).to_owned()
    }

    #[track_caller]
    pub fn open(&self, envelope: &Envelope, user: &str) -> Value {
        self.open_call(envelope, user).send().assert_json(200)
    }

    /// An open that must succeed. Returns the share.
    #[track_caller]
    pub fn claim(&self, envelope: &Envelope, user: &str) -> u64 {
        let reply = self.open(envelope, user);
        assert_eq!(reply["result"], "opened", "for {user}");
        number(&reply["amount"])
    }

    /// Also asserts what holds for every envelope.
    #[track_caller]
    pub fn details(&self, envelope: &Envelope) -> Value {
        let details = self.details_call(envelope, "").send().assert_json(200);
        assert_is_consistent(&details);
        details
    }

    /// Each claimer and their share, in order.
    #[track_caller]
    pub fn claims(&self, envelope: &Envelope) -> Vec<(String, u64)> {
        claims_in(&self.details(envelope))
    }
}

fn claims_in(details: &Value) -> Vec<(String, u64)> {
    let claims = list(&details["claims"]).iter();
    claims.map(|claim| (text(&claim["user"]).to_owned(), number(&claim["amount"]))).collect()
}

#[track_caller]
fn assert_is_consistent(details: &Value) {
    let (claims, figure) = (claims_in(details), |name| number(&details[name]));
    let claimed: u64 = claims.iter().map(|(_, share)| share).sum();
    assert_eq!(claimed + figure("remaining") + figure("refunded"), figure("amount"), "{details}");
    assert_eq!(details["claimed"], claims.len());
    assert!(claims.iter().all(|&(_, share)| share > 0), "{details}");
    let claimers = HashSet::<_>::from_iter(claims.iter().map(|(user, _)| user));
    assert_eq!(claimers.len(), claims.len(), "someone has two claims: {details}");

    let is_sold_out = details["shares"] == claims.len();
    assert_eq!(details["state"] == "sold_out", is_sold_out, "{details}");
    // Of equal claims, `max_by_key` takes the last that it sees.
    let luckiest = claims.iter().rev().max_by_key(|(_, share)| share).filter(|_| is_sold_out);
    assert_eq!(details["luckiest"], json!(luckiest.map(|(user, _)| user)), "{details}");
}

/// The books.
impl Node {
    pub fn reconciliation_call(&self, query: &str) -> Call {
        self.as_admin("GET", &format!("/v1/reconciliation{query}"))
    }

    /// Asserts that they balance, by the node's word and by its figures.
    #[track_caller]
    pub fn books(&self, query: &str) -> Value {
        let books = self.reconciliation_call(query).send().assert_json(200);
        assert!(books["balanced"] == true && list(&books["discrepancies"]).is_empty(), "{books}");
        let figure = |name| number(&books[name]);
        let held = figure("balances") + figure("envelopes") + figure("credits");
        assert_eq!(figure("deposits") - figure("withdrawals"), held, "{books}");
        books
    }

    /// The books, once no credit is on its way.
    #[track_caller]
    pub fn settled_books(&self, query: &str) -> Value {
        watch("the credits to arrive", || self.books(query), |books| books["credits"] == 0)
    }
}
