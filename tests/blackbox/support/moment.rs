//! Times as the API writes them, and as a sink measures them.

use std::time::{Duration, Instant, SystemTime};

use mongodb::bson::DateTime;
use serde_json::Value;

use super::text;

/// A time to come, on both clocks.
pub struct Moment {
    pub rfc3339: String,
    earliest: Instant,
}

impl Moment {
    pub fn after(wait: Duration) -> Moment {
        // A node counts in whole milliseconds.
        let earliest = Instant::now() + wait - Duration::from_millis(1);
        Moment { earliest, rfc3339: rfc3339(SystemTime::now() + wait) }
    }

    pub fn has_passed(&self) -> bool {
        self.earliest.elapsed() > Duration::from_millis(2)
    }

    #[track_caller]
    pub fn assert_reached_by(&self, arrival: Instant, what: &str) {
        assert!(arrival >= self.earliest, "{what} came {:?} early", self.earliest - arrival);
    }
}

pub fn rfc3339(time: SystemTime) -> String {
    DateTime::from_system_time(time).try_to_rfc3339_string().unwrap()
}

/// Insists on UTC and milliseconds.
#[track_caller]
pub fn parse_time(time: &Value) -> SystemTime {
    let time = text(time);
    assert!(time.len() == "2030-01-31T09:00:00.000Z".len() && time.ends_with('Z'), "{time}");
    DateTime::parse_rfc3339_str(time).unwrap().to_system_time()
}
