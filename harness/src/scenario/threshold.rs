//! A bound on one figure of one phase, or on its ratio to the same figure of another.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::lane::Lane;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    pub metric: Metric,
    pub lane: Option<Lane>,
    pub phase: String,
    pub relative_to: Option<String>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    P50Us,
    P99Us,
    P999Us,
    MaxUs,
    SinkUse,
    PeakRssBytes,
}

impl Metric {
    pub fn is_latency(self) -> bool {
        !matches!(self, Self::SinkUse | Self::PeakRssBytes)
    }

    fn label(self) -> &'static str {
        match self {
            Self::P50Us => "p50",
            Self::P99Us => "p99",
            Self::P999Us => "p99.9",
            Self::MaxUs => "max",
            Self::SinkUse => "sink use",
            Self::PeakRssBytes => "peak RSS",
        }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(lane) = self.lane {
            write!(out, "{lane} ")?;
        }
        write!(out, "{} in {}", self.metric.label(), self.phase)?;
        for (words, bound) in [("at least", self.at_least), ("at most", self.at_most)] {
            if let Some(bound) = bound {
                write!(out, " {words} {bound}")?;
            }
        }
        self.relative_to.iter().try_for_each(|baseline| write!(out, " x {baseline}"))
    }
}
