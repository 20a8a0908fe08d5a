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
                lifecycle::up()?;
                writeln!(stdout(), "{}", cache.engine_config().display())?;
            }
            Self::Down => lifecycle::down()?,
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
        let probed = server.probe(&record).inspect_err(|_| exit_code = ExitCode::FAILURE);
        let state = probed.map_or_else(|cause| format!("down: {cause:#}"), |()| "up".to_owned());
        writeln!(stdout(), "{server:<8} {}  {state}", server.address(&record))?;
    }
    Ok(exit_code)
}
