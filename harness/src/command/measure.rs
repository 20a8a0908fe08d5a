//! The commands that measure. Each checks its input, and then returns the job.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ValueEnum, value_parser};
use itertools::Itertools;
use serde::Serialize;

use super::arguments::{ReplayArgs, SubjectArgs, WorkArgs, stack, subject, subjects};
use super::{Exit, Job};
use crate::lane::Lane;
use crate::page::Results;
use crate::run::{RunMode, Testbed};
use crate::scenario::{self, AnyScenario, Variation};
use crate::stack::StackKind;
use crate::study::compare::{self, Comparison, Side};
use crate::study::gate::{self, Decision, Gate};
use crate::study::interfaces::{self, Interface, Interfaces};
use crate::study::max_rate::{self, Goal, Search};
use crate::study::scaling::{self, Scaling, ScalingArgs};
use crate::target::{self, Subject, Target};
use crate::{deployment, envelopes, files, report};

const GATE_RUN_LENGTH: Duration = Duration::from_secs(2);
/// With the default length, this leaves ten seconds of three minutes.
const RUNS_IN_TIME_LIMIT: u32 = 85;

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    work: WorkArgs,
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    replay: ReplayArgs,
    /// For a scenario of envelopes: leaves out its baselines, which need MongoDB and Redis
    #[arg(long)]
    no_baselines: bool,
}

impl RunArgs {
    pub(super) fn prepare(self) -> Result<Job> {
        let scenario = match self.work.load_any(None)? {
            AnyScenario::Pushes(scenario) => self.replay.apply(*scenario)?,
            AnyScenario::Envelopes(scenario) => return self.prepare_envelopes(*scenario),
        };
        ensure!(!self.no_baselines, "--no-baselines is only for a scenario of envelopes");
        let subjects = [self.subject.subject()?];
        let stack = self.work.checked_stack(&scenario, &subjects)?;
        let outputs = [&report::FILES[..], &[deployment::LOGS_FOLDER]].concat();
        let name = (&*scenario.name, &stack, &*self.subject.suffix());
        let out = self.work.clear_out(name, &subjects, &outputs)?;
        Ok(Box::new(move || {
            let report =
                Testbed::open(&stack)?.run(&subjects[0], &scenario, &out, RunMode::Full)?;
            save(&report, &out.join(report::RESULT_FILE))?;
            draw(&out, &[report::RESULT_FILE]);
            Ok(report.verdict.into())
        }))
    }

    fn prepare_envelopes(self, mut scenario: scenario::envelopes::Scenario) -> Result<Job> {
        ensure!(self.replay.replay.is_none(), "--replay is only for a scenario of pushes");
        if self.no_baselines {
            scenario.skip_baselines();
        }
        let subjects = [self.subject.subject()?];
        ensure!(
            subjects[0].target == Target::Corelane,
            "{} has no envelopes: the scenario's own [baselines] are played in the same run",
            subjects[0].label
        );
        let stack = self.work.stack(&subjects, false)?;
        let outputs = [report::RESULT_FILE, envelopes::TRIALS_FOLDER];
        let out = self.work.clear_out((&scenario.name, &stack, ""), &subjects, &outputs)?;
        Ok(Box::new(move || {
            let mut results = vec![PathBuf::from(report::RESULT_FILE)];
            results.extend(scenario.pushes.map(|_| envelopes::push_result()));
            let report = envelopes::run(&Testbed::open(&stack)?, &subjects[0], scenario, &out)?;
            save(&report, &out.join(report::RESULT_FILE))?;
            draw(&out, &results);
            Ok(report.verdict.into())
        }))
    }
}

#[derive(clap::Args)]
pub struct CompareArgs {
    #[command(flatten)]
    work: WorkArgs,
    /// corelane, corelane-apns, relay, control, shared-queue or gorush, each perhaps with =BINARY.
    /// Ratios divide by the first [default: corelane,relay,shared-queue, or corelane with --vary]
    #[arg(long, value_delimiter = ',')]
    target: Vec<String>,
    /// Plays the scenario with each of these values of one key, such as channel.batch=1,100
    #[arg(long, value_name = "KEY=VALUES")]
    vary: Option<Variation>,
    /// gorush's binary if it is a target, else Corelane's [default: this program]
    #[arg(long, value_name = "BINARY")]
    engine: Option<PathBuf>,
    /// How often each target runs
    #[arg(long, value_name = "N", default_value = "3", value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    #[command(flatten)]
    replay: ReplayArgs,
}

impl CompareArgs {
    pub(super) fn prepare(mut self) -> Result<Job> {
        if self.target.is_empty() {
            let usual = ["corelane", "relay", "shared-queue"].map(String::from);
            self.target.extend(usual.into_iter().take(if self.vary.is_some() { 1 } else { 3 }));
        }
        let subjects = subjects(&self.target, self.engine.as_deref())?;
        let sides = self.sides(&subjects)?;
        ensure!(sides.len() > 1, "a comparison needs at least two of --target, or --vary");
        let (first, outputs) = (&sides[0].scenario, [compare::SUMMARY_FILE, compare::RUNS_FOLDER]);
        let stack = self.work.checked_stack(first, &subjects)?;
        for Side { subject: Subject { label, .. }, scenario, .. } in &sides {
            let own = self.work.checked_stack(scenario, &subjects)?.kind;
            ensure!(own == stack.kind, "{label} needs another stack than the first: give --stack");
        }
        let out = self.work.clear_out((&first.name, &stack, "-compare"), &subjects, &outputs)?;
        Ok(Box::new(move || {
            let comparison = Comparison::run(&Testbed::open(&stack)?, sides, self.rounds, &out)?;
            save(&comparison, &out.join(compare::SUMMARY_FILE))?;
            draw(&out, &outputs);
            Ok(comparison.verdict.into())
        }))
    }

    fn sides(&self, subjects: &[Subject]) -> Result<Vec<Side>> {
        let variants = self.vary.as_ref().map_or(vec![None], |it| it.0.iter().map(Some).collect());
        let (mut sides, mut played) = (Vec::new(), Vec::new());
        for variant in variants {
            let scenario = self.replay.apply(self.work.load_any(variant)?.into_pushes()?)?;
            let work = serde_json::to_value(&scenario)?;
            ensure!(
                !played.contains(&work),
                "--vary: two values give the same work; --seed, --duration or --replay may override them"
            );
            played.push(work);
            for mut subject in subjects.iter().cloned() {
                subject.label = match (variant, subjects) {
                    (None, _) => subject.label,
                    (Some(variant), [_]) => variant.to_string(),
                    (Some(variant), _) => format!("{}+{variant}", subject.label),
                };
                sides.push(Side { subject, scenario: scenario.clone(), reports: Vec::new() });
            }
        }
        Ok(sides)
    }
}

pub(super) fn prepare_scaling(arguments: ScalingArgs) -> Result<Job> {
    let scenario = arguments.checked_scenario()?;
    files::clear(&arguments.out, &[scaling::SUMMARY_FILE])?;
    Ok(Box::new(move || {
        save(&Scaling::run(&arguments, scenario)?, &arguments.out.join(scaling::SUMMARY_FILE))?;
        Ok(Exit::Good)
    }))
}

#[derive(clap::Args)]
pub struct InterfacesArgs {
    /// Those to time beside `plain` [default: all that the stack allows]
    #[arg(value_enum, value_name = "INTERFACE")]
    interfaces: Vec<Interface>,
    /// embedded, local, or an engine's config that names your own servers [default: embedded, or
    /// local if an interface is named that needs Kafka]
    #[arg(long, value_name = "STACK")]
    stack: Option<PathBuf>,
    /// Corelane's binary [default: this program]
    #[arg(long, value_name = "BINARY")]
    engine: Option<PathBuf>,
    /// The deliveries, receipts, devices or users of each run
    #[arg(long, value_name = "N", default_value = "100000", value_parser = value_parser!(u32).range(100..=10_000_000))]
    messages: u32,
    /// How often each interface runs
    #[arg(long, value_name = "N", default_value = "3", value_parser = value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// Where the result goes
    #[arg(long, value_name = "DIR", default_value = "bench-out/interfaces")]
    out: PathBuf,
}

impl InterfacesArgs {
    pub(super) fn prepare(self) -> Result<Job> {
        let Self { interfaces: mut chosen, messages, rounds, out, .. } = self;
        let subject = subject(Target::Corelane, self.engine.as_deref())?;
        let with_topic = chosen.iter().copied().find(|it| it.has_topic());
        let stack = stack(self.stack.as_deref(), with_topic.is_some())?;
        let has_kafka = stack.kind != StackKind::Embedded;
        if let Some(interface) = with_topic.filter(|_| !has_kafka) {
            bail!("{interface} needs Kafka: give --stack local, or a config");
        }
        if chosen.is_empty() {
            chosen.extend(
                Interface::value_variants().iter().filter(|it| has_kafka || !it.has_topic()),
            );
        }
        let chosen = [Interface::Plain].into_iter().chain(chosen).unique().collect_vec();
        let written = [&target::FILES[..], &[interfaces::SUMMARY_FILE]].concat();
        if let Some(config) = self.stack.filter(|it| files::is_among(it, &out, &written)) {
            bail!("the results would overwrite {}: give another --out", config.display());
        }
        files::clear(&out, &[interfaces::SUMMARY_FILE])?;
        Ok(Box::new(move || {
            let testbed = Testbed::open(&stack)?;
            let result = Interfaces::run(&testbed, &subject, &chosen, (messages, rounds), &out)?;
            save(&result, &out.join(interfaces::SUMMARY_FILE))?;
            Ok(Exit::Good)
        }))
    }
}

#[derive(clap::Args)]
#[command(mut_arg("scenario", |scenario| scenario.required(false).default_value("steady")))]
pub struct MaxRateArgs {
    #[command(flatten)]
    work: WorkArgs,
    #[command(flatten)]
    subject: SubjectArgs,
    /// The latency to hold
    #[arg(long, value_name = "D", default_value = "10ms", value_parser = humantime::parse_duration)]
    p99: Duration,
    /// The lane that must hold it [default: the first that has traffic]
    #[arg(long, value_enum)]
    lane: Option<Lane>,
}

impl MaxRateArgs {
    pub(super) fn prepare(self) -> Result<Job> {
        let (subjects, scenario) = ([self.subject.subject()?], self.work.load()?);
        let is_control = subjects[0].target == Target::Control;
        ensure!(!is_control, "the control drops most of a rate: use --target relay");
        ensure!(!self.p99.is_zero(), "--p99 must be above 0");
        let rates = scenario.paced_phase()?.rate;
        scenario.at_rate(*max_rate::rates(&scenario)?.end(), max_rate::PARTS)?;
        let is_held = |&lane: &Lane| rates[lane] > 0 && self.lane.is_none_or(|given| given == lane);
        let lane = Lane::ALL.into_iter().find(is_held);
        let lane = lane.context("--lane has no traffic in this scenario")?;
        let suffix = self.subject.suffix() + "-max-rate";
        let outputs = [max_rate::SUMMARY_FILE, max_rate::RUNS_FOLDER];
        let stack = self.work.checked_stack(&scenario, &subjects)?;
        let out = self.work.clear_out((&scenario.name, &stack, &suffix), &subjects, &outputs)?;
        let [subject] = subjects;
        Ok(Box::new(move || {
            let goal = Goal { subject, scenario, lane, p99: self.p99 };
            let search = Search::run(&Testbed::open(&stack)?, &goal, &out)?;
            save(&search, &out.join(max_rate::SUMMARY_FILE))?;
            draw(&out, search.decisive_folder().as_slice());
            Ok(match search.max_rate {
                Some(_) => Exit::Good,
                None if search.has_audit_failed => Exit::AuditFailed,
                None => Exit::Failed,
            })
        }))
    }
}

#[derive(clap::Args)]
#[command(mut_arg("duration", |duration| duration.help("The length of one run, to which the scenario is scaled [default: 2s]")))]
pub struct GateArgs {
    #[command(flatten)]
    work: WorkArgs,
    /// The build to hold the candidate against
    #[arg(long, value_name = "BINARY")]
    baseline: PathBuf,
    /// The build to judge
    #[arg(long, value_name = "BINARY")]
    candidate: PathBuf,
    /// No pair of runs begins that would end after this [default: 170s, or more for longer runs]
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    time_limit: Option<Duration>,
}

impl GateArgs {
    pub(super) fn prepare(mut self) -> Result<Job> {
        let build = |label: &str, binary| {
            let subject =
                subject(Target::Corelane, Some(binary)).with_context(|| format!("--{label}"))?;
            anyhow::Ok(Subject { label: label.to_owned(), ..subject })
        };
        let builds = [build("baseline", &self.baseline)?, build("candidate", &self.candidate)?];
        let length = self.work.duration.take().unwrap_or(GATE_RUN_LENGTH);
        ensure!(!length.is_zero(), "--duration must be above 0");
        let mut scenario = self.work.load()?;
        scenario.scale_to(length).context("--duration")?;
        let time_limit =
            self.time_limit.unwrap_or(length.max(GATE_RUN_LENGTH) * RUNS_IN_TIME_LIMIT);
        let pairs = gate::LEAST_PAIRS as u32;
        ensure!(
            length * 2 * pairs <= time_limit,
            "--time-limit leaves no room for the {pairs} pairs of runs that a verdict needs"
        );
        let outputs = [gate::SUMMARY_FILE, gate::MARKDOWN_FILE, gate::RUNS_FOLDER];
        let stack = self.work.checked_stack(&scenario, &builds)?;
        let out = self.work.clear_out((&scenario.name, &stack, "-gate"), &builds, &outputs)?;
        Ok(Box::new(move || {
            let gate = Gate::run(&Testbed::open(&stack)?, &builds, &scenario, time_limit, &out)?;
            files::write_json(&out.join(gate::SUMMARY_FILE), &gate)?;
            files::write(&out.join(gate::MARKDOWN_FILE), gate.to_string())?;
            print(&gate);
            eprintln!("Saved in {}", out.display());
            Ok(match gate.verdict {
                Decision::Passed => Exit::Good,
                Decision::Regressed => Exit::Failed,
                Decision::AuditFailed => Exit::AuditFailed,
                Decision::Inconclusive => Exit::Inconclusive,
            })
        }))
    }
}

fn save(summary: &(impl Display + Serialize), path: &Path) -> Result<()> {
    files::write_json(path, summary)?;
    print(&format_args!("{summary}Saved in {}\n", path.display()));
    Ok(())
}

/// The verdict stands even if the page cannot be drawn.
fn draw(out: &Path, results: &[impl AsRef<Path>]) {
    let results: Vec<_> = results.iter().map(|name| out.join(name)).collect();
    match Results::load(&results).and_then(|results| results.draw(out)) {
        Ok(page) => print(&format_args!("Drawn in {}\n", page.display())),
        Err(error) => eprintln!("warning: could not draw the report: {error:#}"),
    }
}

/// A closed pipe must not hide the verdict.
pub fn print(text: &impl Display) {
    let _ = write!(std::io::stdout(), "{text}");
}
