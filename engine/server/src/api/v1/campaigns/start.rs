//! A campaign's `send_at` and `local_time`.

use corelane_core::campaign::Start;
use corelane_core::limits::MAX_DELAY_MS;
use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::{ApiResult, Problem, Time};

/// With neither, it starts at once.
#[derive(Serialize, ToSchema)]
pub struct CampaignStart {
    send_at: Option<Time>,
    /// On each user's own clock.
    local_time: Option<String>,
}

impl From<Start> for CampaignStart {
    fn from(start: Start) -> CampaignStart {
        let (send_at, local_ms) = match start {
            Start::Now => (None, None),
            Start::At(time_ms) => (Some(Time(time_ms)), None),
            Start::Local(local_ms) => (None, Timestamp::from_millisecond(local_ms).ok()),
        };
        let local_time = local_ms.map(|it| Offset::UTC.to_datetime(it).to_string());
        CampaignStart { send_at, local_time }
    }
}

/// Each field is kept if it is left out, and cleared by a null.
pub fn changed(
    old: Start,
    [send_at, local_time]: [Option<Option<String>>; 2],
    now_ms: i64,
) -> ApiResult<Option<Start>> {
    let (field, start) = match (send_at, local_time, old) {
        (Some(Some(_)), Some(Some(_)), _) => {
            return Err(Problem::invalid("local_time", "is not for use with `send_at`"));
        }
        (Some(Some(text)), ..) => ("send_at", moment(&text)),
        (_, Some(Some(text)), _) => ("local_time", local(&text)),
        (Some(None), _, Start::At(_)) | (_, Some(None), Start::Local(_)) => {
            return Ok(Some(Start::Now));
        }
        _ => return Ok(None),
    };
    match start.map_err(|rule| Problem::invalid(field, rule))? {
        start if start.earliest_ms() - now_ms <= MAX_DELAY_MS => Ok(Some(start)),
        _ => Err(Problem::invalid(field, "is more than 366 days ahead")),
    }
}

fn moment(text: &str) -> Result<Start, &'static str> {
    let rule = r#"must be an RFC 3339 time with its offset, such as "2030-01-31T09:00:00Z""#;
    let time: Timestamp = text.parse().map_err(|_| rule)?;
    // Rounded up, it is never early.
    Ok(Start::At(time.as_millisecond() + i64::from(time.subsec_nanosecond() % 1_000_000 > 0)))
}

fn local(text: &str) -> Result<Start, &'static str> {
    let rule = r#"must be a date and a time with no offset, such as "2030-01-31T09:00:00""#;
    let pieces = Pieces::parse(text).map_err(|_| rule)?;
    let has_zone = pieces.offset().is_some() || pieces.time_zone_annotation().is_some();
    let time = pieces.time().filter(|_| !has_zone).ok_or(rule)?;
    let as_utc = Offset::UTC.to_timestamp(pieces.date().to_datetime(time)).map_err(|_| rule)?;
    Ok(Start::Local(as_utc.as_millisecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_time_has_a_time_of_day_and_no_zone() {
        for text in ["1970-01-01T10:00:00", "1970-01-01 10:00"] {
            assert_eq!(local(text), Ok(Start::Local(36_000_000)));
        }
        for text in ["1970-01-01", "1970-01-01T10:00Z", "1970-01-01T10:00+01:00", "10:00"] {
            assert!(local(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_null_clears_only_its_own_kind_of_start() {
        let after = |old, fields| changed(old, fields, 0).ok();
        assert_eq!(after(Start::At(5), [Some(None), None]), Some(Some(Start::Now)));
        assert_eq!(after(Start::Local(5), [Some(None), None]), Some(None));
        assert_eq!(after(Start::Now, [Some(Some("1972-01-01T00:00:00Z".into())), None]), None);
    }
}
