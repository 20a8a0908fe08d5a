//! `corelane send`: one message, a file of messages, or a campaign.

use std::io::{self, Write};
use std::path::PathBuf;

use http::StatusCode;
use serde_json::json;

use crate::campaign;
use crate::message::Fields;
use crate::node::{Call, NodeOptions};
use crate::request_file::read_text;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).args(["user", "file", "users_file"]))]
pub struct SendCommand {
    #[command(flatten)]
    node: NodeOptions,
    /// The recipient
    #[arg(long, allow_negative_numbers = true, conflicts_with = "Options")]
    user: Option<String>,
    /// Send this file's messages (JSON, an array, or JSON Lines) as one request; `-` is stdin
    #[arg(long, conflicts_with_all = ["Fields", "Options"])]
    file: Option<PathBuf>,
    /// Send the message to every user of this CSV file; `-` is stdin
    #[arg(long, value_name = "CSV")]
    users_file: Option<PathBuf>,
    /// Makes it safe to run the command again when messages have no ids
    #[arg(long, value_name = "KEY", conflicts_with = "users_file")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    fields: Fields,
    #[command(flatten)]
    campaign: campaign::send::Options,
}

impl SendCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let mut node = self.node.node()?;
        if let Some(path) = &self.users_file {
            return campaign::send::run(&mut node, path, self.fields, &self.campaign);
        }
        let body = match &self.file {
            Some(path) => read_text(path)?.into_bytes(),
            None => self.fields.message()?.to_json_with("user", json!(self.user).to_string())?,
        };
        let mut call = Call::post("/v1/messages", body);
        call.idempotency_key = self.idempotency_key;
        Ok(io::stdout().write_all(node.call(&call)?.body_of(StatusCode::ACCEPTED)?)?)
    }
}
