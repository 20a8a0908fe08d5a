//! The report as a person reads it.

use std::fmt::{self, Display, Formatter};

use indicatif::{HumanBytes, HumanCount};

use super::lanes::LaneFigures;
use super::thresholds::Outcome;
use super::{Report, Verdict};
use crate::lane::Lane;
use crate::scenario::Metric;

const BAR_WIDTH: u64 = 40;
const MISSING: &str = "-";

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (stack, cores) = (self.setting.stack.name(), self.setting.hardware.cores);
        writeln!(
            out,
            "\n{} on the {stack} stack, seed {}, {cores} cores",
            self.scenario, self.seed
        )?;
        for (lane, figures) in self.lanes.iter().filter(|(_, figures)| figures.sent > 0) {
            histogram(out, lane, figures)?;
        }
        self.latencies(out)?;
        self.resources(out)?;
        self.splits(out)?;
        self.conclusion(out)
    }
}

impl Report {
    fn latencies(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.phases.iter().flat_map(|phase| {
            phase.lanes.iter().filter(|(_, lane)| lane.sent > 0).map(|(name, lane)| {
                let counts = [lane.sent, lane.owed, lane.delivered].map(count);
                let times = [
                    lane.p50_us,
                    lane.p99_us,
                    lane.p999_us,
                    lane.max_us,
                    lane.generator_lag_p99_us,
                ];
                [&[format!("{} {name}", phase.name)][..], &counts, &times.map(whole_time)].concat()
            })
        });
        let heads = ["", "sent", "owed", "delivered", "p50", "p99", "p99.9", "max", "lag p99"];
        table(out, "Latency from the intended send time to the sink, by phase", &heads, rows)
    }

    fn resources(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.phases.iter().map(|phase| {
            vec![
                phase.name.clone(),
                format!("{:.1}", phase.seconds),
                count(phase.delivered_per_second as u64),
                percent(phase.sink_use),
                count(phase.backlog_at_end),
                bytes(phase.peak_rss_bytes as f64),
                percent(phase.engine_cores),
                percent(phase.harness_cores),
            ]
        });
        let heads =
            ["", "seconds", "delivered/s", "sink use", "backlog", "peak RSS", "CPU", "harness CPU"];
        table(out, "Sink and engine, by phase", &heads, rows)
    }

    fn splits(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.phases.iter().filter_map(|phase| {
            let split = phase.critical_mean.as_ref()?;
            Some(vec![
                phase.name.clone(),
                time(split.total_us),
                time(split.generator_lag_us),
                time(split.intake_and_log_us),
                or_missing(split.engine_us, time),
                time(split.sink_queue_us),
                time(split.acknowledgement_us),
            ])
        });
        let heads =
            ["", "mean", "= lag", "+ intake, log", "+ engine", "+ sink queue", "(send to ack)"];
        table(out, "Where a critical message's time goes", &heads, rows)
    }

    fn conclusion(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "\n{} delivered a second, {} of engine CPU for each, peak RSS {}",
            or_missing(self.delivered_per_second, |rate| count(rate as u64)),
            or_missing(self.cpu_us_per_message, time),
            bytes(self.peak_rss_bytes as f64),
        )?;
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
        let audit = &self.audit;
        let [sent, owed, delivered] = [audit.sent, audit.owed, audit.delivered].map(count);
        let word = if self.verdict == Verdict::AuditFailed { "FAILED" } else { "passed" };
        writeln!(out, "\nAudit {word}: {sent} sent, {owed} owed, {delivered} delivered")?;
        let faults = audit.faults().map(|(name, found)| format!("{} {name}", count(found)));
        writeln!(out, "  {}", faults.join(", "))?;
        self.thresholds.iter().try_for_each(|outcome| threshold(out, outcome))
    }
}

fn histogram(out: &mut Formatter<'_>, lane: Lane, figures: &LaneFigures) -> fmt::Result {
    let [p50, p99, p999, max] =
        [figures.p50_us, figures.p99_us, figures.p999_us, figures.max_us].map(whole_time);
    writeln!(out, "\n{lane}: p50 {p50}, p99 {p99}, p99.9 {p999}, max {max}")?;
    let tallest = figures.histogram.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    figures.histogram.iter().try_for_each(|bucket| {
        let bar = "█".repeat((bucket.count * BAR_WIDTH).div_ceil(tallest) as usize);
        let row =
            format!("  < {:>8} {:>10} {bar}", time(bucket.below_us as f64), count(bucket.count));
        writeln!(out, "{}", row.trim_end())
    })
}

fn threshold(out: &mut Formatter<'_>, outcome: &Outcome) -> fmt::Result {
    let unit = match outcome.metric {
        Metric::SinkUse => percent,
        Metric::PeakRssBytes => bytes,
        _ => time,
    };
    let word = if outcome.met { "met" } else { "MISSED" };
    let value = outcome.value.map_or("no sample".to_owned(), unit);
    write!(out, "Threshold {word}: {}: {value}", outcome.rule)?;
    if let Some((ratio, baseline)) = outcome.ratio.zip(outcome.baseline) {
        write!(out, " is {ratio:.2} x {}", unit(baseline))?;
    }
    writeln!(out)
}

/// The first column is set to the left, the others to the right.
fn table(
    out: &mut Formatter<'_>,
    title: &str,
    heads: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(0, heads.iter().map(|&head| head.to_owned()).collect());
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max);
    writeln!(out, "\n{title}")?;
    rows.iter().try_for_each(|row| {
        write!(out, "  {:<1$}", row[0], width(0))?;
        (1..row.len())
            .try_for_each(|column| write!(out, "  {:>1$}", row[column], width(column)))?;
        writeln!(out)
    })
}

pub fn time(microseconds: f64) -> String {
    match microseconds.abs() {
        ..100.0 => format!("{microseconds:.1} µs"),
        ..1e3 => format!("{microseconds:.0} µs"),
        ..1e5 => format!("{:.2} ms", microseconds / 1e3),
        ..1e6 => format!("{:.0} ms", microseconds / 1e3),
        _ => format!("{:.2} s", microseconds / 1e6),
    }
}

fn whole_time(microseconds: Option<u64>) -> String {
    or_missing(microseconds, |whole| time(whole as f64))
}

fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

fn bytes(bytes: f64) -> String {
    HumanBytes(bytes as u64).to_string()
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn or_missing<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or(MISSING.to_owned(), show)
}
