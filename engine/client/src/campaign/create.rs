//! `corelane campaign create`: a client of `PUT /v1/campaigns/{name}`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use corelane_core::limits::MAX_RATE;
use serde_json::{Value, json};

use super::target::{Campaign, Target};
use super::{dry_run, recipients, status};
use crate::message::{Fields, NOT_IN_A_CAMPAIGN};
use crate::node::{NodeOptions, RetryOptions, Retrying};
use crate::object::Object;
use crate::progress::Progress;
use crate::request_file::read_text;
use crate::{BadInput, terminal, time};

#[derive(clap::Args)]
pub struct CreateCommand {
    #[command(flatten)]
    node: NodeOptions,
    /// The campaign. If it exists, what the options leave out is kept
    name: String,
    /// The campaign in JSON, as the API takes it; options override it. `-` is stdin
    #[arg(long)]
    file: Option<PathBuf>,
    /// Change nothing; print the messages, and count the audience
    #[arg(long)]
    dry_run: bool,
    /// Print the node's reply
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    retry: RetryOptions,
    #[command(flatten)]
    audience: AudienceOptions,
    #[command(flatten)]
    pace: PaceOptions,
    #[command(flatten)]
    fields: Fields,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Audience")]
struct AudienceOptions {
    /// Every registered user
    #[arg(long, conflicts_with_all = ["tag", "any_tag"])]
    all: bool,
    /// Users who have all of these tags
    #[arg(long, alias = "tags", value_name = "TAG,...", value_delimiter = ',')]
    tag: Vec<String>,
    /// Users who have at least one of these tags
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    any_tag: Vec<String>,
    /// Users who have none of these tags
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    not_tag: Vec<String>,
    /// Add the users of this CSV file to the campaign's list; `-` is stdin
    #[arg(long, value_name = "CSV", conflicts_with_all = ["all", "tag", "any_tag", "not_tag"])]
    users_file: Option<PathBuf>,
    /// The column of the users [default: user]
    #[arg(long, value_name = "NAME", requires = "users_file")]
    user_column: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Start and rate")]
struct PaceOptions {
    /// Send at this time in each user's zone, such as 2027-03-01T10:00:00
    #[arg(long, value_name = "TIME", conflicts_with_all = ["send_at", "delay"])]
    local_time: Option<String>,
    /// Drop the campaign's --send-at or --local-time
    #[arg(long, conflicts_with_all = ["send_at", "delay", "local_time"])]
    now: bool,
    /// Messages a second in the whole deployment, or `none`
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<Value>,
    /// Hold it until `corelane campaign resume`
    #[arg(long)]
    paused: bool,
}

fn rate(text: &str) -> Result<Value, String> {
    match text.parse() {
        Ok(rate @ 1..=MAX_RATE) => Ok(rate.into()),
        _ if text.eq_ignore_ascii_case("none") => Ok(Value::Null),
        _ => Err(format!("write a whole number from 1 to {MAX_RATE}, or `none`")),
    }
}

impl CreateCommand {
    pub fn run(self, must_exist: bool) -> Result<()> {
        let (mut node, progress) = (self.node.node()?, Progress::hidden());
        let api = &mut Retrying::new(&mut node, &progress, self.retry.retries);
        let mut changes = self.file.as_deref().map(read).transpose()?.unwrap_or_default();
        let target = Target { name: self.name.clone(), tenant: self.fields.tenant.clone() };
        let earlier = target.find(api)?;
        let earlier_message = earlier.as_ref().and_then(|it| it.message.as_ref());
        ensure!(
            earlier_message.is_some() || !must_exist,
            BadInput(format!("there is no campaign named {:?} to edit", self.name))
        );
        let message = (self.gather(&mut changes, earlier_message, api.node.now_ms()))
            .map_err(|error| BadInput(format!("{error:#}")))?;
        let mut users = (self.audience.users_file.as_deref())
            .map(|path| recipients::read(api, path, self.audience.user_column.as_deref(), &message))
            .transpose()?;
        match &mut users {
            Some(users) if self.dry_run => return dry_run::print_messages(api, users, &message),
            Some(users) => recipients::check_first(api, users, &message)?,
            None if self.dry_run => {
                let audience = changes.get("audience")?.or(earlier.map(|it| it.audience));
                return dry_run::print_languages(api, &audience.unwrap_or_default(), &message);
            }
            None => {}
        }
        let mut reply = api.call(&target.put(&changes)?)?;
        let Campaign { state, .. } = reply.json()?;
        ensure!(
            state != "recalled",
            BadInput("this campaign was recalled, so none of it leaves; use a new name".into())
        );
        if earlier_message.is_some() && !must_exist {
            terminal::note("the campaign exists, so this changes it for those who have not had it");
        }
        if let Some(users) = &mut users {
            recipients::upload(api, &target, users)?;
            reply = api.call(&target.get(""))?;
        }
        status::print(&reply, self.json)
    }

    /// Lays the options over `changes`. Returns the message as its recipients will get it.
    fn gather(
        &self,
        changes: &mut Object,
        earlier: Option<&Object>,
        now_ms: i64,
    ) -> Result<Object> {
        if let Some(audience) = self.audience.json() {
            changes.set("audience", audience)?;
        }
        self.set_pace(changes, now_ms)?;
        let mut given = self.fields.message()?;
        given.remove(NOT_IN_A_CAMPAIGN);
        let mut message = changes.get("message")?.or(earlier.cloned()).unwrap_or_default();
        self.fields.lay_over(&mut message)?;
        if !given.is_empty() || self.fields.has_languages() {
            let mut stored = message.clone();
            stored.remove(NOT_IN_A_CAMPAIGN);
            changes.set("message", stored)?;
        }
        if earlier.is_none() && !changes.has("audience") {
            bail!("a new campaign needs an audience; give --all, --tag, --any-tag or --users-file");
        }
        ensure!(
            ["template", "title", "body", "data"].iter().any(|name| message.has(name))
                || (earlier.is_some() && !changes.has("message")),
            "the message is empty; give --template, --title, --body or --data"
        );
        for (name, default) in [("id", &*self.name), ("campaign", &self.name), ("lane", "bulk")] {
            if !message.has(name) {
                message.set(name, default)?;
            }
        }
        Ok(message)
    }

    fn set_pace(&self, changes: &mut Object, now_ms: i64) -> Result<()> {
        let PaceOptions { local_time, now, rate, paused } = &self.pace;
        let delay_ms = self.fields.delay.as_deref().map(time::parse_delay_ms).transpose()?;
        let send_at = self.fields.send_at.clone().or(delay_ms.map(|ms| time::rfc3339(now_ms + ms)));
        if *now || send_at.is_some() || local_time.is_some() {
            changes.set("send_at", send_at)?;
            changes.set("local_time", local_time)?;
        }
        if let Some(rate) = rate {
            changes.set("rate", rate)?;
        }
        if *paused {
            changes.set("paused", true)?;
        }
        Ok(())
    }
}

impl AudienceOptions {
    fn json(&self) -> Option<Value> {
        let lists = [("all", &self.tag), ("any", &self.any_tag), ("none", &self.not_tag)];
        let lists = lists.into_iter().filter(|(_, tags)| !tags.is_empty());
        let lists =
            lists.map(|(name, tags)| (name, Vec::from_iter(tags.iter().map(|it| it.trim()))));
        match Value::from_iter(lists) {
            _ if self.users_file.is_some() => Some("list".into()),
            tags if tags != json!({}) => Some(json!({ "tags": tags })),
            _ => self.all.then(|| "all".into()),
        }
    }
}

fn read(path: &Path) -> Result<Object> {
    let text = read_text(path)?;
    let object = serde_json::from_str(&text).context("it must be one JSON object");
    Ok(object.map_err(|error| BadInput(format!("{}: {error:#}", path.display())))?)
}
