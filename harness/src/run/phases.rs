//! Leads load and sink through the phases.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use humantime::format_duration;

use super::monitor::Monitor;
use super::progress::Progress;
use super::store_progress::StoreProgress;
use super::{Run, RunMode, pending};
use crate::lane::{Lane, PerLane};
use crate::load::{Load, SendLog};
use crate::money::{self, background};
use crate::probe::{self, Probe};
use crate::recording::{Mark, Timeline};
use crate::scenario::{Ending, Event, Phase, faults_in, limits};
use crate::wait::TICK;
use crate::worker::Worker;

/// Lanes hear of a boundary this far ahead, so that none sends past it or starts late.
const NOTICE: Duration = Duration::from_millis(10);
const STORE_POLL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
#[error("stopped, as it was still at work after {0:.1?}")]
pub struct TooSlow(Duration);

struct Phases<'a> {
    run: Run<'a>,
    monitor: Monitor<'a>,
    load: Load,
    probes: Vec<Worker<Vec<Probe>>>,
    money: Option<Worker<money::Findings>>,
    progress: Option<Progress>,
    timeline: Timeline,
}

/// At the end the sink listens on, until it has heard nothing for a while.
pub fn play(monitor: Monitor, load: Load) -> Result<(Timeline, PerLane<SendLog>)> {
    let run @ Run { scenario, interrupt, clock, mode, .. } = monitor.run;
    let progress = (mode == RunMode::Full).then(|| Progress::new(run.tallies.clone()));
    let nodes = monitor.addresses.clone();
    let start_money = |terms| background::start(terms, scenario, nodes, clock, interrupt.clone());
    let (money, (probes, timeline)) =
        (scenario.money.map(start_money).transpose()?, Default::default());
    Phases { run, monitor, load, probes, money, progress, timeline }.play()
}

impl Phases<'_> {
    fn play(mut self) -> Result<(Timeline, PerLane<SendLog>)> {
        let (Run { scenario, tallies, clock, mode, .. }, mut next) = (self.run, self.soon());
        for (index, phase) in scenario.phases.iter().enumerate() {
            let bursts = PerLane::from_fn(|lane| tallies[lane].bursts.get());
            if phase.preload {
                // Before the load, which does not wait for this thread to wake.
                self.monitor.sink.behave(None);
            }
            self.load.change(Some(index), next);
            if phase.trace_rate.is_some() {
                let api = self.monitor.api()?.0;
                self.probes.push(probe::start(scenario, index, next, api, clock)?);
            }
            self.sleep_until(next)?;
            self.monitor.sink.behave((!phase.preload).then(|| scenario.sink_in(phase)));
            self.timeline.boundaries.push(self.monitor.mark(next)?);
            self.run.faults.lock().plan(faults_in(scenario, index), next);
            next = self.await_ending(index, next, bursts)?;
            if self.timeline.has_stalled {
                break;
            }
        }
        self.load.change(None, next);
        self.sleep_until(next)?;
        self.timeline.boundaries.push(self.monitor.mark(next)?);
        self.timeline.settled = self.settle()?;
        let grace = Duration::from_millis(if mode == RunMode::Full { 1000 } else { 100 });
        self.await_silence(&Lane::ALL, grace, || false)?;
        let money = self.money.as_mut().map(Worker::finish).transpose();
        let money = money.context("auditing the red envelopes")?;
        let held = pending::count(&mut self.monitor)
            .context("counting the messages that the engine still holds")?;
        let (faults, turns) = (self.run.faults.lock().begun.clone(), self.monitor.turns);
        Ok((Timeline { faults, turns, held, money, ..self.timeline }, self.load.send_logs))
    }

    /// Returns, a little ahead of it, the time at which the phase ends.
    fn await_ending(
        &mut self,
        index: usize,
        start: Duration,
        earlier_bursts: PerLane<u64>,
    ) -> Result<Duration> {
        let Run { scenario, tallies, clock, .. } = self.run;
        let phase = &scenario.phases[index];
        let ending = phase.ending()?;
        self.advance_tallies();
        self.progress.iter_mut().for_each(|progress| progress.begin(&phase.name, ending));
        match ending {
            Ending::After(duration) => return self.approach(start + duration),
            Ending::Until(Event::Due) => {
                let (earlier, after) = scenario.due_before(index).context("nothing is due")?;
                let due = self.timeline.boundaries[earlier].at + after;
                return self.approach(clock.next_whole_millisecond(due));
            }
            Ending::Until(Event::Stored) => self.await_store(phase)?,
            Ending::Until(Event::Healed) => {
                while !self.run.faults.lock().are_over() {
                    self.tick(TICK)?;
                }
            }
            Ending::Acknowledged { lane, .. } => {
                while tallies[lane].bursts.get() == earlier_bursts[lane] {
                    let is_in_time = !phase.preload || clock.now() < start + limits::PRELOAD;
                    ensure!(is_in_time, "a preload may last {}", format_duration(limits::PRELOAD));
                    self.check_time()?;
                    self.tick(TICK)?;
                }
            }
            Ending::Drained(lane) => self.drain(&[lane])?,
            Ending::Called(call) => {
                while tallies.bulk.bursts.get() == earlier_bursts.bulk {
                    self.check_time()?;
                    self.tick(TICK)?;
                }
                if call.starts_campaign() {
                    self.progress
                        .iter_mut()
                        .for_each(|it| it.begin(&phase.name, Ending::Drained(Lane::Bulk)));
                    self.drain(&[Lane::Bulk])?;
                }
            }
        }
        Ok(self.soon())
    }

    fn approach(&mut self, end: Duration) -> Result<Duration> {
        self.sleep_until(end.saturating_sub(2 * NOTICE))?;
        Ok(self.soon().max(end))
    }

    fn await_store(&mut self, phase: &Phase) -> Result<()> {
        let Run { scenario, tallies, clock, .. } = self.run;
        let acknowledged = || PerLane::from_fn(|lane| tallies[lane].acknowledged.get());
        let mut storing =
            StoreProgress::new(phase, acknowledged(), clock.now(), scenario.stall_timeout);
        while !storing.is_over(
            acknowledged(),
            self.monitor.scrape(clock.now()).done,
            clock.now(),
        )? {
            self.sleep_until(clock.now() + STORE_POLL)?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<Mark> {
        let Run { faults, clock, .. } = self.run;
        faults.lock().planned.clear();
        while !self.load.has_ended() || !self.probes.is_empty() || faults.lock().is_under_way {
            self.check_time()?;
            self.tick(TICK)?;
        }
        if !self.timeline.has_stalled {
            self.drain(&Lane::ALL)?;
        }
        self.monitor.mark(clock.now())
    }

    fn drain(&mut self, lanes: &[Lane]) -> Result<()> {
        let Run { scenario, tallies, .. } = self.run;
        let is_empty = || lanes.iter().all(|&lane| tallies[lane].awaited.backlog() == 0);
        self.timeline.has_stalled = self.await_silence(lanes, scenario.stall_timeout, is_empty)?;
        Ok(())
    }

    /// True once `lanes` have delivered nothing for `silence`; false if `is_done` comes first.
    fn await_silence(
        &mut self,
        lanes: &[Lane],
        silence: Duration,
        is_done: impl Fn() -> bool,
    ) -> Result<bool> {
        let (mut seen, mut since) = (0, self.run.clock.now());
        self.advance_tallies();
        while !is_done() {
            let delivered =
                lanes.iter().map(|&lane| self.run.tallies[lane].awaited.delivered.get()).sum();
            if delivered != seen {
                // Not during a silence: a target that has lost messages must reach its audit.
                self.check_time()?;
                (seen, since) = (delivered, self.run.clock.now());
            } else if self.run.clock.now() - since > silence {
                return Ok(true);
            }
            self.tick(TICK)?;
            self.advance_tallies();
        }
        Ok(false)
    }

    fn check_time(&self) -> Result<(), TooSlow> {
        let RunMode::Bounded(limit) = self.run.mode else { return Ok(()) };
        let is_late = self.run.clock.now() > limit && !self.timeline.has_stalled;
        if is_late { Err(TooSlow(limit)) } else { Ok(()) }
    }

    /// Not on every tick: a boundary's mark counts what was due before its own time.
    fn advance_tallies(&self) {
        self.run.tallies.iter().for_each(|(_, tally)| tally.advance(self.run.clock.now_us()));
    }

    fn soon(&self) -> Duration {
        self.run.clock.now() + NOTICE
    }

    fn sleep_until(&mut self, deadline: Duration) -> Result<()> {
        while self.run.clock.now() < deadline {
            self.tick(self.run.clock.until(deadline).min(TICK))?;
        }
        Ok(())
    }

    fn tick(&mut self, time: Duration) -> Result<()> {
        self.monitor.sleep(time)?;
        self.progress.iter().for_each(Progress::update);
        for mut worker in self.probes.extract_if(.., |worker| worker.has_ended()) {
            self.timeline.probes.extend(worker.finish().context("asking for traces")?);
        }
        self.money.iter_mut().try_for_each(Worker::poll).context("sending red envelopes")?;
        self.load.poll()
    }
}
