//! The figures of a run, as `result.json` and as text. The types that write that file also read it.

mod faults;
mod lookup;
mod notes;
mod phases;
mod pushes;
pub mod rows;
mod series;
#[cfg(test)]
mod tests;
mod text;
mod thresholds;
mod traffic;

use std::fmt::{self, Display, Formatter};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::faults::FaultFigures;
pub use self::phases::PhaseFigures;
pub use self::pushes::Pushes;
pub use self::series::{LaneSeries, Series};
pub use self::thresholds::Outcome;
pub use self::traffic::LaneFigures;
use crate::machine::Hardware;
use crate::scenario::IntakeKind;
use crate::stack::{self, StackKind};
use crate::target::Target;
use crate::units::significant;

pub const RESULT_FILE: &str = "result.json";
/// All that [`Report::save`] may write.
pub const FILES: [&str; 4] = [RESULT_FILE, "critical.hlog", "normal.hlog", "bulk.hlog"];

/// What every run reports, around the figures of its kind of scenario.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report<F = Pushes> {
    pub scenario: String,
    pub seed: u64,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub setting: Setting,
    started_at: String,
    pub thresholds: Vec<Outcome>,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub figures: F,
    /// The scenario as it was run.
    pub definition: Value,
}

/// The figures of one kind of scenario.
pub trait Measured {
    fn has_audit_passed(&self) -> bool;

    fn write_tables(&self, out: &mut Formatter<'_>) -> fmt::Result;

    /// Continues the line that says whether the audit passed.
    fn write_audit(&self, out: &mut Formatter<'_>) -> fmt::Result;
}

/// What a report needs to know of either kind of scenario.
pub struct Played<'a, S> {
    pub scenario: &'a S,
    pub name: &'a str,
    pub seed: u64,
    pub scaled_by: Option<f64>,
    pub started_at: SystemTime,
}

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    ThresholdMissed,
    AuditFailed,
}

/// Where, and on what, a run took place.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setting {
    pub target: Target,
    pub label: String,
    /// Of the target's binary.
    pub commit: Option<String>,
    pub command: Vec<String>,
    pub stack: StackKind,
    pub intake: Option<IntakeKind>,
    pub hardware: Hardware,
    pub versions: Versions,
    #[serde(skip)]
    pub is_debug_build: bool,
    #[serde(skip)]
    pub is_data_in_memory: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Versions {
    pub harness: String,
    pub engine: Option<String>,
    #[serde(flatten)]
    pub services: Option<stack::Versions>,
}

impl<F: Measured> Report<F> {
    /// Gives the verdict, and puts what the setting calls for before the scenario's own `notes`.
    pub fn judged(
        played: Played<impl Serialize>,
        setting: Setting,
        figures: F,
        thresholds: Vec<Outcome>,
        notes: Vec<String>,
    ) -> Self {
        let verdict = match (figures.has_audit_passed(), thresholds.iter().all(|it| it.met)) {
            (false, _) => Verdict::AuditFailed,
            (true, false) => Verdict::ThresholdMissed,
            (true, true) => Verdict::Passed,
        };
        let scaled_by = played.scaled_by.filter(|_| !thresholds.is_empty()).map(significant);
        let caveats = [
            setting.is_debug_build.then(|| "this is a debug build; measure with --release".into()),
            scaled_by
                .map(|by| format!("the scenario was scaled by {by}, but its thresholds were not")),
            (setting.is_data_in_memory)
                .then(|| "the output folder is on tmpfs, where a sync costs nothing".into()),
        ];
        Self {
            scenario: played.name.to_owned(),
            seed: played.seed,
            verdict,
            setting,
            started_at: humantime::format_rfc3339_seconds(played.started_at).to_string(),
            thresholds,
            notes: caveats.into_iter().flatten().chain(notes).collect(),
            figures,
            definition: json!(played.scenario),
        }
    }
}

impl<F: Measured> Display for Report<F> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { scenario, seed, setting, figures, .. } = self;
        let (label, kind, cores) = (&setting.label, setting.stack, setting.hardware.cores);
        let whose = if kind == StackKind::Own { "your" } else { "the" };
        writeln!(out, "\n{scenario}: {label} on {whose} {kind} stack, seed {seed}, {cores} cores")?;
        figures.write_tables(out)?;
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {note}"))?;
        write!(out, "\nAudit {}", if figures.has_audit_passed() { "passed" } else { "FAILED" })?;
        figures.write_audit(out)?;
        self.thresholds.iter().try_for_each(|outcome| writeln!(out, "{outcome}"))
    }
}
