//! Finds a figure in a report by its name.

use super::Pushes;
use crate::scenario::{Figure, Metric};

impl Pushes {
    /// `None` where it has no sample, or its phase was not played.
    pub fn get(&self, figure: &Figure) -> Option<f64> {
        let phase = match &figure.phase {
            Some(name) => Some(self.phases.get(name)?),
            None => None,
        };
        let tenant = match &figure.tenant {
            Some(name) => Some(phase.map_or(&self.tenants, |phase| &phase.tenants).get(name)?),
            None => None,
        };
        let all_lanes = phase.map_or(&self.lanes, |phase| &phase.lanes);
        let lane = figure.lane.map(|lane| &tenant.map_or(all_lanes, |own| &own.lanes)[lane]);
        let lateness = lane.and_then(|lane| lane.lateness.as_ref());
        let traces = phase.map_or(&self.traces, |phase| &phase.traces).as_ref();
        let state = phase.map_or(&self.state, |phase| &phase.state);
        let whole = |value: u64| Some(value as f64);
        match figure.metric {
            Metric::P50Us => whole(lane?.p50_us?),
            Metric::P90Us => whole(lane?.p90_us?),
            Metric::P99Us => whole(lane?.p99_us?),
            Metric::P999Us => whole(lane?.p999_us?),
            Metric::MaxUs => whole(lane?.max_us?),
            Metric::LatenessP50Us => whole(lateness?.p50_us?),
            Metric::LatenessP99Us => whole(lateness?.p99_us?),
            Metric::LatenessMaxUs => whole(lateness?.max_us?),
            Metric::TraceP50Us => whole(traces?.p50_us?),
            Metric::TraceP99Us => whole(traces?.p99_us?),
            Metric::TraceMaxUs => whole(traces?.max_us?),
            Metric::FirstDeliveryUs => whole(phase?.first_delivery_us?),
            Metric::EngineP99Us => phase?.critical_engine_p99_us,
            Metric::TurnCpuP99Us => phase?.turn_cpu_p99_us,
            Metric::SinkUse => Some(phase?.sink_use),
            Metric::SinkRefused => phase?.sink_refused,
            Metric::SinkQueueMaxUs => phase?.sink_queue_max_us.map(f64::from),
            Metric::LeastNodeShare => phase?.least_node_share,
            Metric::BacklogAtEnd => whole(phase?.backlog_at_end),
            Metric::ScheduledAtEnd => whole(phase?.scheduled_at_end),
            Metric::StoreBacklogAtEnd => whole(phase?.store_backlog_at_end?),
            Metric::PeakRssBytes => {
                whole(phase.map_or(self.peak_rss_bytes, |phase| phase.peak_rss_bytes))
            }
            Metric::StoredBytes => whole(state.stored_bytes?),
            Metric::RssGrowthBytes => Some(state.rss_growth_bytes),
            Metric::NetRssGrowthBytes => state.net_rss_growth_bytes,
            Metric::DoneMessages => whole(state.done_messages?),
            Metric::FatigueUsers => state.fatigue_users,
            Metric::FatigueBytesPerUser => state.fatigue_bytes_per_user,
            Metric::LongestTurnCpuUs => state.longest_turn_cpu_us,
            Metric::DeliveredPerSecond => match (tenant, phase) {
                (Some(tenant), _) => tenant.delivered_per_second,
                (None, Some(phase)) => Some(phase.delivered_per_second),
                (None, None) => self.delivered_per_second,
            },
            Metric::CpuUsPerMessage => {
                phase.map_or(self.cpu_us_per_message, |phase| phase.cpu_us_per_message)
            }
            Metric::TotalCpuUsPerMessage => {
                phase.map_or(self.total_cpu_us_per_message, |phase| phase.total_cpu_us_per_message)
            }
            Metric::Faults => Some(self.faults.len() as f64),
            Metric::RecoveryMaxUs => {
                let all: Option<Vec<_>> =
                    self.faults.iter().map(|it| it.recovery_seconds).collect();
                all?.into_iter().reduce(f64::max).map(|seconds| seconds * 1e6)
            }
            Metric::Duplicates => whole(self.audit.duplicates),
            Metric::InDoubt => whole(self.audit.in_doubt),
            Metric::KilledUsers => {
                self.faults.iter().filter_map(|it| it.held_users).reduce(f64::min)
            }
            Metric::KilledIds => self.faults.iter().filter_map(|it| it.held_ids).reduce(f64::min),
        }
    }
}
