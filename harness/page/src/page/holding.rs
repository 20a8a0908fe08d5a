//! Tables of schedules, tenants, traces and the engine's state. Each appears only if it has rows.

use maud::{Markup, html};

use super::phases::rows;
use super::{of_median_run, table};
use crate::saved::{Lane, Phase, Tenant};
use crate::section::Section;
use crate::units::{self, Show, or_missing};

pub fn lateness(section: &Section) -> Markup {
    let rows = rows(section, |phase| {
        let scheduled = phase.lanes.iter().filter_map(|(name, lane)| {
            let late = lane.lateness.as_ref()?;
            Some(html! {
                td { (name) }
                (cells(&[late.scheduled, late.delivered], units::count))
                (cells(&[late.p50_us, late.p99_us, late.max_us], units::time))
            })
        });
        scheduled.collect::<Vec<_>>()
    });
    let caption = "From the due time to the sink, by the phase in which a message was sent. \
        These messages are in no latency figure.";
    let headings = ["Lane", "Scheduled", "Delivered", "p50", "p99", "Maximum"];
    titled(section, "Lateness of scheduled messages", caption, &headings, rows)
}

pub fn tenants(section: &Section) -> Markup {
    let rows = rows(section, |phase| {
        phase
            .tenants
            .iter()
            .flat_map(|(name, tenant)| tenant_rows(name, tenant))
            .collect::<Vec<_>>()
    });
    let caption = "The rate counts what arrived in the phase, in all lanes. \
        The other figures are of the messages that were sent in it.";
    let headings = ["Tenant", "Arriving", "Lane", "Sent", "Delivered", "Pending", "p50", "p99"];
    titled(section, "Tenants", caption, &headings, rows)
}

/// One for each lane that it sent in. One that only had deliveries still has its rate shown.
fn tenant_rows(name: &str, tenant: &Tenant) -> Vec<Markup> {
    let opening = html! { td { (name) } (cells(&[tenant.delivered_per_second], units::rate)) };
    let row = |(lane_name, lane): (&String, &Lane)| {
        html! {
            (opening) td { (lane_name) }
            (cells(&[lane.sent, lane.delivered, lane.pending], units::count))
            (cells(&[lane.p50_us, lane.p99_us], units::time))
        }
    };
    let mut rows: Vec<_> =
        tenant.lanes.iter().filter(|(_, lane)| lane.sent > Some(0.0)).map(row).collect();
    if rows.is_empty() && tenant.delivered_per_second > Some(0.0) {
        rows.push(html! { (opening) td colspan="6" {} });
    }
    rows
}

pub fn traces(section: &Section) -> Markup {
    let rows = rows(section, |phase| {
        let traces = phase.traces.as_ref()?;
        Some(html! {
            (cells(&[traces.asked, traces.messages], units::count))
            (cells(&[traces.p50_us, traces.p99_us, traces.max_us], units::time))
        })
    });
    let caption = "From the intended request for a random user's trace to its answer, which the audit checks.";
    titled(section, "Traces", caption, &["Asked", "Messages found", "p50", "p99", "Maximum"], rows)
}

pub fn state(section: &Section) -> Markup {
    let caption = "At the end of each phase. Memory is resident, and grows from the end of the warm-up. \
        The longest turn is CPU time of a shard's loop, and may lie up to a minute before the phase.";
    let headings =
        ["Not yet due", "Memory growth", "Dedup ids", "Growth beside dedup", "Longest turn"];
    let fatigue_caption = "The cache's size is by the engine's own metrics; the growth of the whole \
        process is the cross-check.";
    let fatigue_headings = ["Users", "Cache a user", "Memory growth a user"];
    html! {
        (titled(section, "The engine's state", caption, &headings, rows(section, state_cells)))
        (titled(section, "The fatigue cache", fatigue_caption, &fatigue_headings, rows(section, fatigue_cells)))
    }
}

fn state_cells(phase: &Phase) -> Option<Markup> {
    let state = phase.state.as_ref().filter(|state| state.dedup_ids.is_some())?;
    Some(html! {
        (cells(&[phase.scheduled_at_end], units::count))
        (cells(&[state.rss_growth_bytes], units::bytes))
        (cells(&[state.dedup_ids], units::count))
        (cells(&[state.net_rss_growth_bytes], units::bytes))
        (cells(&[state.longest_turn_cpu_us], units::time))
    })
}

fn fatigue_cells(phase: &Phase) -> Option<Markup> {
    let state = phase.state.as_ref().filter(|state| state.fatigue_users > Some(0.0))?;
    Some(html! {
        (cells(&[state.fatigue_users], units::count))
        (cells(&[state.fatigue_bytes_per_user, state.rss_growth_bytes_per_user], units::bytes))
    })
}

fn cells(values: &[Option<f64>], show: Show) -> Markup {
    html! { @for &value in values { td { (or_missing(value, show)) } } }
}

fn titled(
    section: &Section,
    title: &str,
    caption: &str,
    headings: &[&str],
    rows: Option<Markup>,
) -> Markup {
    html! {
        @if let Some(rows) = rows {
            h3 { (title) }
            p.aside { (caption) (of_median_run(section)) }
            (table(html! { th {} th {} @for heading in headings { th { (heading) } } }, rows))
        }
    }
}
