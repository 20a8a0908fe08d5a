//! The commands that call a node: send, trace and recall.

mod send;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum ClientCommand {
    /// Send messages to a running node
    Send(Box<send::SendCommand>),
}

/// The user's input is at fault, so trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

impl ClientCommand {
    pub fn run(self) -> ExitCode {
        let result = match self {
            ClientCommand::Send(send) => send.run(),
        };
        let Err(error) = result else { return ExitCode::SUCCESS };
        eprintln!("corelane: {error:#}");
        ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
    }
}
