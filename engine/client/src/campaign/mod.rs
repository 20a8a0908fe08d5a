//! `corelane campaign`, and `corelane send --users-file`: clients of `/v1/campaigns`.

mod create;
mod dry_run;
mod recipients;
mod refusal;
pub mod send;
mod status;
mod target;

use anyhow::Result;

use self::target::{Campaign, Target};
use crate::export::{Format, FormatOptions, incomplete};
use crate::node::NodeOptions;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum CampaignCommand {
    /// Make a campaign, or change it for those who have not had it yet
    Create(Box<create::CreateCommand>),
    /// Change a campaign that exists, for those who have not had it yet
    Edit(Box<create::CreateCommand>),
    /// Hold what has not left
    Pause(SwitchCommand),
    /// Go on with a campaign that is paused
    Resume(SwitchCommand),
    /// Show how far a campaign has got, or list the campaigns
    Status(status::StatusCommand),
    /// Print each recipient's outcome
    Export(ExportCommand),
}

#[derive(clap::Args)]
struct Named {
    #[command(flatten)]
    node: NodeOptions,
    /// The campaign
    name: String,
    /// With an admin's key: whose campaign it is [default: default]
    #[arg(long)]
    tenant: Option<String>,
}

#[derive(clap::Args)]
pub struct SwitchCommand {
    #[command(flatten)]
    campaign: Named,
    /// Print the node's reply
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ExportCommand {
    #[command(flatten)]
    campaign: Named,
    #[command(flatten)]
    format: FormatOptions,
}

impl CampaignCommand {
    pub fn run(self) -> Result<()> {
        match self {
            CampaignCommand::Create(create) => create.run(false),
            CampaignCommand::Edit(edit) => edit.run(true),
            CampaignCommand::Pause(switch) => switch.run("/pause"),
            CampaignCommand::Resume(switch) => switch.run("/resume"),
            CampaignCommand::Status(status) => status.run(),
            CampaignCommand::Export(export) => export.run(),
        }
    }
}

impl SwitchCommand {
    fn run(self, action: &str) -> Result<()> {
        let Named { node, name, tenant } = self.campaign;
        let reply = node.node()?.call(&Target { name, tenant }.post(action, Vec::new()))?;
        let Campaign { message, funnel, .. } = reply.json()?;
        if message.is_none() && funnel.values().all(|count| count.as_u64().unwrap_or(0) == 0) {
            terminal::note(
                "no message of this name is known yet; check its spelling, and --tenant",
            );
        }
        status::print(&reply, self.json)
    }
}

impl ExportCommand {
    fn run(self) -> Result<()> {
        let Named { node, name, tenant } = self.campaign;
        let format = if self.format.format() == Format::Csv { "csv" } else { "jsonl" };
        let call = Target { name, tenant }.get("/recipients").query("format", Some(format));
        node.node()?.download(&call, terminal::write).map_err(incomplete)
    }
}
