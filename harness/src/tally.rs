//! Live counts that steer the run and show its progress. The audit does not use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::lane::PerLane;

pub type Tallies = Arc<PerLane<Tally>>;

#[derive(Debug, Default)]
pub struct Tally {
    pub acknowledged: Counter,
    /// Sent, and within the caps.
    pub owed: Counter,
    /// Distinct messages that the sink accepted.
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
