//! Holds the figures against the scenario's thresholds.

use corelane_page::units::Unit;
use serde::Serialize;

use super::{Report, ratio};
use crate::scenario::{Metric, Threshold};

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub rule: String,
    pub metric: Metric,
    pub unit: Unit,
    pub value: Option<f64>,
    /// The same figure in the phase `relative_to`.
    pub baseline: Option<f64>,
    pub ratio: Option<f64>,
    /// False also where a figure is missing: an empty sample never passes.
    pub met: bool,
}

impl Outcome {
    pub fn of(threshold: &Threshold, report: &Report) -> Self {
        let value = report.figure(&threshold.figure());
        let baseline = threshold.baseline().and_then(|figure| report.figure(&figure));
        let ratio = value.zip(baseline).and_then(|(value, baseline)| ratio(value, baseline));
        let judged = if threshold.relative_to.is_some() { ratio } else { value };
        let met = judged.is_some_and(|judged| {
            threshold.at_least.is_none_or(|bound| judged >= bound)
                && threshold.at_most.is_none_or(|bound| judged <= bound)
        });
        let (rule, metric) = (threshold.to_string(), threshold.metric);
        Self { rule, metric, unit: metric.unit(), value, baseline, ratio, met }
    }
}
