//! What the two `export` commands share.

use crate::{BadInput, terminal};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Csv,
    /// JSON Lines
    #[value(alias = "json", alias = "ndjson")]
    Jsonl,
}

#[derive(clap::Args)]
pub struct FormatOptions {
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Csv)]
    format: Format,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl FormatOptions {
    pub fn format(&self) -> Format {
        if self.json { Format::Jsonl } else { self.format }
    }
}

/// What was printed before a failure looks like a whole file.
pub fn incomplete(error: anyhow::Error) -> anyhow::Error {
    if error.is::<BadInput>() || error.is::<terminal::ReaderLeft>() {
        return error;
    }
    error.context("the export is incomplete, so run it again")
}
