//! The figures of each phase.

use std::time::Duration;

use serde::Serialize;

use super::count_between;
use super::distribution::Distribution;
use super::lanes::{LaneFigures, Samples, Split};
use crate::clock::{Micros, micros};
use crate::lane::PerLane;
use crate::run::{Mark, Recording};
use crate::scenario::Scenario;
use crate::sink::Admission;

#[derive(Debug, Serialize)]
pub struct PhaseFigures {
    #[serde(skip)]
    pub name: String,
    pub warmup: bool,
    pub seconds: f64,
    /// What arrived during the phase, whenever it was sent.
    pub delivered_per_second: f64,
    /// Requests admitted, over those that the capacity allowed.
    pub sink_use: f64,
    pub sink_late_p99_us: Option<u64>,
    pub backlog_at_end: u64,
    pub peak_rss_bytes: u64,
    pub engine_cores: f64,
    pub harness_cores: f64,
    pub stolen_cores: f64,
    pub critical_mean: Option<Split>,
    pub lanes: PerLane<LaneFigures>,
}

impl PhaseFigures {
    /// Of the phases that were played: a run that stalls skips the rest.
    pub fn all(
        scenario: &Scenario,
        recording: &Recording,
        samples: &PerLane<Vec<Samples>>,
        deliveries: &[Micros],
    ) -> Vec<Self> {
        let spans = recording.timeline.boundaries.array_windows();
        let figures =
            scenario.phases.iter().zip(spans).enumerate().map(|(index, (phase, span))| {
                let [start, end]: &[Mark; 2] = span;
                let seconds = (end.at - start.at).as_secs_f64();
                let cores = |time: fn(&Mark) -> Duration| {
                    time(end).saturating_sub(time(start)).as_secs_f64() / seconds
                };
                let admitted = admitted_between(&recording.sink.admissions, start, end);
                let lateness: Distribution = admitted.iter().map(|one| one.late_us).collect();
                let dispatch = end.critical_dispatch.zip(start.critical_dispatch);
                let engine_us = dispatch.and_then(|(after, before)| after.mean_us_since(before));
                let delivered = count_between(deliveries, micros(start.at), micros(end.at));
                Self {
                    name: phase.name.clone(),
                    warmup: phase.warmup,
                    seconds,
                    delivered_per_second: delivered / seconds,
                    sink_use: admitted.len() as f64
                        / seconds
                        / f64::from(scenario.sink_capacity(phase)),
                    sink_late_p99_us: lateness.quantile(0.99),
                    backlog_at_end: end.backlog,
                    peak_rss_bytes: end.peak_rss_bytes,
                    engine_cores: cores(|mark| mark.engine_cpu),
                    harness_cores: cores(|mark| mark.harness_cpu),
                    stolen_cores: cores(|mark| mark.stolen),
                    critical_mean: samples.critical[index].split(engine_us),
                    lanes: PerLane::from_fn(|lane| samples[lane][index].figures()),
                }
            });
        figures.collect()
    }
}

fn admitted_between<'a>(admissions: &'a [Admission], start: &Mark, end: &Mark) -> &'a [Admission] {
    let before = |mark: &Mark| admissions.partition_point(|one| one.admitted_us < micros(mark.at));
    &admissions[before(start)..before(end)]
}
