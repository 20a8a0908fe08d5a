//! `corelane trace`: a client of `GET /v1/users/{user}/messages`.

mod page;
mod timeline;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;

use self::page::Page;
use crate::node::{Call, NodeOptions};
use crate::terminal::{escaped, note, print};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").required(true).args(["user", "user_option"]))]
pub struct TraceCommand {
    #[command(flatten)]
    node: NodeOptions,
    /// The recipient
    #[arg(allow_negative_numbers = true)]
    user: Option<String>,
    /// The same as USER
    #[arg(long = "user", value_name = "USER", allow_negative_numbers = true)]
    user_option: Option<String>,
    /// Only the message with this id
    #[arg(long, allow_negative_numbers = true)]
    id: Option<String>,
    /// With an admin's key: only this tenant's messages
    #[arg(long)]
    tenant: Option<String>,
    /// Messages on a page, newest first [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: Option<u16>,
    /// Start where an earlier page ended
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    before: Option<String>,
    /// Go on to the last page
    #[arg(long)]
    all: bool,
    /// Print the node's reply, one line for each page
    #[arg(long)]
    json: bool,
}

impl TraceCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let mut node = self.node.node()?;
        let user = self.user.as_deref().or(self.user_option.as_deref()).unwrap_or_default();
        let mut before = self.before.clone();
        let mut shown = 0;
        let last_page = loop {
            let call = Call::trace(user)
                .query("id", self.id.as_deref())
                .query("tenant", self.tenant.as_deref())
                .query("limit", self.limit.map(|limit| limit.to_string()).as_deref())
                .query("before", before.as_deref());
            let reply: Value = node.call(&call)?.json()?;
            let page = Page::deserialize(&reply).context("the reply is not a trace")?;
            if self.json {
                print(&escaped(&reply.to_string()))?;
            } else {
                page.messages.iter().try_for_each(|message| print(&timeline::of(message)))?;
            }
            shown += page.messages.len();
            if !self.all || page.next.is_none() {
                break page;
            }
            ensure!(page.next != before, "the node gave the same page again");
            before = page.next;
        };
        if self.json { Ok(()) } else { explain_the_end(user, shown, &last_page) }
    }
}

fn explain_the_end(user: &str, shown: usize, page: &Page) -> anyhow::Result<()> {
    if let Some(next) = &page.next {
        note(&format!("there are older messages; add --all, or --before {next}"));
    } else if shown == 0 {
        print(&format!("The trace has no such message for user {}.", escaped(user)))?;
    }
    for (lane, records) in page.lag.iter().filter(|(_, records)| **records > 0) {
        note(&format!(
            "this user's partition has yet to commit {records} of its {lane} messages; \
             the trace shows those that have been read"
        ));
    }
    Ok(())
}
