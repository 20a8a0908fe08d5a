//! Holds the figures against the scenario's thresholds.

use serde::Serialize;

use super::phases::PhaseFigures;
use super::ratio;
use crate::scenario::{Metric, Threshold};

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub rule: String,
    pub metric: Metric,
    pub value: Option<f64>,
    /// The same figure in the phase `relative_to`.
    pub baseline: Option<f64>,
    pub ratio: Option<f64>,
    /// False also where a figure is missing: an empty sample never passes.
    pub met: bool,
}

impl Outcome {
    pub fn of(threshold: &Threshold, phases: &[PhaseFigures]) -> Self {
        let figure_in =
            |name: &String| figure(threshold, phases.iter().find(|phase| phase.name == *name)?);
        let value = figure_in(&threshold.phase);
        let baseline = threshold.relative_to.as_ref().and_then(figure_in);
        let ratio = value.zip(baseline).and_then(|(value, baseline)| ratio(value, baseline));
        let judged = if threshold.relative_to.is_some() { ratio } else { value };
        let met = judged.is_some_and(|judged| {
            threshold.at_least.is_none_or(|bound| judged >= bound)
                && threshold.at_most.is_none_or(|bound| judged <= bound)
        });
        Self { rule: threshold.to_string(), metric: threshold.metric, value, baseline, ratio, met }
    }
}

fn figure(threshold: &Threshold, phase: &PhaseFigures) -> Option<f64> {
    let lane = threshold.lane.map(|lane| &phase.lanes[lane]);
    let whole = match threshold.metric {
        Metric::SinkUse => return Some(phase.sink_use),
        Metric::PeakRssBytes => phase.peak_rss_bytes,
        Metric::P50Us => lane?.p50_us?,
        Metric::P99Us => lane?.p99_us?,
        Metric::P999Us => lane?.p999_us?,
        Metric::MaxUs => lane?.max_us?,
    };
    Some(whole as f64)
}
