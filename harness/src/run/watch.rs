//! Waiting, while keeping an eye on all that can end a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use humantime::format_duration;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::faults::Faults;
use super::gauge::{Gauge, HARNESS, TARGET};
use super::scraper::Scraper;
use super::timeline::Mark;
use crate::clock::{Clock, micros};
use crate::load::Entrance;
use crate::machine;
use crate::scenario::limits;
use crate::sink::Sink;
use crate::tally::{Tallies, Tally};
use crate::target::{Api, Front, Metrics, Process};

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
    pub faults: Faults,
    /// Only Corelane has one.
    pub scraper: Option<Scraper>,
    target: &'a mut Process,
    /// The target's first.
    gauges: Vec<Gauge>,
    interrupt: &'a Interrupt,
}

impl<'a> Watch<'a> {
    pub fn new(
        clock: Clock,
        interrupt: &'a Interrupt,
        target: &'a mut Process,
        sink: &'a mut Sink,
        servers: &[(&'static str, u32)],
    ) -> Self {
        let own = [(TARGET, target.id()), (HARNESS, std::process::id())];
        let gauges = own.iter().chain(servers).map(|&(name, pid)| Gauge::new(name, pid)).collect();
        Self { clock, sink, faults: Faults::default(), target, scraper: None, gauges, interrupt }
    }

    /// Returns early if a fault begins or ends.
    pub fn sleep(&mut self, time: Duration) -> Result<()> {
        let until_fault = self.faults.next_change().map(|change| self.clock.until(change));
        std::thread::sleep(until_fault.map_or(time, |until| until.min(time)));
        self.faults.advance(self.clock, self.target)?;
        self.interrupt.check()?;
        self.target.poll()?;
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
        self.target.id()
    }

    pub fn api(&self) -> Result<Api> {
        Ok(self.scraper.as_ref().context("the target has no API")?.api)
    }

    /// Empty if the target has no metrics, or cannot give them now.
    pub fn scrape(&mut self, now: Duration) -> Metrics {
        let scraper = self.scraper.as_mut().filter(|_| !self.faults.is_target_stopped());
        scraper.map(|scraper| scraper.scrape(now)).unwrap_or_default()
    }

    pub fn until_ready(&mut self, front: &Front) -> Result<Entrance> {
        while self.clock.now() < READY_TIMEOUT {
            self.sleep(TICK)?;
            if let Some(entrance) = front.entrance(self.target)? {
                if let Entrance::Http(address) = entrance {
                    self.scraper = Some(Scraper::new(Api(address), self.clock.now()));
                }
                return Ok(entrance);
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
        })
    }
}
