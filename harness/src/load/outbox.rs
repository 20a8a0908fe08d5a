//! Hands messages to intake, and records them and their acknowledgements.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::stamp::Stamper;
use super::{Intake, Receipt, Request, SendLog, Stamp};
use crate::clock::{Clock, Micros, micros};
use crate::lane::Lane;
use crate::message::{Composer, Identity};
use crate::scenario::{Scenario, limits};
use crate::tally::{Allowance, Tallies};

/// The most messages in a request.
pub const BATCH: u32 = 1000;
/// Past this many unacknowledged messages the lane waits, which shows as generator lag.
const MAX_UNACKNOWLEDGED: u64 = 50_000;

/// A message before it has its place in the lane.
#[derive(Debug, Clone, Copy)]
pub struct Draft {
    pub user: u32,
    pub bytes: u32,
}

pub struct Outbox {
    lane: Lane,
    clock: Clock,
    pub(super) intake: Box<dyn Intake>,
    composer: Composer,
    allowance: Allowance,
    tallies: Tallies,
    /// Each resolves to its request's place in the send log, and the receipt.
    unacknowledged: FuturesUnordered<LocalBoxFuture<'static, Result<(usize, Receipt)>>>,
    /// Messages that were acknowledged or given up.
    settled: u64,
    send_log: SendLog,
}

impl Outbox {
    pub fn new(
        lane: Lane,
        scenario: &Scenario,
        intake: Box<dyn Intake>,
        clock: Clock,
        tallies: Tallies,
    ) -> Self {
        let filler = Xoshiro256PlusPlus::seed_from_u64(scenario.seed);
        let send_log = SendLog {
            order: intake.order(),
            users: Vec::with_capacity(scenario.room(lane)),
            requests: Vec::with_capacity(scenario.room(lane)),
            ..SendLog::default()
        };
        Self {
            lane,
            clock,
            composer: Composer::new(intake.dialect(), filler),
            intake,
            allowance: Allowance::new(scenario, lane),
            tallies,
            unacknowledged: FuturesUnordered::new(),
            settled: 0,
            send_log,
        }
    }

    pub fn next_sequence(&self) -> u32 {
        self.send_log.users.len() as u32
    }

    fn sequences(&self, count: usize) -> Result<Range<u32>> {
        let sequences = self.next_sequence()..self.next_sequence() + count as u32;
        ensure!(sequences.end <= limits::MESSAGES, "the limit is {} a lane", limits::MESSAGES);
        Ok(sequences)
    }

    /// Sends them in one request, and does not wait for the reply.
    pub fn send(&mut self, drafts: &[Draft], stamper: &Stamper, intended: Duration) -> Result<()> {
        let (first, sequences) = (self.next_sequence(), self.sequences(drafts.len())?);
        let mut ndjson = Vec::with_capacity(drafts.iter().map(|one| one.bytes as usize + 1).sum());
        for (sequence, &Draft { user, bytes }) in sequences.clone().zip(drafts) {
            let identity = Identity { lane: self.lane, sequence, user };
            self.composer.append_line(identity, &stamper.fields, bytes, &mut ndjson)?;
            self.send_log.users.push(user);
        }
        let users = &self.send_log.users[first as usize..];
        let owed = users.iter().filter(|&&user| self.allowance.admits(user)).count();

        let request = self.send_log.requests.len();
        let sent = self.send_log.requests.push_mut(Request {
            sequences,
            intended_us: micros(intended),
            sent_us: self.clock.now_us(),
            acknowledged_us: Micros::MAX,
            stamp: stamper.stamp,
        });
        let flow = self.tallies[self.lane].flow(sent.stamp.is_throttled);
        flow.expect(owed as u64, sent.not_before_us());
        let reply = self.intake.submit(ndjson.into(), users);
        self.unacknowledged.push(async move { Ok((request, reply.await?)) }.boxed_local());
        Ok(())
    }

    /// Records a campaign that the engine has just started, as one request with a message for each
    /// of its `users`. They are in no log, so the tally does not count them as acknowledged.
    pub fn record_campaign(
        &mut self,
        users: &[u32],
        intended: Duration,
        sent_us: Micros,
    ) -> Result<()> {
        self.send_log.requests.push(Request {
            sequences: self.sequences(users.len())?,
            intended_us: micros(intended),
            sent_us,
            acknowledged_us: self.clock.now_us(),
            stamp: Stamp { is_campaign: true, ..Stamp::default() },
        });
        self.send_log.users.extend(users);
        self.settled += users.len() as u64;
        let owed = users.iter().filter(|&&user| self.allowance.admits(user)).count();
        self.tallies[self.lane].awaited.expect(owed as u64, None);
        Ok(())
    }

    pub fn end_burst(&mut self, phase: usize, is_generator_bound: bool) {
        self.send_log.generator_bound_phases.extend(is_generator_bound.then_some(phase));
        self.tallies[self.lane].bursts.add(1);
    }

    pub async fn finish(mut self) -> Result<SendLog> {
        self.settle_to(0).await?;
        Ok(self.send_log)
    }

    pub async fn make_room(&mut self) -> Result<()> {
        let sent = self.send_log.users.len() as u64;
        while sent - self.settled > MAX_UNACKNOWLEDGED {
            self.settle_to(self.unacknowledged.len().saturating_sub(1)).await?;
        }
        Ok(())
    }

    /// Waits until at most `most` requests are unacknowledged.
    pub async fn settle_to(&mut self, most: usize) -> Result<()> {
        while self.unacknowledged.len() > most
            && let Some(receipt) = self.unacknowledged.next().await
        {
            self.record(receipt?);
        }
        Ok(())
    }

    /// Keeps requests moving until `event` happens.
    pub async fn drive_until<T>(&mut self, event: impl Future<Output = T>) -> Result<T> {
        let mut event = std::pin::pin!(event);
        loop {
            tokio::select! {
                biased;
                Some(receipt) = self.unacknowledged.next() => self.record(receipt?),
                outcome = &mut event => return Ok(outcome),
            }
        }
    }

    fn record(&mut self, (place, receipt): (usize, Receipt)) {
        let request = &mut self.send_log.requests[place];
        self.send_log.repeats += receipt.repeats;
        self.settled += request.sequences.len() as u64;
        if !receipt.is_in_doubt {
            request.acknowledged_us = self.clock.now_us();
            self.tallies[self.lane].acknowledged.add(request.sequences.len() as u64);
        }
    }
}
