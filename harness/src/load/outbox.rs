//! Hands messages to intake, and records them and their acknowledgements.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::plan::Allowance;
use super::{Intake, Ledger, Request};
use crate::clock::{Clock, Micros, micros};
use crate::lane::Lane;
use crate::message::{Composer, Identity};
use crate::scenario::{Scenario, limits};
use crate::tally::Tallies;

struct Receipt {
    request: usize,
    repeats: u32,
}

pub struct Outbox {
    lane: Lane,
    clock: Clock,
    intake: Box<dyn Intake>,
    composer: Composer,
    allowance: Allowance,
    tallies: Tallies,
    unacknowledged: FuturesUnordered<LocalBoxFuture<'static, Result<Receipt>>>,
    ledger: Ledger,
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
        let ledger = Ledger {
            order: intake.order(),
            users: Vec::with_capacity(scenario.room(lane)),
            requests: Vec::with_capacity(scenario.room(lane)),
            ..Ledger::default()
        };
        Self {
            lane,
            clock,
            intake,
            composer: Composer::new(scenario.message_bytes as usize, filler),
            allowance: Allowance::new(scenario, lane),
            tallies,
            unacknowledged: FuturesUnordered::new(),
            ledger,
        }
    }

    /// Sends one message to each of `users` in one request, and does not wait for the reply.
    pub fn send(&mut self, users: &[u32], intended: Duration) -> Result<()> {
        let first = self.ledger.users.len() as u32;
        let sequences = first..first + users.len() as u32;
        ensure!(sequences.end <= limits::MESSAGES, "the limit is {} a lane", limits::MESSAGES);
        let mut ndjson = Vec::with_capacity(users.len() * self.composer.line_bytes());
        for (sequence, &user) in sequences.clone().zip(users) {
            self.composer.append_line(Identity { lane: self.lane, sequence, user }, &mut ndjson)?;
        }
        let owed = users.iter().filter(|&&user| self.allowance.admits(user)).count();
        self.tallies[self.lane].owed.add(owed as u64);

        let request = self.ledger.requests.len();
        self.ledger.users.extend_from_slice(users);
        self.ledger.requests.push(Request {
            sequences,
            intended_us: micros(intended),
            sent_us: self.clock.now_us(),
            acknowledged_us: Micros::MAX,
        });
        let reply = self.intake.submit(ndjson.into(), users);
        let receipt = async move { Ok(Receipt { request, repeats: reply.await? }) };
        self.unacknowledged.push(receipt.boxed_local());
        Ok(())
    }

    pub fn burst_window(&self) -> usize {
        self.intake.burst_window()
    }

    pub fn end_burst(&mut self, phase: usize, is_generator_bound: bool) {
        self.ledger.generator_bound_phases.extend(is_generator_bound.then_some(phase));
        self.tallies[self.lane].bursts.add(1);
    }

    pub async fn finish(mut self) -> Result<Ledger> {
        self.settle_to(0).await?;
        Ok(self.ledger)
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
    pub async fn attend<T>(&mut self, event: impl Future<Output = T>) -> Result<T> {
        let mut event = std::pin::pin!(event);
        loop {
            tokio::select! {
                biased;
                Some(receipt) = self.unacknowledged.next() => self.record(receipt?),
                outcome = &mut event => return Ok(outcome),
            }
        }
    }

    fn record(&mut self, receipt: Receipt) {
        let request = &mut self.ledger.requests[receipt.request];
        request.acknowledged_us = self.clock.now_us();
        self.ledger.repeats += u64::from(receipt.repeats);
        self.tallies[self.lane].acknowledged.add(request.sequences.len() as u64);
    }
}
