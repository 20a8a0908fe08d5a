//! A table of text.

use std::fmt::{self, Formatter};

/// The first column is set to the left, the others to the right. A row may end early. Without rows it
/// prints nothing.
pub fn table(
    out: &mut Formatter<'_>,
    title: &str,
    heads: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(0, heads.iter().map(|&head| head.to_owned()).collect());
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).fold(0, usize::max)
    };
    writeln!(out, "\n{title}")?;
    rows.iter().try_for_each(|row| {
        write!(out, "  {:<1$}", row[0], width(0))?;
        (1..row.len())
            .try_for_each(|column| write!(out, "  {:>1$}", row[column], width(column)))?;
        writeln!(out)
    })
}
