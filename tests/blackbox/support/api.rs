//! An admin's calls that change what a node will send.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{A_USER_OF_EACH_PARTITION, Node, With, message, percent_encoded, wait_until};

impl Node {
    #[track_caller]
    pub fn cluster(&self) -> Value {
        self.as_admin("GET", "/v1/cluster").send().assert_json(200)
    }

    /// Those that it serves.
    pub fn partitions(&self) -> Vec<usize> {
        serde_json::from_value(self.cluster()["nodes"][0]["partitions"].take()).unwrap()
    }

    #[track_caller]
    pub fn set_user(&self, user: &str, settings: Value) -> Value {
        let path = format!("/v1/users/{}", percent_encoded(user));
        self.as_admin("PUT", &path).json(settings).send().assert_json(200)
    }

    #[track_caller]
    pub fn set_limits(&self, tenant: &str, limits: Value) -> Value {
        let path = format!("/v1/tenants/{tenant}/limits");
        self.as_admin("PUT", &path).json(limits).send().assert_json(200)
    }

    #[track_caller]
    pub fn recall(&self, what: Value) {
        let reply = self.as_admin("POST", "/v1/recalls").json(what).send().assert_json(202);
        assert_eq!(reply, json!({}));
    }
}

/// Waits until the limits and recalls set so far are in force on every partition of these nodes.
///
/// They take effect in order. So it recalls a campaign of its own, and sends critical messages of
/// that campaign until no partition lets one through.
#[track_caller]
pub fn await_switches(nodes: &[&Node]) {
    static NUMBERS: AtomicUsize = AtomicUsize::new(0);
    let fresh_name = || format!("probe-{}", NUMBERS.fetch_add(1, Ordering::Relaxed));
    let campaign = json!({ "campaign": fresh_name() });
    nodes[0].recall(campaign.clone());
    wait_until("a recall to be in force", || {
        let id = fresh_name();
        let probes = A_USER_OF_EACH_PARTITION.map(|user| message(user, "critical", &id));
        nodes[0].submit(&probes.to_vec().with(campaign.clone()));
        A_USER_OF_EACH_PARTITION.iter().all(|user| {
            let has_ended = |status: &str| ["delivered", "recalled"].contains(&status);
            let probe = nodes[0].await_trace(user, &id, "end", |probe| has_ended(probe.status()));
            probe.status() == "recalled"
        })
    });
}
