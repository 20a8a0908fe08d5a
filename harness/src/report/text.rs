//! The figures of pushes as a person reads them.

use std::fmt::{self, Formatter};

use itertools::chain;

use super::{LaneFigures, Measured, PhaseFigures, Pushes, rows};
use crate::lane::Lane;
use crate::table::{Row, table};
use crate::units::{bytes, count, percent, time, time_at_most};

const BAR_WIDTH: u64 = 40;

impl Measured for Pushes {
    fn has_audit_passed(&self) -> bool {
        self.audit.passed(self.held_to) && self.money.iter().all(|money| money.passed())
    }

    fn write_tables(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (lane, figures) in self.lanes.iter().filter(|(_, figures)| figures.p50_us.is_some()) {
            histogram(out, lane, figures)?;
        }
        let title = "Latency from the intended send time to the sink, by phase";
        let heads = ["sent", "owed", "delivered", "p50", "p99", "p99.9", "max", "lag p99"];
        table(out, title, &heads, self.by_phase(latencies))?;

        let title = "Lateness from the due time to the sink, by the phase of sending";
        let heads = ["scheduled", "delivered", "p50", "p99", "max"];
        table(out, title, &heads, self.by_phase(rows::lateness))?;

        let heads = ["arriving", "lane", "sent", "delivered", "pending", "p50", "p99"];
        table(out, "Tenants, by phase", &heads, self.by_phase(rows::tenants))?;

        let heads = ["audience", "delivered", "first delivery", "CPU for each", "with the servers"];
        table(out, "Campaigns, from the call", &heads, self.by_phase(rows::campaign))?;

        let title = "Traces, from the intended request to the answer";
        let heads = ["asked", "messages found", "p50", "p99", "max"];
        table(out, title, &heads, self.by_phase(rows::traces))?;

        let heads =
            ["seconds", "delivered/s", "sink use", "backlog", "peak RSS", "CPU", "harness CPU"];
        table(out, "Sink and target, by phase", &heads, self.by_phase(resources))?;

        let heads = [
            "not yet due",
            "in the log",
            "RSS growth",
            "dedup ids",
            "beside dedup",
            "longest turn",
        ];
        let rows = self
            .by_phase(|it| rows::state(it, &[Some(it.scheduled_at_end), it.store_backlog_at_end]));
        table(out, "The engine at the end of each phase", &heads, rows)?;

        let heads = ["users", "cache a user", "RSS growth a user"];
        table(out, "Its fatigue cache", &heads, self.by_phase(rows::fatigue))?;

        let parts = ["mean", "= lag", "+ intake, log", "+ engine", "+ sink queue"];
        let heads = [&parts[..], &["(send to ack)", "engine p99"]].concat();
        table(out, "Where a critical message's time goes", &heads, self.by_phase(split))?;

        let costs = self.processes.iter().map(|(name, cost)| {
            let row = Row::new(name).with(|seconds| format!("{seconds:.2}"), [cost.cpu_seconds]);
            row.with(time, [cost.cpu_us_per_message]).with(bytes, [cost.peak_rss_bytes])
        });
        table(out, "Processes", &["CPU seconds", "for each delivery", "peak RSS"], costs)?;

        let title =
            "Faults, and the time from each one's start until critical traffic had caught up";
        let heads = ["at", "lasted", "to recover", "duplicates", "against the bound", "bound"];
        table(out, title, &heads, self.faults.iter().map(rows::fault))?;

        let rate = count(self.delivered_per_second.map(f64::floor));
        let (cpu, rss) = (time(self.cpu_us_per_message), bytes(self.peak_rss_bytes));
        writeln!(
            out,
            "\n{rate} delivered a second, {cpu} of the target's CPU for each, peak RSS {rss}"
        )
    }

    fn write_audit(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let audit = &self.audit;
        let [sent, owed, delivered] = [audit.sent, audit.owed, audit.delivered].map(count);
        write!(out, ": {sent} sent, {owed} owed, {delivered} delivered")?;
        for (found, name) in [(audit.pending, "pending"), (audit.in_doubt, "in doubt")] {
            if found > 0 {
                write!(out, ", {} {name}", count(found))?;
            }
        }
        let faults = audit.faults(self.held_to).map(|(name, found, is_promised)| {
            format!("{} {name}{}", count(found), if is_promised { "" } else { " (allowed)" })
        });
        writeln!(out, "\n  {}", faults.join(", "))?;
        if audit.duplicates > 0 && !self.faults.is_empty() {
            let beyond = count(audit.duplicates - audit.excused_duplicates);
            writeln!(out, "  Duplicates beyond the bounds of the faults: {beyond}")?;
        }
        self.money.iter().try_for_each(|money| writeln!(out, "  Money: {money}"))?;
        writeln!(out, "  Held to: {}", self.promises.join(", "))
    }
}

impl Pushes {
    /// Why the audit failed.
    pub fn broken_promises(&self) -> String {
        let faults = self.audit.faults(self.held_to);
        let broken = faults.iter().filter(|(_, found, is_promised)| *found > 0 && *is_promised);
        let mut broken: Vec<_> =
            broken.map(|(name, found, _)| format!("{} {name}", count(*found))).collect();
        broken.extend(self.money.iter().filter(|money| !money.passed()).map(ToString::to_string));
        if broken.is_empty() { "no delivery".to_owned() } else { broken.join(", ") }
    }

    /// The rows of each phase, with its name before their labels.
    fn by_phase<Rows: IntoIterator<Item = Row>>(
        &self,
        rows_of: fn(&PhaseFigures) -> Rows,
    ) -> impl Iterator<Item = Row> {
        self.phases.iter().flat_map(move |(name, phase)| {
            let label = move |row: &Row| format!("{name} {}", row.label).trim_end().to_owned();
            rows_of(phase).into_iter().map(move |row| Row { label: label(&row), ..row })
        })
    }
}

fn latencies(phase: &PhaseFigures) -> Vec<Row> {
    let rows = phase.lanes.iter().filter(|(_, lane)| lane.sent > 0).map(|(name, lane)| {
        let times =
            [lane.p50_us, lane.p99_us, lane.p999_us, lane.max_us, lane.generator_lag_p99_us];
        Row::new(name).with(count, [lane.sent, lane.owed, lane.delivered]).with(time, times)
    });
    rows.collect()
}

fn resources(phase: &PhaseFigures) -> [Row; 1] {
    [(Row::default().with(|seconds| format!("{seconds:.1}"), [phase.seconds]))
        .with(count, [phase.delivered_per_second.floor()])
        .with(percent, [phase.sink_use])
        .with(count, [phase.backlog_at_end])
        .with(bytes, [phase.peak_rss_bytes])
        .with(percent, [phase.engine_cores, phase.harness_cores])]
}

fn split(phase: &PhaseFigures) -> Option<Row> {
    let split = phase.critical_mean.as_ref()?;
    let times = chain!([Some(split.total_us)], split.parts_us(), [Some(split.acknowledgement_us)]);
    Some(Row::default().with(time, times).with(time_at_most, [phase.critical_engine_p99_us]))
}

fn histogram(out: &mut Formatter<'_>, lane: Lane, figures: &LaneFigures) -> fmt::Result {
    let [p50, p99, p999, max] =
        [figures.p50_us, figures.p99_us, figures.p999_us, figures.max_us].map(time);
    writeln!(out, "\n{lane}: p50 {p50}, p99 {p99}, p99.9 {p999}, max {max}")?;
    let tallest = figures.histogram.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    figures.histogram.iter().try_for_each(|bucket| {
        let bar = "█".repeat((bucket.count * BAR_WIDTH).div_ceil(tallest) as usize);
        let row = format!("  < {:>8} {:>10} {bar}", time(bucket.below_us), count(bucket.count));
        writeln!(out, "{}", row.trim_end())
    })
}
