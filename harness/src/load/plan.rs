//! Who gets a message and when: a function of the seed, never of the target's pace.

use std::time::Duration;

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, Zipf};

use crate::lane::Lane;
use crate::scenario::Scenario;

/// One lane in one phase. Each has its own generator, so a longer phase changes no other.
pub struct Plan {
    random: Xoshiro256PlusPlus,
    users: Zipf<f64>,
}

impl Plan {
    pub fn new(scenario: &Scenario, lane: Lane, phase: usize) -> Result<Self> {
        let base: u64 = Xoshiro256PlusPlus::seed_from_u64(scenario.seed).random();
        let stream = (phase * Lane::ALL.len() + lane as usize) as u64;
        Ok(Self {
            random: Xoshiro256PlusPlus::seed_from_u64(base ^ stream),
            users: Zipf::new(scenario.users.into(), scenario.zipf[lane])?,
        })
    }

    /// From 1 to the scenario's `users`.
    pub fn next_user(&mut self) -> u32 {
        self.random.sample(self.users) as u32
    }

    /// Poisson arrivals: evenly spaced ones would fall in step with each other and with timers.
    pub fn next_gap(&mut self, per_second: u32) -> Duration {
        Duration::from_secs_f64(self.random.sample::<f64, _>(Exp1) / f64::from(per_second))
    }
}

/// Counts how much of what is sent the caps let through.
pub struct Allowance {
    cap: Option<u32>,
    used: Vec<u32>,
}

impl Allowance {
    pub fn new(scenario: &Scenario, lane: Lane) -> Self {
        let cap = scenario.cap(lane);
        Self { cap, used: vec![0; cap.map_or(0, |_| scenario.users as usize + 1)] }
    }

    pub fn admits(&mut self, user: u32) -> bool {
        self.cap.is_none_or(|cap| {
            self.used[user as usize] += 1;
            self.used[user as usize] <= cap
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Traffic;

    fn flood(seed: u64) -> Scenario {
        Scenario { seed, ..Scenario::load("flood").unwrap() }
    }

    fn opening(seed: u64, lane: Lane, phase: usize) -> Vec<(u32, Duration)> {
        let mut plan = Plan::new(&flood(seed), lane, phase).unwrap();
        (0..20).map(|_| (plan.next_user(), plan.next_gap(500))).collect()
    }

    #[test]
    fn a_plan_follows_from_seed_lane_and_phase() {
        let first = opening(1, Lane::Critical, 0);
        assert_eq!(first, opening(1, Lane::Critical, 0));
        assert_ne!(first, opening(2, Lane::Critical, 0));
        assert_ne!(first, opening(1, Lane::Normal, 0));
        assert_ne!(first, opening(1, Lane::Critical, 1));
    }

    #[test]
    fn gaps_average_to_the_rate() {
        let mut plan = Plan::new(&flood(1), Lane::Critical, 0).unwrap();
        let seconds = (0..50_000).map(|_| plan.next_gap(500)).sum::<Duration>().as_secs_f64();
        assert!((98.0..102.0).contains(&seconds), "{seconds}");
    }

    #[test]
    fn about_a_tenth_of_the_flood_is_over_the_cap() {
        for scenario in [Scenario::load("flood").unwrap(), flood(99)] {
            let burst = Traffic::Burst { messages: 330_000 };
            let phase = scenario.traffic(Lane::Bulk).position(|kind| kind == burst).unwrap();
            let mut plan = Plan::new(&scenario, Lane::Bulk, phase).unwrap();
            let mut allowance = Allowance::new(&scenario, Lane::Bulk);
            let over = (0..330_000).filter(|_| !allowance.admits(plan.next_user())).count();
            assert!((30_000..36_000).contains(&over), "{over}");
        }
    }
}
