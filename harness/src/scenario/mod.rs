//! Scenario files: what to send, to what sink, and what must hold.

mod check;
pub mod limits;
mod phase;
#[cfg(test)]
mod tests;
mod threshold;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::phase::{Ending, Phase, Traffic};
pub use self::threshold::{Metric, Threshold};
use crate::lane::{Lane, PerLane};

const BUILT_IN: [(&str, &str); 2] = [
    ("flood", include_str!("../../scenarios/flood.toml")),
    ("backlog", include_str!("../../scenarios/backlog.toml")),
];

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(skip_deserializing)]
    pub name: String,
    #[serde(default)]
    pub seed: u64,
    pub users: u32,
    pub message_bytes: u32,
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
    pub caps: Vec<Cap>,
    pub phases: Vec<Phase>,
    #[serde(default)]
    pub thresholds: Vec<Threshold>,
}

fn default_stall_timeout() -> Duration {
    Duration::from_secs(15)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntakeKind {
    Http,
    Kafka,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EngineSettings {
    pub shards: u32,
    pub partitions: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChannelSettings {
    #[serde(default)]
    pub http: HttpVersion,
    pub batch: u32,
    pub max_in_flight: u32,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub enum HttpVersion {
    #[serde(rename = "1.1")]
    One,
    #[default]
    #[serde(rename = "2")]
    Two,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SinkSettings {
    #[serde(with = "humantime_serde")]
    pub latency: Duration,
    /// Requests a second.
    pub capacity: u32,
    #[serde(default)]
    pub error_rate: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    pub lane: Lane,
    pub limit: u32,
    #[serde(with = "humantime_serde")]
    pub window: Duration,
}

impl Scenario {
    /// `source` is a built-in name, or else a path.
    pub fn load(source: &str) -> Result<Self> {
        if let Some((name, text)) = BUILT_IN.iter().find(|(name, _)| *name == source) {
            return Self::parse(name, text);
        }
        let path = Path::new(source);
        let text = read(path).with_context(|| {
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

    /// Gives `duration` to every timed phase but the warm-up.
    pub fn set_duration(&mut self, duration: Duration) -> Result<()> {
        let measured = self.phases.iter_mut().filter(|phase| !phase.warmup);
        let timed: Vec<_> = measured.filter_map(|phase| phase.duration.as_mut()).collect();
        ensure!(!timed.is_empty(), "the scenario has no timed phase");
        timed.into_iter().for_each(|length| *length = duration);
        check::scenario(self)
    }

    /// The most that one user may get on `lane`. Every window outlasts the run, so the lowest binds.
    pub fn cap(&self, lane: Lane) -> Option<u32> {
        self.caps.iter().filter(|cap| cap.lane == lane).map(|cap| cap.limit).min()
    }

    pub fn sink_capacity(&self, phase: &Phase) -> u32 {
        phase.sink_capacity.unwrap_or(self.sink.capacity)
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

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    let bytes = File::open(path)?.take(limits::FILE_BYTES + 1).read_to_string(&mut text)?;
    ensure!(bytes as u64 <= limits::FILE_BYTES, "it is over {} bytes", limits::FILE_BYTES);
    Ok(text)
}
