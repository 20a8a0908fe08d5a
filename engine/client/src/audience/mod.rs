//! The recipients of a campaign, from a users file.

mod field_columns;
mod params;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use self::field_columns::FieldColumns;
use self::params::Params;
use crate::BadInput;
use crate::users_file::{self, Disagreement, Repeats, Rows, Spool, SpoolWriter};

/// Checks the whole file, and gives each user once. `wanted` are the names that the message's
/// template reads.
pub fn read(
    path: &Path,
    user_column: Option<&str>,
    message: &Value,
    wanted: &[String],
) -> Result<Spool> {
    let blame = |error| BadInput(format!("{}: {error:#}; nothing was sent", path.display()));
    let (mut spool, mut repeats) = (SpoolWriter::new()?, Repeats::new()?);
    let file = users_file::open(path).map_err(blame)?;
    let mut rows = Rows::new(file, user_column, &spool.progress).map_err(blame)?;
    let mut params = Params::new(&rows.header, message, wanted).map_err(blame)?;
    let field_columns = FieldColumns::new(&rows.header, &params, message);
    while rows.advance().map_err(blame)? {
        field_columns.check(&rows).map_err(blame)?;
        let json = params.entry(&rows).map_err(blame)?;
        spool.push(rows.line, &json)?;
        repeats.add(rows.line, &[rows.user()], &json)?;
    }
    params.refuse_gaps().map_err(blame)?;
    let repeats = repeats.find()?.map_err(|Disagreement { first, line }| {
        blame(anyhow!(
            "line {line}: the user is also on line {first}, with other parameters; a user gets one \
             message, so remove one of the rows"
        ))
    })?;
    let spool = spool.finish(repeats)?;
    ensure!(spool.entries > 0, blame(anyhow!("the file has no users")));
    Ok(spool)
}
