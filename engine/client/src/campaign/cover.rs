//! Whether dedup would still drop what is about to be sent again.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::node::{Call, Node, Reply};
use crate::{BadInput, time};

/// Time for a request to arrive, and for clocks to differ. At most a tenth of the window.
const MARGIN_MS: i64 = 120_000;

/// What earlier runs may have sent.
pub struct Cover {
    pub began_ms: i64,
    /// They did not get past this line.
    pub last_line: u32,
    pub id: String,
    /// What to do once it no longer holds.
    pub advice: String,
}

impl Cover {
    pub fn check(&self, now_ms: i64, window_ms: i64) -> Result<(), BadInput> {
        if holds(self.began_ms, now_ms, window_ms) {
            return Ok(());
        }
        Err(BadInput(format!(
            "message {} was first sent at {}, {} ago, and the node's dedup window is {}, so a \
             rerun could reach users twice. {}",
            self.id,
            time::rfc3339(self.began_ms),
            time::span(now_ms - self.began_ms),
            time::span(window_ms),
            self.advice
        )))
    }
}

pub fn holds(first_sent_ms: i64, now_ms: i64, window_ms: i64) -> bool {
    now_ms - first_sent_ms + MARGIN_MS.min(window_ms / 10) <= window_ms
}

/// One attempt to learn the window in force, which shrinks when the node is short of memory for ids.
pub fn ask_for_window(node: &mut Node) -> Result<Reply> {
    let reply = node.call(&Call::get("/v1/dedup"))?;
    ensure!(!matches!(window_ms_in(&reply), Ok(0)), "the node does not know its dedup window yet");
    Ok(reply)
}

pub fn window_ms_in(reply: &Reply) -> Result<i64> {
    #[derive(Deserialize)]
    struct Dedup {
        window_seconds: u32,
    }
    Ok(i64::from(reply.json::<Dedup>()?.window_seconds) * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_two_minutes_or_a_tenth_of_a_short_window() {
        assert!(holds(0, 86_280_000, 86_400_000) && !holds(0, 86_280_001, 86_400_000));
        assert!(holds(0, 9000, 10_000) && !holds(0, 9001, 10_000));
    }
}
