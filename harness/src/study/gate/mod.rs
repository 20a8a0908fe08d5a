//! `bench gate`: short runs of two builds, in pairs, until the evidence decides or time is up.

mod check;
mod summary;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

pub use self::check::LEAST_PAIRS;
use self::check::{Check, Finding};
use super::statistics::median;
use crate::report::{Report, Verdict};
use crate::run::{Manner, Site, Subject};
use crate::scenario::Scenario;

pub const SUMMARY_FILE: &str = "gate.json";
pub const MARKDOWN_FILE: &str = "summary.md";
pub const RUNS_FOLDER: &str = "gate-runs";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Passed,
    Regressed,
    Inconclusive,
    AuditFailed,
}

#[derive(Serialize)]
pub struct Gate {
    scenario: String,
    pub verdict: Decision,
    /// Why the runs ended before the checks could decide.
    reason: Option<String>,
    pairs: u32,
    seconds: f64,
    baseline: Option<String>,
    candidate: Option<String>,
    checks: Vec<Check>,
    noise: Noise,
}

/// For each run.
#[derive(Default, Serialize)]
struct Noise {
    stolen_cores: Vec<f64>,
    generator_lag_p99_us: Vec<f64>,
}

impl Gate {
    /// `builds` are the baseline and the candidate. Fails if the candidate cannot be run.
    pub fn run(
        site: &Site,
        builds: &[Subject; 2],
        scenario: &Scenario,
        time_limit: Duration,
        out: &Path,
    ) -> Result<Self> {
        let mut gate = Self {
            scenario: scenario.name.clone(),
            verdict: Decision::Inconclusive,
            reason: None,
            pairs: 0,
            seconds: 0.0,
            baseline: crate::target::version(&builds[0].binary),
            candidate: crate::target::version(&builds[1].binary),
            checks: Check::all(scenario),
            noise: Noise::default(),
        };
        let (began, mut longest_pair) = (Instant::now(), Duration::ZERO);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(scenario.seed);
        while gate.verdict == Decision::Inconclusive && gate.reason.is_none() {
            let before = began.elapsed();
            if gate.pairs > 0 && before + longest_pair > time_limit {
                gate.reason = Some(format!(
                    "The time limit of {} was reached",
                    humantime::format_duration(time_limit)
                ));
                break;
            }
            let work = Scenario {
                seed: scenario.seed.wrapping_add(gate.pairs.into()),
                ..scenario.clone()
            };
            gate.run_pair(site, builds, &work, if random.random() { [0, 1] } else { [1, 0] }, out)?;
            longest_pair = longest_pair.max(began.elapsed() - before);
        }
        gate.seconds = began.elapsed().as_secs_f64();
        Ok(gate)
    }

    fn run_pair(
        &mut self,
        site: &Site,
        builds: &[Subject; 2],
        work: &Scenario,
        order: [usize; 2],
        out: &Path,
    ) -> Result<()> {
        let mut reports = [None, None];
        for side in order {
            let name = format!("{}-{}", builds[side].label, self.pairs + 1);
            match site.run(&builds[side], work, &out.join(RUNS_FOLDER).join(&name), Manner::Brief) {
                Ok(report) if report.verdict == Verdict::AuditFailed => {
                    self.verdict = Decision::AuditFailed;
                    self.reason =
                        Some(format!("The audit of {name} found {}", report.broken_promises()));
                    return Ok(());
                }
                Ok(report) => reports[side] = Some(report),
                // That says nothing about the candidate, which still has its turn to fail.
                Err(error) if side == 0 && site.interrupt.check().is_ok() => {
                    eprintln!("error: {name}: {error:#}");
                    self.reason = Some("The baseline could not be run".to_owned());
                }
                Err(error) => return Err(error).context(name),
            }
        }
        if let [Some(baseline), Some(candidate)] = reports {
            self.weigh([baseline, candidate]);
        }
        Ok(())
    }

    fn weigh(&mut self, pair: [Report; 2]) {
        self.pairs += 1;
        pair.iter().for_each(|report| self.noise.add(report));
        self.checks.iter_mut().for_each(|check| {
            check.add(pair.each_ref().map(|report| report.figure(&check.figure)))
        });
        let with = |finding| self.checks.iter().filter(|check| check.finding == finding).count();
        let (cleared, all) = (with(Finding::Cleared), self.checks.len());
        eprintln!("Pair {}: {cleared} of {all} checks cleared", self.pairs);
        if with(Finding::Regressed) > 0 {
            self.verdict = Decision::Regressed;
        } else if cleared == all {
            self.verdict = Decision::Passed;
        }
    }
}

impl Noise {
    fn add(&mut self, report: &Report) {
        let total =
            |of: fn(&crate::report::PhaseFigures) -> f64| report.phases.iter().map(of).sum::<f64>();
        self.stolen_cores
            .push(total(|phase| phase.stolen_cores * phase.seconds) / total(|phase| phase.seconds));
        self.generator_lag_p99_us
            .extend(report.lanes.critical.generator_lag_p99_us.map(|lag| lag as f64));
    }

    fn medians(&self) -> [Option<f64>; 2] {
        [&self.stolen_cores, &self.generator_lag_p99_us]
            .map(|values| median(values.iter().copied()))
    }
}
