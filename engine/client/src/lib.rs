//! The commands that call a node: send, trace and recall.

mod audience;
mod campaign;
mod limits;
mod message;
mod node;
mod progress;
mod recall;
mod send;
mod terminal;
#[cfg(test)]
mod testing;
mod time;
mod trace;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum ClientCommand {
    /// Send messages to a running node
    Send(Box<send::SendCommand>),
    /// Show what became of a user's messages, step by step
    Trace(trace::TraceCommand),
    /// Stop a campaign or a message from leaving
    Recall(recall::RecallCommand),
}

/// The user's input is at fault, so trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

impl ClientCommand {
    pub fn run(self) -> ExitCode {
        let result = match self {
            ClientCommand::Send(send) => send.run(),
            ClientCommand::Trace(trace) => trace.run(),
            ClientCommand::Recall(recall) => recall.run(),
        };
        match result {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) if error.is::<terminal::ReaderLeft>() => ExitCode::SUCCESS,
            Err(error) => {
                terminal::note(&format!("{error:#}"));
                ExitCode::from(if error.is::<BadInput>() { 2 } else { 1 })
            }
        }
    }
}
