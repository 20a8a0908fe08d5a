//! `corelane campaign status`, and how the other commands show a campaign.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::target::{Campaign, Target};
use crate::node::{Call, Node, NodeOptions, Reply};
use crate::object::Object;
use crate::terminal::{self, escaped};

#[derive(clap::Args)]
pub struct StatusCommand {
    #[command(flatten)]
    node: NodeOptions,
    /// The campaign [default: list all, newest first]
    name: Option<String>,
    /// With an admin's key: whose campaign it is [default: default, or all tenants in a list]
    #[arg(long)]
    tenant: Option<String>,
    /// Print the node's reply, one line for each page of a list
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Page {
    campaigns: Vec<Listed>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    tenant: String,
    name: String,
    paused: bool,
    created_at: Option<String>,
}

impl StatusCommand {
    pub fn run(self) -> Result<()> {
        let mut node = self.node.node()?;
        let Some(name) = self.name else { return self.list(&mut node) };
        print(&node.call(&Target { name, tenant: self.tenant }.get(""))?, self.json)
    }

    fn list(&self, node: &mut Node) -> Result<()> {
        let mut after = None::<String>;
        loop {
            let call = Call::get("/v1/campaigns").query("tenant", self.tenant.as_deref());
            let reply = node.call(&call.query("after", after.as_deref()))?;
            let Page { campaigns, next } = reply.json()?;
            if self.json {
                print_json(&reply)?;
            } else {
                campaigns.iter().try_for_each(|listed| terminal::print(&escaped(&line(listed))))?;
            }
            if next.is_none() {
                return Ok(());
            }
            ensure!(next != after, "the node gave the same page again");
            after = next;
        }
    }
}

fn line(Listed { tenant, name, paused, created_at }: &Listed) -> String {
    let created = created_at.as_deref().unwrap_or_default();
    format!("{created:24}  {name}  (tenant {tenant}{})", if *paused { ", paused" } else { "" })
}

fn print_json(reply: &Reply) -> Result<()> {
    // A message comes back as it was written, perhaps on several lines.
    let json = reply.json::<Box<serde_json::value::RawValue>>()?;
    terminal::print(&escaped(&json.get().replace(['\n', '\r', '\t'], "")))
}

/// `reply` is the node's account of one campaign.
pub fn print(reply: &Reply, as_json: bool) -> Result<()> {
    if as_json {
        return print_json(reply);
    }
    lines(&reply.json()?).iter().try_for_each(|line| terminal::print(&escaped(line)))
}

fn lines(campaign: &Campaign) -> Vec<String> {
    let Campaign { name, state, audience, message, version, local_time, .. } = campaign;
    let local_time = local_time.as_ref().map(|time| format!("{time} in each user's zone"));
    let counts = campaign.funnel.iter().filter(|(_, count)| count.as_u64() > Some(0));
    let counts: Vec<String> = counts.map(|(name, count)| format!("{name} {count}")).collect();
    let facts = [
        ("audience", campaign.audience_size.map(|size| format!("{size} ({})", who(audience)))),
        (
            "message",
            message.as_ref().zip(*version).map(|(message, version)| what(message, version)),
        ),
        ("start", campaign.send_at.clone().or(local_time)),
        ("rate", campaign.rate.map(|rate| format!("{rate} a second"))),
        ("remaining", campaign.remaining.map(|users| users.to_string())),
        ("end", campaign.estimated_end.as_ref().map(|time| format!("about {time}"))),
        ("funnel", (!counts.is_empty()).then(|| counts.join(", "))),
        ("problem", campaign.problem.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(name, fact)| Some(format!("  {name:9}  {}", fact?)));
    [format!("{name}: {state}")].into_iter().chain(facts).collect()
}

fn who(audience: &Value) -> String {
    let rule = |(list, words): (&str, &str)| {
        let tags = audience["tags"][list].as_array().filter(|tags| !tags.is_empty())?;
        Some(format!(
            "{words} {}",
            Vec::from_iter(tags.iter().filter_map(Value::as_str)).join(", ")
        ))
    };
    let rules = [("all", "tagged"), ("any", "with any of"), ("none", "with none of")];
    match Vec::from_iter(rules.into_iter().filter_map(rule)).join("; ") {
        _ if audience == "list" => "a list".into(),
        rules if rules.is_empty() => "all users".into(),
        rules => rules,
    }
}

fn what(message: &Object, version: u32) -> String {
    let mut parts = vec![format!("version {version}")];
    parts.extend(message.text("template").map(|name| format!("template {name}")));
    let text = message.text("title").or_else(|| message.text("body"));
    parts.extend(text.as_deref().map(corelane_csv::quoted));
    if let Ok(Some(locales)) = message.get::<Object>("locales") {
        parts.push(format!("also in {}", Vec::from_iter(locales.names()).join(" ")));
    }
    parts.join(", ")
}
