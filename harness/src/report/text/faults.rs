//! The timeline of faults.

use std::fmt::{self, Formatter};

use corelane_page::units::{or_missing, seconds, whole_count};

use crate::report::faults::FaultFigures;
use crate::table::table;

pub fn timeline(out: &mut Formatter<'_>, faults: &[FaultFigures]) -> fmt::Result {
    let rows = faults.iter().map(|fault| {
        let counts = [fault.duplicates, fault.most_duplicates, fault.duplicate_bound];
        let times = [
            fault.label.clone(),
            format!("{:.1} s", fault.at_seconds),
            seconds(fault.seconds),
            or_missing(fault.recovery_seconds, seconds),
        ];
        [&times[..], &counts.map(whole_count)].concat()
    });
    let heads = ["", "at", "lasted", "to recover", "duplicates", "against the bound", "bound"];
    table(
        out,
        "Faults, and the time from each one's start until critical traffic had caught up",
        &heads,
        rows,
    )
}
