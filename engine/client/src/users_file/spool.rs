//! A file's checked rows, as JSON in an unnamed temporary file.
//!
//! So memory stays bounded, and what is sent is what was checked even if the file is edited meanwhile.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::{Context, Result};
use fixedbitset::FixedBitSet;

use super::TEMPORARY_FILES;
use crate::limits::REQUEST_ENTRY_BYTES;
use crate::progress::Progress;

/// Rows between reports of progress.
const STEP_ROWS: u64 = 1000;

pub struct Entry {
    pub line: u32,
    pub json: String,
}

impl Entry {
    pub fn array(entries: &[Entry]) -> String {
        let items: Vec<&str> = entries.iter().map(|entry| entry.json.as_str()).collect();
        format!("[{}]", items.join(","))
    }
}

pub struct SpoolWriter {
    file: BufWriter<File>,
    rows: u64,
    pub progress: Progress,
}

impl SpoolWriter {
    pub fn new() -> Result<SpoolWriter> {
        let file = BufWriter::new(tempfile::tempfile().context(TEMPORARY_FILES)?);
        Ok(SpoolWriter { file, rows: 0, progress: Progress::new("read", "rows", None) })
    }

    pub fn push(&mut self, line: u32, json: &str) -> Result<()> {
        self.rows += 1;
        if self.rows.is_multiple_of(STEP_ROWS) {
            self.progress.advance(STEP_ROWS);
        }
        writeln!(self.file, "{line} {json}").context(TEMPORARY_FILES)
    }

    /// `skipped` are the lines to leave out.
    pub fn finish(self, skipped: FixedBitSet) -> Result<Spool> {
        let file = BufReader::new(self.file.into_inner().context(TEMPORARY_FILES)?);
        let skipped_rows = skipped.count_ones(..) as u64;
        Ok(Spool { entries: self.rows - skipped_rows, skipped_rows, file, skipped })
    }
}

pub struct Spool {
    pub entries: u64,
    pub skipped_rows: u64,
    file: BufReader<File>,
    skipped: FixedBitSet,
}

impl Spool {
    /// All entries in the order of the file, as many at a time as one request can take.
    pub fn batches(&mut self, most: usize) -> Result<impl Iterator<Item = Result<Vec<Entry>>>> {
        self.file.rewind().context(TEMPORARY_FILES)?;
        Ok(std::iter::from_fn(move || self.next_batch(most).context(TEMPORARY_FILES).transpose()))
    }

    fn next_batch(&mut self, most: usize) -> Result<Option<Vec<Entry>>> {
        let (mut batch, mut bytes, mut text) = (Vec::new(), 0, String::new());
        while batch.len() < most
            && bytes < REQUEST_ENTRY_BYTES
            && self.file.read_line(&mut text)? > 0
        {
            let (line, json) = text.trim_end().split_once(' ').context("it was cut short")?;
            let line: u32 = line.parse()?;
            if !self.skipped.contains(line as usize) {
                bytes += json.len() + 1;
                batch.push(Entry { line, json: json.to_owned() });
            }
            text.clear();
        }
        Ok(Some(batch).filter(|batch| !batch.is_empty()))
    }
}
