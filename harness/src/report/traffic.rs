//! The counts and latencies of one tenant's messages or of all, in a phase or over the whole run.

use std::collections::BTreeMap;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::audit::{Audit, Fate};
use crate::clock::{Micros, micros};
use crate::lane::PerLane;
use crate::load::Request;
use crate::recording::{Mark, Recording};
use crate::sink::Admission;
use crate::statistics::{Bucket, Distribution, ratio};

pub type ByTenant = BTreeMap<String, TrafficFigures>;

#[derive(Debug, Serialize, Deserialize)]
pub struct TrafficFigures {
    /// At the sink, over all lanes.
    pub delivered_per_second: Option<f64>,
    pub lanes: PerLane<LaneFigures>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LaneFigures {
    pub sent: u64,
    pub owed: u64,
    pub delivered: u64,
    pub pending: u64,
    /// Of the scheduled messages, which are in none of the latencies below.
    pub lateness: Option<Lateness>,
    pub p50_us: Option<u64>,
    pub p90_us: Option<u64>,
    pub p99_us: Option<u64>,
    pub p999_us: Option<u64>,
    pub max_us: Option<u64>,
    pub generator_lag_p99_us: Option<u64>,
    pub generator_lag_max_us: Option<u64>,
    pub histogram: Vec<Bucket>,
    /// Each percentile with its latency.
    pub percentiles: Vec<(f64, u64)>,
}

/// From the due time to the sink.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lateness {
    pub scheduled: u64,
    pub delivered: u64,
    pub p50_us: Option<u64>,
    pub p99_us: Option<u64>,
    pub max_us: Option<u64>,
}

/// Where the mean latency goes. The first four parts add up to `total_us`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub generator_lag_us: f64,
    /// The remainder: intake, the log, the way to the sink and retries; the engine too, if unknown.
    pub intake_and_log_us: f64,
    /// By the engine's own metrics.
    pub engine_us: Option<f64>,
    pub sink_queue_us: f64,
    pub total_us: f64,
    /// From sending to intake's reply. It runs beside the delivery, so it is no part of the total.
    pub acknowledgement_us: f64,
}

impl Split {
    /// In the order that a message meets them.
    pub fn parts_us(&self) -> [Option<f64>; 4] {
        let Self { generator_lag_us, intake_and_log_us, engine_us, sink_queue_us, .. } = *self;
        [Some(generator_lag_us), Some(intake_and_log_us), engine_us, Some(sink_queue_us)]
    }
}

pub struct Traffic {
    /// By the phase of the intended send time.
    pub samples: PerLane<Vec<Samples>>,
    /// When each delivered message first arrived, ascending.
    deliveries_us: Vec<Micros>,
}

impl Traffic {
    /// Without a `tenant`, all messages count.
    pub fn of(tenant: Option<u8>, recording: &Recording, audit: &Audit) -> Self {
        let Recording { timeline, send_logs, sink, .. } = recording;
        let inner = &timeline.boundaries[1..timeline.boundaries.len() - 1];
        let mut deliveries_us = Vec::new();
        let samples = PerLane::from_fn(|lane| {
            let mut phases = vec![Samples::default(); inner.len() + 1];
            for request in send_logs[lane].requests_of(tenant) {
                let phase = inner.partition_point(|mark| micros(mark.at) <= request.intended_us);
                for &fate in audit.fates_of(lane, request) {
                    let admission = fate.admission().map(|index| sink.admissions[index]);
                    deliveries_us.extend(admission.map(|it| it.admitted_us));
                    phases[phase].record(request, fate, admission);
                }
            }
            phases
        });
        deliveries_us.sort_unstable();
        Self { samples, deliveries_us }
    }

    pub fn delivered_since(&self, start: &Mark) -> f64 {
        let before = self.deliveries_us.partition_point(|&time| time < micros(start.at));
        (self.deliveries_us.len() - before) as f64
    }

    pub fn in_phase(&self, index: usize, [start, end]: &[Mark; 2]) -> TrafficFigures {
        let delivered = self.delivered_since(start) - self.delivered_since(end);
        let delivered_per_second = Some(delivered / (end.at - start.at).as_secs_f64());
        let lanes = PerLane::from_fn(|lane| self.samples[lane][index].figures());
        TrafficFigures { delivered_per_second, lanes }
    }

    /// Leaves out the first `warmups` phases. The rate counts from `start` to the last delivery.
    pub fn whole(&self, warmups: usize, start: &Mark) -> TrafficFigures {
        let span_us =
            self.deliveries_us.last().map_or(0, |last| last.saturating_sub(micros(start.at)));
        let delivered_per_second = ratio(self.delivered_since(start), f64::from(span_us) / 1e6);
        let sum = |phases: &[Samples]| phases.iter().cloned().fold(Samples::default(), Add::add);
        let lanes = PerLane::from_fn(|lane| sum(&self.samples[lane][warmups..]).figures());
        TrafficFigures { delivered_per_second, lanes }
    }
}

#[derive(Clone, Default, derive_more::Add)]
pub struct Samples {
    owed: u64,
    pending: u64,
    scheduled: u64,
    lateness: Distribution,
    latency: Distribution,
    sink_queue: Distribution,
    acknowledgement: Distribution,
    generator_lag: Distribution,
}

impl Samples {
    pub fn record(&mut self, request: &Request, fate: Fate, admission: Option<Admission>) {
        self.owed += u64::from(fate.is_owed);
        self.pending += u64::from(fate.is_pending);
        self.generator_lag.record(request.sent_us.saturating_sub(request.intended_us));
        self.scheduled += u64::from(request.is_scheduled());
        let Some(admission) = admission else { return };
        if request.is_scheduled() {
            self.lateness.record(request.wait_us(admission.admitted_us));
        } else {
            self.latency.record(request.wait_us(admission.admitted_us));
            self.sink_queue.record(admission.queued_us);
            if !request.is_in_doubt() {
                self.acknowledgement.record(request.acknowledged_us - request.sent_us);
            }
        }
    }

    pub fn least_latency_us(&self) -> Option<u64> {
        self.latency.quantile(0.0)
    }

    pub fn figures(&self) -> LaneFigures {
        let (scheduled, delivered) = (self.scheduled, self.lateness.count());
        let [p50_us, p99_us, max_us] = self.lateness.summary();
        let lateness = Lateness { scheduled, delivered, p50_us, p99_us, max_us };
        LaneFigures {
            sent: self.generator_lag.count(),
            owed: self.owed,
            delivered: self.latency.count() + self.lateness.count(),
            pending: self.pending,
            lateness: (scheduled > 0).then_some(lateness),
            p50_us: self.latency.quantile(0.5),
            p90_us: self.latency.quantile(0.9),
            p99_us: self.latency.quantile(0.99),
            p999_us: self.latency.quantile(0.999),
            max_us: self.latency.quantile(1.0),
            generator_lag_p99_us: self.generator_lag.quantile(0.99),
            generator_lag_max_us: self.generator_lag.quantile(1.0),
            histogram: self.latency.buckets(),
            percentiles: self.latency.percentiles(),
        }
    }

    pub fn split(&self, engine_us: Option<f64>) -> Option<Split> {
        let total_us = self.latency.mean()?;
        let (generator_lag_us, sink_queue_us) =
            (self.generator_lag.mean()?, self.sink_queue.mean()?);
        let known_us = generator_lag_us + engine_us.unwrap_or(0.0) + sink_queue_us;
        Some(Split {
            generator_lag_us,
            intake_and_log_us: total_us - known_us,
            engine_us,
            sink_queue_us,
            total_us,
            acknowledgement_us: self.acknowledgement.mean()?,
        })
    }
}
