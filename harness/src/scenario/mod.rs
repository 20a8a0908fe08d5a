//! Scenario files: what to send, to what sink, and what must hold.

mod check;
mod figure;
pub mod limits;
mod phase;
mod replay;
mod reshape;
mod settings;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use self::figure::{Figure, Metric, Threshold, Tolerance};
pub use self::phase::{Ending, Phase, Traffic};
pub use self::replay::Replay;
pub use self::settings::{
    Arrivals, Cap, ChannelSettings, EngineSettings, Fault, FaultKind, HttpVersion, IntakeKind,
    Pinning, SinkSettings, Sizes,
};
use crate::files::read_text;
use crate::lane::{Lane, PerLane};

const BUILT_IN: [(&str, &str); 7] = [
    ("flood", include_str!("../../scenarios/flood.toml")),
    ("backlog", include_str!("../../scenarios/backlog.toml")),
    ("drain", include_str!("../../scenarios/drain.toml")),
    ("drain-batched", include_str!("../../scenarios/drain-batched.toml")),
    ("steady", include_str!("../../scenarios/steady.toml")),
    ("hot-user", include_str!("../../scenarios/hot-user.toml")),
    ("slow-provider", include_str!("../../scenarios/slow-provider.toml")),
];

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(skip_deserializing)]
    pub name: String,
    #[serde(default)]
    pub seed: u64,
    pub users: u32,
    pub message_bytes: Sizes,
    #[serde(default)]
    pub arrivals: Arrivals,
    /// The exponent of each lane's choice of users; 0 is uniform.
    #[serde(default)]
    pub zipf: PerLane<f64>,
    pub intake: Option<IntakeKind>,
    /// `linger.ms` of each lane's Kafka producer.
    #[serde(default)]
    pub linger_ms: PerLane<u32>,
    #[serde(default = "default_stall_timeout", with = "humantime_serde")]
    pub stall_timeout: Duration,
    pub engine: EngineSettings,
    pub channel: ChannelSettings,
    pub sink: SinkSettings,
    #[serde(default)]
    pub pinning: Pinning,
    #[serde(default)]
    pub caps: Vec<Cap>,
    pub phases: Vec<Phase>,
    #[serde(default)]
    pub faults: Vec<Fault>,
    #[serde(default)]
    pub thresholds: Vec<Threshold>,
    /// What `bench gate` judges, in place of its defaults.
    #[serde(default)]
    pub gate: Vec<Tolerance>,
}

fn default_stall_timeout() -> Duration {
    Duration::from_secs(15)
}

impl Scenario {
    /// `source` is a built-in name, or else a path.
    pub fn load(source: &str) -> Result<Self> {
        if let Some((name, text)) = BUILT_IN.iter().find(|(name, _)| *name == source) {
            return Self::parse(name, text);
        }
        let path = Path::new(source);
        let text = read_text(path).with_context(|| {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            format!("`{source}` is neither a built-in scenario ({names}) nor a readable TOML file")
        })?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(&name, &text).with_context(|| format!("scenario {source}"))
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let scenario = Self { name: name.to_owned(), ..toml::from_str(text)? };
        check::scenario(&scenario)?;
        Ok(scenario)
    }

    /// The most that one user may get on `lane`. Every window outlasts the run, so the lowest binds.
    pub fn cap(&self, lane: Lane) -> Option<u32> {
        self.caps.iter().filter(|cap| cap.lane == lane).map(|cap| cap.limit).min()
    }

    pub fn sink_in(&self, phase: &Phase) -> SinkSettings {
        SinkSettings {
            latency: phase.sink_latency.unwrap_or(self.sink.latency),
            capacity: phase.sink_capacity.unwrap_or(self.sink.capacity),
            error_rate: phase.sink_error_rate.unwrap_or(self.sink.error_rate),
        }
    }

    /// A replay's users come after those of the warm-up, so that they meet their caps unspent.
    pub fn last_user(&self) -> u32 {
        self.users + self.replay().map_or(0, |replay| replay.users)
    }

    pub fn replay(&self) -> Option<&Replay> {
        self.phases.iter().find_map(|phase| phase.replay.as_ref())
    }

    pub fn traffic(&self, lane: Lane) -> impl Iterator<Item = Traffic> {
        self.phases.iter().map(move |phase| phase.traffic(lane))
    }

    /// Room for the lane's records, so that no table has to grow, and stall, in mid-run.
    pub fn room(&self, lane: Lane) -> usize {
        let room = self.phases.iter().map(|phase| phase.messages(lane, limits::RUN)).sum::<u64>();
        (room + room / 8).min(limits::MESSAGES.into()) as usize
    }
}
