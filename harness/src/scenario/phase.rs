//! One stretch of a scenario.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Arrivals, Burst, Replay, Stream, Terms};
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
    #[serde(default)]
    pub streams: Vec<Stream>,
    /// Requests a second for the trace of a random user.
    pub trace_rate: Option<u32>,
    pub arrivals: Option<Arrivals>,
    pub zipf: Option<PerLane<f64>>,
    #[serde(default, with = "humantime_serde")]
    pub duration: Option<Duration>,
    pub burst: Option<Burst>,
    pub drain: Option<Lane>,
    pub until: Option<Event>,
    pub call: Option<Call>,
    /// How many messages may stay in the log when a wait for the store ends.
    #[serde(default)]
    pub allowed_lag: u32,
    pub sink_capacity: Option<u32>,
    #[serde(default, with = "humantime_serde")]
    pub sink_latency: Option<Duration>,
    pub sink_error_rate: Option<f64>,
    #[serde(skip_deserializing)]
    pub replay: Option<Replay>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The engine has ended what was sent before the phase, or moved it from the log to the store.
    Stored,
    /// The time comes that the nearest earlier `due_after` names.
    Due,
    /// Every fault of this and the earlier phases has been done and undone.
    Healed,
}

/// What the bulk lane asks of the engine's API, in place of sending messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// Of all users, with their tags and locales.
    Import,
    Campaign,
    PausedCampaign,
    /// Of the paused one.
    Resume,
    /// So many that do not start within the run.
    WaitingCampaigns(u32),
}

impl Call {
    pub fn starts_campaign(self) -> bool {
        matches!(self, Self::Campaign | Self::Resume)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Ending {
    After(Duration),
    Acknowledged {
        lane: Lane,
        messages: u32,
    },
    Drained(Lane),
    Until(Event),
    /// The call was answered, and a campaign that it started has arrived.
    Called(Call),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    Idle,
    Paced { per_second: u32 },
    Burst { messages: u32 },
    Replayed { messages: u64 },
    Call(Call),
}

impl Phase {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn total_rate(&self) -> u32 {
        self.rate.iter().map(|(_, rate)| rate).sum()
    }

    pub fn ending(&self) -> Result<Ending> {
        match (self.duration, &self.burst, self.drain, self.until, self.call) {
            (Some(duration), None, None, None, None) => Ok(Ending::After(duration)),
            (None, &Some(Burst { lane, messages, .. }), None, None, None) => {
                Ok(Ending::Acknowledged { lane, messages })
            }
            (None, None, Some(lane), None, None) => Ok(Ending::Drained(lane)),
            (None, None, None, Some(event), None) => Ok(Ending::Until(event)),
            (None, None, None, None, Some(call)) => Ok(Ending::Called(call)),
            _ => bail!("give exactly one of `duration`, `burst`, `drain`, `until` and `call`"),
        }
    }

    pub fn starts_campaign(&self) -> bool {
        self.call.is_some_and(Call::starts_campaign)
    }

    /// The lane's `rate`, if it has one, and then its `streams`.
    pub fn paced(&self, lane: Lane) -> impl Iterator<Item = Stream> {
        let plain = (self.rate[lane] > 0).then(|| Stream::plain(lane, self.rate[lane]));
        plain.into_iter().chain(self.streams.iter().filter(move |one| one.lane == lane).cloned())
    }

    pub fn paced_rate(&self, lane: Lane) -> u32 {
        self.paced(lane).map(|stream| stream.rate).sum()
    }

    /// Of all that the phase sends.
    pub fn terms(&self) -> impl Iterator<Item = Terms<'_>> {
        let is_plain = |&lane: &Lane| {
            self.rate[lane] > 0 || matches!(self.traffic(lane), Traffic::Replayed { .. })
        };
        let plain = Lane::ALL.into_iter().filter(is_plain).map(Terms::plain);
        let streams = self.streams.iter().map(Stream::terms);
        plain.chain(streams).chain(self.burst.iter().map(Burst::terms))
    }

    /// The last of its common due times.
    pub fn due_after(&self) -> Option<Duration> {
        self.terms().filter_map(|terms| terms.due_after).max()
    }

    /// The first lane whose messages have a latency: paced, and not scheduled.
    pub fn timed_lane(&self) -> Option<Lane> {
        Lane::ALL.into_iter().find(|&lane| {
            !matches!(self.traffic(lane), Traffic::Burst { .. })
                && self.terms().any(|terms| terms.lane == lane && !terms.is_scheduled())
        })
    }

    pub fn traffic(&self, lane: Lane) -> Traffic {
        if let Some(replay) = self.replay.as_ref().filter(|replay| replay.messages[lane] > 0) {
            return Traffic::Replayed { messages: replay.messages[lane] };
        }
        if let Some(call) = self.call.filter(|_| lane == Lane::Bulk) {
            return Traffic::Call(call);
        }
        match (&self.burst, self.paced_rate(lane)) {
            (Some(burst), _) if burst.lane == lane => Traffic::Burst { messages: burst.messages },
            (_, 0) => Traffic::Idle,
            (_, per_second) => Traffic::Paced { per_second },
        }
    }

    /// The expected count, if a phase without a duration lasts `untimed`. It leaves out a campaign.
    pub fn messages(&self, lane: Lane, untimed: Duration) -> u64 {
        match self.traffic(lane) {
            Traffic::Idle | Traffic::Call(_) => 0,
            Traffic::Burst { messages } => messages.into(),
            Traffic::Replayed { messages } => messages,
            Traffic::Paced { per_second } => {
                (self.duration.unwrap_or(untimed).as_secs_f64() * f64::from(per_second)) as u64
            }
        }
    }
}
