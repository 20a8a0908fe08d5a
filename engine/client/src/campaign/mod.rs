//! `corelane send --users-file`: one message for every user of a file.
//!
//! All users share one id, and every run sends the whole file, so it is the node's dedup that makes a
//! rerun safe. What is left to do here is to know when it would not: `history` finds earlier runs, and
//! `cover` holds their age against the dedup window before each request that could repeat them.

mod cover;
mod dry_run;
mod history;
mod record;
mod refusal;
#[cfg(test)]
mod tests;
mod upload;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use corelane_core::limits::MAX_DELAY_MS;
use serde::Deserialize;
use serde_json::json;

use self::history::History;
use self::record::{Record, RecordFile};
use self::upload::{State, Upload};
use crate::audience::Audience;
use crate::message::Fields;
use crate::node::{Call, Node, Retrying};
use crate::progress::Progress;
use crate::{BadInput, terminal, time};

#[derive(clap::Args)]
#[command(next_help_heading = "With --users-file")]
pub struct Options {
    /// The column of the users [default: user]
    #[arg(long, value_name = "NAME")]
    user_column: Option<String>,
    /// Send nothing, and print each user's message as the node renders it
    #[arg(long)]
    dry_run: bool,
    /// Vouch that the campaign's earlier messages were other ones, so this is no rerun
    #[arg(long)]
    new_message: bool,
    /// How often in a row to try again when the node is busy or away
    #[arg(long, value_name = "N", default_value_t = 12)]
    retries: u32,
    /// Where runs are recorded [default: $CORELANE_STATE_DIR, $XDG_STATE_HOME/corelane or
    /// ~/.local/state/corelane]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

pub fn run(node: &mut Node, path: &Path, mut message: Fields, options: &Options) -> Result<()> {
    // A dry run without content still checks the file.
    if !message.has_content() && !options.dry_run {
        bail!(BadInput("the message is empty; give --template, --title, --body or --data".into()));
    }
    message.lane.get_or_insert_with(|| "bulk".into());
    let delay_ms = message.delay.as_deref().map(parse_delay_ms).transpose()?;
    let wanted = template_parameters(node, &message, options.retries)?;
    let mut audience = Audience::read(path, options.user_column.as_deref(), &message, &wanted)?;
    if !message.has_content() {
        return dry_run::print_users(&mut audience);
    }
    let is_id_derived = message.id.is_none();
    let id = message.id.clone().unwrap_or_else(|| message.derived_id());
    message.id = Some(id.clone());

    let progress = Progress::new("accepted", Some(audience.users));
    let mut record = Record::new(node.authority(), &id, &message, audience.digest);
    let file = RecordFile::open(options.state_dir.clone(), &record, &progress);
    if is_id_derived && !options.new_message {
        file.refuse_rewording(&record)?;
    }
    let mut api = Retrying::new(node, &progress, options.retries);
    let history = History::gather(&mut api, &file, &record, &audience.samples)?;
    let window_ms = cover::window_ms_in(&api.run(cover::ask_for_window)?)?;
    let now_ms = api.node.now_ms();
    let cover = history.cover(&record, now_ms, window_ms, options.new_message)?;
    history.note(&id).iter().for_each(|note| progress.note(note));

    history.continue_in(&mut record, now_ms);
    record.delay = delay_ms.map(|delay_ms| history.delay(delay_ms, now_ms));
    if let Some(delay) = record.delay {
        (message.delay, message.send_at) = (None, Some(time::rfc3339(delay.due_ms)));
    }
    if options.dry_run {
        return dry_run::print_messages(&mut api, &mut audience, &message);
    }
    let mut upload =
        Upload { api, file, record, cover, message: &message, state: State::default() };
    upload.send_all(&mut audience, history.record.as_ref())?;
    if !cover::holds(upload.record.began_ms, upload.api.node.now_ms(), window_ms) {
        progress.note("this run outlasted the dedup window, so it cannot be run again");
    }
    let summary = json!({
        "id": id,
        "campaign": message.campaign,
        "lane": message.lane,
        "send_at": message.send_at,
        "accepted": audience.users,
        "repeated_rows": audience.repeated_rows,
        "requests": upload.state.requests,
        "retries": upload.api.retries,
        "rerun": history.began_ms().is_some(),
    });
    drop(progress);
    terminal::print(&summary.to_string())
}

fn parse_delay_ms(text: &str) -> Result<i64, BadInput> {
    (humantime::parse_duration(text).ok())
        .and_then(|delay| delay.as_millis().try_into().ok())
        .filter(|&delay_ms| delay_ms <= MAX_DELAY_MS)
        .ok_or_else(|| BadInput("--delay must be a duration such as 90s or 7d, up to 366d".into()))
}

/// The names that the message's template reads. Only their columns are checked and sent.
fn template_parameters(node: &mut Node, message: &Fields, retries: u32) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Template {
        params: Vec<String>,
    }
    let Some(name) = &message.template else { return Ok(Vec::new()) };
    let progress = Progress::new("checked", None);
    let reply = Retrying::new(node, &progress, retries).call(&Call::template(name))?;
    Ok(reply.json::<Template>().context("this run sent nothing, as it needs its template")?.params)
}
