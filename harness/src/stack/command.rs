//! `corelane bench stack`.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;

use super::{Cache, Record, Server, lifecycle};

#[derive(Debug, Clone, Copy, clap::Subcommand)]
pub enum StackCommand {
    /// Start Kafka, MongoDB and Redis on loopback, and print the path of a config for them
    Up,
    /// Stop the servers that `up` started, and remove their data
    Down,
    /// Show which servers answer; exit with 0 only if all three do
    Status,
}

impl StackCommand {
    pub fn run(self) -> Result<ExitCode> {
        let cache = Cache::locate()?;
        match self {
            Self::Up => {
                lifecycle::up(&cache)?;
                writeln!(stdout(), "{}", cache.engine_config().display())?;
            }
            Self::Down => lifecycle::down(&cache)?,
            Self::Status => return status(&cache),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn status(cache: &Cache) -> Result<ExitCode> {
    let Some(record) = Record::load(cache)? else {
        writeln!(stdout(), "The local stack is down. `corelane bench stack up` starts it.")?;
        return Ok(ExitCode::FAILURE);
    };
    let mut exit_code = ExitCode::SUCCESS;
    for server in Server::ALL {
        let state = match server.probe(&record) {
            Ok(()) => "up".to_owned(),
            Err(cause) => {
                exit_code = ExitCode::FAILURE;
                format!("down: {cause:#}")
            }
        };
        writeln!(stdout(), "{:<8} {}  {state}", server.name(), server.address(&record))?;
    }
    Ok(exit_code)
}
