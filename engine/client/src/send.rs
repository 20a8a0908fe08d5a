//! `corelane send`: one message, a file of messages, or a campaign.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use corelane_core::limits::REQUEST_BYTES;
use http::StatusCode;
use serde_json::json;

use crate::message::Fields;
use crate::node::{Call, NodeOptions};
use crate::{BadInput, campaign};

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

/// A file that is sent as one request. `-` is stdin.
pub fn read_text(path: &Path) -> Result<String, BadInput> {
    let read = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        corelane_text::read(source, REQUEST_BYTES)
    };
    read().map_err(|error| BadInput(format!("{}: {error}", path.display())))
}
