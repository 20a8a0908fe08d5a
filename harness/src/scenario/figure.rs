//! Names for the figures of a run, and the rules that judge them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::lane::Lane;
use crate::units::Unit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    P50Us,
    P90Us,
    P99Us,
    P999Us,
    MaxUs,
    SinkUse,
    PeakRssBytes,
    DeliveredPerSecond,
    CpuUsPerMessage,
    TotalCpuUsPerMessage,
}

impl Metric {
    pub fn is_latency(self) -> bool {
        matches!(self, Self::P50Us | Self::P90Us | Self::P99Us | Self::P999Us | Self::MaxUs)
    }

    pub fn is_higher_better(self) -> bool {
        matches!(self, Self::SinkUse | Self::DeliveredPerSecond)
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::SinkUse => Unit::Share,
            Self::PeakRssBytes => Unit::Bytes,
            Self::DeliveredPerSecond => Unit::PerSecond,
            _ => Unit::Us,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::P50Us => "p50",
            Self::P90Us => "p90",
            Self::P99Us => "p99",
            Self::P999Us => "p99.9",
            Self::MaxUs => "max",
            Self::SinkUse => "sink use",
            Self::PeakRssBytes => "peak RSS",
            Self::DeliveredPerSecond => "deliveries a second",
            Self::CpuUsPerMessage => "CPU a message",
            Self::TotalCpuUsPerMessage => "CPU a message with the servers",
        }
    }
}

/// One number of a run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Figure {
    pub metric: Metric,
    pub lane: Option<Lane>,
    /// Without one, the whole run but its warm-up.
    pub phase: Option<String>,
}

impl Figure {
    pub fn of_run(metric: Metric) -> Self {
        Self { metric, lane: None, phase: None }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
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
    pub phase: Option<String>,
    pub relative_to: Option<String>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
}

impl Threshold {
    pub fn figure(&self) -> Figure {
        Figure { metric: self.metric, lane: self.lane, phase: self.phase.clone() }
    }

    pub fn baseline(&self) -> Option<Figure> {
        self.relative_to.clone().map(|phase| Figure { phase: Some(phase), ..self.figure() })
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.figure().fmt(out)?;
        for (words, bound) in [("at least", self.at_least), ("at most", self.at_most)] {
            if let Some(bound) = bound {
                write!(out, " {words} {bound}")?;
            }
        }
        self.relative_to.iter().try_for_each(|baseline| write!(out, " x {baseline}"))
    }
}

/// How much worse one figure of a candidate may be than the baseline's.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    pub metric: Metric,
    pub lane: Option<Lane>,
    pub phase: Option<String>,
    /// 0.2 allows a figure that is 1.2 times as bad.
    pub margin: f64,
    /// A difference up to this, in the metric's unit, is allowed whatever the ratio.
    #[serde(default)]
    pub floor: f64,
}

impl Tolerance {
    pub fn figure(&self) -> Figure {
        Figure { metric: self.metric, lane: self.lane, phase: self.phase.clone() }
    }
}
