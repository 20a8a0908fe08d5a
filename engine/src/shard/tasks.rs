//! The work that a turn starts and a later turn collects: attempts and reroutes.

use std::cell::RefCell;
use std::collections::VecDeque;

use corelane_core::dispatch::{Attempt, AttemptId, Reroute, Verdict};
use corelane_core::{Lane, Now};

use super::Shard;
use crate::ring::Doorbell;
use crate::runtime;

pub(super) enum Finished {
    Attempt {
        id: AttemptId,
        channel: usize,
        lane: Lane,
        messages: usize,
        verdict: Verdict,
        took_us: u64,
    },
    Reroutes(usize, Vec<Reroute>),
}

/// Holds at most one result for each slot of each channel, and one for each line of reroutes.
pub(super) struct Results {
    finished: RefCell<VecDeque<Finished>>,
    bell: Doorbell,
}

impl Results {
    pub fn new(bell: Doorbell) -> Results {
        Results { finished: RefCell::default(), bell }
    }

    pub fn push(&self, finished: Finished) {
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
        self.metrics().channels[channel].in_flight.add(1);
        let sending = self.channels[channel].clone().send(attempt);
        runtime::spawn(async move {
            let verdict = sending.await;
            let took_us = clock.steady_us() - now.steady_us;
            results.push(Finished::Attempt { id, channel, lane, messages, verdict, took_us });
        });
    }
}
