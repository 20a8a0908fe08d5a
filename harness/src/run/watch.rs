//! Waiting, while keeping an eye on all that can end a run.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use humantime::format_duration;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::faults::Faults;
use super::gauge::{Gauge, HARNESS, TARGET};
use super::timeline::Mark;
use crate::clock::Clock;
use crate::load::Entrance;
use crate::machine;
use crate::scenario::limits;
use crate::sink::Sink;
use crate::tally::{Tallies, Tally};
use crate::target::{Front, Metrics, Process};

pub const TICK: Duration = Duration::from_millis(20);
const READY_TIMEOUT: Duration = Duration::from_secs(90);

/// Turns Ctrl-C and its kin into an error, so that the run cleans up on its way out.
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
    target: &'a mut Process,
    /// Where an engine serves its metrics.
    api: Option<SocketAddr>,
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
        Self { clock, sink, faults: Faults::default(), target, api: None, gauges, interrupt }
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
        Ok(())
    }

    pub fn until_ready(&mut self, front: &Front) -> Result<Entrance> {
        while self.clock.now() < READY_TIMEOUT {
            self.sleep(TICK)?;
            if let Some(entrance) = front.entrance(self.target)? {
                if let Entrance::Http(address) = entrance {
                    self.api = Some(address);
                }
                return Ok(entrance);
            }
        }
        bail!("the target was not ready after {}", format_duration(READY_TIMEOUT))
    }

    pub fn mark(&mut self, at: Duration, tallies: &Tallies) -> Result<Mark> {
        let total = |count: fn(&Tally) -> u64| tallies.iter().map(|(_, tally)| count(tally)).sum();
        let usages = self.gauges.iter_mut().map(|gauge| Ok((gauge.name, gauge.read()?)));
        let api = self.api.filter(|_| !self.faults.is_target_stopped());
        Ok(Mark {
            at,
            processes: usages.collect::<Result<_>>()?,
            stolen: machine::stolen_time()?,
            backlog: total(Tally::backlog),
            acknowledged: total(|tally| tally.acknowledged.get()),
            metrics: api.map(Metrics::scrape).unwrap_or_default(),
        })
    }
}
