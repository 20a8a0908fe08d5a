//! What a node tells others of itself.

use corelane_core::{Lane, Outcome, PerLane};
use serde::{Deserialize, Serialize};

use super::Status;
use crate::metrics::{BOUNDS_US, LaneMetrics};

#[derive(Serialize, Deserialize)]
pub struct Figures {
    /// Random, and new with each start.
    pub node: u64,
    /// Those that it serves, each with its lanes' lags.
    pub partitions: Vec<(u32, PerLane<u64>)>,
    pub lanes: PerLane<LaneCounts>,
}

/// Since the node's start.
#[derive(Serialize, Deserialize)]
pub struct LaneCounts {
    pub delivered: u64,
    pub ended: u64,
    /// For each of [`BOUNDS_US`].
    pub latencies: [u64; BOUNDS_US.len()],
}

impl Status {
    pub fn figures(&self) -> Figures {
        let lags =
            |partition| (partition, PerLane::from_fn(|lane| self.board.lag_of(lane, partition)));
        let counts = |lane: Lane| {
            let total = |count: &dyn Fn(&LaneMetrics) -> u64| {
                self.metrics.iter().map(|shard| count(&shard.lanes[lane])).sum::<u64>()
            };
            LaneCounts {
                delivered: total(&|lane| lane.outcomes[Outcome::Delivered.index()].get()),
                ended: total(&|lane| lane.outcomes.iter().map(|count| count.get()).sum()),
                latencies: std::array::from_fn(|at| total(&|lane| lane.latency.buckets[at].get())),
            }
        };
        let partitions = self.board.served().map(lags).collect();
        Figures { node: self.node, partitions, lanes: PerLane::from_fn(counts) }
    }
}
