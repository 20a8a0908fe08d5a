//! Messages of one kind: their lane, their tenant, and when they are due.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::lane::Lane;

/// Paced messages.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    pub lane: Lane,
    /// Messages a second.
    pub rate: u32,
    pub tenant: Option<String>,
    #[serde(default, with = "humantime_serde")]
    pub delay: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    pub due_after: Option<Duration>,
}

/// Messages that are sent as fast as intake takes them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Burst {
    pub lane: Lane,
    #[serde(default)]
    pub messages: u32,
    /// Turned into `messages` as the file is read.
    #[serde(default, skip_serializing)]
    pub per_user: Option<f64>,
    /// Goes through the users again and again, so that all get the same number.
    #[serde(default)]
    pub in_turn: bool,
    pub tenant: Option<String>,
    #[serde(default, with = "humantime_serde")]
    pub delay: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    pub due_after: Option<Duration>,
}

/// What a stream or a burst says of each of its messages. Serde cannot flatten it into them and
/// still refuse unknown keys.
#[derive(Debug, Clone, Copy)]
pub struct Terms<'a> {
    pub lane: Lane,
    /// Without one, the scenario's first.
    pub tenant: Option<&'a str>,
    /// From each message's acceptance.
    pub delay: Option<Duration>,
    /// From the phase's start, so one time for all.
    pub due_after: Option<Duration>,
}

impl Stream {
    pub fn plain(lane: Lane, rate: u32) -> Self {
        Self { lane, rate, tenant: None, delay: None, due_after: None }
    }

    pub fn terms(&self) -> Terms<'_> {
        let Self { lane, delay, due_after, .. } = *self;
        Terms { lane, tenant: self.tenant.as_deref(), delay, due_after }
    }
}

impl Burst {
    pub fn terms(&self) -> Terms<'_> {
        let Self { lane, delay, due_after, .. } = *self;
        Terms { lane, tenant: self.tenant.as_deref(), delay, due_after }
    }
}

impl Terms<'_> {
    pub fn plain(lane: Lane) -> Self {
        Self { lane, tenant: None, delay: None, due_after: None }
    }

    pub fn is_scheduled(self) -> bool {
        self.delay.is_some() || self.due_after.is_some()
    }
}
