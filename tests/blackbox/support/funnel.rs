//! The counts of `/v1/stats`.

use serde_json::Value;

use super::{Node, list, watch};

/// Each accepted message is in exactly one of these.
const FATES: [&str; 8] =
    ["pending", "delivered", "capped", "blocked", "recalled", "expired", "failed", "duplicate"];
const RECEIPTS: [&str; 2] = ["opened", "clicked"];

#[track_caller]
fn assert_adds_up(counts: &Value) {
    let count = |name| counts[name].as_u64().unwrap_or_else(|| panic!("{name} in {counts}"));
    assert_eq!(count("accepted"), FATES.map(count).iter().sum::<u64>(), "{counts}");
}

impl Node {
    /// Also asserts that the totals and each row add up. The query starts with its `?`.
    #[track_caller]
    pub fn stats(&self, query: &str) -> Value {
        let stats = self.as_admin("GET", &format!("/v1/stats{query}")).send().assert_json(200);
        assert_adds_up(&stats);
        list(&stats["funnels"]).iter().for_each(assert_adds_up);
        stats
    }

    /// Waits until the totals are exactly these. A count that is left out must be 0.
    #[track_caller]
    pub fn await_funnel(&self, query: &str, counts: Value) -> Value {
        let is_as_expected = |stats: &Value| {
            let mut names = FATES.iter().chain(&RECEIPTS);
            names.all(|name| stats[name] == counts[name].as_u64().unwrap_or(0))
        };
        watch(&format!("the funnel {query} to be {counts}"), || self.stats(query), is_as_expected)
    }
}
