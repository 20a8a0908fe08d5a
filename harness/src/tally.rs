//! Live counts that steer the run and show its progress. The audit does not use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::lane::{Lane, PerLane};
use crate::scenario::Scenario;

pub type Tallies = Arc<PerLane<Tally>>;

#[derive(Debug, Default)]
pub struct Tally {
    pub acknowledged: Counter,
    /// Sent, and within the caps.
    pub owed: Counter,
    /// Distinct messages that the sink accepted, within the caps.
    pub delivered: Counter,
    /// Bursts that intake has acknowledged in full.
    pub bursts: Counter,
}

impl Tally {
    pub fn backlog(&self) -> u64 {
        self.owed.get().saturating_sub(self.delivered.get())
    }
}

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Tells which of a lane's messages the caps let through.
pub struct Allowance {
    cap: Option<u32>,
    used: Vec<u32>,
}

impl Allowance {
    pub fn new(scenario: &Scenario, lane: Lane) -> Self {
        let cap = scenario.cap(lane);
        Self { cap, used: vec![0; cap.map_or(0, |_| scenario.last_user() as usize + 1)] }
    }

    pub fn admits(&mut self, user: u32) -> bool {
        self.cap.is_none_or(|cap| {
            self.used.get_mut(user as usize).is_some_and(|used| {
                *used += 1;
                *used <= cap
            })
        })
    }
}
