//! `corelane users`: clients of `/v1/users`.

mod cell;
mod columns;
mod export;
mod file;
mod import;
mod requests;
#[cfg(test)]
mod tests;

#[derive(clap::Subcommand)]
pub enum UsersCommand {
    /// Register or change the users of a CSV or JSON Lines file
    Import(import::ImportCommand),
    /// Print every registered user, in a form that imports again
    Export(export::ExportCommand),
}

impl UsersCommand {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            UsersCommand::Import(import) => import.run(),
            UsersCommand::Export(export) => export.run(),
        }
    }
}
