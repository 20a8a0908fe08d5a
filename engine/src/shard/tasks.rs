//! The work that a turn starts and a later turn collects: attempts and reroutes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use corelane_core::dispatch::{Answer, Attempt, AttemptId, Destination, Provenance, Reroute};
use corelane_core::{Lane, Now};

use super::{Shard, Writers};
use crate::log::{LogError, NewRecord};
use crate::ring::Doorbell;
use crate::runtime;

const REROUTE_BATCH: usize = 256;
const REROUTE_PAUSE: Duration = Duration::from_secs(1);

pub(super) enum Finished {
    Attempt { id: AttemptId, lane: Lane, messages: usize, answer: Answer, took_us: u64 },
    Reroutes(usize, Vec<Reroute>),
}

/// Reroutes wait for the batch before them, so that they keep their order.
#[derive(Default)]
pub(super) struct RerouteLine {
    waiting: Vec<Reroute>,
    pub is_writing: bool,
}

/// Each lane has one for forwards and one for dead records, so that trouble with the dead topic
/// stops no forward.
pub(super) type RerouteLines = [RerouteLine; 2 * Lane::ALL.len()];

/// Holds at most one result for each slot of each channel, and one for each line of reroutes.
pub(super) struct Results {
    finished: RefCell<VecDeque<Finished>>,
    bell: Doorbell,
}

impl Results {
    pub fn new(bell: Doorbell) -> Results {
        Results { finished: RefCell::default(), bell }
    }

    fn push(&self, finished: Finished) {
        self.finished.borrow_mut().push_back(finished);
        self.bell.ring();
    }

    pub fn pop(&self) -> Option<Finished> {
        self.finished.borrow_mut().pop_front()
    }
}

impl Shard {
    pub(super) fn start_attempt(&self, attempt: Attempt, now: Now) {
        let Attempt { id, lane, channel, .. } = attempt;
        let (messages, results, clock) =
            (attempt.deliveries.len(), self.results.clone(), self.clock);
        let sending = self.channels[channel].clone().send(attempt);
        runtime::spawn(async move {
            let answer = sending.await;
            let took_us = clock.steady_us() - now.steady_us;
            results.push(Finished::Attempt { id, lane, messages, answer, took_us });
        });
    }

    pub(super) fn start_reroutes(&mut self) {
        while let Some(reroute) = self.dispatcher.poll_reroute() {
            let is_dead = matches!(reroute.to, Destination::Dead(_));
            self.reroutes[2 * reroute.lane as usize + usize::from(is_dead)].waiting.push(reroute);
        }
        for (line, RerouteLine { waiting, is_writing }) in self.reroutes.iter_mut().enumerate() {
            if waiting.is_empty() || std::mem::replace(is_writing, true) {
                continue;
            }
            let batch: Vec<_> = waiting.drain(..waiting.len().min(REROUTE_BATCH)).collect();
            let lane = batch[0].lane;
            let (writers, results) = (self.writers.clone(), self.results.clone());
            runtime::spawn(async move {
                // A forward that is written twice carries its id, so dedup drops the second.
                while let Err(error) = reroute(&writers, lane, &batch).await {
                    tracing::warn!(%lane, "cannot forward or set aside records: {error}; trying again");
                    runtime::sleep(REROUTE_PAUSE).await;
                }
                results.push(Finished::Reroutes(line, batch));
            });
        }
    }
}

async fn reroute(writers: &Writers, lane: Lane, batch: &[Reroute]) -> Result<(), LogError> {
    let (mut receipts, mut forwards) = (Vec::new(), Vec::new());
    for record in batch {
        match &record.to {
            Destination::Dead(reason) => {
                receipts.push(writers[lane].borrow_mut().bury(record, reason))
            }
            Destination::Partition { partition, user } => forwards.push(NewRecord {
                partition: *partition,
                key: user.clone().into(),
                time_ms: record.time_ms,
                provenance: Provenance::Node,
                payload: record.payload.clone(),
            }),
        }
    }
    if !forwards.is_empty() {
        receipts.push(writers[lane].borrow_mut().append(forwards));
    }
    for receipt in receipts {
        runtime::remote(receipt.durable()).await?;
    }
    Ok(())
}
