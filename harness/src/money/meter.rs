//! The rates, latencies and CPU of each step of a trial.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, Display};

use crate::clock::{Clock, micros};
use crate::statistics::{Distribution, ratio};
use crate::usage::Processes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, AsRefStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Route {
    Deposit,
    Send,
    Grab,
    Open,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepName {
    Deposits,
    Sends,
    /// The rush, until the answer that gives away the last share.
    Opening,
    /// The rest of the rush.
    SoldOut,
}

pub type Steps = BTreeMap<StepName, Step>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub seconds: f64,
    pub routes: BTreeMap<Route, RouteFigures>,
    pub processes: BTreeMap<String, Cost>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RouteFigures {
    pub requests: u64,
    pub per_second: Option<f64>,
    pub p50_us: Option<u64>,
    pub p99_us: Option<u64>,
    pub max_us: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cost {
    pub cpu_us_per_request: Option<f64>,
    pub cores: Option<f64>,
}

pub struct Meter {
    clock: Clock,
    processes: Processes,
    began: Duration,
    cpu_at_start: Vec<Duration>,
    latencies: BTreeMap<Route, Distribution>,
    pub steps: Steps,
}

impl Meter {
    pub fn new(clock: Clock, processes: Processes) -> Self {
        let (began, cpu_at_start, latencies, steps) = Default::default();
        Self { clock, processes, began, cpu_at_start, latencies, steps }
    }

    pub fn begin_step(&mut self) -> Result<()> {
        self.began = self.clock.now();
        self.cpu_at_start =
            self.processes.iter().map(|(_, set)| set.cpu_time()).collect::<Result<_>>()?;
        Ok(())
    }

    /// The answer has just come.
    pub fn record(&mut self, route: Route, intended: Duration) {
        let latency = self.clock.now().saturating_sub(intended);
        self.latencies.entry(route).or_default().record(micros(latency));
    }

    /// The next step begins at once. One with a single request has no rate, and is left out.
    pub fn end_step(&mut self, name: StepName) -> Result<()> {
        let (began, cpu_before) = (self.began, std::mem::take(&mut self.cpu_at_start));
        self.begin_step()?;
        let (seconds, latencies) =
            ((self.began - began).as_secs_f64(), std::mem::take(&mut self.latencies));
        let requests: u64 = latencies.values().map(Distribution::count).sum();
        let figures = |(route, latency): (Route, Distribution)| {
            let (requests, per_second) = (latency.count(), ratio(latency.count() as f64, seconds));
            let [p50_us, p99_us, max_us] = latency.summary();
            (route, RouteFigures { requests, per_second, p50_us, p99_us, max_us })
        };
        let costs = self.cpu_at_start.iter().zip(cpu_before).map(|(after, before)| {
            let used = after.saturating_sub(before).as_secs_f64();
            let cpu_us_per_request = ratio(used * 1e6, requests as f64);
            Cost { cpu_us_per_request, cores: ratio(used, seconds) }
        });
        let processes =
            self.processes.iter().map(|&(name, _)| name.to_owned()).zip(costs).collect();
        if requests > 1 {
            let routes = latencies.into_iter().map(figures).collect();
            self.steps.insert(name, Step { seconds, routes, processes });
        }
        Ok(())
    }

    pub fn target_cpu(&self) -> Result<Duration> {
        self.processes.first().context("the target is not metered")?.1.cpu_time()
    }
}
