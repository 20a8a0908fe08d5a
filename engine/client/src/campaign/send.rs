//! `corelane send --users-file`: one message for every user of a file, as a campaign with a list.
//!
//! The same command always finds the same campaign, and a list has each user once. That makes a rerun
//! safe, from any machine.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use corelane_core::identity::hash_parts;
use corelane_core::limits::NAME_BYTES;
use http::StatusCode;
use serde_json::json;

use super::target::{Campaign, Target};
use super::{dry_run, recipients};
use crate::limits::{REQUEST_USERS, RETRIES};
use crate::message::{Fields, NOT_IN_A_CAMPAIGN};
use crate::node::{Node, Retrying};
use crate::object::Object;
use crate::progress::Progress;
use crate::users_file::Spool;
use crate::{BadInput, terminal, time, with_outcome};

#[derive(clap::Args)]
#[command(next_help_heading = "With --users-file")]
pub struct Options {
    /// The column of the users [default: user]
    #[arg(long, value_name = "NAME")]
    user_column: Option<String>,
    /// Send nothing, and print each user's message as the node renders it
    #[arg(long)]
    dry_run: bool,
    /// Vouch that this is another message than the campaign's first, and no correction of it
    #[arg(long)]
    new_message: bool,
    /// How often in a row to try again when the node is busy or away
    #[arg(long, value_name = "N", default_value_t = RETRIES)]
    retries: u32,
    /// Has no effect
    #[arg(long, hide = true)]
    state_dir: Option<PathBuf>,
}

pub fn run(node: &mut Node, path: &Path, mut fields: Fields, options: &Options) -> Result<()> {
    // A dry run without content still checks the file.
    if !fields.has_content() && !options.dry_run {
        bail!(BadInput("the message is empty; give --template, --title, --body or --data".into()));
    }
    fields.lane.get_or_insert_with(|| "bulk".into());
    let delay_ms = fields.delay.as_deref().map(time::parse_delay_ms).transpose()?;
    let progress = Progress::hidden();
    let api = &mut Retrying::new(node, &progress, options.retries);
    let mut users =
        recipients::read(api, path, options.user_column.as_deref(), &fields.message()?)?;
    if !fields.has_content() {
        return dry_run::print_users(&mut users);
    }
    let may_be_reworded = fields.id.is_none() && !options.new_message;
    let id = fields.id.clone().unwrap_or_else(|| fields.derived_id());
    fields.id = Some(id.clone());

    let (mut target, earlier) = choose(api, &fields, &id, may_be_reworded.then_some(&mut users))?;
    if let Some(earlier) = &earlier {
        keep_lane(&mut fields, earlier);
    }
    if let Some(delay_ms) = delay_ms {
        let send_at = earlier.as_ref().and_then(|it| kept_start(it, api.node.now_ms()));
        fields.send_at = send_at.or_else(|| Some(time::rfc3339(api.node.now_ms() + delay_ms)));
        fields.delay = None;
    }
    if options.dry_run {
        return dry_run::print_messages(api, &mut users, &fields.message()?);
    }
    recipients::check_first(api, &mut users, &fields.message()?)?;
    let mut reply = api.call(&target.put(&changes(&fields)?)?)?;
    // Another message of this campaign has taken its name meanwhile.
    if reply.status == StatusCode::CONFLICT && earlier.is_none() {
        target = own_target(&fields, &id);
        reply = api.call(&target.put(&changes(&fields)?)?)?;
    }
    let campaign: Campaign =
        reply.json().map_err(|it| with_outcome(it, "This run sent nothing"))?;
    refuse_recalled(&campaign)?;
    if campaign.state == "paused" {
        terminal::note(
            "the campaign is paused, so nothing leaves before `corelane campaign resume`",
        );
    }
    let upload = recipients::upload(api, &target, &mut users)?;
    let summary = json!({
        "id": id,
        "campaign": fields.campaign,
        "name": target.name,
        "lane": fields.lane,
        "send_at": fields.send_at.or(campaign.send_at),
        "accepted": users.entries,
        "added": upload.added,
        "repeated_rows": users.skipped_rows,
        "requests": upload.requests,
        "retries": api.retries,
        "rerun": earlier.is_some(),
    });
    terminal::print(&terminal::escaped(&summary.to_string()))
}

/// The campaign for this id, and what an earlier run made of it. The first message of a `--campaign`
/// takes that name. `reworded` is present if this could be that message in other words.
fn choose(
    api: &mut Retrying,
    fields: &Fields,
    id: &str,
    reworded: Option<&mut Spool>,
) -> Result<(Target, Option<Campaign>)> {
    let own = own_target(fields, id);
    if let Some(earlier) = own.find(api)?.filter(|it| it.message.is_some()) {
        refuse_recalled(&earlier)?;
        return Ok((own, Some(earlier)));
    }
    let Some(name) = fields.campaign.clone() else { return Ok((own, None)) };
    let shared = Target { name, tenant: fields.tenant.clone() };
    let Some(first) = shared.find(api)? else { return Ok((shared, None)) };
    refuse_recalled(&first)?;
    let Some(message) = &first.message else { return Ok((shared, None)) };
    match message.text("id").filter(|_| first.audience == "list") {
        Some(first_id) if first_id == id => return Ok((shared, Some(first))),
        Some(first_id) => reworded.map_or(Ok(()), |it| check_rewording(&first, &first_id, it))?,
        None => {}
    }
    Ok((own, None))
}

fn own_target(fields: &Fields, id: &str) -> Target {
    let mut name = format!("{}.{id}", fields.campaign.as_deref().unwrap_or("list"));
    if name.len() > NAME_BYTES {
        name = format!("list.{:032x}", hash_parts(&[&name]));
    }
    Target { name, tenant: fields.tenant.clone() }
}

/// Correcting a typo changes a derived id. A list that ends where one of this file's requests ends is
/// what an interrupted upload leaves.
fn check_rewording(first: &Campaign, id: &str, users: &mut Spool) -> Result<()> {
    let (size, total, mut taken) = (first.audience_size.unwrap_or(0), users.entries, 0);
    for batch in users.batches(REQUEST_USERS)? {
        taken += batch?.len() as u64;
        if taken >= size {
            break;
        }
    }
    ensure!(
        taken != size || taken == total,
        BadInput(format!(
            "a run of this campaign with another id, {id}, seems to have stopped after {size} \
             users, who would get both messages; add --id {id} to finish it with the present \
             wording, or --new-message if this is another message"
        ))
    );
    terminal::note(&format!(
        "campaign {} already has a message, with --id {id}; this one is a second, and no correction",
        first.name
    ));
    Ok(())
}

fn refuse_recalled(campaign: &Campaign) -> Result<()> {
    let text = "this campaign was recalled, so none of it would leave; send under a new --campaign";
    ensure!(campaign.state != "recalled", BadInput(text.into()));
    Ok(())
}

fn keep_lane(fields: &mut Fields, earlier: &Campaign) {
    let lane = earlier.message.as_ref().and_then(|message| message.text("lane"));
    let lane = lane.unwrap_or_else(|| "bulk".into());
    if fields.lane.as_ref() != Some(&lane) {
        terminal::note(&format!("the message keeps the lane of its first run, {lane}"));
    }
    fields.lane = Some(lane);
}

/// `--delay` counts from the first run. Once all have had the message, users who are added wait anew.
fn kept_start(earlier: &Campaign, now_ms: i64) -> Option<String> {
    let is_ahead = |start: &String| time::parse_ms(start).is_ok_and(|ms| ms > now_ms);
    let kept =
        earlier.send_at.clone().filter(|start| earlier.state != "done" || is_ahead(start))?;
    terminal::note(&format!(
        "the message keeps the time of its first run, {kept}; --send-at moves it"
    ));
    Some(kept)
}

fn changes(fields: &Fields) -> Result<Object> {
    let (mut changes, mut message) = (Object::default(), fields.message()?);
    message.remove(NOT_IN_A_CAMPAIGN);
    changes.set("audience", "list")?;
    changes.set("message", message)?;
    if let Some(time) = &fields.send_at {
        changes.set("send_at", time)?;
    }
    Ok(changes)
}
