//! Tables with rows for each measured phase and target. Each appears only if it has rows.

use maud::{Markup, html};

use super::{cells, named, of_median_run, titled};
use crate::page::section::Section;
use crate::report::{PhaseFigures, rows};
use crate::table::Row;
use crate::units::{bytes, count, percent, rate, seconds, time, time_at_most};

/// The heading and the CSS class of each part, in the order that a message meets them.
const PARTS: [(&str, &str); 4] =
    [("Lag", "lag"), ("Intake, log", "intake"), ("Engine", "engine"), ("Sink queue", "sink")];

pub fn time_split(section: &Section) -> Markup {
    let caption = "The parts are means, which add up. Lag is the generator's; the engine's part runs \
        from the log to the first attempt; intake and log is the remainder, and includes the engine \
        where a target does not report it. The engine's p99 is an upper bound from its own histogram.";
    let headings = html! {
        th {} th {} th.words { "Share of the mean" }
        @for (name, class) in PARTS { th { i class={ "swatch " (class) } {} (name) } }
        th { "Mean," br; "end to end" } th { "p99," br; "engine" } th { "p99," br; "end to end" }
    };
    let rows = by_phase(section, |phase| {
        phase.critical_mean.as_ref().map(|split| {
            html! {
                td.wide { (stacked_bar(split.parts_us())) }
                @for part in split.parts_us() { td { (time(part)) } }
                td { b { (time(split.total_us)) } }
                td { (time_at_most(phase.critical_engine_p99_us)) }
                td { b { (time(phase.lanes.critical.p99_us)) } }
            }
        })
    });
    titled("Where a critical message's time goes", &of_median_run(section, caption), headings, rows)
}

fn stacked_bar(parts_us: [Option<f64>; 4]) -> Markup {
    let parts_us = parts_us.map(|part| part.unwrap_or_default().max(0.0));
    let total_us: f64 = parts_us.iter().sum();
    html! {
        div.bar {
            @for ((name, class), part_us) in PARTS.into_iter().zip(parts_us).filter(|(_, us)| *us > 0.0) {
                @let share = percent(part_us / total_us);
                i class=(class) style={ "width:" (share) } title={ (name) ": " (share) } {}
            }
        }
    }
}

pub fn tables(section: &Section) -> Markup {
    let caption = "Latency belongs to the phase in which a message was due, \
        deliveries to that in which it arrived.";
    let times = ["Length", "Critical p50", "p99", "Maximum"];
    let headings = [times, ["Delivered", "Sink use", "Backlog at end", "Peak memory"]].concat();
    let mut tables = vec![plain(section, "Phases", caption, &headings, overview)];

    let caption = "From the due time to the sink, by the phase in which a message was sent. \
        These messages are in no latency figure.";
    let headings = ["Lane", "Scheduled", "Delivered", "p50", "p99", "Maximum"];
    let title = "Lateness of scheduled messages";
    tables.push(plain(section, title, caption, &headings, rows::lateness));

    let caption = "The rate counts what arrived in the phase, in all lanes. \
        The other figures are of the messages that were sent in it.";
    let headings = ["Tenant", "Arriving", "Lane", "Sent", "Delivered", "Pending", "p50", "p99"];
    tables.push(plain(section, "Tenants", caption, &headings, rows::tenants));

    let caption =
        "The first delivery is timed from the call. CPU is for each delivery of the phase.";
    let headings = ["Audience", "Delivered", "First delivery", "CPU", "With the servers"];
    tables.push(plain(section, "Campaigns", caption, &headings, rows::campaign));

    let caption = "From the intended request for a random user's trace to its answer, which the audit checks.";
    let headings = ["Asked", "Messages found", "p50", "p99", "Maximum"];
    tables.push(plain(section, "Traces", caption, &headings, rows::traces));

    let caption = "At the end of each phase. Memory is resident, and grows from the end of the warm-up. \
        The longest turn is CPU time of a shard's loop, and may lie up to a minute before the phase.";
    let headings =
        ["Not yet due", "Memory growth", "Dedup ids", "Growth beside dedup", "Longest turn"];
    let state = |phase: &PhaseFigures| rows::state(phase, &[Some(phase.scheduled_at_end)]);
    tables.push(plain(section, "The engine's state", caption, &headings, state));

    let caption = "The cache's size is by the engine's own metrics; the growth of the whole \
        process is the cross-check.";
    let headings = ["Users", "Cache a user", "Memory growth a user"];
    tables.push(plain(section, "The fatigue cache", caption, &headings, rows::fatigue));
    html! { @for table in tables { (table) } }
}

fn overview(phase: &PhaseFigures) -> [Row; 1] {
    let critical = &phase.lanes.critical;
    [(Row::default().with(seconds, [phase.seconds]))
        .with(time, [critical.p50_us, critical.p99_us, critical.max_us])
        .with(rate, [phase.delivered_per_second])
        .with(percent, [phase.sink_use])
        .with(count, [phase.backlog_at_end])
        .with(bytes, [phase.peak_rss_bytes])]
}

/// A table of text alone. A row's label, if it has one, is its first cell.
fn plain<Rows: IntoIterator<Item = Row>>(
    section: &Section,
    title: &str,
    caption: &str,
    headings: &[&str],
    rows_of: fn(&PhaseFigures) -> Rows,
) -> Markup {
    let markup = |row: Row| {
        let has_label = !row.label.is_empty();
        let left = headings.len() - row.cells.len() - usize::from(has_label);
        html! { @if has_label { td { (row.label) } } (cells(&row)) @if left > 0 { td colspan=(left) {} } }
    };
    let rows = by_phase(section, |phase| rows_of(phase).into_iter().map(markup));
    let headings = html! { th {} th {} @for heading in headings { th { (heading) } } };
    titled(title, &of_median_run(section, caption), headings, rows)
}

/// Puts the phase and the target before the cells of each row.
fn by_phase<Rows: IntoIterator<Item = Markup>>(
    section: &Section,
    rows_of: impl Fn(&PhaseFigures) -> Rows,
) -> Markup {
    let mut groups = Vec::new();
    for name in section.measured_phases() {
        let mut rows = Vec::new();
        for target in &section.targets {
            for cells in target.median().phases.get(name).into_iter().flat_map(&rows_of) {
                let is_first = rows.is_empty();
                rows.push(html! { tr { th { @if is_first { b { (name) } } } th { (named(target)) } (cells) } });
            }
        }
        groups.extend((!rows.is_empty()).then(|| html! { tbody { @for row in rows { (row) } } }));
    }
    html! { @for group in groups { (group) } }
}
