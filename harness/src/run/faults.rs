//! Inflicts a scenario's faults on the target, and records when.

use std::time::Duration;

use anyhow::Result;

use crate::clock::Clock;
use crate::scenario::{Fault, FaultKind};
use crate::target::Process;

#[derive(Debug, Clone, Copy)]
pub struct Inflicted {
    pub kind: FaultKind,
    pub at: Duration,
    pub duration: Duration,
}

/// One at a time: a fault that falls due during another follows it.
#[derive(Default)]
pub struct Faults {
    /// Latest first.
    planned: Vec<Inflicted>,
    current: Option<Inflicted>,
    pub past: Vec<Inflicted>,
}

impl Faults {
    pub fn plan(&mut self, fault: &Fault, phase_start: Duration) {
        let Fault { kind, after, duration, .. } = *fault;
        self.planned.push(Inflicted { kind, at: phase_start + after, duration });
        self.planned.sort_by_key(|planned| std::cmp::Reverse(planned.at));
    }

    pub fn is_target_stopped(&self) -> bool {
        self.current.is_some()
    }

    /// Those that have not begun never will.
    pub fn call_off(&mut self) {
        self.planned.clear();
    }

    pub fn next_change(&self) -> Option<Duration> {
        let end = self.current.map(|fault| fault.at + fault.duration);
        end.or(self.planned.last().map(|fault| fault.at))
    }

    pub fn advance(&mut self, clock: Clock, target: &mut Process) -> Result<()> {
        if self.next_change().is_none_or(|change| change > clock.now()) {
            return Ok(());
        }
        if let Some(fault) = self.current.take() {
            self.past.push(Inflicted { duration: clock.now() - fault.at, ..fault });
            return target.resume();
        }
        target.pause()?;
        self.current = self.planned.pop().map(|fault| Inflicted { at: clock.now(), ..fault });
        Ok(())
    }
}
