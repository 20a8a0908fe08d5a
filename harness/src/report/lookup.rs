//! Finds a figure in a report by its name.

use super::{Report, ratio};
use crate::scenario::{Figure, Metric};

impl Report {
    /// `None` where it has no sample, or its phase was not played.
    pub fn figure(&self, figure: &Figure) -> Option<f64> {
        let phase = match &figure.phase {
            Some(name) => Some(self.phases.iter().find(|phase| phase.name == *name)?),
            None => None,
        };
        let lanes = phase.map_or(&self.lanes, |phase| &phase.lanes);
        let lane = figure.lane.map(|lane| &lanes[lane]);
        let whole = |value: u64| Some(value as f64);
        match (figure.metric, phase) {
            (Metric::P50Us, _) => whole(lane?.p50_us?),
            (Metric::P90Us, _) => whole(lane?.p90_us?),
            (Metric::P99Us, _) => whole(lane?.p99_us?),
            (Metric::P999Us, _) => whole(lane?.p999_us?),
            (Metric::MaxUs, _) => whole(lane?.max_us?),
            (Metric::SinkUse, _) => Some(phase?.sink_use),
            (Metric::TotalCpuUsPerMessage, _) => self.total_cpu_us_per_message,
            (Metric::PeakRssBytes, None) => whole(self.peak_rss_bytes),
            (Metric::PeakRssBytes, Some(phase)) => whole(phase.peak_rss_bytes),
            (Metric::DeliveredPerSecond, None) => self.delivered_per_second,
            (Metric::DeliveredPerSecond, Some(phase)) => Some(phase.delivered_per_second),
            (Metric::CpuUsPerMessage, None) => self.cpu_us_per_message,
            (Metric::CpuUsPerMessage, Some(phase)) => {
                ratio(phase.engine_cores * 1e6, phase.delivered_per_second)
            }
        }
    }
}
