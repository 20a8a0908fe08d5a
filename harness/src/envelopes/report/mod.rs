//! The figures of an envelope scenario, as `result.json` and as text.

mod notes;
pub mod text;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::trial::Trial;
use super::trial::crash::{self, Crashed};
use super::trial::paced::PushFigures;
use super::trial::top::{self, Round};
use crate::money::Findings;
use crate::money::player::GrabCosts;
use crate::report::{Outcome, Played, Report, Setting};
use crate::scenario::envelopes::{Metric, Reference, Scenario, Threshold};
use crate::statistics::median;

#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    /// Of all trials together.
    pub audit: Findings,
    pub trials: IndexMap<String, Trial>,
    pub rounds: Vec<Round>,
    pub grab_cost: Option<GrabCosts>,
    pub pushes: Option<PushFigures>,
    pub crash: Option<Crashed>,
}

impl Figures {
    /// Sums the audits, and judges.
    pub fn into_report(mut self, played: Played<Scenario>, setting: Setting) -> Report<Self> {
        self.audit = self.audits().map(|(_, own)| own).fold(Findings::default(), Findings::merge);
        let thresholds = played.scenario.thresholds.iter().map(|rule| self.judge(rule)).collect();
        let notes = notes::all(played.scenario, &self);
        Report::judged(played, setting, self, thresholds, notes)
    }

    fn with_rounds(&self) -> impl Iterator<Item = &Trial> {
        self.trials.values().chain(self.rounds.iter().flat_map(|it| [&it.corelane, &it.redis]))
    }

    /// A target's durable opens a second, in each round.
    fn opens_per_second(&self, name: &str) -> Vec<f64> {
        let own = self.with_rounds().filter(|trial| trial.name == name);
        own.filter_map(|trial| trial.opens_per_second).collect()
    }

    fn audits(&self) -> impl Iterator<Item = (&str, &Findings)> {
        let trials = self.with_rounds().map(|trial| (trial.name, &trial.audit));
        trials.chain(self.crash.iter().map(|crashed| (crash::NAME, &crashed.audit)))
    }

    fn judge(&self, rule: &Threshold) -> Outcome {
        let Threshold { metric, relative_to, .. } = *rule;
        let baseline = relative_to.map(|reference| self.figure(metric, Some(reference)));
        let value = self.figure(metric, None);
        Outcome::judge(rule, metric, metric.unit(), rule.bounds(), value, baseline)
    }

    /// Corelane's own, or that of the `reference`.
    fn figure(&self, metric: Metric, reference: Option<Reference>) -> Option<f64> {
        let name = reference.map_or(top::NAME.to_owned(), |it| it.to_string());
        let trial = self.trials.get(&name);
        match (metric, reference) {
            (Metric::DepositsPerSecond, _) => trial?.deposits_per_second,
            (Metric::SendsPerSecond, _) => trial?.sends_per_second,
            (Metric::GrabsPerSecond, _) => trial?.grabs_per_second,
            (Metric::OpensPerSecond, _) => median(self.opens_per_second(&name).into_iter()),
            (Metric::CreditsPerSecond, _) => trial?.credits_per_second,
            (Metric::OpenP99Us, _) => Some(trial?.opens()?.p99_us? as f64),
            (Metric::SoldOutGrabCpuUs, None) => self.grab_cost.as_ref()?.sold_out_grab.cpu_us,
            (Metric::SoldOutGrabCpuUs, Some(_)) => self.grab_cost.as_ref()?.healthz.cpu_us,
            (Metric::CriticalP99Us, None) => self.pushes.as_ref()?.storm.p99_us,
            (Metric::CriticalP99Us, Some(_)) => self.pushes.as_ref()?.quiet.p99_us,
            (Metric::PaceKept, _) => self.pushes.as_ref()?.pace_kept,
        }
    }
}
