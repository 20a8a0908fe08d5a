//! Leads load and sink through the phases.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;

use super::progress::Progress;
use super::timeline::{Mark, Timeline};
use super::watch::{TICK, Watch};
use crate::lane::{Lane, PerLane};
use crate::load::{Ledger, Load};
use crate::scenario::{Ending, Scenario};
use crate::tally::Tallies;
use crate::{engine, machine};

/// Lanes hear of a boundary this far ahead, so that none sends past it or starts late.
const NOTICE: Duration = Duration::from_millis(10);
/// How long the sink listens on for messages that should never come.
const GRACE: Duration = Duration::from_secs(1);

pub struct Conductor<'a> {
    scenario: &'a Scenario,
    watch: Watch<'a>,
    address: SocketAddr,
    load: Load,
    tallies: Tallies,
    progress: Progress,
    has_stalled: bool,
}

impl<'a> Conductor<'a> {
    pub fn new(
        scenario: &'a Scenario,
        watch: Watch<'a>,
        address: SocketAddr,
        load: Load,
        tallies: Tallies,
    ) -> Self {
        let progress = Progress::new(tallies.clone());
        Self { scenario, watch, address, load, tallies, progress, has_stalled: false }
    }

    pub fn perform(mut self) -> Result<(Timeline, PerLane<Ledger>)> {
        let mut boundaries = Vec::new();
        let mut next = self.soon();
        for (index, phase) in self.scenario.phases.iter().enumerate() {
            let bursts = PerLane::from_fn(|lane| self.tallies[lane].bursts.get());
            self.load.begin_phase(index, next);
            self.sleep_until(next)?;
            self.watch.sink.set_capacity(self.scenario.sink_capacity(phase));
            boundaries.push(self.mark(next)?);
            let ending = phase.ending()?;
            self.progress.begin(&phase.name, ending);
            next = self.await_ending(ending, next, bursts)?;
            if self.has_stalled {
                break;
            }
        }
        self.load.end(next);
        self.sleep_until(next)?;
        boundaries.push(self.mark(next)?);
        let settled = self.settle()?;
        let (peak_rss_bytes, has_stalled) = (self.watch.memory.peak_bytes, self.has_stalled);
        let timeline = Timeline { boundaries, settled, peak_rss_bytes, has_stalled };
        Ok((timeline, self.load.into_ledgers()))
    }

    /// Returns, a little ahead of it, the time at which the phase ends.
    fn await_ending(
        &mut self,
        ending: Ending,
        start: Duration,
        earlier_bursts: PerLane<u64>,
    ) -> Result<Duration> {
        match ending {
            Ending::After(duration) => {
                self.sleep_until(start + duration - 2 * NOTICE)?;
                return Ok(self.soon().max(start + duration));
            }
            Ending::Acknowledged(burst) => {
                while self.tallies[burst.lane].bursts.get() == earlier_bursts[burst.lane] {
                    self.tick(TICK)?;
                }
            }
            Ending::Drained(lane) => self.drain(&[lane])?,
        }
        Ok(self.soon())
    }

    fn settle(&mut self) -> Result<Mark> {
        while !self.load.has_ended() {
            self.tick(TICK)?;
        }
        if !self.has_stalled {
            self.drain(&Lane::ALL)?;
        }
        let settled = self.mark(self.watch.clock.now())?;
        self.await_silence(&Lane::ALL, GRACE, |_| false)?;
        Ok(settled)
    }

    fn drain(&mut self, lanes: &[Lane]) -> Result<()> {
        let is_empty = |tallies: &Tallies| lanes.iter().all(|&lane| tallies[lane].backlog() == 0);
        self.has_stalled = self.await_silence(lanes, self.scenario.stall_timeout, is_empty)?;
        Ok(())
    }

    /// True once `lanes` have delivered nothing for `silence`; false if `is_done` comes first.
    fn await_silence(
        &mut self,
        lanes: &[Lane],
        silence: Duration,
        is_done: impl Fn(&Tallies) -> bool,
    ) -> Result<bool> {
        let (mut seen, mut since) = (0, self.watch.clock.now());
        while !is_done(&self.tallies) {
            let delivered = lanes.iter().map(|&lane| self.tallies[lane].delivered.get()).sum();
            if delivered != seen {
                (seen, since) = (delivered, self.watch.clock.now());
            } else if self.watch.clock.now() - since > silence {
                return Ok(true);
            }
            self.tick(TICK)?;
        }
        Ok(false)
    }

    fn mark(&mut self, at: Duration) -> Result<Mark> {
        Ok(Mark {
            at,
            engine_cpu: machine::cpu_time(self.watch.engine.id())?,
            harness_cpu: machine::cpu_time(std::process::id())?,
            stolen: machine::stolen_time()?,
            peak_rss_bytes: self.watch.take_peak_bytes(),
            backlog: self.tallies.iter().map(|(_, tally)| tally.backlog()).sum(),
            critical_dispatch: engine::dispatch_timing(self.address, Lane::Critical),
        })
    }

    fn soon(&self) -> Duration {
        self.watch.clock.now() + NOTICE
    }

    fn sleep_until(&mut self, deadline: Duration) -> Result<()> {
        while self.watch.clock.now() < deadline {
            self.tick(self.watch.clock.until(deadline).min(TICK))?;
        }
        Ok(())
    }

    fn tick(&mut self, time: Duration) -> Result<()> {
        self.watch.sleep(time)?;
        self.progress.update();
        self.load.poll()
    }
}
