//! The commands that call a node: send, campaign, users, trace and recall.

mod audience;
mod campaign;
mod export;
mod limits;
mod message;
mod node;
mod object;
mod progress;
mod recall;
mod request_file;
mod send;
mod terminal;
#[cfg(test)]
mod testing;
mod time;
mod trace;
mod users;
mod users_file;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum ClientCommand {
    /// Send messages to a running node
    Send(Box<send::SendCommand>),
    /// Make, pause and follow a message to an audience
    #[command(subcommand)]
    Campaign(campaign::CampaignCommand),
    /// Import or export users, with their languages, tags and devices
    #[command(subcommand)]
    Users(users::UsersCommand),
    /// Show what became of a user's messages, step by step
    Trace(trace::TraceCommand),
    /// Stop a campaign or a message from leaving
    Recall(recall::RecallCommand),
}

/// The user's input is at fault, so trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadInput(String);

/// Adds what a failure has left behind, and keeps its exit code.
fn with_outcome(error: anyhow::Error, outcome: &str) -> anyhow::Error {
    let text = format!("{error:#}. {outcome}");
    if error.is::<BadInput>() { BadInput(text).into() } else { anyhow::anyhow!(text) }
}

impl ClientCommand {
    pub fn run(self) -> ExitCode {
        let result = match self {
            ClientCommand::Send(send) => send.run(),
            ClientCommand::Campaign(campaign) => campaign.run(),
            ClientCommand::Users(users) => users.run(),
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
