//! Waiting, while keeping an eye on all that can end a run.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use humantime::format_duration;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::faults::{Faults, Inflicted};
use super::gauge::{Gauge, HARNESS, TARGET};
use super::scraper::Scraper;
use super::storage::Storage;
use super::timeline::Mark;
use crate::clock::{Clock, micros};
use crate::load::Entrance;
use crate::machine;
use crate::rig::{Node, Rig};
use crate::roster::Roster;
use crate::scenario::{FaultKind, Part, limits};
use crate::sink::Sink;
use crate::stack::Cluster;
use crate::tally::{Tallies, Tally};
use crate::target::{Api, Metrics};

pub const TICK: Duration = Duration::from_millis(20);
pub const READY_TIMEOUT: Duration = Duration::from_secs(90);

/// Turns Ctrl-C and its kin into an error, so that the run cleans up on its way out.
#[derive(Clone)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn install() -> Result<Self> {
        let flag = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, flag.clone())?;
        }
        Ok(Self(flag))
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.0.load(Relaxed), "interrupted");
        Ok(())
    }
}

pub struct Watch<'a> {
    pub clock: Clock,
    pub sink: &'a mut Sink,
    pub faults: &'a Faults,
    /// Only Corelane has one.
    pub scraper: Option<Scraper>,
    pub interrupt: &'a Interrupt,
    pub storage: Option<Storage<'a>>,
    rig: &'a Rig,
    /// Of each node, if the target is Corelane.
    pub addresses: Vec<SocketAddr>,
    /// The target's first.
    gauges: Vec<Gauge>,
}

impl<'a> Watch<'a> {
    /// `servers` are those that the rig does not hold.
    pub fn new(
        clock: Clock,
        interrupt: &'a Interrupt,
        rig: &'a Rig,
        faults: &'a Faults,
        sink: &'a mut Sink,
        servers: &[(&'static str, u32)],
    ) -> Self {
        let own = [(TARGET, rig.roster.clone()), (HARNESS, Roster::of(std::process::id()))];
        let shared = servers.iter().map(|&(name, pid)| (name, Roster::of(pid)));
        let all =
            own.into_iter().chain(shared).chain(rig.servers.iter().flat_map(Cluster::rosters));
        let gauges = all.map(|(name, roster)| Gauge::new(name, roster)).collect();
        Self {
            clock,
            sink,
            faults,
            scraper: None,
            storage: None,
            interrupt,
            rig,
            addresses: Vec::new(),
            gauges,
        }
    }

    pub fn sleep(&mut self, time: Duration) -> Result<()> {
        std::thread::sleep(time);
        self.interrupt.check()?;
        self.faults.poll()?;
        self.rig.poll()?;
        self.sink.poll()?;
        let limit = limits::RUN;
        ensure!(self.clock.now() < limit, "a run may last {}", format_duration(limit));
        // The others are sampled only between phases, to keep this cheap.
        self.gauges[0].sample();
        if self.scraper.as_ref().is_some_and(|scraper| scraper.is_due(self.clock.now())) {
            self.scrape(self.clock.now());
        }
        Ok(())
    }

    pub fn target_id(&self) -> u32 {
        self.rig.nodes[0].id()
    }

    pub fn api(&self) -> Result<Api> {
        self.living().first().copied().context("the target has no API")
    }

    fn living(&self) -> Vec<Api> {
        let nodes = self.rig.nodes.iter().zip(&self.addresses);
        nodes.filter(|(node, _)| !node.is_down()).map(|(_, &address)| Api(address)).collect()
    }

    /// Empty if the target has no metrics, or cannot give them now.
    pub fn scrape(&mut self, now: Duration) -> Metrics {
        let nodes = self.living();
        let scraper = self.scraper.as_mut().filter(|_| !self.faults.is_under_way());
        let mut metrics = scraper.map(|scraper| scraper.scrape(&nodes, now)).unwrap_or_default();
        // A new process counts from 0.
        let ends = |fault: &Inflicted| fault.on == Part::Node && fault.kind != FaultKind::Stop;
        if self.faults.begun().iter().any(ends) {
            (metrics.critical_dispatch, metrics.turn_cpu) = (None, None);
        }
        metrics
    }

    /// Until every node is ready, and has its share of the `partitions`. Returns the first one's entrance.
    pub fn until_ready(&mut self, partitions: u32) -> Result<Entrance> {
        let deadline = self.clock.now() + READY_TIMEOUT;
        while self.clock.now() < deadline {
            self.sleep(TICK)?;
            let entrances: Option<Vec<_>> =
                self.rig.nodes.iter().map(Node::entrance).collect::<Result<_>>()?;
            if let Some(mut entrances) = entrances.filter(|_| self.rig.is_balanced(partitions)) {
                self.addresses.extend(entrances.iter().filter_map(|entrance| match entrance {
                    Entrance::Http(address) => Some(address),
                    _ => None,
                }));
                self.scraper = self.addresses.first().map(|_| Scraper::new(self.clock.now()));
                return Ok(entrances.swap_remove(0));
            }
        }
        bail!("the target was not ready after {}", format_duration(READY_TIMEOUT))
    }

    pub fn mark(&mut self, at: Duration, tallies: &Tallies) -> Result<Mark> {
        tallies.iter().for_each(|(_, tally)| tally.advance(micros(at)));
        let total = |count: fn(&Tally) -> u64| tallies.iter().map(|(_, tally)| count(tally)).sum();
        let usages = self.gauges.iter_mut().map(|gauge| Ok((gauge.name, gauge.read()?)));
        Ok(Mark {
            at,
            processes: usages.collect::<Result<_>>()?,
            stolen: machine::stolen_time()?,
            backlog: total(Tally::backlog),
            acknowledged: total(|tally| tally.acknowledged.get()),
            metrics: self.scrape(at),
            stored_bytes: self.storage.map(Storage::bytes).transpose()?,
        })
    }
}
