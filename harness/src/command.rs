//! The command line of `corelane bench`, and its exit codes.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;

use crate::report::{Report, Verdict};
use crate::run::{Run, StackKind};
use crate::scenario::{IntakeKind, Scenario};
use crate::stack::StackCommand;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const AUDIT_FAILED: u8 = 3;

#[derive(Debug, clap::Subcommand)]
pub enum BenchCommand {
    /// Replay a scenario against a fresh engine, and audit what it delivers
    Run(RunArgs),
    /// Start, stop or inspect Kafka, MongoDB and Redis on loopback
    #[command(subcommand)]
    Stack(StackCommand),
}

#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// A built-in scenario (flood, backlog) or a TOML file
    scenario: String,
    /// Where the engine keeps its logs and its journal
    #[arg(long, value_enum, default_value = "embedded")]
    stack: StackKind,
    /// The engine to measure [default: this program]
    #[arg(long, value_name = "BINARY")]
    engine: Option<PathBuf>,
    /// The length of each timed phase but the warm-up, such as 30s
    #[arg(long, value_name = "D", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Replaces the scenario's seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where results go [default: bench-out/<scenario>-<stack>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl BenchCommand {
    /// Prints its own errors.
    pub fn run(self) -> ExitCode {
        let outcome = match self {
            Self::Stack(command) => command.run(),
            Self::Run(arguments) => match arguments.prepare() {
                Ok(run) => run.execute().and_then(|report| publish(&report, &run.out)),
                Err(error) => return fail(&error, BAD_INPUT),
            },
        };
        outcome.unwrap_or_else(|error| fail(&error, FAILED))
    }
}

impl RunArgs {
    fn prepare(self) -> Result<Run> {
        let mut scenario = Scenario::load(&self.scenario)?;
        scenario.seed = self.seed.unwrap_or(scenario.seed);
        if let Some(duration) = self.duration {
            scenario.set_duration(duration).context("--duration")?;
        }
        ensure!(
            scenario.intake != Some(IntakeKind::Kafka) || self.stack == StackKind::Local,
            "`intake = \"kafka\"` needs --stack local"
        );
        let engine = self.engine.map_or_else(std::env::current_exe, Ok)?;
        let engine =
            executable(&engine).with_context(|| format!("--engine {}", engine.display()))?;
        let default_out = || format!("bench-out/{}-{}", scenario.name, self.stack.name()).into();
        let out = self.out.unwrap_or_else(default_out);
        clear_results(&out).with_context(|| format!("--out {}", out.display()))?;
        Ok(Run { scenario: scenario.into(), stack: self.stack, engine, out })
    }
}

fn executable(path: &Path) -> Result<PathBuf> {
    let path = path.canonicalize()?;
    ensure!(path.is_file(), "not a file");
    rustix::fs::access(&path, Access::EXEC_OK).context("not executable")?;
    Ok(path)
}

/// A run that fails must not leave an earlier result to be taken for its own.
fn clear_results(out: &Path) -> Result<()> {
    std::fs::create_dir_all(out)?;
    if result_file(out).exists() {
        std::fs::remove_file(result_file(out))?;
    }
    Ok(())
}

fn result_file(out: &Path) -> PathBuf {
    out.join("result.json")
}

fn publish(report: &Report, out: &Path) -> Result<ExitCode> {
    let path = result_file(out);
    std::fs::write(&path, serde_json::to_string_pretty(report)? + "\n")
        .with_context(|| format!("write {}", path.display()))?;
    // A closed pipe must not hide the verdict.
    let _ = writeln!(std::io::stdout(), "{report}Saved in {}", path.display());
    Ok(match report.verdict {
        Verdict::Passed => ExitCode::SUCCESS,
        Verdict::ThresholdMissed => FAILED.into(),
        Verdict::AuditFailed => AUDIT_FAILED.into(),
    })
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    eprintln!("error: {}", format!("{error:#}").trim_end());
    code.into()
}
