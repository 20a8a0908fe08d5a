//! The state of things at each boundary between phases, and what else the conductor saw.

use std::collections::BTreeMap;
use std::time::Duration;

use super::faults::Inflicted;
use super::gauge::Usage;
use super::scraper::Turns;
use crate::audit::Held;
use crate::envelopes;
use crate::probe::Probe;
use crate::target::Metrics;

#[derive(Debug, Clone, Default)]
pub struct Mark {
    pub at: Duration,
    pub processes: BTreeMap<&'static str, Usage>,
    pub stolen: Duration,
    /// Due and not yet delivered.
    pub backlog: u64,
    pub acknowledged: u64,
    pub metrics: Metrics,
    pub stored_bytes: Option<u64>,
}

impl Mark {
    pub fn usage(&self, process: &str) -> Usage {
        self.processes.get(process).copied().unwrap_or_default()
    }

    pub fn cpu_since(&self, earlier: &Self, process: &str) -> Duration {
        self.usage(process).cpu.saturating_sub(earlier.usage(process).cpu)
    }
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// The start of each phase that was played, and the end of the last.
    pub boundaries: Vec<Mark>,
    /// When what was owed had arrived, or had stopped arriving.
    pub settled: Mark,
    pub faults: Vec<Inflicted>,
    pub turns: Turns,
    pub probes: Vec<Probe>,
    /// By the engine's own account, at the very end.
    pub held: Vec<Held>,
    pub money: Option<envelopes::Findings>,
    /// Deliveries stopped for the scenario's `stall_timeout`, and the run was cut short.
    pub has_stalled: bool,
}

impl Timeline {
    pub fn peak_rss_bytes(&self, process: &str) -> u64 {
        let marks = self.boundaries.iter().chain([&self.settled]);
        marks.map(|mark| mark.usage(process).peak_rss_bytes).fold(0, u64::max)
    }
}
