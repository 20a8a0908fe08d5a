//! The command line of `corelane bench`, and its exit codes.

mod arguments;
mod measure;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use self::measure::{CompareArgs, GateArgs, InterfacesArgs, MaxRateArgs, RunArgs, print};
use crate::page::Results;
use crate::report::Verdict;
use crate::stack::StackCommand;
use crate::study::scaling::ScalingArgs;
use crate::target::BaselineArgs;

#[derive(clap::Subcommand)]
pub enum BenchCommand {
    /// Play a scenario against a fresh target, and audit what it delivers
    Run(RunArgs),
    /// Run several targets on the same work, interleaved, and give their ratios
    Compare(CompareArgs),
    /// Weigh one shard against more, with the log, the store and the receiver in memory
    Scaling(ScalingArgs),
    /// Time each way in and out of the engine, beside the plain path
    Interfaces(InterfacesArgs),
    /// Find the highest rate that holds a p99 with no growing backlog
    MaxRate(MaxRateArgs),
    /// Judge whether one build is slower than another, for CI
    Gate(GateArgs),
    /// Draw saved results as one HTML page, and as SVG
    Report(ReportArgs),
    /// Start, stop or inspect Kafka, MongoDB and Redis on loopback
    #[command(subcommand)]
    Stack(StackCommand),
    /// What the harness starts as a baseline
    #[command(hide = true)]
    Baseline(BaselineArgs),
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Result files, or folders that hold them
    #[arg(required = true, value_name = "PATH")]
    results: Vec<PathBuf>,
    /// Where the page and the charts go [default: the first folder given, or the first file's]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Exit {
    Good = 0,
    Failed = 1,
    BadInput = 2,
    AuditFailed = 3,
    Inconclusive = 4,
}

/// What is left of a command once its input has been found good.
type Job = Box<dyn FnOnce() -> Result<Exit>>;

impl BenchCommand {
    /// Prints its own errors.
    pub fn run(self) -> ExitCode {
        // Our allocator turns huge pages off, which servers and other targets must not inherit.
        _ = rustix::thread::disable_transparent_huge_pages(false);
        let job = match self {
            Self::Run(arguments) => arguments.prepare(),
            Self::Compare(arguments) => arguments.prepare(),
            Self::Scaling(arguments) => measure::prepare_scaling(arguments),
            Self::Interfaces(arguments) => arguments.prepare(),
            Self::MaxRate(arguments) => arguments.prepare(),
            Self::Gate(arguments) => arguments.prepare(),
            Self::Report(arguments) => arguments.prepare(),
            Self::Stack(command) => {
                return command.run().unwrap_or_else(|error| fail(&error, Exit::Failed));
            }
            Self::Baseline(arguments) => {
                Ok(Box::new(move || arguments.serve().map(|()| Exit::Good)) as Job)
            }
        };
        match job.map(|job| job()) {
            Ok(Ok(exit)) => (exit as u8).into(),
            Ok(Err(error)) => fail(&error, Exit::Failed),
            Err(error) => fail(&error, Exit::BadInput),
        }
    }
}

impl ReportArgs {
    fn prepare(self) -> Result<Job> {
        let results = Results::load(&self.results)?;
        let first = &self.results[0];
        let beside = || if first.is_dir() { first.clone() } else { first.with_file_name(".") };
        let out = self.out.unwrap_or_else(beside);
        Ok(Box::new(move || {
            print(&format_args!("{}\n", results.draw(&out)?.display()));
            Ok(Exit::Good)
        }))
    }
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Passed => Self::Good,
            Verdict::ThresholdMissed => Self::Failed,
            Verdict::AuditFailed => Self::AuditFailed,
        }
    }
}

fn fail(error: &anyhow::Error, exit: Exit) -> ExitCode {
    eprintln!("error: {}", format!("{error:#}").trim_end());
    (exit as u8).into()
}
