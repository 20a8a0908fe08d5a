//! The rows of a users file that name a user.

use std::fs::File;

use anyhow::{Context, Result, bail, ensure};
use corelane_csv::{
    Cells, Lines, Splitter, is_decoration, is_digits, is_rounded, is_total, quoted,
    without_apostrophe,
};

use super::header::Header;
use super::user;
use crate::limits::USERS_FILE_LINES;
use crate::progress::Progress;

pub struct Rows {
    lines: Lines,
    splitter: Splitter,
    pub header: Header,
    /// The current row.
    pub cells: Cells,
    /// Where the current row starts.
    pub line: u32,
    /// The current user, if its cell is a JSON string.
    literal: Option<String>,
    /// Why the current row, should it be the last, is no user.
    footer: Option<String>,
}

impl Rows {
    pub fn new(file: File, user_column: Option<&str>, progress: &Progress) -> Result<Rows> {
        let header = Header::find(Lines::new(file.try_clone()?)?, user_column)?;
        if let Some(title) = &header.title {
            progress.note(&format!("skipping the text above the header, from {title}"));
        }
        let mut lines = Lines::new(file)?;
        while lines.number() < header.line && lines.advance()? {}
        let splitter = Splitter::new(header.delimiter);
        Ok(Rows {
            lines,
            splitter,
            header,
            cells: Cells::default(),
            line: 0,
            literal: None,
            footer: None,
        })
    }

    pub fn user(&self) -> &str {
        self.literal
            .as_deref()
            .unwrap_or_else(|| without_apostrophe(self.cells.get(self.header.user)))
    }

    /// Moves to the next user. False at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        let mut follows_plain_id = self.line > 0 && !self.user().contains(' ');
        while self.lines.advance()? {
            let text = self.lines.text();
            if text.trim().is_empty() || (is_decoration(text) && !text.starts_with(r#"""""#)) {
                continue;
            }
            self.line = line_of(&self.lines)?;
            self.splitter.read_row(&mut self.lines, &mut self.cells)?;
            // Exports that were joined, or printed by page, repeat the header.
            if self.cells.is_blank() || self.cells == self.header.names {
                continue;
            }
            self.literal = user::literal(self.cells.get(self.header.user));
            self.check().with_context(|| format!("line {}", self.line))?;
            follows_plain_id &= is_remark(self.user());
            let is_total = is_total(self.user()) || is_total(self.cells.get(0));
            self.footer = (self.literal.is_none() && (follows_plain_id || is_total)).then(|| {
                format!("line {}: {} looks like a footer", self.line, quoted(self.lines.text()))
            });
            return Ok(true);
        }
        if let Some(footer) = &self.footer {
            bail!("{footer}; remove it, or move it up if it is a user");
        }
        Ok(false)
    }

    fn check(&self) -> Result<()> {
        let columns = self.header.names.len().max(1);
        // A decimal comma splits `1,38E+10` in two.
        if columns == 1 && is_rounded(self.lines.text()) {
            user::check(self.lines.text())?;
        }
        if let Some(extra) = self.cells.iter().skip(columns).find(|cell| !cell.is_empty()) {
            bail!(
                "{} is past the last column; put quotes around a cell that holds the separator",
                quoted(extra)
            );
        }
        let user = self.user();
        ensure!(
            columns > 1 || !user.contains(';') || self.lines.text().contains('"'),
            "{} has several columns, unlike the lines above it",
            quoted(user)
        );
        if self.literal.is_some() && !user.is_empty() { Ok(()) } else { user::check(user) }
    }
}

pub fn line_of(lines: &Lines) -> Result<u32> {
    (lines.number().try_into().ok())
        .filter(|&line| line <= USERS_FILE_LINES)
        .with_context(|| format!("more than {USERS_FILE_LINES} lines; split the file"))
}

/// Such as `Exported on 5 May`, `COPY 2` or `Count: 2`.
fn is_remark(cell: &str) -> bool {
    let words = cell.split(' ');
    match words.clone().count() {
        1 => false,
        2 => words.filter(|word| is_digits(word)).count() == 1,
        _ => true,
    }
}
