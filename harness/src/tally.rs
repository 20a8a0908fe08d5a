//! Live counts that steer the run and show its progress. The audit does not use them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::clock::Micros;
use crate::lane::{Lane, PerLane};
use crate::scenario::Scenario;

pub type Tallies = Arc<PerLane<Tally>>;

#[derive(Debug, Default)]
pub struct Tally {
    pub acknowledged: Counter,
    /// Bursts that intake has acknowledged in full, and calls that were answered.
    pub bursts: Counter,
    /// What a drain waits for, once it is due.
    pub awaited: Flow,
    /// What a tenant's rate may hold back for longer than a run lasts.
    throttled: Flow,
}

impl Tally {
    pub fn flow(&self, is_throttled: bool) -> &Flow {
        if is_throttled { &self.throttled } else { &self.awaited }
    }

    /// The messages that were scheduled for before `now_us` are due from here on.
    pub fn advance(&self, now_us: Micros) {
        for flow in [&self.awaited, &self.throttled] {
            let mut by_due_time = flow.by_due_time.lock();
            while let Some(next) = by_due_time.first_entry().filter(|next| *next.key() < now_us) {
                flow.due.add(next.remove());
            }
        }
    }

    pub fn delivered(&self) -> u64 {
        self.sum(|flow| flow.delivered.get())
    }

    pub fn backlog(&self) -> u64 {
        self.sum(Flow::backlog)
    }

    fn scheduled(&self) -> u64 {
        self.sum(|flow| flow.by_due_time.lock().values().sum())
    }

    /// Due or not.
    pub fn undelivered(&self) -> u64 {
        (self.sum(|flow| flow.due.get()) + self.scheduled()).saturating_sub(self.delivered())
    }

    fn sum(&self, count: impl Fn(&Flow) -> u64) -> u64 {
        count(&self.awaited) + count(&self.throttled)
    }
}

/// Messages within the caps, on their way from the load to the sink.
#[derive(Debug, Default)]
pub struct Flow {
    /// How many fall due at each time to come.
    by_due_time: Mutex<BTreeMap<Micros, u64>>,
    pub due: Counter,
    /// Distinct messages that the sink accepted.
    pub delivered: Counter,
}

impl Flow {
    pub fn expect(&self, messages: u64, due_us: Option<Micros>) {
        match due_us {
            Some(due_us) => *self.by_due_time.lock().entry(due_us).or_default() += messages,
            None => self.due.add(messages),
        }
    }

    /// Due, and not yet delivered.
    pub fn backlog(&self) -> u64 {
        self.due.get().saturating_sub(self.delivered.get())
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
        let Some(cap) = self.cap else { return true };
        let Some(used) = self.used.get_mut(user as usize) else { return false };
        *used += 1;
        *used <= cap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drain_awaits_neither_what_is_not_yet_due_nor_what_is_throttled() {
        let tally = Tally::default();
        tally.flow(false).expect(3, Some(100));
        tally.flow(false).expect(20, Some(200));
        tally.flow(true).expect(500, None);
        tally.flow(true).delivered.add(100);
        tally.advance(200);
        assert_eq!([tally.awaited.backlog(), tally.backlog(), tally.scheduled()], [3, 403, 20]);
        assert_eq!(tally.undelivered(), 423);
    }
}
