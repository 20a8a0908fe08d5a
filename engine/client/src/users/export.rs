//! `corelane users export`: a client of `GET /v1/users`.

use std::sync::mpsc::{self, SyncSender};
use std::thread;

use anyhow::{Context, Result, ensure};
use corelane_csv::write_row;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::cell;
use crate::export::{Format, FormatOptions, incomplete};
use crate::limits::EXPORT_PAGE_USERS;
use crate::node::{Call, NodeOptions, RetryOptions, Retrying};
use crate::progress::Progress;
use crate::terminal;
use crate::users_file::user_cell;

pub const HEADER: &str =
    "user,locale,tags,timezone,quiet_hours,opt_out_scenes,opt_out_tenants,channel,token\n";

#[derive(clap::Args)]
pub struct ExportCommand {
    #[command(flatten)]
    node: NodeOptions,
    #[command(flatten)]
    format: FormatOptions,
    #[command(flatten)]
    retry: RetryOptions,
}

#[derive(Deserialize)]
struct Page {
    users: Vec<Box<RawValue>>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct User {
    user: String,
    locale: Option<String>,
    tags: Vec<String>,
    timezone: Option<String>,
    quiet_hours: Option<QuietHours>,
    opt_out: OptOut,
    devices: Vec<Device>,
}

#[derive(Deserialize)]
struct QuietHours {
    start: String,
    end: String,
}

#[derive(Deserialize)]
struct OptOut {
    scenes: Vec<String>,
    tenants: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Device {
    channel: String,
    token: String,
}

impl ExportCommand {
    pub fn run(self) -> Result<()> {
        let mut node = self.node.node()?;
        let progress = Progress::new("exported", "users", None);
        let mut api = Retrying::new(&mut node, &progress, self.retry.retries);
        let users = print_all(&mut api, self.format.format()).map_err(incomplete)?;
        drop(progress);
        terminal::note(&format!("exported {users} users"));
        Ok(())
    }
}

/// The node lists the next page while this one is printed.
fn print_all(api: &mut Retrying, format: Format) -> Result<usize> {
    let progress = api.progress;
    thread::scope(|scope| {
        let (sender, pages) = mpsc::sync_channel(1);
        thread::Builder::new().spawn_scoped(scope, move || {
            _ = fetch_pages(api, &sender).map_err(|error| sender.send(Err(error)));
        })?;
        let (mut out, mut count) = (Vec::from(if format == Format::Csv { HEADER } else { "" }), 0);
        for users in pages {
            let users = users?;
            for user in users.iter().map(|user| user.get()) {
                match format {
                    Format::Csv => write_rows(&mut out, user)?,
                    Format::Jsonl => out.extend((terminal::escaped(user) + "\n").into_bytes()),
                }
            }
            progress.suspend(|| terminal::write(&out))?;
            out.clear();
            progress.advance(users.len() as u64);
            count += users.len();
        }
        Ok(count)
    })
}

/// Ends early if nobody takes the pages.
fn fetch_pages(api: &mut Retrying, pages: &SyncSender<Result<Vec<Box<RawValue>>>>) -> Result<()> {
    let mut after = None::<String>;
    loop {
        let call = Call::get(&format!("/v1/users?limit={EXPORT_PAGE_USERS}"));
        let Page { users, next } = api.call(&call.query("after", after.as_deref()))?.json()?;
        if pages.send(Ok(users)).is_err() || next.is_none() {
            return Ok(());
        }
        ensure!(next != after, "the node gave the same page again");
        after = next;
    }
}

/// A row for each device. Each has the settings too, so that the rows can be sorted and filtered.
pub fn write_rows(out: &mut Vec<u8>, json: &str) -> Result<()> {
    let mut user: User = serde_json::from_str(json).context("the reply is not a list of users")?;
    let hours = user.quiet_hours.map(|QuietHours { start, end }| format!("{start}-{end}"));
    let settings = [
        user_cell(&user.user),
        user.locale.unwrap_or_default(),
        cell::of_list(&user.tags),
        user.timezone.unwrap_or_default(),
        hours.unwrap_or_default(),
        cell::of_list(&user.opt_out.scenes),
        cell::of_list(&user.opt_out.tenants),
    ];
    if user.devices.is_empty() {
        user.devices.push(Device::default());
    }
    for Device { channel, token } in &user.devices {
        let (channel, token) = (cell::of_text(channel), cell::of_text(token));
        write_row(out, settings.iter().map(String::as_str).chain([&*channel, &*token]));
    }
    Ok(())
}
