//! The figures of an envelope scenario that a rule can judge.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::scenario::{Bounds, Part};
use crate::units::Unit;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    pub metric: Metric,
    pub relative_to: Option<Reference>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    DepositsPerSecond,
    SendsPerSecond,
    GrabsPerSecond,
    OpensPerSecond,
    OpenP99Us,
    CreditsPerSecond,
    SoldOutGrabCpuUs,
    CriticalP99Us,
    PaceKept,
}

/// What a figure is divided by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reference {
    Redis,
    Mongodb,
    Healthz,
    Quiet,
}

impl Threshold {
    pub fn bounds(&self) -> Bounds {
        Bounds { at_least: self.at_least, at_most: self.at_most }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.metric.label(), self.bounds())?;
        self.relative_to.iter().try_for_each(|reference| write!(out, " x {reference}"))
    }
}

impl Metric {
    fn label(self) -> &'static str {
        match self {
            Self::DepositsPerSecond => "deposits a second",
            Self::SendsPerSecond => "sends a second",
            Self::GrabsPerSecond => "grabs a second",
            Self::OpensPerSecond => "durable opens a second",
            Self::OpenP99Us => "open p99",
            Self::CreditsPerSecond => "credits a second",
            Self::SoldOutGrabCpuUs => "CPU of a sold-out grab",
            Self::CriticalP99Us => "critical p99 in the storm",
            Self::PaceKept => "pace kept by the storm",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::OpenP99Us | Self::SoldOutGrabCpuUs | Self::CriticalP99Us => Unit::Us,
            Self::PaceKept => Unit::Share,
            _ => Unit::PerSecond,
        }
    }

    pub fn references(self) -> &'static [Reference] {
        match self {
            Self::SoldOutGrabCpuUs => &[Reference::Healthz],
            Self::CriticalP99Us => &[Reference::Quiet],
            Self::CreditsPerSecond | Self::PaceKept => &[],
            _ => &[Reference::Redis, Reference::Mongodb],
        }
    }
}

impl Reference {
    /// That of the baseline, if it is one.
    pub fn server(self) -> Option<Part> {
        match self {
            Self::Redis => Some(Part::Redis),
            Self::Mongodb => Some(Part::Mongodb),
            Self::Healthz | Self::Quiet => None,
        }
    }
}
