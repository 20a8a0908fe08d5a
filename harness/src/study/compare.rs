//! `bench compare`: several targets on the same work, interleaved.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use anyhow::{Context, Result};
use corelane_page::units::{Unit, or_missing, whole_count};
use serde::Serialize;

use super::statistics::{Estimate, median};
use crate::audit::FAULT_KINDS;
use crate::lane::Lane;
use crate::report::{Report, Verdict};
use crate::run::{Manner, Site, Subject};
use crate::scenario::{Figure, Metric, Scenario};
use crate::table::table;
use crate::target::Target;

pub const SUMMARY_FILE: &str = "compare.json";
pub const RUNS_FOLDER: &str = "compare-runs";
const CONFIDENCE: f64 = 0.95;

#[derive(Serialize)]
pub struct Comparison {
    scenario: String,
    rounds: u32,
    /// The worst of all runs.
    pub verdict: Verdict,
    /// The target that ratios divide by.
    reference: String,
    rows: Vec<Row>,
    #[serde(skip)]
    sides: Vec<Side>,
}

/// One target's runs, by round.
struct Side {
    subject: Subject,
    reports: Vec<Report>,
}

#[derive(Serialize)]
struct Row {
    figure: String,
    unit: Unit,
    cells: Vec<Cell>,
}

#[derive(Serialize)]
struct Cell {
    target: String,
    /// By round.
    values: Vec<Option<f64>>,
    median: Option<f64>,
    ratio: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
}

impl Comparison {
    pub fn run(
        site: &Site,
        subjects: Vec<Subject>,
        scenario: &Scenario,
        rounds: u32,
        out: &Path,
    ) -> Result<Self> {
        let mut sides: Vec<_> =
            subjects.into_iter().map(|subject| Side { subject, reports: Vec::new() }).collect();
        let targets = sides.len();
        for round in 0..rounds {
            let work =
                Scenario { seed: scenario.seed.wrapping_add(round.into()), ..scenario.clone() };
            // Each round begins with the next target, so that none always has the same place.
            for place in 0..targets {
                let Side { subject, reports } = &mut sides[(place + round as usize) % targets];
                let name = format!("{}-{}", subject.label, round + 1);
                eprintln!("Round {} of {rounds}: {}", round + 1, subject.label);
                let folder = out.join(RUNS_FOLDER).join(&name);
                reports.push(site.run(subject, &work, &folder, Manner::Full).context(name)?);
            }
        }
        let verdicts = sides.iter().flat_map(|side| &side.reports).map(|report| report.verdict);
        Ok(Self {
            scenario: scenario.name.clone(),
            rounds,
            verdict: verdicts.max().context("nothing was run")?,
            reference: sides[0].subject.label.clone(),
            rows: figures(scenario).iter().map(|figure| Row::new(figure, &sides)).collect(),
            sides,
        })
    }
}

/// Latency of the first paced lane in each phase, and then throughput and cost.
fn figures(scenario: &Scenario) -> Vec<Figure> {
    let mut figures = Vec::new();
    for phase in scenario.phases.iter().filter(|phase| !phase.warmup && !phase.preload) {
        let (Some(lane), name) = (phase.timed_lane(), &phase.name) else { continue };
        figures.extend([Metric::P50Us, Metric::P99Us, Metric::P999Us].map(|metric| Figure {
            lane: Some(lane),
            phase: Some(name.clone()),
            ..Figure::of_run(metric)
        }));
        if lane == Lane::Critical {
            figures
                .push(Figure { phase: Some(name.clone()), ..Figure::of_run(Metric::EngineP99Us) });
        }
    }
    let costs = [
        Metric::DeliveredPerSecond,
        Metric::CpuUsPerMessage,
        Metric::TotalCpuUsPerMessage,
        Metric::PeakRssBytes,
    ];
    figures.extend(costs.map(Figure::of_run));
    figures
}

impl Row {
    fn new(figure: &Figure, sides: &[Side]) -> Self {
        let values = |side: &Side| -> Vec<_> {
            // The control does other work, so only its latency compares.
            let compares = side.subject.target != Target::Control || figure.metric.needs_lane();
            side.reports.iter().map(|report| report.figure(figure).filter(|_| compares)).collect()
        };
        let reference = values(&sides[0]);
        let cell = |(place, side): (usize, &Side)| {
            Cell::new(&side.subject.label, values(side), if place == 0 { &[] } else { &reference })
        };
        let cells = sides.iter().enumerate().map(cell).collect();
        Self { figure: figure.to_string(), unit: figure.metric.unit(), cells }
    }
}

impl Cell {
    fn new(target: &str, values: Vec<Option<f64>>, reference: &[Option<f64>]) -> Self {
        let pairs =
            reference.iter().zip(&values).filter_map(|(&theirs, &ours)| Some([theirs?, ours?]));
        let pairs: Vec<_> = pairs.collect();
        let ratio = Estimate::of_ratios(&pairs, CONFIDENCE);
        let interval = ratio.filter(|_| pairs.len() > 1);
        Self {
            target: target.to_owned(),
            median: median(values.iter().flatten().copied()),
            values,
            ratio: ratio.map(|ratio| ratio.median),
            low: interval.map(|ratio| ratio.low),
            high: interval.map(|ratio| ratio.high),
        }
    }

    fn show(&self, unit: Unit) -> String {
        let mut text = or_missing(self.median, |median| unit.show(median));
        let decimals = if self.ratio.is_some_and(|ratio| ratio < 0.1) { 3 } else { 2 };
        text.extend(self.ratio.map(|ratio| format!("  {ratio:.decimals$}x")));
        text.extend(
            self.low
                .zip(self.high)
                .map(|(low, high)| format!(" [{low:.decimals$}, {high:.decimals$}]")),
        );
        text
    }
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { scenario, rounds, reference, .. } = self;
        let title = format!(
            "{scenario}, rounds: {rounds}. Medians, and ratios to {reference} with 95% intervals"
        );
        let labels = self.sides.iter().map(|side| side.subject.label.as_str());
        let heads: Vec<_> = std::iter::once("").chain(labels).collect();
        let rows = self.rows.iter().map(|row| {
            let cells = row.cells.iter().map(|cell| cell.show(row.unit));
            std::iter::once(row.figure.clone()).chain(cells).collect()
        });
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
        let held_to = self.reports.first().map(|report| report.promises.join(", "));
        write!(out, " ({})", held_to.unwrap_or_default())?;
        for kind in 0..FAULT_KINDS {
            let found = self.reports.iter().map(|report| report.audit.faults(promises)[kind]);
            let (name, total) =
                found.fold(("", 0), |(_, total), (name, more, _)| (name, total + more));
            if total > 0 {
                write!(out, "; {} {name}", whole_count(total))?;
            }
        }
        match runs(Verdict::ThresholdMissed) {
            0 => writeln!(out),
            missed => writeln!(out, "; a threshold MISSED in {missed} of {}", self.reports.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_pair_the_runs_of_one_round() {
        let reference = [Some(100.0), Some(1000.0), None, Some(10.0)];
        let cell =
            Cell::new("b", vec![Some(200.0), Some(3000.0), Some(1.0), Some(40.0)], &reference);
        assert_eq!(cell.show(Unit::Us), "120 µs  3.00x [2.00, 4.00]");
        assert_eq!(Cell::new("b", vec![Some(200.0)], &reference).show(Unit::Us), "200 µs  2.00x");
        assert_eq!(Cell::new("b", vec![None], &reference).show(Unit::Us), "–");
    }
}
