//! Turns a row into an element of `users`, with its other cells as the template's parameters.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use corelane_csv::quoted;
use serde::Serialize;

use super::header::Header;
use super::rows::Rows;
use crate::limits::ENTRY_BYTES;
use crate::message::{self, Fields};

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
    /// The first line on which the cell is empty, with nothing to fall back on.
    first_gap: Option<u32>,
}

#[derive(Serialize)]
struct Entry<'a> {
    user: &'a str,
    params: BTreeMap<&'a str, &'a str>,
}

impl Params {
    pub fn new(header: &Header, message: &Fields) -> Result<Params> {
        let mut columns = Vec::new();
        if message.template.is_none() {
            return Ok(Params { columns });
        }
        let shared = message::by_name(&message.params);
        let mut taken = BTreeMap::new();
        for (index, written) in header.names.iter().enumerate() {
            let mut names = vec![snake_case(written), written.to_owned()];
            if index == header.user || names[0].is_empty() {
                continue;
            }
            if let Some(other) = taken.insert(names[0].clone(), written) {
                let (line, other, written) = (header.line, quoted(other), quoted(written));
                bail!("line {line}: {other} and {written} are the same parameter; rename one");
            }
            names.dedup();
            let fallback = names.iter().find_map(|name| shared.get(name.as_str()));
            let fallback = fallback.map(|&value| value.to_owned());
            columns.push(Column { index, names, fallback, first_gap: None });
        }
        Ok(Params { columns })
    }

    pub fn entry(&mut self, row: &Rows) -> Result<String> {
        if self.columns.is_empty() {
            return Ok(serde_json::to_string(row.user())?);
        }
        let mut params = BTreeMap::new();
        for Column { index, names, fallback, first_gap } in &mut self.columns {
            let cell = Some(row.cells.get(*index)).filter(|cell| !cell.is_empty());
            match cell.or(fallback.as_deref()) {
                Some(value) => params.extend(names.iter().map(|name| (name.as_str(), value))),
                None => _ = first_gap.get_or_insert(row.line),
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

    /// Only the node knows which parameters the template needs, and by then others have been sent.
    /// All columns are named at once, since a large file is slow to check again.
    pub fn refuse_gaps(&self) -> Result<()> {
        let (gaps, options): (Vec<String>, Vec<String>) = (self.columns.iter())
            .filter_map(|Column { names, first_gap, .. }| {
                let gap = format!("line {}: {} is empty", (*first_gap)?, quoted(&names[0]));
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

fn snake_case(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}
