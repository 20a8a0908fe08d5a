//! The `corelane` binary.

mod allocator;

use std::process::ExitCode;

use clap::Parser;
use corelane_client::ClientCommand;
use corelane_engine::EngineCommand;
use corelane_harness::BenchCommand;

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
        Command::Engine(command) => {
            allocator::purge_in_background();
            command.run()
        }
        Command::Client(command) => command.run(),
        Command::Bench(command) => command.run(),
    }
}
