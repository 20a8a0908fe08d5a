//! A user's texts, lists and times of day, to and from the cells of a table.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use corelane_csv::{check_cell, is_null, quoted};
use jiff::civil::Time;
use serde_json::json;

use crate::terminal::escaped;
use crate::users_file::{check_letters, literal};

const LIST_SEPARATORS: &[char] = &[',', ';', '|', '\n', '，', '、', '；'];

pub fn is_empty(cell: &str) -> bool {
    cell.is_empty() || is_null(cell)
}

pub fn text(cell: &str) -> Result<Cow<'_, str>> {
    if let Some(text) = literal(cell) {
        return Ok(text.into());
    }
    check_cell(cell)?;
    check_letters(cell)?;
    Ok(cell.into())
}

/// Names with separators between them, or an array as JSON, Python or PostgreSQL prints it.
pub fn list(cell: &str) -> Result<Vec<String>> {
    if cell.starts_with('[')
        && let Ok(names) = serde_json::from_str(cell)
    {
        return Ok(names);
    }
    check_letters(cell)?;
    let within = |(open, close)| cell.strip_prefix(open)?.strip_suffix(close);
    let bare = [('[', ']'), ('{', '}')].into_iter().find_map(within);
    ensure!(
        bare.is_none_or(|bare| !bare.contains("\":")),
        "{} is an object; give a list of names, such as `vip,de`",
        quoted(cell)
    );
    check_cell(cell)?;
    let names = bare.unwrap_or(cell).split(LIST_SEPARATORS).map(str::trim);
    names.filter(|name| !name.is_empty()).map(|name| Ok(unquoted(name, cell)?.into())).collect()
}

fn unquoted<'a>(name: &'a str, cell: &str) -> Result<&'a str> {
    let Some(quote) = name.chars().next().filter(|first| ['"', '\''].contains(first)) else {
        return Ok(name);
    };
    name[1..].strip_suffix(quote).with_context(|| {
        format!(r#"{} has a quote left open; write it as JSON, such as ["a,b"]"#, quoted(cell))
    })
}

/// A spreadsheet saves `22:00` as `22:00:00` or `10:00 PM`. The node judges any other form.
pub fn time_of_day(cell: &str) -> String {
    let forms = ["%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I %p"];
    let time = forms.into_iter().find_map(|form| Time::strptime(form, cell.trim()).ok());
    let time = time.filter(|time| time.second() == 0);
    time.map_or_else(|| cell.trim().to_owned(), |time| time.strftime("%H:%M").to_string())
}

/// As it is if it would be read back so, and otherwise as JSON.
pub fn of_text(value: &str) -> Cow<'_, str> {
    let is_plain = is_kept(value) && text(value).is_ok_and(|read| read == value);
    if is_plain { value.into() } else { escaped(&json!(value).to_string()).into() }
}

pub fn of_list(names: &[String]) -> String {
    let joined = names.join(",");
    let is_plain = is_kept(&joined) && list(&joined).is_ok_and(|read| read == names);
    if is_plain { joined } else { escaped(&json!(names).to_string()) }
}

fn is_kept(cell: &str) -> bool {
    cell.trim() == cell && !is_null(cell) && escaped(cell) == cell
}
