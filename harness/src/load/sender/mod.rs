//! Plays one lane's part in each phase.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::calls::Caller;
use super::outbox::{BATCH, Outbox};
use super::plan::Plan;
use super::replay::{Instants, read_ahead};
use super::stamp::Stamper;
use super::{Intake, SendLog};
use crate::clock::{Clock, Timer};
use crate::lane::Lane;
use crate::scenario::{Burst, Call, Scenario, Stream, Terms, Traffic};
use crate::tally::Tallies;

/// A burst that waits for intake for less than this share of its time was limited by the generator.
const GENERATOR_BOUND_BELOW: f64 = 0.1;
const ABANDONED: &str = "the run was abandoned";

/// At `at`, the phase before ends and `phase`, if any, begins.
#[derive(Debug, Clone, Copy)]
pub struct PhaseChange {
    pub phase: Option<usize>,
    pub at: Duration,
}

/// One paced stream, and when it sends next.
struct Pacer {
    plan: Plan,
    stamper: Stamper,
    per_second: u32,
    due: Duration,
}

pub struct Sender {
    lane: Lane,
    scenario: Arc<Scenario>,
    clock: Clock,
    timer: Timer,
    changes: mpsc::Receiver<PhaseChange>,
    outbox: Outbox,
    replayed: Option<Instants>,
}

impl Sender {
    pub fn new(
        lane: Lane,
        scenario: Arc<Scenario>,
        intake: Box<dyn Intake>,
        clock: Clock,
        tallies: Tallies,
        changes: mpsc::Receiver<PhaseChange>,
    ) -> Result<Self> {
        let outbox = Outbox::new(lane, &scenario, intake, clock, tallies);
        let replayed =
            scenario.replay().map(|replay| read_ahead(replay, &scenario, lane)).transpose()?;
        Ok(Self { lane, scenario, clock, timer: Timer::new(clock)?, changes, outbox, replayed })
    }

    /// Only a lane with calls needs a `caller`.
    pub async fn run(mut self, caller: Option<Caller>) -> Result<SendLog> {
        let mut change = self.next_change().await?;
        while let PhaseChange { phase: Some(phase), at } = change {
            change = match self.scenario.phases[phase].traffic(self.lane) {
                Traffic::Idle => self.next_change().await?,
                Traffic::Paced { .. } => self.pace(self.pacers(phase, at)?).await?,
                Traffic::Replayed { .. } => {
                    self.replay(at).await?;
                    self.next_change().await?
                }
                Traffic::Call(call) => {
                    self.call(caller.as_ref().context("the target has no API")?, call, phase, at)
                        .await?;
                    self.outbox.end_burst(phase, false);
                    self.next_change().await?
                }
                Traffic::Burst { messages } => {
                    let waiting = self.burst(phase, at, messages).await?;
                    self.outbox.end_burst(phase, waiting < GENERATOR_BOUND_BELOW);
                    self.next_change().await?
                }
            };
        }
        self.outbox.finish().await
    }

    fn stamper(&self, terms: Terms, phase_start: Duration) -> Stamper {
        Stamper::new(terms, &self.scenario, phase_start, self.clock)
    }

    fn pacers(&self, phase: usize, start: Duration) -> Result<Vec<Pacer>> {
        let pacer = |(index, stream): (usize, Stream)| {
            let mut plan = Plan::new(&self.scenario, self.lane, phase, index)?;
            let due = start + plan.next_gap(stream.rate);
            let stamper = self.stamper(stream.terms(), start);
            Ok(Pacer { plan, stamper, per_second: stream.rate, due })
        };
        self.scenario.phases[phase].paced(self.lane).enumerate().map(pacer).collect()
    }

    async fn next_change(&mut self) -> Result<PhaseChange> {
        self.outbox.drive_until(self.changes.recv()).await?.context(ABANDONED)
    }

    /// Sends every message that is due before the next change's time, however late that makes it.
    async fn pace(&mut self, mut pacers: Vec<Pacer>) -> Result<PhaseChange> {
        let mut next: Option<PhaseChange> = None;
        loop {
            let pacer = pacers.iter_mut().min_by_key(|pacer| pacer.due).context("no stream")?;
            let due = pacer.due;
            if let Some(change) = next.filter(|change| change.at <= due) {
                return Ok(change);
            }
            let change_or_due = async {
                tokio::select! {
                    biased;
                    change = self.changes.recv(), if next.is_none() => change.context(ABANDONED).map(Some),
                    slept = self.timer.sleep_until(due) => Ok(slept.map(|()| None)?),
                }
            };
            if let Some(change) = self.outbox.drive_until(change_or_due).await?? {
                next = Some(change);
                continue;
            }
            self.outbox.make_room().await?;
            self.outbox.send(&pacer.plan.next_arrival(), &pacer.stamper, due)?;
            pacer.due += pacer.plan.next_gap(pacer.per_second);
        }
    }

    async fn replay(&mut self, start: Duration) -> Result<()> {
        let Some(mut instants) = self.replayed.take() else { return Ok(()) };
        let stamper = self.stamper(Terms::plain(self.lane), start);
        while let Some(instant) = self.outbox.drive_until(instants.recv()).await?.transpose()? {
            self.outbox.drive_until(self.timer.sleep_until(start + instant.at)).await??;
            self.outbox.make_room().await?;
            self.outbox.send(&instant.drafts, &stamper, start + instant.at)?;
        }
        Ok(())
    }

    async fn call(
        &mut self,
        caller: &Caller,
        call: Call,
        phase: usize,
        start: Duration,
    ) -> Result<()> {
        self.outbox.drive_until(self.timer.sleep_until(start)).await??;
        let (sequence, sent_us) = (self.outbox.next_sequence(), self.clock.now_us());
        self.outbox.drive_until(caller.call(call, phase, sequence)).await??;
        if call.starts_campaign() {
            self.outbox.record_campaign(&caller.audience, start, sent_us)?;
        }
        Ok(())
    }

    /// The whole burst is due at `start`. Returns the share of the time spent waiting for intake.
    async fn burst(&mut self, phase: usize, start: Duration, messages: u32) -> Result<f64> {
        let mut plan = Plan::new(&self.scenario, self.lane, phase, 0)?;
        let terms = self.scenario.phases[phase].burst.as_ref().map(Burst::terms);
        let stamper = self.stamper(terms.context("no burst")?, start);
        self.outbox.drive_until(self.timer.sleep_until(start)).await??;
        let mut working = Duration::ZERO;
        for first in (0..messages).step_by(BATCH as usize) {
            self.outbox.settle_to(self.outbox.intake.burst_window() - 1).await?;
            let began = self.clock.now();
            self.outbox.send(&plan.drafts(BATCH.min(messages - first)), &stamper, start)?;
            working += self.clock.now() - began;
        }
        self.outbox.settle_to(0).await?;
        Ok(1.0 - working.div_duration_f64(self.clock.now() - start))
    }
}
