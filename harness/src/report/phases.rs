//! The figures of each phase. The whole run has its state and its traces in the same form.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::traffic::{ByTenant, LaneFigures, Split, Traffic};
use crate::clock::micros;
use crate::lane::PerLane;
use crate::probe::Probe;
use crate::recording::{Mark, Recording, Timeline};
use crate::scenario::Scenario;
use crate::statistics::{Distribution, ratio};
use crate::usage::{HARNESS, TARGET};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PhaseFigures {
    pub warmup: bool,
    /// From the first phase's start.
    pub start_seconds: f64,
    pub seconds: f64,
    /// What arrived during the phase, whenever it was sent.
    pub delivered_per_second: f64,
    /// The target's CPU in the phase, for each of those.
    pub cpu_us_per_message: Option<f64>,
    /// With the servers' CPU, where that is known.
    pub total_cpu_us_per_message: Option<f64>,
    /// From the call that starts a campaign.
    pub first_delivery_us: Option<u64>,
    /// Requests served, over those that the capacity allowed.
    pub sink_use: f64,
    /// The share of requests that got a 429.
    pub sink_refused: Option<f64>,
    /// The longest that a request waited for capacity.
    pub sink_queue_max_us: Option<u32>,
    pub sink_late_p99_us: Option<u64>,
    /// Of several nodes: the messages that the slowest ended, over the mean.
    pub least_node_share: Option<f64>,
    pub backlog_at_end: u64,
    /// Acknowledged and not yet due.
    pub scheduled_at_end: u64,
    /// Accepted messages whose end the engine's store has yet to commit.
    pub store_backlog_at_end: Option<u64>,
    pub peak_rss_bytes: u64,
    pub engine_cores: f64,
    pub harness_cores: f64,
    pub stolen_cores: f64,
    pub critical_mean: Option<Split>,
    /// An upper bound, by the engine's own histogram.
    pub critical_engine_p99_us: Option<f64>,
    /// Likewise.
    pub turn_cpu_p99_us: Option<f64>,
    pub state: State,
    pub traces: Option<TraceFigures>,
    pub lanes: PerLane<LaneFigures>,
    pub tenants: ByTenant,
}

impl PhaseFigures {
    /// Of the phases that were played: a run that stalls skips the rest.
    pub fn all(
        scenario: &Scenario,
        recording: &Recording,
        traffic: &Traffic,
        warmups: usize,
        is_all_cpu_known: bool,
    ) -> IndexMap<String, Self> {
        let admissions = &recording.sink.admissions;
        let admitted_by = |at| admissions.partition_point(|it| it.admitted_us < micros(at));
        let refused_by = |at| recording.sink.refusals_us.partition_point(|&it| it < micros(at));
        let mut phases = IndexMap::new();
        let spans = recording.timeline.boundaries.array_windows();
        for (index, (phase, span @ [start, end])) in scenario.phases.iter().zip(spans).enumerate() {
            let seconds = (end.at - start.at).as_secs_f64();
            let cores = |process| end.cpu_since(start, process).as_secs_f64() / seconds;
            let admitted = &admissions[admitted_by(start.at)..admitted_by(end.at)];
            let refused = refused_by(end.at) - refused_by(start.at);
            let lateness: Distribution = admitted.iter().map(|one| one.late_us).collect();
            let capacity = f64::from(scenario.sink_in(phase).capacity);
            let (before, after) = (&start.metrics, &end.metrics);
            let dispatch = after.critical_dispatch.since(&before.critical_dispatch);
            let in_log = |done| end.acknowledged.saturating_sub(done);
            let all = traffic.in_phase(index, span);
            let delivered_per_second = all.delivered_per_second.unwrap_or_default();
            let cpu_us = |cores: f64| ratio(cores * 1e6, delivered_per_second);
            let all_cores =
                end.processes.keys().copied().filter(|&name| name != HARNESS).map(cores);
            let first_delivery_us = traffic.samples.bulk[index].least_latency_us();
            let figures = Self {
                warmup: phase.warmup,
                start_seconds: (start.at - recording.timeline.boundaries[0].at).as_secs_f64(),
                seconds,
                delivered_per_second,
                cpu_us_per_message: cpu_us(cores(TARGET)),
                total_cpu_us_per_message: cpu_us(all_cores.sum()).filter(|_| is_all_cpu_known),
                first_delivery_us: first_delivery_us.filter(|_| phase.starts_campaign()),
                sink_use: (admitted.len() - refused) as f64 / seconds / capacity,
                sink_refused: ratio(refused as f64, admitted.len() as f64),
                sink_queue_max_us: admitted.iter().map(|one| one.queued_us).max(),
                sink_late_p99_us: lateness.quantile(0.99),
                least_node_share: after.least_node_share(before),
                backlog_at_end: end.backlog,
                scheduled_at_end: scheduled_at(recording, end),
                store_backlog_at_end: after.all_done().map(in_log),
                peak_rss_bytes: end.usage(TARGET).peak_rss_bytes,
                engine_cores: cores(TARGET),
                harness_cores: cores(HARNESS),
                stolen_cores: end.stolen.saturating_sub(start.stolen).as_secs_f64() / seconds,
                critical_mean: traffic.samples.critical[index].split(dispatch.mean_us()),
                critical_engine_p99_us: dispatch.p99_us(),
                turn_cpu_p99_us: after.turn_cpu.since(&before.turn_cpu).p99_us(),
                state: State::of(&recording.timeline, warmups.min(index), start, end),
                traces: TraceFigures::of(&recording.timeline.probes, |phase| phase == index),
                lanes: all.lanes,
                tenants: ByTenant::new(),
            };
            phases.insert(phase.name.clone(), figures);
        }
        phases
    }
}

fn scheduled_at(recording: &Recording, mark: &Mark) -> u64 {
    let at_us = micros(mark.at);
    let requests = recording.send_logs.iter().flat_map(|(_, send_log)| &send_log.requests);
    let waiting =
        requests.filter(|one| one.acknowledged_us < at_us && one.not_before_us() >= Some(at_us));
    waiting.map(|request| request.sequences.len() as u64).sum()
}

/// What the target holds at the end, and what that costs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub rss_bytes: u64,
    /// Since the end of the warm-up.
    pub rss_growth_bytes: f64,
    /// Without the growth of the dedup table.
    pub net_rss_growth_bytes: Option<f64>,
    pub stored_bytes: Option<u64>,
    pub dedup_ids: Option<f64>,
    pub done_messages: Option<u64>,
    pub snapshots: Option<f64>,
    pub fatigue_users: Option<f64>,
    pub fatigue_bytes_per_user: Option<f64>,
    /// The cross-check of the engine's own figure above.
    pub rss_growth_bytes_per_user: Option<f64>,
    pub longest_turn_cpu_us: Option<f64>,
}

impl State {
    /// At `end`. Growth counts from the start of the phase `warmups`, and turns from `start`.
    pub fn of(timeline: &Timeline, warmups: usize, start: &Mark, end: &Mark) -> Self {
        let (base, metrics) = (&timeline.boundaries[warmups], &end.metrics);
        let rss_bytes = end.usage(TARGET).rss_bytes;
        let growth = rss_bytes as f64 - base.usage(TARGET).rss_bytes as f64;
        let dedup_growth =
            metrics.dedup_bytes.zip(base.metrics.dedup_bytes).map(|(now, then)| now - then);
        let per_user = |bytes| ratio(bytes, metrics.fatigue_users?);
        Self {
            rss_bytes,
            rss_growth_bytes: growth,
            net_rss_growth_bytes: dedup_growth.map(|bytes| growth - bytes.max(0.0)),
            stored_bytes: end.stored_bytes,
            dedup_ids: metrics.dedup_ids,
            done_messages: metrics.all_done(),
            snapshots: metrics.snapshots,
            fatigue_users: metrics.fatigue_users,
            fatigue_bytes_per_user: metrics.fatigue_bytes.and_then(per_user),
            rss_growth_bytes_per_user: per_user(growth),
            longest_turn_cpu_us: timeline.turns.longest_cpu_us(start.at, end.at),
        }
    }
}

/// How long the engine took to answer for a user's trace.
#[derive(Debug, Serialize, Deserialize)]
pub struct TraceFigures {
    pub asked: u64,
    /// In all the answers together.
    pub messages: u64,
    pub p50_us: Option<u64>,
    pub p99_us: Option<u64>,
    pub max_us: Option<u64>,
}

impl TraceFigures {
    /// Of the probes in the phases that `counts` picks, if there were any.
    pub fn of(probes: &[Probe], counts: impl Fn(usize) -> bool) -> Option<Self> {
        let picked = || probes.iter().filter(|probe| counts(probe.phase));
        let times: Distribution = picked().map(|probe| probe.took_us).collect();
        let traces = picked().filter_map(|probe| probe.trace.as_ref());
        let messages = traces.map(|trace| trace.entries.len() as u64).sum();
        let (asked, [p50_us, p99_us, max_us]) = (times.count(), times.summary());
        (asked > 0).then_some(Self { asked, messages, p50_us, p99_us, max_us })
    }
}
