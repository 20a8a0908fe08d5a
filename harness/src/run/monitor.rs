//! Waits while it watches all that can end a run, and takes the readings between phases.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use humantime::format_duration;

use super::Run;
use crate::clock::micros;
use crate::load::Ingress;
use crate::machine;
use crate::recording::{InjectedFault, Mark, Turns};
use crate::scenario::{FaultKind, Part, limits};
use crate::sink::Sink;
use crate::tally::Tally;
use crate::target::{Api, Metrics};
use crate::usage::Gauge;
use crate::wait::TICK;

/// Leaves time for two scrapes to fail, within the reach of the engine's gauge of its longest turn.
const SCRAPE_INTERVAL: Duration = Duration::from_secs(9);

pub struct Monitor<'a> {
    pub run: Run<'a>,
    pub sink: &'a mut Sink,
    /// Only Corelane is scraped.
    next_scrape: Option<Duration>,
    pub turns: Turns,
    /// Of each node, if the target is Corelane.
    pub addresses: Vec<SocketAddr>,
    /// The target's first.
    gauges: Vec<Gauge>,
}

impl<'a> Monitor<'a> {
    pub fn new(run: Run<'a>, sink: &'a mut Sink) -> Self {
        let gauges = run.deployment.processes().into_iter().map(|(name, it)| Gauge::new(name, it));
        let (next_scrape, turns, addresses) = Default::default();
        Self { run, sink, next_scrape, turns, addresses, gauges: gauges.collect() }
    }

    pub fn sleep(&mut self, time: Duration) -> Result<()> {
        std::thread::sleep(time);
        self.run.interrupt.check()?;
        self.run.faults.lock().failure.take().map_or(Ok(()), Err)?;
        self.run.deployment.poll()?;
        self.sink.poll()?;
        let now = self.run.clock.now();
        ensure!(now < limits::RUN, "a run may last {}", format_duration(limits::RUN));
        // The others are sampled only between phases, to keep this cheap.
        self.gauges[0].sample();
        if self.next_scrape.is_some_and(|due| now >= due) {
            self.scrape(now);
        }
        Ok(())
    }

    pub fn api(&self) -> Result<Api> {
        self.living().first().copied().context("the target has no API")
    }

    fn living(&self) -> Vec<Api> {
        let nodes = self.run.deployment.nodes.iter().zip(&self.addresses);
        nodes.filter(|(node, _)| !node.process.is_down()).map(|(_, &at)| Api(at)).collect()
    }

    /// Of all living nodes together. Empty if the target has no metrics, or a node cannot give them now.
    pub fn scrape(&mut self, now: Duration) -> Metrics {
        if self.next_scrape.is_none() || self.run.faults.lock().is_under_way {
            return Metrics::default();
        }
        self.next_scrape = Some(now + SCRAPE_INTERVAL);
        let texts: Option<Vec<_>> = self.living().into_iter().map(Api::metrics_text).collect();
        let mut metrics = Metrics::of_nodes(&texts.unwrap_or_default());
        self.turns.0.extend(metrics.longest_turn_cpu_us.map(|cpu_us| (now, cpu_us)));
        // Histograms are read of one node only, and a new process counts from 0.
        let ends = |fault: &InjectedFault| fault.on == Part::Node && fault.kind != FaultKind::Stop;
        if self.addresses.len() > 1 || self.run.faults.lock().begun.iter().any(ends) {
            (metrics.critical_dispatch, metrics.turn_cpu) = Default::default();
        }
        metrics
    }

    /// Returns the first node's ingress.
    pub fn await_ready(&mut self) -> Result<Ingress> {
        let Run { scenario, deployment, clock, .. } = self.run;
        let mut all = deployment.await_ready(scenario.engine.partitions, || self.sleep(TICK))?;
        self.addresses = all.iter().filter_map(Ingress::api).collect();
        self.next_scrape = self.addresses.first().map(|_| clock.now() + SCRAPE_INTERVAL);
        Ok(all.swap_remove(0))
    }

    pub fn mark(&mut self, at: Duration) -> Result<Mark> {
        let Run { scenario, deployment, tallies, .. } = self.run;
        tallies.iter().for_each(|(_, tally)| tally.advance(micros(at)));
        let usages = self.gauges.iter_mut().map(|gauge| Ok((gauge.name, gauge.read()?)));
        let stored_bytes = || deployment.stored_bytes();
        Ok(Mark {
            at,
            processes: usages.collect::<Result<_>>()?,
            stolen: machine::stolen_time()?,
            backlog: tallies.total(Tally::backlog),
            acknowledged: tallies.total(|tally| tally.acknowledged.get()),
            metrics: self.scrape(at),
            stored_bytes: scenario.judges_stored_bytes().then(stored_bytes).transpose()?,
        })
    }
}
