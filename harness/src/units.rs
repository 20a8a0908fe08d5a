//! Figures and tables as a person reads them.

use std::fmt::{self, Formatter};

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

const MISSING: &str = "-";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Us,
    PerSecond,
    Bytes,
    Share,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Us => time(value),
            Self::PerSecond => count(value as u64),
            Self::Bytes => bytes(value),
            Self::Share => percent(value),
        }
    }
}

pub fn time(microseconds: f64) -> String {
    match microseconds.abs() {
        ..100.0 => format!("{microseconds:.1} µs"),
        ..1e3 => format!("{microseconds:.0} µs"),
        ..1e5 => format!("{:.2} ms", microseconds / 1e3),
        ..1e6 => format!("{:.0} ms", microseconds / 1e3),
        _ => format!("{:.2} s", microseconds / 1e6),
    }
}

pub fn whole_time(microseconds: Option<u64>) -> String {
    or_missing(microseconds, |whole| time(whole as f64))
}

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

pub fn bytes(bytes: f64) -> String {
    HumanBytes(bytes as u64).to_string()
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn or_missing<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or(MISSING.to_owned(), show)
}

/// The first column is set to the left, the others to the right. Without rows it prints nothing.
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
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max);
    writeln!(out, "\n{title}")?;
    rows.iter().try_for_each(|row| {
        write!(out, "  {:<1$}", row[0], width(0))?;
        (1..row.len())
            .try_for_each(|column| write!(out, "  {:>1$}", row[column], width(column)))?;
        writeln!(out)
    })
}
