//! Names for the figures of a run, and the rules that judge them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Metric;
use crate::lane::Lane;

/// One number of a run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Figure {
    pub metric: Metric,
    pub lane: Option<Lane>,
    pub tenant: Option<String>,
    /// Without one, the whole run but its warm-up.
    pub phase: Option<String>,
}

impl Figure {
    pub fn of_run(metric: Metric) -> Self {
        Self { metric, lane: None, tenant: None, phase: None }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tenant.iter().try_for_each(|tenant| write!(out, "{tenant}'s "))?;
        self.lane.iter().try_for_each(|lane| write!(out, "{lane} "))?;
        out.write_str(self.metric.label())?;
        self.phase.iter().try_for_each(|phase| write!(out, " in {phase}"))
    }
}

/// A bound on one figure, or on its ratio to the same figure of another phase.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    pub metric: Metric,
    pub lane: Option<Lane>,
    pub tenant: Option<String>,
    pub phase: Option<String>,
    pub relative_to: Option<String>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    /// It does not apply to an embedded engine.
    #[serde(default)]
    pub only_with_servers: bool,
}

impl Threshold {
    pub fn figure(&self) -> Figure {
        let Self { metric, lane, tenant, phase, .. } = self.clone();
        Figure { metric, lane, tenant, phase }
    }

    pub fn bounds(&self) -> Bounds {
        Bounds { at_least: self.at_least, at_most: self.at_most }
    }

    pub fn baseline(&self) -> Option<Figure> {
        self.relative_to.clone().map(|phase| Figure { phase: Some(phase), ..self.figure() })
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.figure(), self.bounds())?;
        self.relative_to.iter().try_for_each(|baseline| write!(out, " x {baseline}"))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
}

impl Bounds {
    pub fn contain(self, value: f64) -> bool {
        self.at_least.is_none_or(|bound| value >= bound)
            && self.at_most.is_none_or(|bound| value <= bound)
    }
}

/// Each bound follows a space.
impl fmt::Display for Bounds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.at_least.iter().try_for_each(|bound| write!(out, " at least {bound}"))?;
        self.at_most.iter().try_for_each(|bound| write!(out, " at most {bound}"))
    }
}

/// How much worse one figure of a candidate may be than the baseline's.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    pub metric: Metric,
    pub lane: Option<Lane>,
    pub tenant: Option<String>,
    pub phase: Option<String>,
    /// 0.2 allows a figure that is 1.2 times as bad.
    pub margin: f64,
    /// A difference up to this, in the metric's unit, is allowed whatever the ratio.
    #[serde(default)]
    pub floor: f64,
}

impl Tolerance {
    pub fn figure(&self) -> Figure {
        let Self { metric, lane, tenant, phase, .. } = self.clone();
        Figure { metric, lane, tenant, phase }
    }
}
