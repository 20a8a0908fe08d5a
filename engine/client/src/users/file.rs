//! Reads a file to import. Its first line that is no comment tells JSON Lines from CSV.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use corelane_csv::{Lines, plain_name};
use fixedbitset::FixedBitSet;
use serde::de::IgnoredAny;

use super::columns::{Columns, TableOptions};
use crate::BadInput;
use crate::users_file::{self, Disagreement, Repeats, Rows, Spool, SpoolWriter, line_of};

pub fn read(path: &Path, options: &TableOptions) -> Result<Spool> {
    let blame = |error| BadInput(format!("{}: {error:#}; nothing was imported", path.display()));
    let mut spool = SpoolWriter::new()?;
    let file = users_file::open(path).map_err(blame)?;
    match json_lines(&file, options).map_err(blame)? {
        Some(mut lines) => {
            while let Some(line) = next_object(&mut lines).map_err(blame)? {
                spool.push(line, lines.text().trim())?;
            }
        }
        None => read_table(file, options, &mut spool, blame)?,
    }
    spool.finish(FixedBitSet::new())
}

/// None for a table.
fn json_lines(file: &File, options: &TableOptions) -> Result<Option<Lines>> {
    let mut lines = Lines::new(file.try_clone()?)?;
    let is_comment = |text: &str| ["#", "//", "```"].iter().any(|mark| text.starts_with(mark));
    while lines.text().trim().is_empty() || is_comment(lines.text()) {
        if !lines.advance()? {
            return Ok(None);
        }
    }
    match lines.text().trim().as_bytes() {
        [b'{'] | [b'{', b'"' | b' ' | b'\t' | b'}', ..] => {}
        [b'['] | [b'[', b'{' | b' ' | b']', ..] => {
            bail!("this is a JSON array; write one user a line, as `jq -c '.[]'` does")
        }
        _ => return Ok(None),
    }
    ensure!(
        matches!(options, TableOptions { user_column: None, channel: None, clear_empty: false }),
        "this is JSON Lines, and --user-column, --channel and --clear-empty are for CSV"
    );
    Lines::new(file.try_clone()?).map(Some)
}

/// Moves to the next line of text, and returns its number. The node checks the fields.
fn next_object(lines: &mut Lines) -> Result<Option<u32>> {
    while lines.advance()? {
        let (line, text) = (line_of(lines)?, lines.text().trim());
        if text.is_empty() {
            continue;
        }
        if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
            let cause = error.to_string().replace("line 1 ", "");
            bail!("line {line}: {cause}; write each user as JSON on one line, as `jq -c .` does");
        }
        ensure!(
            text.starts_with('{'),
            r#"line {line}: must be an object, such as {{"user": "u1"}}"#
        );
        return Ok(Some(line));
    }
    Ok(None)
}

fn read_table(
    file: File,
    options: &TableOptions,
    spool: &mut SpoolWriter,
    blame: impl Fn(anyhow::Error) -> BadInput + Copy,
) -> Result<()> {
    let user_column = options.user_column.as_deref();
    let mut rows = Rows::new(file, user_column, &spool.progress).map_err(blame)?;
    let columns = Columns::new(&rows.header, options);
    let columns = columns.with_context(|| format!("line {}", rows.header.line)).map_err(blame)?;
    if !columns.ignored.is_empty() {
        let ignored = columns.ignored.join(", ");
        spool.progress.note(&format!("ignoring the columns that name no setting: {ignored}"));
    }
    let (mut lists, mut previous) = (Repeats::new()?, String::new());
    while rows.advance().map_err(blame)? {
        let user = columns.user(&rows, previous == rows.user());
        let user = user.with_context(|| format!("line {}", rows.line)).map_err(blame)?;
        spool.push(rows.line, &serde_json::to_string(&user)?)?;
        for name in ["tags", "opt_out"] {
            if let Some(list) = user.get(name) {
                lists.add(rows.line, &[rows.user(), name], &serde_json::to_string(list)?)?;
            }
        }
        rows.user().clone_into(&mut previous);
    }
    let has_text = !previous.is_empty() || !rows.header.names.is_empty();
    ensure!(has_text, blame(anyhow!("the file is empty")));
    // Its author may expect the lists of a user's rows to add up.
    if let Err(Disagreement { first, line }) = lists.find()? {
        let text = format!(
            "line {line}: the user is also on line {first}, with other tags or opt-outs, and a \
             later row replaces such a list; to keep both, put them in one cell"
        );
        let is_one_a_row = rows.header.names.iter().any(|name| plain_name(name) == "tag");
        ensure!(!is_one_a_row, blame(anyhow!(text)));
        spool.progress.note(&text);
    }
    Ok(())
}
