//! The figures of a run, as `result.json` and as text.

mod distribution;
mod lanes;
mod notes;
mod phases;
#[cfg(test)]
mod tests;
mod text;
mod thresholds;

use serde::{Serialize, Serializer};

use self::lanes::{LaneFigures, Samples};
use self::phases::PhaseFigures;
use self::thresholds::Outcome;
use crate::audit::{Audit, Findings};
use crate::clock::{Micros, micros};
use crate::lane::PerLane;
use crate::machine::Hardware;
use crate::run::{Recording, StackKind};
use crate::scenario::{IntakeKind, Scenario};
use crate::stack;

#[derive(Debug, Serialize)]
pub struct Report {
    scenario: String,
    seed: u64,
    pub verdict: Verdict,
    #[serde(flatten)]
    setting: Setting,
    audit: Findings,
    thresholds: Vec<Outcome>,
    notes: Vec<String>,
    delivered_per_second: Option<f64>,
    cpu_us_per_message: Option<f64>,
    peak_rss_bytes: u64,
    lanes: PerLane<LaneFigures>,
    #[serde(serialize_with = "by_name")]
    phases: Vec<PhaseFigures>,
    /// The scenario as it was run.
    definition: Scenario,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    ThresholdMissed,
    AuditFailed,
}

/// Where, and on what, a run took place.
#[derive(Debug, Serialize)]
pub struct Setting {
    pub command: Vec<String>,
    pub stack: StackKind,
    pub intake: IntakeKind,
    pub hardware: Hardware,
    pub versions: Versions,
    #[serde(skip)]
    pub is_debug_build: bool,
    #[serde(skip)]
    pub is_data_in_memory: bool,
}

#[derive(Debug, Serialize)]
pub struct Versions {
    pub harness: &'static str,
    pub engine: Option<String>,
    #[serde(flatten)]
    pub services: Option<stack::Versions>,
}

impl Report {
    pub fn new(scenario: Scenario, setting: Setting, recording: &Recording) -> Self {
        let caps = PerLane::from_fn(|lane| scenario.cap(lane));
        let audit = Audit::of(&recording.ledgers, &recording.sink, caps);
        let samples = PerLane::from_fn(|lane| Samples::by_phase(lane, recording, &audit));
        let deliveries = delivery_times(recording, &audit);
        let phases = PhaseFigures::all(&scenario, recording, &samples, &deliveries);
        let thresholds: Vec<_> =
            scenario.thresholds.iter().map(|threshold| Outcome::of(threshold, &phases)).collect();

        let warmups = phases.iter().take_while(|phase| phase.warmup).count();
        let (start, end) = (recording.timeline.boundaries[warmups], recording.timeline.settled);
        let delivered = count_between(&deliveries, micros(start.at), Micros::MAX);
        let last_us = deliveries.last().map_or(0, |&last| last.saturating_sub(micros(start.at)));
        Self {
            scenario: scenario.name.clone(),
            seed: scenario.seed,
            verdict: verdict(&audit.findings, &thresholds),
            notes: notes::all(&scenario, &setting, recording, &phases),
            setting,
            audit: audit.findings,
            thresholds,
            delivered_per_second: ratio(delivered, f64::from(last_us) / 1e6),
            cpu_us_per_message: ratio(
                (end.engine_cpu - start.engine_cpu).as_micros() as f64,
                delivered,
            ),
            peak_rss_bytes: recording.timeline.peak_rss_bytes,
            lanes: PerLane::from_fn(|lane| Samples::merge(&samples[lane][warmups..]).figures()),
            phases,
            definition: scenario,
        }
    }
}

fn verdict(findings: &Findings, thresholds: &[Outcome]) -> Verdict {
    match (findings.passed(), thresholds.iter().all(|outcome| outcome.met)) {
        (false, _) => Verdict::AuditFailed,
        (true, false) => Verdict::ThresholdMissed,
        (true, true) => Verdict::Passed,
    }
}

/// When each delivered message first arrived, ascending.
fn delivery_times(recording: &Recording, audit: &Audit) -> Vec<Micros> {
    let fates = audit.fates.iter().flat_map(|(_, fates)| fates);
    let admissions = fates.filter_map(|fate| fate.admission());
    let mut times: Vec<_> =
        admissions.map(|at| recording.sink.admissions[at].admitted_us).collect();
    times.sort_unstable();
    times
}

fn count_between(times: &[Micros], start: Micros, end: Micros) -> f64 {
    (times.partition_point(|&time| time < end) - times.partition_point(|&time| time < start)) as f64
}

fn ratio(numerator: f64, denominator: f64) -> Option<f64> {
    (denominator > 0.0).then(|| numerator / denominator)
}

fn by_name<S: Serializer>(phases: &[PhaseFigures], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(phases.iter().map(|phase| (&phase.name, phase)))
}
