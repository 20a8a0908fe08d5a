//! The `corelane` binary.

use std::process::ExitCode;

use clap::Parser;
use corelane_client::ClientCommand;
use corelane_engine::EngineCommand;
use corelane_harness::BenchCommand;

/// Each thread allocates from its own heap, so shards do not meet in the allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version = env!("CORELANE_VERSION"), about)]
enum Command {
    #[command(flatten)]
    Engine(EngineCommand),
    #[command(flatten)]
    Client(ClientCommand),
    /// Measure a build, or run the servers to measure it on
    #[command(subcommand)]
    Bench(BenchCommand),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Engine(command) => command.run(),
        Command::Client(command) => command.run(),
        Command::Bench(command) => command.run(),
    }
}
