//! Days and quiet hours in a user's time zone.
//!
//! The zones' rules are compiled in, so that all nodes of one build agree and the core reads no file.

use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::limits::DAY_MS;

const MINUTE_MS: i64 = 60_000;

/// Stored by its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(#[default(TimeZone::UTC)] TimeZone);

impl TryFrom<String> for Zone {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Zone, Self::Error> {
        let zone = TimeZone::get(&name).ok().filter(|zone| zone.iana_name().is_some());
        zone.map(Zone).ok_or(r#"must be an IANA time zone, such as "Asia/Shanghai" or "UTC""#)
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> String {
        zone.0.iana_name().unwrap_or_default().to_owned()
    }
}

fn timestamp(time_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(time_ms).unwrap_or_default()
}

impl Zone {
    /// When the local day begins that is so many days after the one that holds this time.
    pub fn start_of_day_ms(&self, time_ms: i64, days_later: i32) -> i64 {
        let day = self.0.to_datetime(timestamp(time_ms)).date().saturating_add(days_later.days());
        // A midnight that the clocks skip becomes the moment of the jump.
        self.0.to_timestamp(day.into()).map_or(time_ms, |start| start.as_millisecond())
    }

    /// When the zone's clocks show a time, which is given as if it were in UTC. A time that they show
    /// twice means the first. One that they skip comes as much later as they jump.
    pub fn time_of_ms(&self, local_ms: i64) -> i64 {
        let local = TimeZone::UTC.to_datetime(timestamp(local_ms));
        self.0.to_timestamp(local).map_or(local_ms, |time| time.as_millisecond())
    }

    fn since_midnight_ms(&self, time_ms: i64) -> i64 {
        let offset_ms = i64::from(self.0.to_offset(timestamp(time_ms)).seconds()) * 1000;
        (time_ms + offset_ms).rem_euclid(DAY_MS)
    }

    fn next_change_ms(&self, time_ms: i64) -> i64 {
        let change = self.0.following(timestamp(time_ms)).next();
        change.map_or(i64::MAX, |change| change.timestamp().as_millisecond())
    }
}

/// Minutes after midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{:02}:{:02}", _0 / 60, _0 % 60)]
pub struct TimeOfDay(u16);

impl FromStr for TimeOfDay {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<TimeOfDay, Self::Err> {
        let number = |part: &str| part.parse::<u16>().ok();
        let parts = text.trim().split_once(':').filter(|(_, minute)| minute.len() == 2);
        match parts.and_then(|(hour, minute)| number(hour).zip(number(minute))) {
            Some((hour @ ..24, minute @ ..60)) => Ok(TimeOfDay(hour * 60 + minute)),
            Some((24, 0)) => Ok(TimeOfDay(24 * 60)),
            _ => Err(r#"a time of day must read like "22:00""#),
        }
    }
}

/// From `start` until `end` on the user's own clock, over midnight if need be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuietHours {
    pub start: TimeOfDay,
    pub end: TimeOfDay,
}

impl FromStr for QuietHours {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<QuietHours, Self::Err> {
        let (start, end) = text.split_once(['-', '–']).ok_or(r#"must read like "22:00-08:00""#)?;
        QuietHours::new(start, end)
    }
}

impl QuietHours {
    pub fn new(start: &str, end: &str) -> Result<QuietHours, &'static str> {
        match (start.parse()?, end.parse()?) {
            (TimeOfDay(0), TimeOfDay(1440)) => Err("a whole day of quiet would never end"),
            (start, end) => Ok(QuietHours { start, end }),
        }
    }

    /// When the quiet ends, if it is quiet now.
    pub fn until_ms(self, zone: &Zone, now_ms: i64) -> Option<i64> {
        let [start_ms, end_ms] = [self.start, self.end].map(|time| i64::from(time.0) * MINUTE_MS);
        let length_ms = (end_ms - start_ms).rem_euclid(DAY_MS);
        let mut time_ms = now_ms;
        loop {
            let passed_ms = (zone.since_midnight_ms(time_ms) - start_ms).rem_euclid(DAY_MS);
            if passed_ms >= length_ms {
                return (time_ms > now_ms).then_some(time_ms);
            }
            // A change of the clocks on the way may end the quiet early, or prolong it.
            time_ms = (time_ms + length_ms - passed_ms).min(zone.next_change_ms(time_ms));
        }
    }
}
