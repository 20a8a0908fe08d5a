//! Turns a row into an element of `users`, with the cells that the template reads as parameters.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use corelane_csv::{check_cell, is_null, quoted, without_apostrophe};
use serde::Serialize;
use serde_json::Value;

use crate::limits::ENTRY_BYTES;
use crate::users_file::{Header, Rows, check_letters};

pub struct Params {
    /// Empty without a template.
    columns: Vec<Column>,
}

struct Column {
    index: usize,
    /// As a template would most likely spell it, and as written if that differs.
    names: Vec<String>,
    /// From `--param`.
    fallback: Option<String>,
    /// The first cell that has no value and nothing to fall back on, with its line.
    first_gap: Option<(u32, String)>,
}

#[derive(Serialize)]
struct Entry<'a> {
    user: &'a str,
    params: BTreeMap<&'a str, &'a str>,
}

impl Params {
    /// `wanted` are the names that the template reads.
    pub fn new(header: &Header, message: &Value, wanted: &[String]) -> Result<Params> {
        let mut columns = Vec::new();
        let mut taken = BTreeMap::new();
        for (index, written) in header.names.iter().enumerate() {
            let mut names = vec![snake_case(written), written.to_owned()];
            if index == header.user || !names.iter().any(|name| wanted.contains(name)) {
                continue;
            }
            if let Some(other) = taken.insert(names[0].clone(), written) {
                let (line, other, written) = (header.line, quoted(other), quoted(written));
                bail!("line {line}: {other} and {written} are the same parameter; rename one");
            }
            names.dedup();
            let fallback = names.iter().find_map(|name| message["params"][name].as_str());
            let fallback = fallback.map(str::to_owned);
            columns.push(Column { index, names, fallback, first_gap: None });
        }
        Ok(Params { columns })
    }

    pub fn has_column(&self, index: usize) -> bool {
        self.columns.iter().any(|column| column.index == index)
    }

    pub fn entry(&mut self, row: &Rows) -> Result<String> {
        if self.columns.is_empty() {
            return Ok(serde_json::to_string(row.user())?);
        }
        let mut params = BTreeMap::new();
        for Column { index, names, fallback, first_gap } in &mut self.columns {
            let cell = row.cells.get(*index);
            let value = value_of(cell)
                .with_context(|| format!("line {}: {}", row.line, quoted(&names[0])))?;
            match value.or(fallback.as_deref()) {
                Some(value) => params.extend(names.iter().map(|name| (name.as_str(), value))),
                None => _ = first_gap.get_or_insert_with(|| (row.line, cell.to_owned())),
            }
        }
        let json = serde_json::to_string(&Entry { user: row.user(), params })?;
        ensure!(
            json.len() <= ENTRY_BYTES,
            "line {}: the row has more than {ENTRY_BYTES} bytes of parameters",
            row.line
        );
        Ok(json)
    }

    /// The node would notice only when others have been sent.
    /// All columns are named at once, since a large file is slow to check again.
    pub fn refuse_gaps(&self) -> Result<()> {
        let (gaps, options): (Vec<String>, Vec<String>) = (self.columns.iter())
            .filter_map(|Column { names, first_gap, .. }| {
                let (line, cell) = first_gap.as_ref()?;
                let shown =
                    if cell.is_empty() { String::new() } else { format!(" ({})", quoted(cell)) };
                let gap = format!("line {line}: {} is empty{shown}", quoted(&names[0]));
                Some((gap, format!("--param {}=TEXT", names[0])))
            })
            .unzip();
        ensure!(
            gaps.is_empty(),
            "{}; fill in such cells, or say what stands for them with {} (TEXT may be empty)",
            gaps.join("; "),
            options.join(" ")
        );
        Ok(())
    }
}

fn value_of(cell: &str) -> Result<Option<&str>> {
    check_cell(cell)?;
    check_letters(cell)?;
    // The apostrophe of a year, as in `'99`, is text.
    let value = if cell.len() == "'99".len() { cell } else { without_apostrophe(cell) };
    Ok(Some(value).filter(|value| !value.is_empty() && !is_null(value)))
}

fn snake_case(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}
