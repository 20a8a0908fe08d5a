//! This node's figures as JSON, for the dashboard and for clients.

use corelane_core::{Lane, Outcome};
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::schemas;
use crate::api::Response;
use crate::api::call::{Call, Time, reply};
use crate::api::problem::Problem;
use crate::clock;
use crate::metrics::{BOUNDS_US, LaneMetrics};

#[derive(Serialize, ToSchema)]
struct Overview {
    time: Time,
    served_partitions: Vec<u32>,
    lanes: Vec<LaneFigures>,
}

/// The counts are since the process started.
#[derive(Serialize, ToSchema)]
struct LaneFigures {
    #[schema(value_type = schemas::Lane)]
    lane: Lane,
    delivered: u64,
    ended: u64,
    /// Records in the log that are not done.
    lag: u64,
    latency: Latency,
}

/// From being due to the channel's confirmation.
#[derive(Serialize, ToSchema)]
struct Latency {
    bounds_ms: Vec<f64>,
    /// For each bound, and then for all that took longer.
    counts: Vec<u64>,
}

#[derive(Serialize, ToSchema)]
struct Dedup {
    /// Shorter than configured if the ids have outgrown their memory.
    window_seconds: u64,
    configured_window_seconds: u32,
}

/// This node's deliveries, lag and latency by lane. For admins
#[utoipa::path(get, path = "/v1/overview", responses((status = 200, description = "Now", body = Overview)))]
pub fn read_overview(call: Call) -> Result<Response, Problem> {
    let status = &call.api.status;
    let lanes = Lane::ALL.map(|lane| {
        let total = |count: &dyn Fn(&LaneMetrics) -> u64| {
            status.metrics.iter().map(|shard| count(&shard.lanes[lane])).sum::<u64>()
        };
        let bounds_us = BOUNDS_US.iter().filter(|&&bound_us| bound_us < u64::MAX);
        LaneFigures {
            lane,
            delivered: total(&|lane| lane.outcomes[Outcome::Delivered.index()].get()),
            ended: total(&|lane| lane.outcomes.iter().map(|count| count.get()).sum()),
            lag: status.board.lag(lane),
            latency: Latency {
                bounds_ms: bounds_us.map(|&bound_us| bound_us as f64 / 1000.0).collect(),
                counts: (0..BOUNDS_US.len())
                    .map(|at| total(&|lane| lane.latency.buckets[at].get()))
                    .collect(),
            },
        }
    });
    let (time, served_partitions) = (Time(clock::wall_ms()), status.board.served().collect());
    reply(StatusCode::OK, &Overview { time, served_partitions, lanes: lanes.into() })
}

/// For how long this node drops a repeated id
#[utoipa::path(get, path = "/v1/dedup", responses((status = 200, description = "Now", body = Dedup)))]
pub fn read_dedup(call: Call) -> Result<Response, Problem> {
    let window_seconds = call.api.status.dedup_window_s();
    let configured_window_seconds = call.api.config.policy.dedup_window_s;
    reply(StatusCode::OK, &Dedup { window_seconds, configured_window_seconds })
}
