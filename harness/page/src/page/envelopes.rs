//! The trials of a scenario of envelopes.

use maud::{Markup, html};

use super::table;
use crate::saved::{MoneyAudit, Run, Trial};
use crate::section::Section;
use crate::units::{self, or_missing};

type Rate = fn(&Trial) -> Option<f64>;

const RATES: [(&str, Rate); 5] = [
    ("Deposits", |trial| trial.deposits_per_second),
    ("Sends", |trial| trial.sends_per_second),
    ("Grabs", |trial| trial.grabs_per_second),
    ("Durable opens", |trial| trial.opens_per_second),
    ("Credits", |trial| trial.credits_per_second),
];

pub fn trials(section: &Section) -> Markup {
    let headings = html! {
        th {} @for (name, _) in RATES { th.folds { (name) } } th { "Claims" } th.words { "Audit" }
    };
    html! {
        h3 { "Trials" }
        p.aside { "Each trial has a fresh target, and an audit of its own. Every run is listed." }
        (table(headings, html! { @for run in section.runs() { tbody { (rows(run)) } } }))
    }
}

fn rows(run: &Run) -> Markup {
    html! {
        @for (name, trial) in &run.trials {
            tr {
                th { (name) }
                @for (_, rate) in RATES { td { (or_missing(rate(trial), units::rate)) } }
                (audit(&trial.audit))
            }
        }
        @if let Some(crash) = &run.crash {
            tr {
                th { "crash" }
                td.wraps colspan=(RATES.len()) {
                    "SIGKILL after " (units::count(crash.answered_claims)) " answered claims, with "
                    (units::count(crash.unanswered_opens)) " opens unanswered; ready again in "
                    (units::seconds(crash.recovery_seconds))
                }
                (audit(&crash.audit))
            }
        }
    }
}

pub fn audit(audit: &MoneyAudit) -> Markup {
    html! {
        td { (units::count(audit.claims)) }
        td.words {
            @if audit.faults.is_empty() { span.good { "✓ passed" } }
            @for (name, &count) in &audit.faults { div.bad { "✗ " (units::count(count)) " " (name) } }
        }
    }
}
