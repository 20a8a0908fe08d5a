//! The faults that are yet to come and those that have been, between the conductor and the injector.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;

use crate::roster::lock;
use crate::scenario::{Fault, FaultKind, Part};

#[derive(Debug, Clone, Copy)]
pub struct Inflicted {
    pub kind: FaultKind,
    pub on: Part,
    /// From 1: the node, or for a server's process the member.
    pub number: u32,
    pub at: Duration,
    /// Until it was undone, and a process that it ended was ready again.
    pub duration: Duration,
    /// The users under a cap and the ids that a killed node had, by its own metrics.
    pub held: Option<(f64, f64)>,
}

impl fmt::Display for Inflicted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, on, number) = (self.kind.name(), self.on.name(), self.number);
        match self.on {
            Part::Peers => write!(out, "{kind} peers to node {number}"),
            _ if self.kind.is_of_connections() => write!(out, "{kind} node {number} to {on}"),
            _ => write!(out, "{kind} {on} {number}"),
        }
    }
}

/// One at a time: a fault that falls due during another follows it.
#[derive(Default)]
pub struct Faults(Mutex<Agenda>);

#[derive(Default)]
struct Agenda {
    /// Latest first.
    planned: Vec<(Duration, Fault)>,
    is_under_way: bool,
    begun: Vec<Inflicted>,
    failure: Option<anyhow::Error>,
    is_closed: bool,
}

/// Ends the injector when it is dropped.
pub struct Closer<'a>(pub &'a Faults);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).is_closed = true;
    }
}

impl Faults {
    pub fn plan(&self, faults: Vec<Fault>, phase_start: Duration) {
        let planned = &mut lock(&self.0).planned;
        // Those of one instant keep the order of the file.
        planned.reverse();
        planned.extend(faults.into_iter().map(|fault| (phase_start + fault.after, fault)));
        planned.sort_by_key(|&(at, _)| at);
        planned.reverse();
    }

    /// Those that have not begun never will.
    pub fn call_off(&self) {
        lock(&self.0).planned.clear();
    }

    pub fn is_under_way(&self) -> bool {
        lock(&self.0).is_under_way
    }

    pub fn are_over(&self) -> bool {
        let agenda = lock(&self.0);
        agenda.planned.is_empty() && !agenda.is_under_way
    }

    pub fn begun(&self) -> Vec<Inflicted> {
        lock(&self.0).begun.clone()
    }

    /// Fails if a fault could not be done or undone.
    pub fn poll(&self) -> Result<()> {
        lock(&self.0).failure.take().map_or(Ok(()), Err)
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.0).is_closed
    }

    pub(super) fn next_due(&self) -> Option<Duration> {
        lock(&self.0).planned.last().map(|&(at, _)| at)
    }

    pub(super) fn take_due(&self, now: Duration) -> Option<Fault> {
        let mut agenda = lock(&self.0);
        let (_, fault) = agenda.planned.pop_if(|(at, _)| *at <= now)?;
        agenda.is_under_way = true;
        Some(fault)
    }

    pub(super) fn begin(&self, fault: Inflicted) {
        lock(&self.0).begun.push(fault);
    }

    pub(super) fn end(&self, now: Duration) {
        let mut agenda = lock(&self.0);
        agenda.is_under_way = false;
        agenda.begun.last_mut().into_iter().for_each(|fault| fault.duration = now - fault.at);
    }

    pub(super) fn fail(&self, error: anyhow::Error) {
        lock(&self.0).failure = Some(error);
    }
}
