//! `bench compare`: several targets on the same work, or one key at several values, interleaved.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::ratios::Cell;
use crate::lane::Lane;
use crate::report::{Report, Verdict};
use crate::run::{RunMode, Testbed};
use crate::scenario::{Figure, Metric, Scenario, WhenFull, limits};
use crate::table::{Row, table};
use crate::target::{Subject, Target};
use crate::units::{Unit, count};

pub const SUMMARY_FILE: &str = "compare.json";
pub const RUNS_FOLDER: &str = "compare-runs";

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub scenario: String,
    pub rounds: u32,
    /// The worst of all runs.
    pub verdict: Verdict,
    /// The target that ratios divide by.
    pub reference: String,
    pub rows: Vec<Compared>,
    #[serde(skip)]
    sides: Vec<Side>,
}

/// One target's runs of one scenario, by round.
pub struct Side {
    pub subject: Subject,
    pub scenario: Scenario,
    pub reports: Vec<Report>,
}

#[derive(Serialize, Deserialize)]
pub struct Compared {
    pub figure: String,
    pub unit: Unit,
    pub cells: Vec<Cell>,
}

impl Comparison {
    pub fn run(testbed: &Testbed, mut sides: Vec<Side>, rounds: u32, out: &Path) -> Result<Self> {
        for (round, side) in super::interleaved(rounds, sides.len()) {
            let Side { subject, scenario, reports } = &mut sides[side];
            let seed = scenario.seed.wrapping_add(round.into());
            let work = Scenario { seed, ..scenario.clone() };
            let name = format!("{}-{}", subject.label, round + 1);
            eprintln!("Round {} of {rounds}: {}", round + 1, subject.label);
            let folder = out.join(RUNS_FOLDER).join(&name);
            reports.push(testbed.run(subject, &work, &folder, RunMode::Full).context(name)?);
        }
        let verdicts = sides.iter().flat_map(|side| &side.reports).map(|report| report.verdict);
        let scenario = &sides[0].scenario;
        Ok(Self {
            scenario: scenario.name.clone(),
            rounds,
            verdict: verdicts.max().context("nothing was run")?,
            reference: sides[0].subject.label.clone(),
            rows: figures(scenario).iter().map(|figure| Compared::new(figure, &sides)).collect(),
            sides,
        })
    }

    /// Each once, in the order of the columns.
    pub fn targets(&self) -> impl Iterator<Item = &String> {
        self.rows.iter().flat_map(|row| &row.cells).map(|cell| &cell.target).unique()
    }
}

/// For each phase, its campaign, the latency of its first paced lane and the load on the sink. Then
/// throughput and cost.
fn figures(scenario: &Scenario) -> Vec<Figure> {
    use Metric::*;
    let mut figures = Vec::new();
    for phase in scenario.phases.iter().filter(|phase| !phase.warmup && !phase.preload) {
        let of =
            |metric, lane| Figure { metric, lane, tenant: None, phase: Some(phase.name.clone()) };
        if phase.starts_campaign() {
            let own = [FirstDeliveryUs, DeliveredPerSecond, CpuUsPerMessage, PeakRssBytes];
            figures.extend(own.map(|metric| of(metric, None)));
        }
        let Some(lane) = phase.timed_lane() else { continue };
        figures.extend([P50Us, P99Us, P999Us].map(|metric| of(metric, Some(lane))));
        if lane == Lane::Critical {
            figures.extend([EngineP99Us, TurnCpuP99Us].map(|metric| of(metric, None)));
        }
        let sink = scenario.sink_in(phase);
        if sink.capacity < *limits::SINK_CAPACITY.end() {
            let excess =
                if sink.when_full == WhenFull::Queue { SinkQueueMaxUs } else { SinkRefused };
            figures.extend([SinkUse, excess].map(|metric| of(metric, None)));
        }
    }
    let costs = [DeliveredPerSecond, CpuUsPerMessage, TotalCpuUsPerMessage, PeakRssBytes];
    figures.extend(costs.map(Figure::of_run));
    figures
}

impl Compared {
    fn new(figure: &Figure, sides: &[Side]) -> Self {
        let values = |side: &Side| -> Vec<_> {
            // The control does other work, so only its latency compares.
            let compares = side.subject.target != Target::Control || figure.metric.needs_lane();
            side.reports.iter().map(|it| it.figures.get(figure).filter(|_| compares)).collect()
        };
        let cells = Cell::row(sides.iter().map(|side| (side.subject.label.clone(), values(side))));
        Self { figure: figure.to_string(), unit: figure.metric.unit(), cells }
    }
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { scenario, rounds, reference, .. } = self;
        let title = format!(
            "{scenario}, rounds: {rounds}. Medians, and ratios to {reference} with 95% intervals"
        );
        let heads: Vec<_> = self.sides.iter().map(|side| side.subject.label.as_str()).collect();
        let rows = (self.rows.iter())
            .map(|row| Row::new(&row.figure).with(|cell: &Cell| cell.show(row.unit), &row.cells));
        table(out, &title, &heads, rows)?;
        writeln!(out)?;
        self.sides.iter().try_for_each(|side| side.fmt(out))
    }
}

impl Display for Side {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (label, promises) = (&self.subject.label, self.subject.target.promises());
        let runs = |verdict| self.reports.iter().filter(|report| report.verdict == verdict).count();
        match runs(Verdict::AuditFailed) {
            0 => write!(out, "{label}: audit passed")?,
            failed => write!(out, "{label}: audit FAILED in {failed} of {}", self.reports.len())?,
        }
        let held_to = self.reports.first().map(|report| report.figures.promises.join(", "));
        write!(out, " ({})", held_to.unwrap_or_default())?;
        let mut totals = IndexMap::<_, u64>::new();
        let faults = self.reports.iter().flat_map(|it| it.figures.audit.faults(promises));
        faults.for_each(|(name, found, _)| *totals.entry(name).or_default() += found);
        for (name, total) in totals.into_iter().filter(|&(_, total)| total > 0) {
            write!(out, "; {} {name}", count(total))?;
        }
        match runs(Verdict::ThresholdMissed) {
            0 => writeln!(out),
            missed => writeln!(out, "; a threshold MISSED in {missed} of {}", self.reports.len()),
        }
    }
}
