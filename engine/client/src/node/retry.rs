//! Trying again, a bounded number of times, when the node is busy or away.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Call, Node, Reply};
use crate::BadInput;
use crate::limits::{FIRST_BACKOFF, LONGEST_BACKOFF, LONGEST_RETRY_AFTER, RETRIES};
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct RetryOptions {
    /// How often in a row to try again when the node is busy or away
    #[arg(long, value_name = "N", default_value_t = RETRIES)]
    pub retries: u32,
}

/// A node whose failures are not taken for final.
pub struct Retrying<'a> {
    pub node: &'a mut Node,
    pub progress: &'a Progress,
    most_in_a_row: u32,
    pub retries: u64,
}

impl<'a> Retrying<'a> {
    pub fn new(node: &'a mut Node, progress: &'a Progress, most_in_a_row: u32) -> Self {
        Retrying { node, progress, most_in_a_row, retries: 0 }
    }

    /// Makes some calls whose notes go above another bar.
    pub fn showing<T>(&mut self, progress: &Progress, calls: impl FnOnce(&mut Retrying) -> T) -> T {
        let mut api = Retrying::new(self.node, progress, self.most_in_a_row);
        let result = calls(&mut api);
        self.retries += api.retries;
        result
    }

    /// Returns the first reply that another attempt would not change. [`BadInput`] ends it at once.
    pub fn call(&mut self, call: &Call) -> Result<Reply> {
        let mut failures = 0;
        loop {
            let (failure, retry_after) = match self.node.call(call) {
                Ok(reply) if reply.is_temporary() => (reply.failure(), reply.retry_after()),
                // An address that has never answered is more likely wrong than busy.
                Err(error) if !error.is::<BadInput>() && self.node.skew_ms.is_some() => {
                    (error, None)
                }
                settled => return settled,
            };
            ensure!(failures < self.most_in_a_row, "gave up after {failures} retries: {failure:#}");
            let wait = backoff(failures, retry_after, rand::random_range(0.5..=1.0));
            self.progress.note(&format!("{failure:#}; trying again in {:.1}s", wait.as_secs_f64()));
            // Nothing watches the connection meanwhile, and a proxy may pick a better node.
            self.node.sender = None;
            std::thread::sleep(wait);
            failures += 1;
            self.retries += 1;
        }
    }
}

fn backoff(earlier_failures: u32, retry_after: Option<Duration>, jitter: f64) -> Duration {
    let doubled = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(earlier_failures));
    let asked = retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
    doubled.min(LONGEST_BACKOFF).mul_f64(jitter).max(asked)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use serde_json::json;

    use super::*;
    use crate::testing::Mock;

    #[test]
    fn a_call_is_repeated_unchanged_but_not_for_ever() {
        let attempts = AtomicUsize::new(0);
        let mock = Mock::start(move |body| match attempts.fetch_add(1, Ordering::Relaxed) {
            1 => None,
            2 => Some((200, body.clone())),
            _ => Some((429, json!({ "detail": "busy" }))),
        });
        let (mut node, progress) = (Node::new(&mock.url, None, None).unwrap(), Progress::hidden());
        let (mut api, call) =
            (Retrying::new(&mut node, &progress, 2), Call::post("/", b"7".into()));
        assert_eq!((api.call(&call).unwrap().json::<u8>().unwrap(), api.retries), (7, 2));
        let error = api.call(&call).map(drop).unwrap_err();
        assert!(!error.is::<BadInput>() && error.to_string().contains("2 retries: 429"), "{error}");
    }

    #[test]
    fn waits_double_up_to_a_limit_and_honour_retry_after() {
        assert_eq!(backoff(2, None, 1.0), FIRST_BACKOFF * 4);
        assert_eq!(backoff(u32::MAX, None, 0.5), LONGEST_BACKOFF / 2);
        assert_eq!(backoff(0, Some(Duration::from_secs(7)), 0.5), Duration::from_secs(7));
        assert_eq!(backoff(0, Some(Duration::MAX), 1.0), LONGEST_RETRY_AFTER);
    }
}
