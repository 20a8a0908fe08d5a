//! Refuses a column that is named like a message's field, such as `send_at`.
//!
//! All users of a file share one message, so such a column cannot take effect. Passed over, it
//! would let the message leave at another time, or with other words, than its author meant.

use anyhow::{Result, ensure};
use corelane_core::message::FIELDS;
use corelane_csv::{plain_name, quoted};
use serde_json::Value;

use super::params::Params;
use crate::users_file::{Header, Rows};

/// Plain names by which other tools know `send_at`.
const SEND_AT_NAMES: &[&str] =
    &["sendtime", "senddate", "sendafter", "scheduledat", "scheduledfor", "scheduledtime"];

pub struct FieldColumns(Vec<Column>);

struct Column {
    index: usize,
    heading: String,
    field: &'static str,
    /// From the command line. A cell may repeat it.
    shared: Option<String>,
}

impl FieldColumns {
    pub fn new(header: &Header, params: &Params, message: &Value) -> FieldColumns {
        let columns = header.names.iter().enumerate().filter_map(|(index, heading)| {
            let field = field_named(&plain_name(heading))?;
            // Beside --id, a column `id` can only be the rows' own key.
            let is_accounted_for = index == header.user
                || params.has_column(index)
                || matches!(field, "user" | "users")
                || (field == "id" && !message["id"].is_null());
            let shared = message[field].as_str().map(str::to_owned);
            (!is_accounted_for).then(|| Column { index, heading: quoted(heading), field, shared })
        });
        FieldColumns(columns.collect())
    }

    pub fn check(&self, row: &Rows) -> Result<()> {
        for Column { index, heading, field, shared } in &self.0 {
            let cell = row.cells.get(*index);
            ensure!(
                cell.is_empty() || shared.as_deref() == Some(cell),
                "line {}: the column {heading} has {}, but a column cannot set a message's `{field}`, \
                 as all users share one message. Remove or rename the column{}. For a `{field}` of \
                 each user's own, send JSON Lines with --file",
                row.line,
                quoted(cell),
                option_for(field),
            );
        }
        Ok(())
    }
}

fn field_named(name: &str) -> Option<&'static str> {
    let field = FIELDS.into_iter().find(|field| plain_name(field) == name);
    field.or(SEND_AT_NAMES.contains(&name).then_some("send_at"))
}

fn option_for(field: &str) -> String {
    match field {
        "params" | "tokens" | "locales" | "resend" => String::new(),
        "id" => ", or give the message's own with --id".to_owned(),
        _ => format!("; --{} sets it for all", field.replace('_', "-")),
    }
}
