//! The rows that the text and the page both show. A figure that was not measured gives no row.

use super::traffic::TrafficFigures;
use super::{FaultFigures, PhaseFigures};
use crate::table::Row;
use crate::units::{bytes, count, rate, seconds, time};

pub fn lateness(phase: &PhaseFigures) -> Vec<Row> {
    let rows = phase.lanes.iter().filter_map(|(name, lane)| {
        let late = lane.lateness.as_ref()?;
        let row = Row::new(name).with(count, [late.scheduled, late.delivered]);
        Some(row.with(time, [late.p50_us, late.p99_us, late.max_us]))
    });
    rows.collect()
}

pub fn tenants(phase: &PhaseFigures) -> Vec<Row> {
    phase.tenants.iter().flat_map(|(name, tenant)| of_tenant(name, tenant)).collect()
}

/// One for each lane that it sent in. One that only had deliveries still has its rate shown.
fn of_tenant(name: &str, tenant: &TrafficFigures) -> Vec<Row> {
    let opening = Row::new(name).with(rate, [tenant.delivered_per_second]);
    let used = tenant.lanes.iter().filter(|(_, lane)| lane.sent > 0).map(|(name, lane)| {
        (opening.clone().with(String::from, [name.name()]))
            .with(count, [lane.sent, lane.delivered, lane.pending])
            .with(time, [lane.p50_us, lane.p99_us])
    });
    let rows: Vec<_> = used.collect();
    if rows.is_empty() && tenant.delivered_per_second > Some(0.0) { vec![opening] } else { rows }
}

pub fn traces(phase: &PhaseFigures) -> Option<Row> {
    let traces = phase.traces.as_ref()?;
    let row = Row::default().with(count, [traces.asked, traces.messages]);
    Some(row.with(time, [traces.p50_us, traces.p99_us, traces.max_us]))
}

pub fn campaign(phase: &PhaseFigures) -> Option<Row> {
    let first_us = phase.first_delivery_us? as f64;
    let row = Row::default().with(count, [phase.lanes.bulk.sent, phase.lanes.bulk.delivered]);
    Some(row.with(time, [Some(first_us), phase.cpu_us_per_message, phase.total_cpu_us_per_message]))
}

/// `waiting` are the counts of messages that open the row.
pub fn state(phase: &PhaseFigures, waiting: &[Option<u64>]) -> Option<Row> {
    let row = (Row::default().with(count, waiting.iter().copied()))
        .with(bytes, [phase.state.rss_growth_bytes])
        .with(count, [phase.state.dedup_ids?])
        .with(bytes, [phase.state.net_rss_growth_bytes]);
    Some(row.with(time, [phase.state.longest_turn_cpu_us]))
}

pub fn fatigue(PhaseFigures { state, .. }: &PhaseFigures) -> Option<Row> {
    let row = Row::default().with(count, [state.fatigue_users.filter(|&users| users > 0.0)?]);
    Some(row.with(bytes, [state.fatigue_bytes_per_user, state.rss_growth_bytes_per_user]))
}

pub fn fault(fault: &FaultFigures) -> Row {
    (Row::new(&fault.label).with(|at| format!("{at:.1} s"), [fault.at_seconds]))
        .with(seconds, [Some(fault.seconds), fault.recovery_seconds])
        .with(count, [fault.duplicates, fault.most_duplicates, fault.duplicate_bound])
}
