//! The state of things at each boundary between phases.

use std::time::Duration;

use crate::engine::Timing;

#[derive(Debug, Clone, Copy, Default)]
pub struct Mark {
    pub at: Duration,
    pub engine_cpu: Duration,
    pub harness_cpu: Duration,
    pub stolen: Duration,
    /// The engine's, since the mark before.
    pub peak_rss_bytes: u64,
    /// Owed and not yet delivered.
    pub backlog: u64,
    pub critical_dispatch: Option<Timing>,
}

#[derive(Debug)]
pub struct Timeline {
    /// The start of each phase that was played, and the end of the last.
    pub boundaries: Vec<Mark>,
    /// When what was owed had arrived, or had stopped arriving.
    pub settled: Mark,
    pub peak_rss_bytes: u64,
    /// Deliveries stopped for the scenario's `stall_timeout`, and the run was cut short.
    pub has_stalled: bool,
}
