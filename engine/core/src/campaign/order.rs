//! What an operator says of a campaign, as the control log stores it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::fatigue::Zone;

/// No zone is further ahead of UTC.
const EARLIEST_ZONE_MS: i64 = 14 * 3_600_000;
/// Nor further behind.
const LATEST_ZONE_MS: i64 = 12 * 3_600_000;

/// Makes a campaign, or changes the parts that are present. With only `is_paused`, it also applies
/// to a campaign whose messages come one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub tenant: String,
    pub name: String,
    pub audience: Option<Audience>,
    /// The JSON of a message with no recipient.
    pub message: Option<Arc<str>>,
    pub start: Option<Start>,
    pub rate: Option<Option<u32>>,
    pub is_paused: Option<bool>,
    pub at_ms: i64,
}

impl Order {
    pub(super) fn is_only_a_pause(&self) -> bool {
        let Order { audience, message, start, rate, .. } = self;
        audience.is_none() && message.is_none() && start.is_none() && rate.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Audience {
    Registered(TagFilter),
    List,
}

/// An empty list asks for nothing, so the default takes every user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TagFilter {
    pub all: Vec<String>,
    pub any: Vec<String>,
    pub none: Vec<String>,
}

impl Audience {
    pub(super) fn bytes(&self) -> usize {
        let Audience::Registered(TagFilter { all, any, none }) = self else { return 0 };
        all.iter().chain(any).chain(none).map(String::len).sum()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Start {
    #[default]
    Now,
    At(i64),
    /// On each user's own clock, and given as if that were UTC.
    Local(i64),
}

impl Start {
    /// No user's time is before this.
    pub fn earliest_ms(self) -> i64 {
        match self {
            Start::Now => i64::MIN,
            Start::At(time_ms) => time_ms,
            Start::Local(local_ms) => local_ms.saturating_sub(EARLIEST_ZONE_MS),
        }
    }

    /// No user's time is after this.
    pub fn latest_ms(self) -> i64 {
        match self {
            Start::Local(local_ms) => local_ms.saturating_add(LATEST_ZONE_MS),
            _ => self.earliest_ms(),
        }
    }

    pub(crate) fn due_ms<'a>(self, zone: impl FnOnce() -> &'a Zone) -> Option<i64> {
        match self {
            Start::Now => None,
            Start::At(time_ms) => Some(time_ms),
            Start::Local(local_ms) => Some(zone().time_of_ms(local_ms)),
        }
    }
}
