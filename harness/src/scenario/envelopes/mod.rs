//! Scenario files with an `[envelopes]` table.

#[cfg(test)]
mod tests;
mod threshold;

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toml::toml;

pub use self::threshold::{Metric, Reference, Threshold};
use crate::scenario::{self, EngineSettings, Part};

pub const QUIET_PHASE: &str = "quiet";
pub const STORM_PHASE: &str = "storm";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(skip_deserializing)]
    pub name: String,
    #[serde(default)]
    pub seed: u64,
    /// About how long it plays as written.
    #[serde(default, with = "humantime_serde")]
    pub nominal_duration: Option<Duration>,
    #[serde(skip_deserializing)]
    pub scaled_by: Option<f64>,
    #[serde(skip_deserializing)]
    pub are_baselines_skipped: bool,
    pub users: u32,
    /// Credits that make no progress for this long are left to the audit.
    #[serde(default = "scenario::default_stall_timeout", with = "humantime_serde")]
    pub stall_timeout: Duration,
    pub engine: EngineSettings,
    pub client: ClientSettings,
    pub envelopes: Envelopes,
    #[serde(default)]
    pub baselines: Baselines,
    pub grab_cost: Option<GrabCost>,
    pub pushes: Option<Pushes>,
    pub crash: Option<Crash>,
    #[serde(default)]
    pub thresholds: Vec<Threshold>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientSettings {
    pub connections: u32,
    pub in_flight: u32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Envelopes {
    pub count: u32,
    pub amount: u32,
    pub shares: u32,
    #[serde(default)]
    pub split: Split,
    /// The distinct users who try for each envelope.
    pub crowd: u32,
    /// Whether they grab first, and open only if granted.
    pub grab: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    #[default]
    Lucky,
    Equal,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baselines {
    pub redis: Option<Baseline>,
    pub mongodb: Option<Baseline>,
    /// How often Corelane and Redis each play the opening.
    pub rounds: Option<u32>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// For each of the deposits, the sends and the rush.
    #[serde(with = "humantime_serde")]
    pub time_limit: Duration,
}

/// Sold-out grabs and `/healthz` in turns.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrabCost {
    /// Of each.
    pub slices: u32,
    #[serde(with = "humantime_serde")]
    pub slice: Duration,
}

/// Critical pushes, first alone and then beside a slower replay of the rush.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pushes {
    pub rate: u32,
    #[serde(with = "humantime_serde")]
    pub quiet: Duration,
    /// Of the replay, as a share of the top rate.
    pub speed: f64,
    #[serde(with = "humantime_serde")]
    pub time_limit: Duration,
}

/// What replaces the same keys of `[envelopes]` in the trial with a SIGKILL.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crash {
    pub count: u32,
    pub crowd: u32,
}

impl Scenario {
    /// The thresholds that need a baseline go too.
    pub fn skip_baselines(&mut self) {
        self.are_baselines_skipped = self.baselines.iter().next().is_some();
        self.baselines = Baselines::default();
        self.thresholds.retain(|rule| rule.relative_to.and_then(Reference::server).is_none());
    }

    /// The engine's config in every trial, and the push traffic of the paced one.
    pub fn of_pushes(
        &self,
        rate: u32,
        quiet: Duration,
        storm: Duration,
    ) -> Result<scenario::Scenario> {
        let phase = |name: &str, length: Duration| {
            let length = length.max(*scenario::limits::DURATION.start());
            toml! {
                name = name
                warmup = (name == "warmup")
                duration = (format!("{}ms", length.as_millis()))
                rate = { critical = rate }
            }
        };
        let phases =
            vec![phase("warmup", quiet / 4), phase(QUIET_PHASE, quiet), phase(STORM_PHASE, storm)];
        let file = toml! {
            users = (self.users)
            message_bytes = 300
            stall_timeout = (format!("{}ms", self.stall_timeout.as_millis()))
            engine = (toml::Table::try_from(&self.engine)?)
            channel = { batch = 1 }
            sink = { latency = "1ms", capacity = 1_000_000 }
            phases = phases
        };
        let parsed = scenario::Scenario::parse(&format!("{}-pushes", self.name), &file.to_string());
        Ok(scenario::Scenario { seed: self.seed, ..parsed? })
    }
}

impl Envelopes {
    pub fn in_crash(self, Crash { count, crowd }: Crash) -> Self {
        Self { count, crowd, ..self }
    }
}

impl Baselines {
    /// The server of each, with its time limit.
    pub fn iter(&self) -> impl Iterator<Item = (Part, Duration)> {
        let both = [(Part::Redis, self.redis), (Part::Mongodb, self.mongodb)];
        both.into_iter().filter_map(|(server, baseline)| Some((server, baseline?.time_limit)))
    }
}
