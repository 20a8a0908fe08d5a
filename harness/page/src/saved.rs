//! What is read from `result.json` and `compare.json`. Keys that earlier releases lack have defaults.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::units::Unit;

pub const CRITICAL: &str = "critical";
pub const LANES: [&str; 3] = [CRITICAL, "normal", "bulk"];

#[derive(Deserialize)]
pub struct Run {
    #[serde(skip)]
    pub path: PathBuf,
    pub scenario: String,
    pub stack: String,
    pub verdict: String,
    pub audit: Audit,
    /// A run of pushes has lanes and phases, and a run of envelopes has trials.
    #[serde(default)]
    pub lanes: BTreeMap<String, Lane>,
    #[serde(default, deserialize_with = "phases_in_order")]
    pub phases: Vec<Phase>,
    #[serde(default)]
    pub trials: BTreeMap<String, Trial>,
    pub crash: Option<Crash>,
    /// Of the envelopes beside a run of pushes.
    pub money: Option<MoneyAudit>,
    pub target: Option<String>,
    pub label: Option<String>,
    pub commit: Option<String>,
    pub seed: Option<u64>,
    pub intake: Option<String>,
    pub hardware: Option<Hardware>,
    pub promises: Option<Vec<String>>,
    pub delivered_per_second: Option<f64>,
    pub cpu_us_per_message: Option<f64>,
    pub total_cpu_us_per_message: Option<f64>,
    pub peak_rss_bytes: Option<f64>,
    pub series: Option<Series>,
    #[serde(default)]
    pub definition: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub versions: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub processes: BTreeMap<String, Process>,
    #[serde(default)]
    pub thresholds: Vec<Threshold>,
    #[serde(default)]
    pub notes: Vec<String>,
    #[serde(default)]
    pub faults: Vec<Fault>,
}

impl Run {
    pub fn name(&self) -> &str {
        self.label.as_deref().or(self.target.as_deref()).unwrap_or("corelane")
    }

    pub fn critical(&self) -> Option<&Lane> {
        self.lanes.get(CRITICAL)
    }

    pub fn phase(&self, name: &str) -> Option<&Phase> {
        self.phases.iter().find(|phase| phase.name == name)
    }

    pub fn audit_failed(&self) -> bool {
        self.verdict == "audit_failed"
    }
}

#[derive(Deserialize)]
pub struct Trial {
    pub deposits_per_second: Option<f64>,
    pub sends_per_second: Option<f64>,
    pub grabs_per_second: Option<f64>,
    pub opens_per_second: Option<f64>,
    pub credits_per_second: Option<f64>,
    pub audit: MoneyAudit,
}

#[derive(Deserialize)]
pub struct Crash {
    pub answered_claims: f64,
    pub unanswered_opens: f64,
    pub recovery_seconds: f64,
    pub audit: MoneyAudit,
}

#[derive(Deserialize)]
pub struct MoneyAudit {
    pub claims: f64,
    pub faults: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
pub struct Hardware {
    pub cpu: Option<String>,
    pub cores: Option<f64>,
    pub memory_bytes: Option<f64>,
    pub kernel: Option<String>,
}

#[derive(Deserialize)]
pub struct Audit {
    pub sent: Option<f64>,
    pub owed: Option<f64>,
    pub delivered: Option<f64>,
    pub lost: Option<f64>,
    pub duplicates: Option<f64>,
    pub cap_violations: Option<f64>,
    pub order_violations: Option<f64>,
    pub unknown: Option<f64>,
    pub pending: Option<f64>,
    pub in_doubt: Option<f64>,
    pub early: Option<f64>,
    pub unaccounted: Option<f64>,
    pub wrong_traces: Option<f64>,
}

#[derive(Deserialize)]
pub struct Lane {
    pub sent: Option<f64>,
    pub pending: Option<f64>,
    pub lateness: Option<Lateness>,
    pub delivered: Option<f64>,
    pub p50_us: Option<f64>,
    pub p90_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub p999_us: Option<f64>,
    pub max_us: Option<f64>,
    /// Pairs of percentile and microseconds.
    #[serde(default)]
    pub percentiles: Vec<(f64, f64)>,
}

#[derive(Deserialize)]
pub struct Phase {
    #[serde(skip)]
    pub name: String,
    #[serde(default)]
    pub warmup: bool,
    pub start_seconds: Option<f64>,
    pub seconds: f64,
    pub delivered_per_second: Option<f64>,
    pub sink_use: Option<f64>,
    pub backlog_at_end: Option<f64>,
    pub peak_rss_bytes: Option<f64>,
    pub critical_mean: Option<Split>,
    pub critical_engine_p99_us: Option<f64>,
    pub scheduled_at_end: Option<f64>,
    pub state: Option<State>,
    pub traces: Option<Traces>,
    #[serde(default)]
    pub tenants: BTreeMap<String, Tenant>,
    #[serde(default)]
    pub lanes: BTreeMap<String, Lane>,
}

impl Phase {
    pub fn critical(&self) -> Option<&Lane> {
        self.lanes.get(CRITICAL)
    }
}

#[derive(Deserialize)]
pub struct Lateness {
    pub scheduled: Option<f64>,
    pub delivered: Option<f64>,
    pub p50_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub max_us: Option<f64>,
}

#[derive(Deserialize)]
pub struct Tenant {
    pub delivered_per_second: Option<f64>,
    pub lanes: BTreeMap<String, Lane>,
}

#[derive(Deserialize)]
pub struct Traces {
    pub asked: Option<f64>,
    pub messages: Option<f64>,
    pub p50_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub max_us: Option<f64>,
}

#[derive(Deserialize)]
pub struct State {
    pub rss_growth_bytes: Option<f64>,
    pub net_rss_growth_bytes: Option<f64>,
    pub dedup_ids: Option<f64>,
    pub fatigue_users: Option<f64>,
    pub fatigue_bytes_per_user: Option<f64>,
    pub rss_growth_bytes_per_user: Option<f64>,
    pub longest_turn_cpu_us: Option<f64>,
}

#[derive(Deserialize)]
pub struct Split {
    pub generator_lag_us: Option<f64>,
    pub intake_and_log_us: Option<f64>,
    pub engine_us: Option<f64>,
    pub sink_queue_us: Option<f64>,
    pub total_us: Option<f64>,
}

#[derive(Deserialize)]
pub struct Process {
    pub cpu_seconds: Option<f64>,
    pub cpu_us_per_message: Option<f64>,
    pub peak_rss_bytes: Option<f64>,
}

#[derive(Deserialize)]
pub struct Threshold {
    pub rule: String,
    pub metric: String,
    pub unit: Option<Unit>,
    pub value: Option<f64>,
    pub baseline: Option<f64>,
    pub ratio: Option<f64>,
    pub met: bool,
}

#[derive(Deserialize)]
pub struct Series {
    pub step_seconds: f64,
    pub lanes: BTreeMap<String, LaneSeries>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LaneSeries {
    pub p50_us: Vec<Option<f64>>,
    pub p99_us: Vec<Option<f64>>,
    pub backlog: Vec<Option<f64>>,
    pub delivered: Vec<Option<f64>>,
}

#[derive(Deserialize)]
pub struct Fault {
    pub kind: String,
    pub label: Option<String>,
    pub at_seconds: f64,
    pub seconds: f64,
    pub recovery_seconds: Option<f64>,
    pub duplicates: Option<f64>,
    pub most_duplicates: Option<f64>,
    pub duplicate_bound: Option<f64>,
}

impl Fault {
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.kind)
    }
}

#[derive(Deserialize)]
pub struct Comparison {
    #[serde(skip)]
    pub path: PathBuf,
    pub scenario: String,
    pub rounds: u64,
    pub reference: String,
    pub rows: Vec<ComparedFigure>,
}

#[derive(Deserialize)]
pub struct ComparedFigure {
    pub figure: String,
    pub unit: Unit,
    pub cells: Vec<Cell>,
}

#[derive(Deserialize)]
pub struct Cell {
    pub target: String,
    pub median: Option<f64>,
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// Without `start_seconds`, only the order of the keys tells the order of the phases.
fn phases_in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Phase>, D::Error> {
    struct InOrder;

    impl<'de> Visitor<'de> for InOrder {
        type Value = Vec<Phase>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("phases by name")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Phase>, A::Error> {
            let mut phases = Vec::new();
            let mut end_seconds = 0.0;
            while let Some((name, mut phase)) = map.next_entry::<String, Phase>()? {
                phase.name = name;
                end_seconds = *phase.start_seconds.get_or_insert(end_seconds) + phase.seconds;
                phases.push(phase);
            }
            let start = |phase: &Phase| phase.start_seconds.unwrap_or_default();
            phases.sort_by(|a, b| start(a).total_cmp(&start(b)));
            Ok(phases)
        }
    }

    deserializer.deserialize_map(InOrder)
}
