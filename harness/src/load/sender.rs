//! Plays one lane's part in each phase.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::outbox::{BATCH, Outbox};
use super::plan::Plan;
use super::replay::{Instants, read_ahead};
use super::{Intake, Ledger};
use crate::clock::{Clock, Timer};
use crate::lane::Lane;
use crate::scenario::{Scenario, Traffic};
use crate::tally::Tallies;

/// A burst that waits for intake for less than this share of its time was limited by the generator.
const GENERATOR_BOUND_BELOW: f64 = 0.1;
const ABANDONED: &str = "the run was abandoned";

/// At `at`, the phase before ends and `phase`, if any, begins.
#[derive(Debug, Clone, Copy)]
pub struct Cue {
    pub phase: Option<usize>,
    pub at: Duration,
}

pub struct Sender {
    lane: Lane,
    scenario: Arc<Scenario>,
    clock: Clock,
    timer: Timer,
    cues: mpsc::Receiver<Cue>,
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
        cues: mpsc::Receiver<Cue>,
    ) -> Result<Self> {
        let outbox = Outbox::new(lane, &scenario, intake, clock, tallies);
        let replayed =
            scenario.replay().map(|replay| read_ahead(replay, &scenario, lane)).transpose()?;
        Ok(Self { lane, scenario, clock, timer: Timer::new(clock)?, cues, outbox, replayed })
    }

    pub async fn run(mut self) -> Result<Ledger> {
        let mut cue = self.next_cue().await?;
        while let Cue { phase: Some(phase), at } = cue {
            let plan = Plan::new(&self.scenario, self.lane, phase)?;
            cue = match self.scenario.phases[phase].traffic(self.lane) {
                Traffic::Idle => self.next_cue().await?,
                Traffic::Paced { per_second } => self.pace(plan, at, per_second).await?,
                Traffic::Replayed { .. } => {
                    self.replay(at).await?;
                    self.next_cue().await?
                }
                Traffic::Burst { messages } => {
                    let waiting = self.burst(plan, at, messages).await?;
                    self.outbox.end_burst(phase, waiting < GENERATOR_BOUND_BELOW);
                    self.next_cue().await?
                }
            };
        }
        self.outbox.finish().await
    }

    async fn next_cue(&mut self) -> Result<Cue> {
        self.outbox.attend(self.cues.recv()).await?.context(ABANDONED)
    }

    /// Sends every message that is due before the next cue's time, however late that makes it.
    async fn pace(&mut self, mut plan: Plan, start: Duration, per_second: u32) -> Result<Cue> {
        let mut due = start + plan.next_gap(per_second);
        let mut next: Option<Cue> = None;
        loop {
            if let Some(cue) = next.filter(|cue| cue.at <= due) {
                return Ok(cue);
            }
            let cue_or_due = async {
                tokio::select! {
                    biased;
                    cue = self.cues.recv(), if next.is_none() => cue.context(ABANDONED).map(Some),
                    slept = self.timer.sleep_until(due) => Ok(slept.map(|()| None)?),
                }
            };
            if let Some(cue) = self.outbox.attend(cue_or_due).await?? {
                next = Some(cue);
                continue;
            }
            self.outbox.make_room().await?;
            self.outbox.send(&plan.next_arrival(), due)?;
            due += plan.next_gap(per_second);
        }
    }

    async fn replay(&mut self, start: Duration) -> Result<()> {
        let Some(mut instants) = self.replayed.take() else { return Ok(()) };
        while let Some(instant) = self.outbox.attend(instants.recv()).await?.transpose()? {
            self.outbox.attend(self.timer.sleep_until(start + instant.at)).await??;
            self.outbox.make_room().await?;
            self.outbox.send(&instant.drafts, start + instant.at)?;
        }
        Ok(())
    }

    /// The whole burst is due at `start`. Returns the share of the time spent waiting for intake.
    async fn burst(&mut self, mut plan: Plan, start: Duration, messages: u32) -> Result<f64> {
        self.outbox.attend(self.timer.sleep_until(start)).await??;
        let mut working = Duration::ZERO;
        for first in (0..messages).step_by(BATCH as usize) {
            self.outbox.settle_to(self.outbox.burst_window() - 1).await?;
            let began = self.clock.now();
            self.outbox.send(&plan.drafts(BATCH.min(messages - first)), start)?;
            working += self.clock.now() - began;
        }
        self.outbox.settle_to(0).await?;
        Ok(1.0 - working.div_duration_f64(self.clock.now() - start))
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures_util::FutureExt;
    use futures_util::future::LocalBoxFuture;
    use tokio::sync::watch;

    use super::*;
    use crate::clock::micros;
    use crate::load::Order;

    /// Acknowledges nothing until it holds `release_at` messages.
    struct StalledIntake {
        held: watch::Sender<usize>,
        release_at: usize,
    }

    impl Intake for StalledIntake {
        fn order(&self) -> Order {
            Order::Acknowledged
        }

        fn burst_window(&self) -> usize {
            2
        }

        fn submit(&mut self, _: Bytes, users: &[u32]) -> LocalBoxFuture<'static, Result<u32>> {
            self.held.send_modify(|held| *held += users.len());
            let (mut held, release_at) = (self.held.subscribe(), self.release_at);
            async move { Ok(held.wait_for(|&held| held >= release_at).await.map(|_| 0)?) }
                .boxed_local()
        }
    }

    async fn play(scenario: Scenario, lane: Lane, cues: [Cue; 2], release_at: usize) -> Ledger {
        let (cue, received) = mpsc::channel(2);
        cues.into_iter().for_each(|next| cue.try_send(next).unwrap());
        let intake = Box::new(StalledIntake { held: watch::Sender::new(0), release_at });
        let sender = Sender::new(
            lane,
            scenario.into(),
            intake,
            Clock::start(),
            Tallies::default(),
            received,
        );
        sender.unwrap().run().await.unwrap()
    }

    fn cues(phase: usize, end: Duration) -> [Cue; 2] {
        [Cue { phase: Some(phase), at: Duration::ZERO }, Cue { phase: None, at: end }]
    }

    #[tokio::test]
    async fn the_whole_plan_is_sent_while_no_reply_comes() {
        let (scenario, end) = (Scenario::load("flood").unwrap(), Duration::from_millis(50));
        let mut plan = Plan::new(&scenario, Lane::Normal, 0).unwrap();
        let mut planned = Vec::new();
        let mut due = plan.next_gap(1000);
        while due < end {
            planned.push((micros(due), plan.next_user()));
            due += plan.next_gap(1000);
        }

        let ledger = play(scenario, Lane::Normal, cues(0, end), planned.len()).await;

        let intended = ledger.requests.iter().map(|request| request.intended_us);
        assert_eq!(intended.zip(ledger.users).collect::<Vec<_>>(), planned);
        assert!(ledger.requests.iter().all(|request| request.sent_us >= request.intended_us));
    }

    #[tokio::test]
    async fn a_burst_is_sent_in_batches_that_are_all_due_at_its_start() {
        let mut scenario = Scenario::load("flood").unwrap();
        scenario.phases[2].burst.as_mut().unwrap().messages = 2500;

        let ledger = play(scenario, Lane::Bulk, cues(2, Duration::ZERO), 2000).await;

        let batches = ledger.requests.iter().map(|sent| (sent.sequences.clone(), sent.intended_us));
        assert_eq!(batches.collect::<Vec<_>>(), [(0..1000, 0), (1000..2000, 0), (2000..2500, 0)]);
    }
}
