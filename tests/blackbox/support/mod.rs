//! What the tests share.

mod api;
mod campaigns;
mod client;
mod cluster;
mod deployment;
mod devices;
mod funnel;
mod java;
mod metrics;
mod moment;
mod money;
mod node;
mod process;
mod providers;
mod proxy;
mod sink;
mod tenants;
mod threads;
mod tls;
mod trace;
mod traffic;

use std::fmt::Display;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use self::api::await_switches;
pub use self::client::{Call, percent_encoded};
pub use self::cluster::Cluster;
pub use self::deployment::{DataFiles, Deployment, PARTITIONS};
pub use self::java::kafka_program;
pub use self::moment::{Moment, parse_time, rfc3339};
pub use self::money::{Envelope, terms};
pub use self::node::Node;
pub use self::process::{Ended, Process, corelane};
pub use self::providers::{Apns, Fcm, Push};
pub use self::proxy::{Link, Proxy};
pub use self::sink::{Reply, Request, Sink};
pub use self::tenants::{ADMIN_KEY, MONEY_RIGHTS, TENANTS};
pub use self::threads::{in_parallel, repeat_during};
pub use self::tls::{Identity, openssl};
pub use self::traffic::{CAP, CAP_CONFIG, Traffic};

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// In the order of the partitions.
pub const A_USER_OF_EACH_PARTITION: [&str; PARTITIONS] =
    ["probe-1", "probe-4", "probe-0", "probe-6"];
const LANES: [&str; 3] = ["critical", "normal", "bulk"];

/// Turns functions that take a [`Deployment`] into a test for each stack.
macro_rules! on_both_stacks {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::support::Deployment;

            #[test]
            fn embedded() {
                super::$test(Deployment::embedded());
            }

            #[test]
            #[ignore = "needs the local stack: use tests/run"]
            fn cluster() {
                super::$test(Deployment::clustered());
            }
        }
    )+};
}
pub(crate) use on_both_stacks;

pub fn message(user: &str, lane: &str, id: &str) -> Value {
    json!({ "user": user, "lane": lane, "id": id })
}

/// A message with the id `1` for each of so many users.
pub fn one_each(users: usize, lane: &str) -> Vec<Value> {
    (0..users).map(|user| message(&format!("{lane}-{user}"), lane, "1")).collect()
}

/// Adds fields to a JSON object.
pub trait With {
    fn with(self, fields: Value) -> Self;
}

impl With for Value {
    fn with(mut self, fields: Value) -> Value {
        self.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self
    }
}

impl With for Vec<Value> {
    fn with(self, fields: Value) -> Vec<Value> {
        self.into_iter().map(|object| object.with(fields.clone())).collect()
    }
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not an array"))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a whole number"))
}

/// Compares only the fields that are expected.
#[track_caller]
pub fn assert_fields(object: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(object.get(name), Some(value), "{name} in {:.1000}", object.to_string());
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    wait_up_to(TIMEOUT, what, look)
}

#[track_caller]
pub fn wait_up_to<T>(timeout: Duration, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + timeout;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Like [`wait_until`], but a failure shows what was last seen.
#[track_caller]
pub fn watch<T: Display>(what: &str, mut look: impl FnMut() -> T, is_so: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let seen = look();
        if is_so(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}, and last saw {seen}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    wait_for(what, || is_so().then_some(()));
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
