//! The scenarios of red envelopes.
//!
//! A run is a row of `trial`s, each on a fresh deployment, with the load and the audit of `money`.

mod report;
mod trial;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

pub use self::report::{Figures, text};
use self::trial::{Setup, crash, paced, top};
use crate::money::Findings;
use crate::report::{Played, RESULT_FILE, Report};
use crate::run::Testbed;
use crate::scenario::envelopes::Scenario;
use crate::target::Subject;

/// In the output folder. Each trial has a folder in it, with its target's config and log.
pub const TRIALS_FOLDER: &str = "envelope-trials";

pub fn run(
    testbed: &Testbed,
    subject: &Subject,
    scenario: Scenario,
    out: &Path,
) -> Result<Report<Figures>> {
    let (started_at, folder) = (SystemTime::now(), out.join(TRIALS_FOLDER));
    let sink = &TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("reserve a port")?;
    let setup =
        Setup { testbed, subject, scenario: &scenario, folder: &folder, sink: sink.local_addr()? };
    let (first, pacing, grab_cost) = top::play(&setup).context("the trial at top rate")?;
    let mut trials = vec![first];
    // Straight after it, so that the machine has had the least time to change.
    for (part, time_limit) in scenario.baselines.iter() {
        let which = format!("the {part} baseline, which --no-baselines leaves out");
        trials.push(top::play_baseline(&setup, part, time_limit).context(which)?);
    }
    let rounds = top::play_rounds(&setup).context("a further round")?;
    let paced = scenario.pushes.map(|pushes| paced::play(&setup, pushes, &pacing));
    let (paced, pushes) = paced.transpose().context("the paced trial")?.unzip();
    let crash = scenario.crash.map(|crash| crash::play(&setup, crash));
    let crash = crash.transpose().context("the trial with a crash")?;
    let trials = trials.into_iter().chain(paced).map(|it| (it.name.to_owned(), it)).collect();
    let figures = Figures { audit: Findings::default(), trials, rounds, grab_cost, pushes, crash };
    let Scenario { ref name, seed, scaled_by, .. } = scenario;
    let played = Played { scenario: &scenario, name, seed, scaled_by, started_at };
    Ok(figures.into_report(played, testbed.setting(subject, out)?))
}

/// Where in the output folder a run leaves the result of its push traffic, if it has any.
pub fn push_result() -> PathBuf {
    [TRIALS_FOLDER, paced::NAME, RESULT_FILE].iter().collect()
}
