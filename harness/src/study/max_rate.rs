//! `bench max-rate`: the highest rate that holds a p99 with no growing backlog.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::lane::Lane;
use crate::report::{PhaseFigures, Report, Verdict};
use crate::run::{RunMode, Testbed};
use crate::scenario::{Scenario, limits};
use crate::table::{Row, table};
use crate::target::Subject;
use crate::units::{count, or_missing, time};

pub const SUMMARY_FILE: &str = "max-rate.json";
pub const RUNS_FOLDER: &str = "max-rate-runs";
/// A trial's backlog is read at the end of each.
pub const PARTS: u32 = 6;
/// With fewer in a trial, a lane may have none.
const FEWEST_MESSAGES: f64 = 30.0;
/// The search ends when the rate that failed is this close to the one that held.
const PRECISION: f64 = 0.05;
/// Of what was sent meanwhile. Less than that is what batching makes a backlog swing by.
const TOLERATED_GROWTH: f64 = 0.01;
/// So few can be on their way at any rate.
const TOLERATED_MESSAGES: f64 = 20.0;

pub struct Goal {
    pub subject: Subject,
    pub scenario: Scenario,
    pub lane: Lane,
    pub p99: Duration,
}

#[derive(Serialize)]
pub struct Search {
    scenario: String,
    target: String,
    lane: Lane,
    goal_p99_us: u64,
    /// Messages a second over all lanes; `None` if no rate held.
    pub max_rate: Option<u32>,
    pub has_audit_failed: bool,
    trials: Vec<Trial>,
}

#[derive(Default, Serialize)]
struct Trial {
    rate: u32,
    outcome: Outcome,
    p99_us: Option<u64>,
    backlog_growth: Option<i64>,
    store_backlog_growth: Option<i64>,
    notes: Vec<String>,
    /// Within the output folder.
    folder: PathBuf,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    #[display("held")]
    Held,
    #[display("too slow")]
    TooSlow,
    #[display("the backlog grew")]
    BacklogGrew,
    #[display("the store fell behind")]
    StoreBacklogGrew,
    #[display("the generator or intake fell behind")]
    SendsFellBehind,
    #[display("the audit FAILED")]
    AuditFailed,
    #[default]
    #[display("the run failed")]
    RunFailed,
}

impl Search {
    pub fn run(testbed: &Testbed, goal: &Goal, out: &Path) -> Result<Self> {
        let Goal { subject, scenario, .. } = goal;
        let mut trials = Vec::new();
        let mut attempt = |rate: u32| -> Result<Outcome> {
            let folder = Path::new(RUNS_FOLDER).join(format!("trial-{}", trials.len() + 1));
            let work = scenario.at_rate(rate, PARTS)?;
            let has_held = trials.iter().any(|trial: &Trial| trial.outcome == Outcome::Held);
            let trial = match testbed.run(subject, &work, &out.join(&folder), RunMode::Brief) {
                Ok(report) => Trial::new(rate, goal, &report, folder),
                // Overload can break a run, and that is an answer too.
                Err(error) if has_held && testbed.interrupt.check().is_ok() => {
                    eprintln!("warning: at {rate} a second: {error:#}");
                    Trial { rate, notes: vec![format!("{error:#}")], folder, ..Trial::default() }
                }
                Err(error) => return Err(error).context(format!("at {rate} a second")),
            };
            let (rate, p99) = (count(f64::from(rate)), time(trial.p99_us));
            eprintln!("{rate:>9} a second: p99 {p99}, {}", trial.outcome);
            Ok(trials.push_mut(trial).outcome)
        };
        let rates = rates(scenario)?;
        let (mut bracket, mut has_audit_failed) = (Bracket::default(), false);
        let mut next =
            Some(scenario.paced_phase()?.total_rate().clamp(*rates.start(), *rates.end()));
        while let Some(rate) = next.filter(|_| !has_audit_failed) {
            let mut outcome = attempt(rate)?;
            if outcome == Outcome::TooSlow {
                // One hiccup of the machine would otherwise cap the whole search.
                outcome = attempt(rate)?;
            }
            next = bracket.after(rate, outcome == Outcome::Held, &rates);
            has_audit_failed = outcome == Outcome::AuditFailed;
        }
        Ok(Self {
            scenario: scenario.name.clone(),
            target: subject.label.clone(),
            lane: goal.lane,
            goal_p99_us: goal.p99.as_micros() as u64,
            max_rate: bracket.held.filter(|_| !has_audit_failed),
            has_audit_failed,
            trials,
        })
    }

    /// The trial that held the highest rate, or else the last.
    pub fn decisive_folder(&self) -> Option<&Path> {
        let best = self.trials.iter().rfind(|trial| Some(trial.rate) == self.max_rate);
        best.or(self.trials.last()).map(|trial| &*trial.folder)
    }
}

/// Those that a trial can be run at.
pub fn rates(scenario: &Scenario) -> Result<RangeInclusive<u32>> {
    let shortest = *limits::DURATION.start() * PARTS;
    let seconds = scenario.paced_phase()?.duration.unwrap_or_default().max(shortest).as_secs_f64();
    // Half the limit leaves room for the warm-up.
    let highest = (f64::from(limits::MESSAGES) / 2.0 / seconds) as u32;
    Ok((FEWEST_MESSAGES / seconds).ceil() as u32..=highest.min(*limits::RATE.end()))
}

/// The highest rate that held, and the lowest that did not.
#[derive(Default)]
struct Bracket {
    held: Option<u32>,
    failed: Option<u32>,
}

impl Bracket {
    /// Takes a trial in, and returns the rate to try next.
    fn after(&mut self, rate: u32, has_held: bool, rates: &RangeInclusive<u32>) -> Option<u32> {
        *(if has_held { &mut self.held } else { &mut self.failed }) = Some(rate);
        let highest = *rates.end();
        match (self.held, self.failed) {
            (Some(held), None) => (held < highest).then(|| (held * 2).min(highest)),
            (None, failed) => failed.map(|failed| failed / 2).filter(|rate| rates.contains(rate)),
            (Some(held), Some(failed)) => {
                let is_open = f64::from(failed - held - 1) > f64::from(held) * PRECISION;
                is_open.then(|| held.midpoint(failed))
            }
        }
    }
}

impl Trial {
    fn new(rate: u32, goal: &Goal, report: &Report, folder: PathBuf) -> Self {
        let parts: Vec<_> = report.figures.phases.values().filter(|phase| !phase.warmup).collect();
        let growth_of = |waiting: fn(&PhaseFigures) -> Option<u64>| {
            growth(&parts.iter().copied().map(waiting).collect::<Option<Vec<_>>>()?)
        };
        let backlog_growth = growth_of(|part| Some(part.backlog_at_end));
        let store_backlog_growth = growth_of(|part| part.store_backlog_at_end);
        let half_seconds = parts.iter().map(|part| part.seconds).sum::<f64>() / 2.0;
        let tolerated =
            (f64::from(rate) * half_seconds * TOLERATED_GROWTH).max(TOLERATED_MESSAGES) as i64;
        let (p99_us, notes) = (report.figures.lanes[goal.lane].p99_us, report.notes.clone());
        let outcome = match report.verdict {
            Verdict::AuditFailed => Outcome::AuditFailed,
            _ if backlog_growth > Some(tolerated) => Outcome::BacklogGrew,
            _ if store_backlog_growth > Some(tolerated) => Outcome::StoreBacklogGrew,
            _ if growth_of(|part| Some(unsent(part))) > Some(tolerated) => Outcome::SendsFellBehind,
            _ if p99_us.is_none_or(|us| Duration::from_micros(us) > goal.p99) => Outcome::TooSlow,
            _ => Outcome::Held,
        };
        Self { rate, outcome, p99_us, backlog_growth, store_backlog_growth, notes, folder }
    }
}

/// About how many messages were due and not yet sent. They are in no backlog.
fn unsent(part: &PhaseFigures) -> u64 {
    let lag_us = part.lanes.total(|lane| lane.sent * lane.generator_lag_p99_us.unwrap_or(0));
    (lag_us as f64 / 1e6 / part.seconds) as u64
}

/// From the first half's least to the second half's: a hiccup raises a reading, never the least.
fn growth(readings: &[u64]) -> Option<i64> {
    let (earlier, later) = readings.split_at(readings.len() / 2);
    Some(*later.iter().min()? as i64 - *earlier.iter().min()? as i64)
}

impl Display for Search {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.trials.iter().map(|trial| {
            let growth = |grown: Option<i64>| or_missing(grown, |grown| grown.to_string());
            (Row::new(count(f64::from(trial.rate))).with(time, [trial.p99_us]))
                .with(growth, [trial.backlog_growth, trial.store_backlog_growth])
                .with(String::from, [trial.outcome.to_string()])
        });
        let heads = [&format!("{} p99", self.lane), "backlog growth", "with the store's", ""];
        table(out, &format!("{}: {}", self.scenario, self.target), &heads, rows)?;
        let goal = format!("a {} p99 of {}", self.lane, time(self.goal_p99_us));
        let max_rate = match self.max_rate {
            Some(max_rate) => max_rate,
            None if self.has_audit_failed => return writeln!(out, "\nThe audit FAILED"),
            None => return writeln!(out, "\nNo rate held {goal}"),
        };
        writeln!(out, "\n{} messages a second hold {goal}", count(f64::from(max_rate)))?;
        let Some(above) = self.trials.iter().rfind(|trial| trial.rate > max_rate) else {
            return writeln!(out, "Note: that is the most that the harness sends");
        };
        above.notes.iter().try_for_each(|note| writeln!(out, "Note at {}: {note}", above.rate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(start: u32, limit: u32) -> Option<u32> {
        let (mut bracket, mut next) = (Bracket::default(), Some(start));
        while let Some(rate) = next {
            next = bracket.after(rate, rate <= limit, &(10..=1_000_000));
        }
        bracket.held
    }

    #[test]
    fn the_search_ends_just_below_the_limit_from_either_side() {
        for limit in [17, 1999, 2000, 31_415, 999_999] {
            let found = search(2000, limit).unwrap();
            assert!(
                found <= limit && f64::from(found) * 1.05 >= f64::from(limit),
                "{limit}: {found}"
            );
        }
        assert_eq!([search(2000, 0), search(2000, u32::MAX)], [None, Some(1_000_000)]);
    }

    #[test]
    fn a_hiccup_is_no_growth_but_a_climb_is() {
        assert_eq!(growth(&[5, 7, 6, 9000, 4, 8000]), Some(-1));
        assert_eq!(growth(&[100, 200, 300, 400, 500, 600]), Some(300));
    }
}
