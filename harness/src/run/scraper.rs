//! Reads the engine's metrics: when asked, and often enough to miss no long turn of a shard.

use std::time::Duration;

use crate::target::{Api, Metrics};

/// How far back the engine's gauge of its longest turn is sure to reach.
const GAUGE_REACH: Duration = Duration::from_secs(30);
/// Leaves time for two scrapes to fail.
const INTERVAL: Duration = Duration::from_secs(9);

pub struct Scraper {
    last_tried: Duration,
    pub turns: Turns,
}

impl Scraper {
    pub fn new(now: Duration) -> Self {
        Self { last_tried: now, turns: Turns::default() }
    }

    pub fn is_due(&self, now: Duration) -> bool {
        now >= self.last_tried + INTERVAL
    }

    /// Of all `nodes` together. Empty if one does not answer.
    pub fn scrape(&mut self, nodes: &[Api], now: Duration) -> Metrics {
        self.last_tried = now;
        let metrics = nodes.iter().map(|api| api.metrics().unwrap_or_default());
        let metrics = metrics.reduce(Metrics::and).unwrap_or_default();
        self.turns.0.extend(metrics.longest_turn_cpu_us.map(|cpu_us| (now, cpu_us)));
        metrics
    }
}

/// Each reading of the gauge, in microseconds, after its time.
#[derive(Debug, Default)]
pub struct Turns(Vec<(Duration, f64)>);

impl Turns {
    /// `None` unless the readings cover all of the time from `start` to `end`.
    pub fn longest_cpu_us(&self, start: Duration, end: Duration) -> Option<f64> {
        let (mut covered_to, mut longest_us) = (start, 0.0_f64);
        for &(at, cpu_us) in self.0.iter().filter(|&&(at, _)| at > start) {
            if at > covered_to + GAUGE_REACH {
                return None;
            }
            (covered_to, longest_us) = (at, longest_us.max(cpu_us));
            if covered_to >= end {
                return Some(longest_us);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_turn_is_known_only_for_a_time_that_the_readings_cover() {
        let readings = [(0, 9000.0), (20, 700.0), (40, 4000.0), (60, 300.0), (100, 200.0)];
        let turns = Turns(readings.map(|(second, us)| (Duration::from_secs(second), us)).into());
        let longest =
            |start, end| turns.longest_cpu_us(Duration::from_secs(start), Duration::from_secs(end));
        assert_eq!([longest(0, 60), longest(40, 60)], [Some(4000.0), Some(300.0)]);
        assert_eq!([longest(0, 100), longest(80, 101), longest(100, 110)], [None; 3]);
    }
}
