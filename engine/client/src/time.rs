//! Unix milliseconds to and from text.

use anyhow::Context;
use corelane_core::limits::MAX_DELAY_MS;
use jiff::Timestamp;

use crate::BadInput;

pub fn parse_ms(rfc3339: &str) -> anyhow::Result<i64> {
    let time: Timestamp = rfc3339.parse().context("the node gave a time that is not RFC 3339")?;
    Ok(time.as_millisecond())
}

pub fn rfc3339(time_ms: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(time_ms).unwrap_or(Timestamp::MAX))
}

pub fn parse_delay_ms(text: &str) -> Result<i64, BadInput> {
    (humantime::parse_duration(text).ok())
        .and_then(|delay| delay.as_millis().try_into().ok())
        .filter(|&delay_ms| delay_ms <= MAX_DELAY_MS)
        .ok_or_else(|| BadInput("--delay must be a duration such as 90s or 7d, up to 366d".into()))
}
