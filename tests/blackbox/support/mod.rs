//! What the tests share.

mod client;
mod cluster;
mod deployment;
mod metrics;
mod node;
mod process;
mod sink;
mod tls;
mod traffic;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use self::client::Call;
pub use self::cluster::Cluster;
pub use self::deployment::{Deployment, PARTITIONS};
pub use self::node::Node;
pub use self::process::{Ended, Process, corelane};
pub use self::sink::{Reply, Request, Sink};
pub use self::tls::Identity;
pub use self::traffic::{CAP, CAP_CONFIG, Traffic};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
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

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    wait_up_to(PATIENCE, what, look)
}

#[track_caller]
pub fn wait_up_to<T>(patience: Duration, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    wait_for(what, || is_so().then_some(()));
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
