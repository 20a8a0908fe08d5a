//! The tables of schedules, tenants, traces and the engine's state. Each appears only if it has rows.

use std::fmt::{self, Formatter};

use corelane_page::units::{bytes, count, or_missing, rate, time, whole_count, whole_time};

use crate::report::PhaseFigures;
use crate::report::tenants::TenantFigures;
use crate::table::table;

pub fn lateness(out: &mut Formatter<'_>, phases: &[PhaseFigures]) -> fmt::Result {
    let rows = phases.iter().flat_map(|phase| {
        phase.lanes.iter().filter_map(|(name, lane)| {
            let late = lane.lateness.as_ref()?;
            let counts = [late.scheduled, late.delivered].map(whole_count);
            let times = [late.p50_us, late.p99_us, late.max_us].map(whole_time);
            Some([&[format!("{} {name}", phase.name)][..], &counts, &times].concat())
        })
    });
    let heads = ["", "scheduled", "delivered", "p50", "p99", "max"];
    table(out, "Lateness from the due time to the sink, by the phase of sending", &heads, rows)
}

pub fn tenants(out: &mut Formatter<'_>, phases: &[PhaseFigures]) -> fmt::Result {
    let rows = phases.iter().flat_map(|phase| {
        let tenants = phase.tenants.iter();
        tenants.flat_map(|(name, tenant)| tenant_rows(&format!("{} {name}", phase.name), tenant))
    });
    let heads = ["", "arriving", "lane", "sent", "delivered", "pending", "p50", "p99"];
    table(out, "Tenants, by phase", &heads, rows)
}

/// One for each lane that it sent in. One that only had deliveries still has its rate shown.
fn tenant_rows(title: &str, tenant: &TenantFigures) -> Vec<Vec<String>> {
    let opening = [title.to_owned(), or_missing(tenant.delivered_per_second, rate)];
    let used = tenant.lanes.iter().filter(|(_, lane)| lane.sent > 0).map(|(name, lane)| {
        let counts = [lane.sent, lane.delivered, lane.pending].map(whole_count);
        let times = [lane.p50_us, lane.p99_us].map(whole_time);
        [&opening[..], &[name.to_string()], &counts, &times].concat()
    });
    let mut rows: Vec<_> = used.collect();
    if rows.is_empty() && tenant.delivered_per_second > Some(0.0) {
        rows.push(opening.into());
    }
    rows
}

pub fn traces(out: &mut Formatter<'_>, phases: &[PhaseFigures]) -> fmt::Result {
    let rows = phases.iter().filter_map(|phase| {
        let traces = phase.traces.as_ref()?;
        let counts = [traces.asked, traces.messages].map(whole_count);
        let times = [traces.p50_us, traces.p99_us, traces.max_us].map(whole_time);
        Some([std::slice::from_ref(&phase.name), &counts, &times].concat())
    });
    let heads = ["", "asked", "messages found", "p50", "p99", "max"];
    table(out, "Traces, from the intended request to the answer", &heads, rows)
}

pub fn state(out: &mut Formatter<'_>, phases: &[PhaseFigures]) -> fmt::Result {
    let rows = phases.iter().filter(|phase| phase.state.dedup_ids.is_some()).map(|phase| {
        let state = &phase.state;
        vec![
            phase.name.clone(),
            whole_count(phase.scheduled_at_end),
            or_missing(phase.store_backlog_at_end, whole_count),
            bytes(state.rss_growth_bytes),
            or_missing(state.dedup_ids, count),
            or_missing(state.net_rss_growth_bytes, bytes),
            or_missing(state.longest_turn_cpu_us, time),
        ]
    });
    let heads = [
        "",
        "not yet due",
        "in the log",
        "RSS growth",
        "dedup ids",
        "beside dedup",
        "longest turn",
    ];
    table(out, "The engine at the end of each phase", &heads, rows)?;

    let rows = phases.iter().filter(|phase| phase.state.fatigue_users > Some(0.0)).map(|phase| {
        vec![
            phase.name.clone(),
            or_missing(phase.state.fatigue_users, count),
            or_missing(phase.state.fatigue_bytes_per_user, bytes),
            or_missing(phase.state.rss_growth_bytes_per_user, bytes),
        ]
    });
    table(out, "Its fatigue cache", &["", "users", "cache a user", "RSS growth a user"], rows)
}
