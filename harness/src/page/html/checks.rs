//! The audit, thresholds, notes and faults. These cover every run, so that a median never hides a failure.

use itertools::Itertools;
use maud::{Markup, html};

use super::{cells, named, table, titled};
use crate::audit::Findings;
use crate::page::load::Run;
use crate::page::section::{Section, Target};
use crate::report::{Outcome, Verdict, rows};
use crate::units;

type Count = fn(&Findings) -> u64;

const TOTALS: [(&str, Count); 5] = [
    ("Sent", |audit| audit.sent),
    ("Owed", |audit| audit.owed),
    ("Delivered", |audit| audit.delivered),
    ("Pending", |audit| audit.pending),
    ("In doubt", |audit| audit.in_doubt),
];
const FINDINGS: [(&str, Count); 9] = [
    ("Lost", |audit| audit.lost),
    ("Repeats", |audit| audit.duplicates),
    ("Over cap", |audit| audit.cap_violations),
    ("Out of order", |audit| audit.order_violations),
    ("Unknown", |audit| audit.unknown),
    ("Early", |audit| audit.early),
    ("Unaccounted", |audit| audit.unaccounted),
    ("Wrong traces", |audit| audit.wrong_traces),
    ("Wrong languages", |audit| audit.wrong_languages),
];
/// Few scenarios can have these, so they take a column only where one does.
const RARE: [&str; 6] =
    ["Pending", "In doubt", "Early", "Unaccounted", "Wrong traces", "Wrong languages"];

pub fn verdict(section: &Section) -> Markup {
    let names =
        |test: fn(&&Run) -> bool| section.runs().filter(test).map(Run::name).unique().collect_vec();
    let failed = names(|run| run.report.verdict == Verdict::AuditFailed);
    let missed = names(|run| run.report.thresholds.iter().any(|threshold| !threshold.met));
    html! {
        p {
            @if failed.is_empty() {
                span.good { "✓ Audit passed." }
            } @else {
                span.bad { "✗ Audit failed: " (failed.join(", ")) "." }
            }
            " "
            @if !missed.is_empty() {
                span.bad { "✗ Threshold missed: " (missed.join(", ")) "." }
            } @else if section.runs().any(|run| !run.report.thresholds.is_empty()) {
                span.good { "✓ Thresholds met." }
            }
        }
    }
}

pub fn audit(section: &Section) -> Markup {
    let is_shown = |&(name, count): &(&str, Count)| {
        !RARE.contains(&name) || section.runs().any(|run| count(&run.pushes.audit) > 0)
    };
    let totals: Vec<_> = TOTALS.into_iter().filter(is_shown).collect();
    let findings: Vec<_> = FINDINGS.into_iter().filter(is_shown).collect();
    let headings = html! {
        th {} th.words { "Verdict" } th.words { "Promises" }
        @for (name, _) in totals.iter().chain(&findings) { th.folds { (name) } }
    };
    let rows = html! {
        @for target in &section.targets {
            @let total = |count: Count| target.runs.iter().map(|run| count(&run.pushes.audit) as f64).sum::<f64>();
            @let failures = target.runs.iter().filter(|run| run.report.verdict == Verdict::AuditFailed).count();
            tbody { tr {
                th { (named(target)) }
                (outcome(failures, target.runs.len(), "passed", "failed"))
                td.words.wraps.promises { (target.runs.iter().flat_map(|run| &run.pushes.promises).unique().join(", ")) }
                @for &(_, count) in &totals { td { (units::count(total(count))) } }
                @for &(_, count) in &findings {
                    td { @if total(count) > 0.0 { b { (units::count(total(count))) } } @else { "0" } }
                }
            } }
        }
    };
    let caption = "What arrived at the sink against what intake acknowledged, summed over all runs with \
        their warm-ups. Findings outside a target's promises are counted but do not fail it.";
    titled("Audit", caption, headings, rows)
}

fn outcome(failures: usize, runs: usize, good: &str, bad: &str) -> Markup {
    html! {
        td.words.good[failures == 0].bad[failures > 0] {
            @if failures == 0 { "✓ " (good) } @else { "✗ " (bad) }
            @if runs > 1 { small { "in " (if failures == 0 { runs } else { failures }) " of " (runs) " runs" } }
        }
    }
}

pub fn thresholds(section: &Section) -> Markup {
    let rules = section.runs().flat_map(|run| &run.report.thresholds).map(|one| &one.rule).unique();
    let headings = html! { th.words { "Rule" } th {} th.words { "Outcome" } th.words { "Measured in each run" } };
    let rows = html! {
        @for rule in rules {
            @let judged = section.targets.iter().map(|target| (target, judgements(target, rule)));
            tbody {
                @for (index, (target, all)) in judged.filter(|(_, all)| !all.is_empty()).enumerate() {
                    tr {
                        th.wraps { @if index == 0 { (rule) } }
                        th { (named(target)) }
                        (outcome(all.iter().filter(|one| !one.met).count(), all.len(), "met", "missed"))
                        td.words { @for one in all { div { (measured(one)) } } }
                    }
                }
            }
        }
    };
    html! { @if !rows.0.is_empty() { h3 { "Thresholds" } (table(headings, rows)) } }
}

fn judgements<'a>(target: &'a Target, rule: &str) -> Vec<&'a Outcome> {
    let of_runs = target.runs.iter().map(|run| &run.report.thresholds);
    of_runs.filter_map(|all| all.iter().find(|one| one.rule == rule)).collect()
}

fn measured(threshold: &Outcome) -> String {
    let show = |value: f64| threshold.unit.show(value);
    match (threshold.value, threshold.baseline.zip(threshold.ratio)) {
        (None, _) => "no sample".to_owned(),
        (Some(value), None) => show(value),
        (Some(value), Some((baseline, ratio))) => {
            format!("{} ({} over {})", units::ratio(ratio), show(value), show(baseline))
        }
    }
}

pub fn notes(section: &Section) -> Markup {
    let has_notes = |target: &&Target| target.runs.iter().any(|run| !run.report.notes.is_empty());
    let noted: Vec<_> = section.targets.iter().filter(has_notes).collect();
    html! {
        @if !noted.is_empty() {
            h3 { "Notes" }
            p.aside { "Where something other than the target was a limit." }
        }
        @for target in noted {
            div { (named(target)) }
            ul {
                @for note in target.runs.iter().flat_map(|run| &run.report.notes).unique() {
                    li { (note) @if target.runs.len() > 1 { " " span.aside { (runs_noting(target, note)) } } }
                }
            }
        }
    }
}

fn runs_noting(target: &Target, note: &String) -> String {
    let noting = target.runs.iter().positions(|run| run.report.notes.contains(note));
    let numbers = noting.map(|index| index + 1).collect_vec();
    match numbers.len() {
        1 => format!("(run {})", numbers[0]),
        count if count == target.runs.len() => "(every run)".to_owned(),
        _ => format!("(runs {})", numbers.iter().join(", ")),
    }
}

pub fn faults(section: &Section) -> Markup {
    let caption = "The time to recover runs from a fault's start until the last critical message that it \
        held up had arrived. The charts shade each fault, and draw that time as a bar along their top.";
    let headings = html! {
        th {} th.words { "Fault" } th { "At" } th { "Lasted" } th { "To recover" }
        th { "Repeats" } th.folds { "Against the bound" } th.folds { "Bound" }
    };
    let rows = html! {
        @for target in &section.targets {
            @for run in target.runs.iter().filter(|run| !run.pushes.faults.is_empty()) { tbody {
                @for (index, fault) in run.pushes.faults.iter().enumerate() {
                    tr { th { @if index == 0 { (named(target)) } } td.words { (fault.label) } (cells(&rows::fault(fault))) }
                }
            } }
        }
    };
    titled("Faults", caption, headings, rows)
}
