//! `corelane users import`: has the node check the whole file, and only then applies it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use anyhow::Result;
use http::StatusCode;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::columns::TableOptions;
use super::file;
use super::requests::{Pass, post_all};
use crate::node::{Call, NodeOptions, RetryOptions, Retrying};
use crate::progress::Progress;
use crate::{terminal, with_outcome};

#[derive(clap::Args)]
pub struct ImportCommand {
    #[command(flatten)]
    node: NodeOptions,
    /// CSV or JSON Lines; `-` is stdin
    file: PathBuf,
    /// Check every row, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    retry: RetryOptions,
    #[command(flatten)]
    table: TableOptions,
}

impl ImportCommand {
    pub fn run(self) -> Result<()> {
        let (mut node, retries) = (self.node.node()?, self.retry.retries);
        // A wrong address or key shows before a long file is read.
        let probe = Call::get("/v1/users?limit=1");
        Retrying::new(&mut node, &Progress::hidden(), retries)
            .call(&probe)?
            .body_of(StatusCode::OK)?;
        let mut spool = file::read(&self.file, &self.table)?;
        let in_file = |error: anyhow::Error| error.context(self.file.display().to_string());
        post_all((&node, retries), &mut spool, Pass::Check, &AtomicU32::new(0))
            .map_err(|error| with_outcome(in_file(error), "Nothing was imported"))?;
        if !self.dry_run {
            let done_line = Arc::new(AtomicU32::new(0));
            report_signals(done_line.clone())?;
            post_all((&node, retries), &mut spool, Pass::Apply, &done_line)
                .map_err(|error| with_outcome(in_file(error), &how_far(&done_line)))?;
        }
        let rows = spool.entries;
        terminal::print(&match (self.json, self.dry_run) {
            (true, _) => json!({ "rows": rows, "imported": !self.dry_run }).to_string(),
            (false, true) => format!("Checked {rows} rows, and imported nothing."),
            (false, false) => format!("Imported {rows} rows."),
        })
    }
}

fn how_far(done_line: &AtomicU32) -> String {
    let done = match done_line.load(Ordering::Relaxed) {
        0 => "Some rows may have been imported".to_owned(),
        line => format!("The rows up to line {line} were imported, and perhaps some later ones"),
    };
    format!("{done}. It is safe to run the same command again")
}

/// The signal still ends the process at once.
fn report_signals(done_line: Arc<AtomicU32>) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            terminal::note(&format!("interrupted. {}", how_far(&done_line)));
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}
