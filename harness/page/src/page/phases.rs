//! Tables with a row for each measured phase and target.

use maud::{Markup, html};

use super::{named, of_median_run, table};
use crate::saved::Phase;
use crate::section::Section;
use crate::units::{self, MISSING, or_missing};

/// The heading and the CSS class of each part, in the order that a message meets them.
const PARTS: [(&str, &str); 4] =
    [("Lag", "lag"), ("Intake, log", "intake"), ("Engine", "engine"), ("Sink queue", "sink")];

pub fn time_split(section: &Section) -> Markup {
    let rows = rows(section, |phase| {
        let split = phase.critical_mean.as_ref()?;
        let parts =
            [split.generator_lag_us, split.intake_and_log_us, split.engine_us, split.sink_queue_us];
        Some(html! {
            td.wide { (stacked_bar(parts)) }
            @for part in parts { td { (or_missing(part, units::time)) } }
            td { b { (or_missing(split.total_us, units::time)) } }
            td {
                @match phase.critical_engine_p99_us {
                    Some(bound) => { "≤ " (units::time(bound)) }
                    None => (MISSING),
                }
            }
            td { b { (or_missing(phase.critical().and_then(|lane| lane.p99_us), units::time)) } }
        })
    });
    let headings = html! {
        th {} th {} th.words { "Share of the mean" }
        @for (name, class) in PARTS { th { i class={ "swatch " (class) } {} (name) } }
        th { "Mean," br; "end to end" } th { "p99," br; "engine" } th { "p99," br; "end to end" }
    };
    html! {
        @if let Some(rows) = rows {
            h3 { "Where a critical message's time goes" }
            p.aside {
                "The parts are means, which add up. Lag is the generator's; the engine's part runs from the log to the first attempt; "
                "intake and log is the remainder, and includes the engine where a target does not report it. "
                "The engine's p99 is an upper bound from its own histogram." (of_median_run(section))
            }
            (table(headings, rows))
        }
    }
}

fn stacked_bar(parts_us: [Option<f64>; 4]) -> Markup {
    let parts_us = parts_us.map(|part| part.unwrap_or_default().max(0.0));
    let total_us: f64 = parts_us.iter().sum();
    html! {
        div.bar {
            @for ((name, class), part_us) in PARTS.into_iter().zip(parts_us).filter(|(_, us)| *us > 0.0) {
                @let share = units::percent(part_us / total_us);
                i class=(class) style={ "width:" (share) } title={ (name) ": " (share) } {}
            }
        }
    }
}

pub fn figures(section: &Section) -> Markup {
    let rows = rows(section, |phase| {
        let critical = phase.critical();
        Some(html! {
            td { (units::seconds(phase.seconds)) }
            td { (or_missing(critical.and_then(|lane| lane.p50_us), units::time)) }
            td { (or_missing(critical.and_then(|lane| lane.p99_us), units::time)) }
            td { (or_missing(critical.and_then(|lane| lane.max_us), units::time)) }
            td { (or_missing(phase.delivered_per_second, units::rate)) }
            td { (or_missing(phase.sink_use, units::percent)) }
            td { (or_missing(phase.backlog_at_end, units::count)) }
            td { (or_missing(phase.peak_rss_bytes, units::bytes)) }
        })
    });
    let headings = html! {
        th {} th {}
        @for name in ["Length", "Critical p50", "p99", "Maximum", "Delivered", "Sink use", "Backlog at end", "Peak memory"] {
            th { (name) }
        }
    };
    html! {
        @if let Some(rows) = rows {
            h3 { "Phases" }
            p.aside { "Latency belongs to the phase in which a message was due, deliveries to that in which it arrived." (of_median_run(section)) }
            (table(headings, rows))
        }
    }
}

/// A group of rows for each phase, with a row for each set of `cells`; or nothing if no phase has any.
pub fn rows<Rows: IntoIterator<Item = Markup>>(
    section: &Section,
    cells: impl Fn(&Phase) -> Rows,
) -> Option<Markup> {
    let group = |name: &str| {
        let mut filled = Vec::new();
        for target in &section.targets {
            let own = target.median().phase(name).into_iter().flat_map(&cells);
            filled.extend(own.map(|cells| (target, cells)));
        }
        (!filled.is_empty()).then(|| {
            html! {
                tbody {
                    @for (index, (target, cells)) in filled.iter().enumerate() {
                        tr { th { @if index == 0 { b { (name) } } } th { (named(target)) } (cells) }
                    }
                }
            }
        })
    };
    let groups: Vec<_> = section.measured_phases().into_iter().filter_map(group).collect();
    (!groups.is_empty()).then(|| html! { @for group in groups { (group) } })
}
