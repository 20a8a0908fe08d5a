//! Unix milliseconds to and from text.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;

pub fn parse_ms(rfc3339: &str) -> anyhow::Result<i64> {
    let time: Timestamp = rfc3339.parse().context("the node gave a time that is not RFC 3339")?;
    Ok(time.as_millisecond())
}

pub fn rfc3339(time_ms: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(time_ms).unwrap_or(Timestamp::MAX))
}

/// To the second, as in `1day 2h`.
pub fn span(span_ms: i64) -> String {
    humantime::format_duration(Duration::from_secs(span_ms.max(0).unsigned_abs() / 1000))
        .to_string()
}
