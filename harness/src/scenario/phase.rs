//! One stretch of a scenario.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Arrivals, Replay};
use crate::lane::{Lane, PerLane};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    pub name: String,
    /// Audited, but left out of the whole run's figures.
    #[serde(default)]
    pub warmup: bool,
    /// The sink answers nothing meanwhile, and throughput and CPU are measured from its end.
    #[serde(default)]
    pub preload: bool,
    /// Messages a second.
    #[serde(default)]
    pub rate: PerLane<u32>,
    pub arrivals: Option<Arrivals>,
    pub zipf: Option<PerLane<f64>>,
    #[serde(default, with = "humantime_serde")]
    pub duration: Option<Duration>,
    pub burst: Option<Burst>,
    pub drain: Option<Lane>,
    pub sink_capacity: Option<u32>,
    #[serde(default, with = "humantime_serde")]
    pub sink_latency: Option<Duration>,
    pub sink_error_rate: Option<f64>,
    #[serde(skip_deserializing)]
    pub replay: Option<Replay>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Burst {
    pub lane: Lane,
    pub messages: u32,
}

#[derive(Debug, Clone, Copy)]
pub enum Ending {
    After(Duration),
    Acknowledged(Burst),
    Drained(Lane),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    Idle,
    Paced { per_second: u32 },
    Burst { messages: u32 },
    Replayed { messages: u64 },
}

impl Phase {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn total_rate(&self) -> u32 {
        self.rate.iter().map(|(_, rate)| rate).sum()
    }

    pub fn ending(&self) -> Result<Ending> {
        match (self.duration, self.burst, self.drain) {
            (Some(duration), None, None) => Ok(Ending::After(duration)),
            (None, Some(burst), None) => Ok(Ending::Acknowledged(burst)),
            (None, None, Some(lane)) => Ok(Ending::Drained(lane)),
            _ => bail!("give exactly one of `duration`, `burst` and `drain`"),
        }
    }

    pub fn traffic(&self, lane: Lane) -> Traffic {
        if let Some(replay) = self.replay.as_ref().filter(|replay| replay.messages[lane] > 0) {
            return Traffic::Replayed { messages: replay.messages[lane] };
        }
        match (self.burst, self.rate[lane]) {
            (Some(burst), _) if burst.lane == lane => Traffic::Burst { messages: burst.messages },
            (_, 0) => Traffic::Idle,
            (_, per_second) => Traffic::Paced { per_second },
        }
    }

    /// The expected count, if a phase without a duration lasts `untimed`.
    pub fn messages(&self, lane: Lane, untimed: Duration) -> u64 {
        match self.traffic(lane) {
            Traffic::Idle => 0,
            Traffic::Burst { messages } => messages.into(),
            Traffic::Replayed { messages } => messages,
            Traffic::Paced { per_second } => {
                (self.duration.unwrap_or(untimed).as_secs_f64() * f64::from(per_second)) as u64
            }
        }
    }
}
