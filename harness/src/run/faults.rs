//! Does each fault to the deployment and undoes it, on a thread of its own, so that the phases keep their times.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use humantime::format_duration;
use rustix::process::Signal;

use super::Run;
use crate::deployment::Condition;
use crate::process::Process;
use crate::recording::InjectedFault;
use crate::scenario::{Fault, FaultKind, Part, limits};
use crate::wait::{self, READY_TIMEOUT, TICK};

const READY_POLL: Duration = Duration::from_millis(100);

/// What the phases and the injector share. A fault that falls due during another follows it.
#[derive(Default)]
pub struct Faults {
    /// Earliest first. Those of one instant keep the order of the file.
    pub planned: VecDeque<(Duration, Fault)>,
    pub is_under_way: bool,
    pub begun: Vec<InjectedFault>,
    /// Why one could not be done or undone.
    pub failure: Option<anyhow::Error>,
}

impl Faults {
    pub fn plan(&mut self, faults: Vec<Fault>, phase_start: Duration) {
        self.planned.extend(faults.into_iter().map(|fault| (phase_start + fault.after, fault)));
        self.planned.make_contiguous().sort_by_key(|&(at, _)| at);
    }

    pub fn are_over(&self) -> bool {
        self.planned.is_empty() && !self.is_under_way
    }

    fn take_due(&mut self, now: Duration) -> Option<Fault> {
        let (_, fault) = self.planned.pop_front_if(|(at, _)| *at <= now)?;
        self.is_under_way = true;
        Some(fault)
    }

    fn end(&mut self, now: Duration) {
        self.is_under_way = false;
        self.begun.last_mut().into_iter().for_each(|fault| fault.duration = now - fault.at);
    }
}

/// Until `playing` closes. A fault that this breaks off is ended by dropping the deployment.
pub fn inject(run: Run, playing: Receiver<()>) {
    let Err(error) = Injector { run, playing }.inflict_all();
    run.faults.lock().failure = Some(error);
}

struct Injector<'a> {
    run: Run<'a>,
    playing: Receiver<()>,
}

impl Injector<'_> {
    fn inflict_all(&self) -> Result<Infallible> {
        let Run { faults, clock, .. } = self.run;
        loop {
            let until_next = faults.lock().planned.front().map_or(TICK, |it| clock.until(it.0));
            self.sleep(until_next.min(TICK))?;
            let Some(fault) = faults.lock().take_due(clock.now()) else { continue };
            self.inflict(&fault)?;
            faults.lock().end(clock.now());
            self.await_recovery()?;
        }
    }

    /// Until critical traffic is no further behind than a message that is not held up. The next
    /// fault would otherwise prolong this one's time to recover.
    fn await_recovery(&self) -> Result<()> {
        let Run { scenario, tallies, clock, .. } = self.run;
        let (critical, deadline) =
            (&tallies.critical.awaited, clock.now() + scenario.stall_timeout);
        loop {
            let due = critical.due.get();
            self.sleep(limits::HELD_UP)?;
            if critical.delivered.get() >= due || clock.now() > deadline {
                return Ok(());
            }
        }
    }

    fn inflict(&self, fault: &Fault) -> Result<()> {
        let Run { deployment, faults, clock, .. } = self.run;
        let begin = |number, held| {
            let (kind, on, at, duration) = (fault.kind, fault.on, clock.now(), Duration::ZERO);
            faults.lock().begun.push(InjectedFault { kind, on, number, at, duration, held });
        };
        let Some(index) = fault.node_index() else {
            let (servers, namespace) =
                deployment.own_servers().context("the run has no servers of its own")?;
            let leader =
                self.wait_for("a leader", || Ok(servers.leader(fault.on, namespace).ok()))?;
            begin(leader.number, None);
            let is_ready = || leader.poll().map(|()| servers.probe(leader).is_ok());
            return self.signal(&leader.process, is_ready, fault);
        };
        let node = &deployment.nodes[index];
        let metrics = (fault.kind == FaultKind::Kill).then(|| node.metrics()).flatten();
        begin(index as u32 + 1, metrics.and_then(|held| held.fatigue_users.zip(held.dedup_ids)));
        if !fault.kind.is_of_connections() {
            return self.signal(&node.process, || Ok(node.is_ready()), fault);
        }
        let delay = fault.delay.filter(|_| fault.kind == FaultKind::Delay);
        let condition = delay.map_or(Condition::Cut, |delay| Condition::Open { delay });
        deployment.network.set(index, fault.on, condition);
        let slept = self.sleep(fault.duration.unwrap_or_default());
        deployment.network.set(index, fault.on, Condition::CLEAR);
        slept
    }

    fn signal(
        &self,
        process: &Process,
        is_ready: impl Fn() -> Result<bool>,
        fault: &Fault,
    ) -> Result<()> {
        let duration = fault.duration.unwrap_or_default();
        if fault.kind == FaultKind::Stop {
            process.signal(Signal::STOP)?;
            return self.sleep(duration).and(process.signal(Signal::CONT));
        }
        let signal = if fault.kind == FaultKind::Kill { Signal::KILL } else { Signal::TERM };
        process.expect_end().map_err(|error| process.explain(error))?;
        process.signal(signal)?;
        let status = self.wait_for("its end", || process.status())?;
        if (fault.on, fault.kind) == (Part::Node, FaultKind::Restart) && !status.success() {
            return Err(process.explain(anyhow!("it did not stop cleanly ({status})")));
        }
        if fault.kind == FaultKind::Kill && fault.duration.is_none() {
            return Ok(());
        }
        self.sleep(duration)?;
        process.start_again()?;
        self.wait_for("it to be ready again", || Ok(is_ready()?.then_some(())))
    }

    fn wait_for<T>(&self, what: &str, look: impl Fn() -> Result<Option<T>>) -> Result<T> {
        let look = || self.sleep(Duration::ZERO).and_then(|()| look());
        let waited = || format!("a fault waited {} for {what}", format_duration(READY_TIMEOUT));
        wait::until(READY_TIMEOUT, READY_POLL, look)?.with_context(waited)
    }

    fn sleep(&self, time: Duration) -> Result<()> {
        let is_on = self.playing.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        ensure!(is_on, "the run is over");
        Ok(())
    }
}
