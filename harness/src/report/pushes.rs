//! The figures of a scenario of pushes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::notes;
use super::phases::{State, TraceFigures};
use super::traffic::{ByTenant, LaneFigures, Traffic, TrafficFigures};
use super::{FaultFigures, Outcome, PhaseFigures, Played, RESULT_FILE, Report, Series, Setting};
use crate::audit::{Audit, Close, Findings, Promises};
use crate::clock::micros;
use crate::lane::PerLane;
use crate::recording::{Recording, Timeline};
use crate::scenario::{FaultKind, Part, Scenario};
use crate::stack::StackKind;
use crate::statistics::ratio;
use crate::target::Target;
use crate::usage::{HARNESS, TARGET};
use crate::{files, money};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pushes {
    pub promises: Vec<String>,
    #[serde(skip)]
    pub held_to: Promises,
    pub audit: Findings,
    pub money: Option<money::Findings>,
    pub delivered_per_second: Option<f64>,
    pub cpu_us_per_message: Option<f64>,
    /// With the servers' CPU, where that is known.
    pub total_cpu_us_per_message: Option<f64>,
    pub peak_rss_bytes: u64,
    pub processes: BTreeMap<String, Cost>,
    pub faults: Vec<FaultFigures>,
    pub state: State,
    pub traces: Option<TraceFigures>,
    pub lanes: PerLane<LaneFigures>,
    pub tenants: ByTenant,
    /// In the order in which they were played.
    pub phases: IndexMap<String, PhaseFigures>,
    pub series: Series,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub cpu_us_per_message: Option<f64>,
    pub peak_rss_bytes: u64,
}

impl Report {
    pub fn new(scenario: Scenario, setting: Setting, recording: &Recording) -> Result<Self> {
        let figures = Pushes::new(&scenario, &setting, recording)?;
        let thresholds = scenario.thresholds.iter().map(|rule| {
            let value = figures.get(&rule.figure());
            let baseline = rule.baseline().map(|figure| figures.get(&figure));
            Outcome::judge(rule, rule.metric, rule.metric.unit(), rule.bounds(), value, baseline)
        });
        let (thresholds, notes) =
            (thresholds.collect(), notes::all(&scenario, recording, &figures));
        let Scenario { ref name, seed, scaled_by, .. } = scenario;
        let played =
            Played { scenario: &scenario, name, seed, scaled_by, started_at: recording.origin };
        Ok(Self::judged(played, setting, figures, thresholds, notes))
    }

    pub fn save(&self, out: &Path) -> Result<()> {
        for (lane, series) in self.figures.series.lanes.iter() {
            if !series.interval_log.is_empty() {
                files::write(&out.join(format!("{lane}.hlog")), &series.interval_log)?;
            }
        }
        files::write_json(&out.join(RESULT_FILE), self)
    }
}

impl Pushes {
    fn new(scenario: &Scenario, setting: &Setting, recording: &Recording) -> Result<Self> {
        let (timeline, mut audit) = (&recording.timeline, audit(scenario, recording));
        let faults = FaultFigures::all(scenario, setting.stack, recording, &mut audit);
        let held_to = held_to(setting.target, timeline);
        let played = &scenario.phases[..timeline.boundaries.len() - 1];
        let warmups = played.iter().take_while(|phase| phase.warmup).count();
        let unmeasured = played.iter().take_while(|phase| phase.warmup || phase.preload).count();
        let start = &timeline.boundaries[unmeasured];

        let traffic = Traffic::of(None, recording, &audit);
        let processes = costs(timeline, unmeasured, traffic.delivered_since(start));
        let total_cpu_us_per_message = total_cpu_us(&processes, setting);
        let is_all_cpu_known = total_cpu_us_per_message.is_some();
        let mut phases =
            PhaseFigures::all(scenario, recording, &traffic, warmups, is_all_cpu_known);
        let mut tenants = ByTenant::new();
        for (place, tenant) in (0..).zip(&scenario.tenants) {
            let own = Traffic::of(Some(place), recording, &audit);
            for (index, span) in timeline.boundaries.array_windows().enumerate() {
                phases[index].tenants.insert(tenant.name.clone(), own.in_phase(index, span));
            }
            tenants.insert(tenant.name.clone(), own.whole(warmups, start));
        }
        let TrafficFigures { delivered_per_second, lanes } = traffic.whole(warmups, start);
        Ok(Self {
            promises: promises(scenario, held_to, &faults),
            held_to,
            money: timeline.money.clone(),
            audit: audit.findings,
            delivered_per_second,
            cpu_us_per_message: processes.get(TARGET).and_then(|cost| cost.cpu_us_per_message),
            total_cpu_us_per_message,
            peak_rss_bytes: timeline.peak_rss_bytes(TARGET),
            processes,
            faults,
            lanes,
            tenants,
            state: State::of(timeline, warmups, &timeline.boundaries[warmups], &timeline.settled),
            traces: TraceFigures::of(&timeline.probes, |phase| phase >= warmups),
            phases,
            series: Series::new(recording, &audit)?,
        })
    }
}

pub(super) fn audit(scenario: &Scenario, recording: &Recording) -> Audit {
    let Recording { timeline, send_logs, sink, .. } = recording;
    let at_us = timeline.boundaries.last().map_or(0, |end| micros(end.at));
    let caps = PerLane::from_fn(|lane| scenario.cap(lane));
    let mut audit = Audit::of(send_logs, sink, caps, &Close { at_us, held: &timeline.held });
    audit.judge_traces(&timeline.probes, send_logs, |probe| {
        scenario.stored_before(probe.phase).map_or(0, |phase| micros(timeline.boundaries[phase].at))
    });
    audit
}

/// Order is promised for first attempts, and the sink never sees one that a cut swallowed.
fn held_to(target: Target, timeline: &Timeline) -> Promises {
    let sees_all =
        timeline.faults.iter().all(|it| (it.kind, it.on) != (FaultKind::Cut, Part::Sink));
    Promises { order: target.promises().order && sees_all, ..target.promises() }
}

fn promises(scenario: &Scenario, held_to: Promises, faults: &[FaultFigures]) -> Vec<String> {
    let mut phrases = held_to.phrases(faults.iter().any(|fault| fault.duplicate_bound > 0));
    phrases.extend(scenario.has_schedules().then_some("never early"));
    phrases.extend(scenario.has_probes().then_some("true traces"));
    phrases.extend(scenario.has_calls().then_some("each user's language"));
    phrases.extend(scenario.money.map(|_| "balanced books"));
    phrases.into_iter().map(String::from).collect()
}

/// CPU counts from the start of the phase `first`; memory over the whole run.
fn costs(timeline: &Timeline, first: usize, delivered: f64) -> BTreeMap<String, Cost> {
    let cost = |name: &str| {
        let cpu = timeline.settled.cpu_since(&timeline.boundaries[first], name);
        Cost {
            cpu_seconds: cpu.as_secs_f64(),
            cpu_us_per_message: ratio(cpu.as_micros() as f64, delivered),
            peak_rss_bytes: timeline.peak_rss_bytes(name),
        }
    };
    timeline.settled.processes.keys().map(|&name| (name.to_owned(), cost(name))).collect()
}

fn total_cpu_us(processes: &BTreeMap<String, Cost>, setting: &Setting) -> Option<f64> {
    let counted: Vec<_> = processes.iter().filter(|(name, _)| **name != HARNESS).collect();
    let is_alone = setting.stack == StackKind::Embedded || setting.target == Target::Gorush;
    let total: Option<f64> = counted.iter().map(|(_, cost)| cost.cpu_us_per_message).sum();
    total.filter(|_| is_alone || counted.len() > 1)
}
