//! Refuses a rule on a figure that no run could have.

use anyhow::{Result, bail, ensure};

use super::values::{find_phase, known_tenant, within};
use crate::scenario::{Bounds, Figure, Scenario, Threshold, Tolerance, limits};

pub fn threshold(threshold: &Threshold, scenario: &Scenario) -> Result<()> {
    figure(&threshold.figure(), "phase", scenario)?;
    threshold.baseline().map_or(Ok(()), |baseline| figure(&baseline, "relative_to", scenario))?;
    threshold.bounds().check()
}

impl Bounds {
    pub fn check(self) -> Result<()> {
        match (self.at_least, self.at_most) {
            (Some(bound), None) => within("at_least", bound, limits::BOUND),
            (None, Some(bound)) => within("at_most", bound, limits::BOUND),
            _ => bail!("give exactly one of `at_least` and `at_most`"),
        }
    }
}

pub fn tolerance(tolerance: &Tolerance, scenario: &Scenario) -> Result<()> {
    figure(&tolerance.figure(), "phase", scenario)?;
    within("margin", tolerance.margin, limits::MARGIN)?;
    within("floor", tolerance.floor, limits::BOUND)
}

fn figure(figure: &Figure, phase_key: &str, scenario: &Scenario) -> Result<()> {
    let metric = figure.metric;
    let fits = figure.lane.is_some() == metric.needs_lane();
    ensure!(fits, "`lane` must be given for a `metric` of latency or lateness, and only then");
    ensure!(figure.tenant.is_none() || metric.takes_tenant(), "that `metric` takes no `tenant`");
    known_tenant(figure.tenant.as_deref(), scenario)?;
    match (&figure.phase, metric) {
        (None, _) if metric.needs_phase() => bail!("`{metric}` needs a `phase`"),
        (Some(_), _) if metric.is_only_of_run() => bail!("that `metric` takes no `{phase_key}`"),
        (Some(name), _) => find_phase(phase_key, name, &scenario.phases).map(drop),
        (None, _) => Ok(()),
    }
}
