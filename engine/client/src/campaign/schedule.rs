//! Turns `--delay` into one time for all users, however long the run takes and however often it starts.

use corelane_core::limits::MAX_DELAY_MS;
use serde::{Deserialize, Serialize};

use super::history::History;
use crate::BadInput;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Delay {
    length_ms: i64,
    pub due_ms: i64,
}

pub fn parse_delay_ms(text: &str) -> Result<i64, BadInput> {
    (humantime::parse_duration(text).ok())
        .and_then(|delay| delay.as_millis().try_into().ok())
        .filter(|&delay_ms| delay_ms <= MAX_DELAY_MS)
        .ok_or_else(|| BadInput("--delay must be a duration such as 90s or 7d, up to 366d".into()))
}

pub fn delay(length_ms: i64, history: &History, now_ms: i64) -> Delay {
    let earlier_due_ms = match &history.record {
        // Users who are added after all have had it would otherwise get it with no delay at all.
        Some(record) => (record.delay)
            .filter(|delay| delay.length_ms == length_ms)
            .map(|delay| delay.due_ms)
            .filter(|&due_ms| !record.is_finished || due_ms > now_ms),
        None => history.began_ms().map(|began_ms| began_ms + length_ms),
    };
    Delay { length_ms, due_ms: earlier_due_ms.unwrap_or(now_ms + length_ms) }
}
