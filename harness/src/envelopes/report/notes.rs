//! Says plainly where something other than the target shaped a figure.

use super::Figures;
use crate::envelopes::trial::{Trial, paced, top};
use crate::scenario::Part;
use crate::scenario::envelopes::Scenario;
use crate::units::percent;
use crate::usage::HARNESS;

/// The generator has one thread.
const LIMITING_CORES: f64 = 0.9;
/// CPU time comes in ticks, so a shorter step's says little.
const TELLING_SECONDS: f64 = 0.5;

pub fn all(scenario: &Scenario, played: &Figures) -> Vec<String> {
    let mut notes = Vec::new();
    if scenario.are_baselines_skipped {
        notes.push("the baselines were left out, and so were the thresholds on them".to_owned());
    }
    for (name, trial) in &played.trials {
        notes.extend(of_trial(trial).iter().map(|note| format!("{name}: {note}")));
    }
    let of_pushes = played.pushes.iter().flat_map(|pushes| &pushes.notes);
    notes.extend(of_pushes.map(|note| format!("{}: pushes in {note}", paced::NAME)));
    if played.crash.as_ref().is_some_and(|crashed| crashed.unanswered_opens == 0) {
        notes.push("crash: every open had been answered when the kill came".to_owned());
    }
    if !played.rounds.is_empty() {
        let [own, redis] = [top::NAME, Part::Redis.into()].map(|it| played.opens_per_second(it));
        notes.push(format!(
            "thresholds take the median of the rounds' opens a second: corelane {own:.0?}, redis {redis:.0?}"
        ));
    }
    notes
}

fn of_trial(trial: &Trial) -> Vec<String> {
    let cut = "its time limit cut the work short; the rates are those of the part that was done";
    let mut notes = Vec::from_iter(trial.is_cut_short.then(|| cut.to_owned()));
    if let repeated @ 1.. = trial.repeated_requests {
        notes.push(format!("{repeated} requests were repeated after a 429, 503 or 504"));
    }
    let telling = trial.steps.iter().filter(|(_, step)| step.seconds >= TELLING_SECONDS);
    notes.extend(telling.filter_map(|(name, step)| {
        let cores = step.processes.get(HARNESS)?.cores.filter(|&cores| cores >= LIMITING_CORES)?;
        Some(format!("the generator was the limit in {name}: {} of a core", percent(cores)))
    }));
    notes
}
