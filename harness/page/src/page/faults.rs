//! The faults of each run, and the money that moved through them.

use maud::{Markup, html};

use super::{envelopes, named, table};
use crate::section::Section;
use crate::units::{self, or_missing};

pub fn timeline(section: &Section) -> Markup {
    if section.runs().all(|run| run.faults.is_empty()) {
        return html! {};
    }
    let headings = html! {
        th {} th.words { "Fault" } th { "At" } th { "Lasted" } th { "To recover" }
        th { "Repeats" } th.folds { "Against the bound" } th.folds { "Bound" }
    };
    let rows = html! {
        @for target in &section.targets { @for run in &target.runs { tbody {
            @for (index, fault) in run.faults.iter().enumerate() {
                tr {
                    th { @if index == 0 { (named(target)) } }
                    td.words { (fault.name()) }
                    td { (format!("{:.1} s", fault.at_seconds)) }
                    td { (units::seconds(fault.seconds)) }
                    td { (or_missing(fault.recovery_seconds, units::seconds)) }
                    @for count in [fault.duplicates, fault.most_duplicates, fault.duplicate_bound] {
                        td { (or_missing(count, units::count)) }
                    }
                }
            }
        } } }
    };
    html! {
        h3 { "Faults" }
        p.aside {
            "The time to recover runs from a fault's start until the last critical message that it held up had "
            "arrived. The charts shade each fault, and draw that time as a bar along their top."
        }
        (table(headings, rows))
    }
}

pub fn money(section: &Section) -> Markup {
    if section.runs().all(|run| run.money.is_none()) {
        return html! {};
    }
    let rows = html! {
        @for target in &section.targets { tbody {
            @for audit in target.runs.iter().filter_map(|run| run.money.as_ref()) {
                tr { th { (named(target)) } (envelopes::audit(audit)) }
            }
        } }
    };
    html! {
        h3 { "Red envelopes" }
        p.aside { "Every answer against the claims, the balances and a reconciliation at the end of the run." }
        (table(html! { th {} th { "Claims" } th.words { "Audit" } }, rows))
    }
}
