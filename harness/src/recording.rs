//! What a run observed: what was sent, what arrived, and the state of things between phases.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use crate::audit::Held;
use crate::lane::PerLane;
use crate::load::SendLog;
use crate::money;
use crate::probe::Probe;
use crate::scenario::{FaultKind, Part};
use crate::sink::SinkLog;
use crate::target::Metrics;
use crate::usage::Usage;

/// All that a run observed. The report follows from it alone.
pub struct Recording {
    /// When the run's clock read zero.
    pub origin: SystemTime,
    pub timeline: Timeline,
    pub send_logs: PerLane<SendLog>,
    pub sink: SinkLog,
}

/// The state of things at a boundary between phases.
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
    pub faults: Vec<InjectedFault>,
    pub turns: Turns,
    pub probes: Vec<Probe>,
    /// By the engine's own account, at the very end.
    pub held: Vec<Held>,
    pub money: Option<money::Findings>,
    /// Deliveries stopped for the scenario's `stall_timeout`, and the run was cut short.
    pub has_stalled: bool,
}

impl Timeline {
    pub fn peak_rss_bytes(&self, process: &str) -> u64 {
        let marks = self.boundaries.iter().chain([&self.settled]);
        marks.map(|mark| mark.usage(process).peak_rss_bytes).fold(0, u64::max)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct InjectedFault {
    pub kind: FaultKind,
    pub on: Part,
    /// From 1: the node, or for a server's process the member.
    pub number: u32,
    pub at: Duration,
    /// Until it was undone, and a process that it ended was ready again.
    pub duration: Duration,
    /// The users under a cap and the ids that a killed node had, by its own metrics.
    pub held: Option<(f64, f64)>,
}

impl fmt::Display for InjectedFault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, on, number, .. } = self;
        match on {
            Part::Peers => write!(out, "{kind} peers to node {number}"),
            _ if kind.is_of_connections() => write!(out, "{kind} node {number} to {on}"),
            _ => write!(out, "{kind} {on} {number}"),
        }
    }
}

/// How far back the engine's gauge of its longest turn is sure to reach.
const GAUGE_REACH: Duration = Duration::from_secs(30);

/// Each reading of the engine's gauge of its longest turn, in microseconds, after its time.
#[derive(Debug, Default)]
pub struct Turns(pub Vec<(Duration, f64)>);

impl Turns {
    /// `None` unless the readings cover all of the time from `start` to `end`.
    pub fn longest_cpu_us(&self, start: Duration, end: Duration) -> Option<f64> {
        let (mut covered_to, mut longest_us) = (start, 0.0_f64);
        for &(at, cpu_us) in self.0.iter().filter(|&&(at, _)| at > start) {
            if at > covered_to + GAUGE_REACH {
                return None;
            }
            (covered_to, longest_us) = (at, longest_us.max(cpu_us));
            if covered_to >= end {
                return Some(longest_us);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_turn_is_known_only_for_a_time_that_the_readings_cover() {
        let readings = [(0, 9000.0), (20, 700.0), (40, 4000.0), (60, 300.0), (100, 200.0)];
        let turns = Turns(readings.map(|(second, us)| (Duration::from_secs(second), us)).into());
        let longest =
            |start, end| turns.longest_cpu_us(Duration::from_secs(start), Duration::from_secs(end));
        assert_eq!([longest(0, 60), longest(40, 60)], [Some(4000.0), Some(300.0)]);
        assert_eq!([longest(0, 100), longest(80, 101), longest(100, 110)], [None; 3]);
    }
}
