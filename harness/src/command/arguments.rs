//! The arguments that several commands share, and their checks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use corelane_replay::DateOrder;
use itertools::Itertools;
use rustix::fs::Access;

use crate::scenario::{
    AnyScenario, IntakeKind, Pinning, Replay, Scenario, Variant, built_in_names,
};
use crate::stack::{Endpoints, Stack, StackKind};
use crate::target::{self, Subject, Target};
use crate::{files, machine, page};

#[derive(clap::Args)]
pub struct WorkArgs {
    #[arg(help = built_in_names() + ", or a TOML file")]
    pub scenario: String,
    /// embedded, local, or an engine's config that names your own servers [default: embedded, or
    /// local for a target or scenario that needs Kafka]
    #[arg(long, value_name = "STACK")]
    stack: Option<PathBuf>,
    /// The length of each timed phase but the warm-up, such as 30s. A scenario with a
    /// `nominal_duration` is scaled as a whole to about this length
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    pub duration: Option<Duration>,
    /// Replaces the scenario's seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where results go [default: a folder in bench-out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// Recorded traffic, as CSV or JSON Lines, in place of the scenario's measured phases
    #[arg(long, value_name = "FILE", conflicts_with = "duration")]
    pub replay: Option<PathBuf>,
    /// 2 replays twice as fast
    #[arg(long, value_name = "X", default_value = "1", requires = "replay")]
    speed: f64,
    /// How to read a date such as 01/02/2026, where the file does not settle it
    #[arg(long, value_enum, value_name = "ORDER", requires = "replay")]
    replay_dates: Option<DateOrder>,
}

#[derive(clap::Args)]
pub struct SubjectArgs {
    /// What to measure
    #[arg(long, value_enum, default_value = "corelane")]
    target: Target,
    /// The target's binary [default: this program]
    #[arg(long, value_name = "BINARY")]
    engine: Option<PathBuf>,
}

impl WorkArgs {
    pub fn load_any(&self, variant: Option<&Variant>) -> Result<AnyScenario> {
        let mut any = AnyScenario::load(&self.scenario, variant)?;
        any.adjust(self.seed, self.duration).context("--duration")?;
        if let AnyScenario::Pushes(scenario) = &any {
            let Pinning { target, load, sink } = &scenario.pinning;
            machine::usable_cpus(&[&target[..], load, sink].concat()).context("`pinning`")?;
        }
        Ok(any)
    }

    pub fn load(&self) -> Result<Scenario> {
        self.load_any(None)?.into_pushes()
    }

    /// One on which every subject can play the scenario.
    pub fn checked_stack(&self, scenario: &Scenario, subjects: &[Subject]) -> Result<Stack> {
        let (name, mut stack) = (&scenario.name, self.stack(subjects, scenario.needs_servers())?);
        match stack.kind {
            StackKind::Embedded if scenario.needs_servers() => bail!(
                "{name} needs Kafka and MongoDB for its `nodes`, `servers` or faults: give --stack local"
            ),
            StackKind::Own if scenario.needs_private_servers() => bail!(
                "{name} has `servers`, or faults on servers, and is never played on your own: \
                 give --stack local, and the run starts servers for itself"
            ),
            // Others may use the local stack.
            StackKind::Local if scenario.needs_private_servers() => stack.kind = StackKind::Private,
            _ => {}
        }
        let has_services = stack.kind != StackKind::Embedded;
        for Subject { target, label, .. } in subjects {
            let adapted = target.adapt(scenario.clone(), has_services).context(label.clone())?;
            let needs_kafka = adapted.intake == Some(IntakeKind::Kafka);
            ensure!(
                has_services || !needs_kafka,
                "{label} takes this scenario from Kafka: give --stack local, or a config"
            );
        }
        Ok(stack)
    }

    /// The folder for the results, without the `outputs` of an earlier command. Its default name is
    /// `<scenario>-<stack><suffix>`.
    pub fn clear_out(
        &self,
        (scenario, stack, suffix): (&str, &Stack, &str),
        subjects: &[Subject],
        outputs: &[&str],
    ) -> Result<PathBuf> {
        let default_name = format!("{scenario}-{}{suffix}", stack.kind);
        let out = self.out.clone().unwrap_or_else(|| Path::new("bench-out").join(default_name));
        let outputs = [&page::FILES, outputs].concat();
        let written = [&outputs[..], &target::FILES].concat();
        let binaries = subjects.iter().map(|subject| subject.binary.as_path());
        let mut inputs = binaries.chain(self.stack.as_deref()).chain([Path::new(&self.scenario)]);
        if let Some(input) = inputs.find(|input| files::is_among(input, &out, &written)) {
            bail!("the results would overwrite {}: give another --out", input.display());
        }
        files::clear(&out, &outputs)?;
        Ok(out)
    }

    pub fn stack(&self, subjects: &[Subject], needs_servers: bool) -> Result<Stack> {
        let needs_servers = needs_servers || subjects.iter().any(|it| it.target.needs_services());
        stack(self.stack.as_deref(), needs_servers)
    }
}

/// From the value of `--stack`.
pub fn stack(given: Option<&Path>, needs_servers: bool) -> Result<Stack> {
    let kind = match given {
        None if needs_servers => StackKind::Local,
        None => StackKind::Embedded,
        Some(word) if word.as_os_str() == "embedded" => StackKind::Embedded,
        Some(word) if word.as_os_str() == "local" => StackKind::Local,
        Some(config) => {
            let endpoints = Endpoints::read(config).with_context(|| {
                let config = config.display();
                format!(
                    "--stack {config} is not embedded, local or a config with [kafka] and [mongodb]"
                )
            })?;
            return Ok(Stack { kind: StackKind::Own, endpoints: Some(endpoints) });
        }
    };
    Ok(Stack { kind, endpoints: None })
}

impl ReplayArgs {
    pub fn apply(&self, mut scenario: Scenario) -> Result<Scenario> {
        let Some(path) = &self.replay else { return Ok(scenario) };
        ensure!((1e-6..=1e9).contains(&self.speed), "--speed must be from 0.000001 to 1 billion");
        let replay = Replay::open(path, self.speed, self.replay_dates);
        replay.and_then(|replay| scenario.set_replay(replay)).context("--replay")?;
        Ok(scenario)
    }
}

impl SubjectArgs {
    pub fn subject(&self) -> Result<Subject> {
        subject(self.target, self.engine.as_deref())
    }

    pub fn suffix(&self) -> String {
        match self.target {
            Target::Corelane => String::new(),
            other => format!("-{other}"),
        }
    }
}

/// From words such as `relay` and `corelane=old/corelane`. `engine` is gorush's binary if gorush is
/// among them, and else Corelane's.
pub fn subjects(words: &[String], engine: Option<&Path>) -> Result<Vec<Subject>> {
    let engine_is_for =
        if words.iter().any(|word| word == "gorush") { Target::Gorush } else { Target::Corelane };
    let mut subjects: Vec<Subject> = Vec::new();
    for word in words {
        let (name, binary) = word.split_once('=').unzip();
        let (name, binary) = (name.unwrap_or(word), binary.map(Path::new));
        let Ok(target) = Target::from_str(name, false) else {
            let names = Target::value_variants().iter().join(", ");
            bail!("--target {name} is none of {names}");
        };
        let mut subject = subject(target, binary.or(engine.filter(|_| target == engine_is_for)))?;
        let earlier = subjects.iter().filter(|earlier| earlier.target == target).count();
        subject.label.extend((earlier > 0).then(|| format!(".{}", earlier + 1)));
        subjects.push(subject);
    }
    Ok(subjects)
}

pub fn subject(target: Target, binary: Option<&Path>) -> Result<Subject> {
    ensure!(
        target != Target::Gorush || binary.is_some(),
        "gorush is not built in: give its binary by --engine"
    );
    let binary = binary.map_or_else(std::env::current_exe, |given| Ok(given.to_owned()))?;
    let found = executable(&binary).with_context(|| format!("the binary {}", binary.display()))?;
    Ok(Subject { target, binary: found, label: target.to_string() })
}

fn executable(path: &Path) -> Result<PathBuf> {
    let path = path.canonicalize()?;
    ensure!(path.is_file(), "not a file");
    rustix::fs::access(&path, Access::EXEC_OK).context("not executable")?;
    Ok(path)
}
