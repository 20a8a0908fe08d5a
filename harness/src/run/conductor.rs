//! Leads load and sink through the phases.

use std::time::Duration;

use anyhow::{Result, ensure};
use humantime::format_duration;

use super::progress::Progress;
use super::timeline::{Mark, Timeline};
use super::watch::{TICK, Watch};
use crate::lane::{Lane, PerLane};
use crate::load::{Ledger, Load};
use crate::scenario::{Ending, Phase, Scenario, limits};
use crate::tally::Tallies;

/// Lanes hear of a boundary this far ahead, so that none sends past it or starts late.
const NOTICE: Duration = Duration::from_millis(10);

pub struct Conductor<'a> {
    scenario: &'a Scenario,
    watch: Watch<'a>,
    load: Load,
    tallies: Tallies,
    progress: Option<Progress>,
    has_stalled: bool,
}

impl<'a> Conductor<'a> {
    pub fn new(
        scenario: &'a Scenario,
        watch: Watch<'a>,
        load: Load,
        tallies: Tallies,
        progress: Option<Progress>,
    ) -> Self {
        Self { scenario, watch, load, tallies, progress, has_stalled: false }
    }

    /// At the end the sink listens on, until `grace` has passed in silence.
    pub fn perform(mut self, grace: Duration) -> Result<(Timeline, PerLane<Ledger>)> {
        let mut boundaries = Vec::new();
        let mut next = self.soon();
        for (index, phase) in self.scenario.phases.iter().enumerate() {
            let bursts = PerLane::from_fn(|lane| self.tallies[lane].bursts.get());
            if phase.preload {
                // Before the load, which does not wait for this thread to wake.
                self.watch.sink.behave(None);
            }
            self.load.begin_phase(index, next);
            self.sleep_until(next)?;
            self.watch.sink.behave((!phase.preload).then(|| self.scenario.sink_in(phase)));
            boundaries.push(self.watch.mark(next, &self.tallies)?);
            let faults = self.scenario.faults.iter().filter(|fault| fault.phase == phase.name);
            faults.for_each(|fault| self.watch.faults.plan(fault, next));
            next = self.await_ending(phase, next, bursts)?;
            if self.has_stalled {
                break;
            }
        }
        self.load.end(next);
        self.sleep_until(next)?;
        boundaries.push(self.watch.mark(next, &self.tallies)?);
        let settled = self.settle()?;
        self.await_silence(&Lane::ALL, grace, |_| false)?;
        let (faults, has_stalled) = (self.watch.faults.past, self.has_stalled);
        Ok((Timeline { boundaries, settled, faults, has_stalled }, self.load.into_ledgers()))
    }

    /// Returns, a little ahead of it, the time at which the phase ends.
    fn await_ending(
        &mut self,
        phase: &Phase,
        start: Duration,
        earlier_bursts: PerLane<u64>,
    ) -> Result<Duration> {
        let ending = phase.ending()?;
        self.progress.iter_mut().for_each(|progress| progress.begin(&phase.name, ending));
        match ending {
            Ending::After(duration) => {
                self.sleep_until(start + duration - 2 * NOTICE)?;
                return Ok(self.soon().max(start + duration));
            }
            Ending::Acknowledged(burst) => {
                while self.tallies[burst.lane].bursts.get() == earlier_bursts[burst.lane] {
                    let is_in_time =
                        !phase.preload || self.watch.clock.now() < start + limits::PRELOAD;
                    ensure!(is_in_time, "a preload may last {}", format_duration(limits::PRELOAD));
                    self.tick(TICK)?;
                }
            }
            Ending::Drained(lane) => self.drain(&[lane])?,
        }
        Ok(self.soon())
    }

    fn settle(&mut self) -> Result<Mark> {
        self.watch.faults.call_off();
        while !self.load.has_ended() || self.watch.faults.is_target_stopped() {
            self.tick(TICK)?;
        }
        if !self.has_stalled {
            self.drain(&Lane::ALL)?;
        }
        self.watch.mark(self.watch.clock.now(), &self.tallies)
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
        self.progress.iter().for_each(Progress::update);
        self.load.poll()
    }
}
