//! An admin's calls about users in bulk, and about campaigns.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Call, Node, text, watch};

impl Node {
    #[track_caller]
    pub fn import(&self, users: &[Value]) {
        for some in users.chunks(10_000) {
            let reply = self.as_admin("POST", "/v1/users").json(json!(some)).send();
            assert_eq!(reply.assert_json(200), json!({ "users": some.len() }));
        }
    }

    /// `rest` is the campaign's name, and what follows it in the URL.
    pub fn campaign_call(&self, method: &str, rest: &str) -> Call {
        self.as_admin(method, &format!("/v1/campaigns/{rest}"))
    }

    #[track_caller]
    pub fn put_campaign(&self, name: &str, plan: Value) -> Value {
        self.campaign_call("PUT", name).json(plan).send().assert_json(200)
    }

    #[track_caller]
    pub fn campaign(&self, name: &str) -> Value {
        self.campaign_call("GET", name).send().assert_json(200)
    }

    #[track_caller]
    pub fn await_campaign(&self, name: &str, state: &str) -> Value {
        watch(&format!("{name} to be {state}"), || self.campaign(name), |it| it["state"] == state)
    }

    /// By user. Also asserts that nobody is listed twice.
    #[track_caller]
    pub fn outcomes(&self, name: &str) -> BTreeMap<String, Value> {
        let reply = self.campaign_call("GET", &format!("{name}/recipients")).send();
        assert_eq!(reply.header("content-type"), Some("application/x-ndjson"), "{}", reply.body);
        let rows = reply.body.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let by_user = BTreeMap::from_iter(rows.map(|row| (text(&row["user"]).to_owned(), row)));
        assert_eq!(by_user.len(), reply.body.lines().count());
        by_user
    }
}
