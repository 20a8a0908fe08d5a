//! What spreadsheets and their users do to a table.

use anyhow::{Result, ensure};

use crate::cells::{is_digits, is_one_of, quoted};

pub const DELIMITERS: &[u8] = b",;\t|";
/// Plain names of the column of users. The first is the documented one, and wins over the others.
pub const USER_NAMES: &[&str] = &["user", "userid", "uid", "username", "recipient", "recipientid"];

/// The separator that a line such as `sep=;` announces.
pub fn stated_delimiter(line: &str) -> Option<u8> {
    match line.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', stated, ..] => Some(*stated),
        _ => None,
    }
}

/// A column's name without case, spaces and punctuation.
pub fn plain_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn is_total(cell: &str) -> bool {
    is_one_of(cell.trim_end_matches(':'), &["total", "totals", "subtotal", "grand total", "sum"])
}

/// Refuses a cell that cannot be the id that its author meant.
pub fn check_user(user: &str) -> Result<()> {
    ensure!(!user.is_empty(), "the user is empty; fill it in, or remove the row");
    ensure!(
        !is_rounded(user),
        "user {} was rounded by a spreadsheet, which merges users; export again with the column as text",
        quoted(user)
    );
    let is_placeholder = is_one_of(user, &["#N/A", "#REF!", "#VALUE!", "#NAME?", "true", "false"]);
    let is_nested = user.starts_with('[') || user.starts_with("{\"") || user.starts_with("{ ");
    ensure!(
        !is_placeholder && !is_nested,
        "user {} is not an id; give one string or integer",
        quoted(user)
    );
    Ok(())
}

/// `1.23E+11` and `1E+11`, but not the hexadecimal id `12e45`.
pub fn is_rounded(value: &str) -> bool {
    let Some((mantissa, exponent)) = value.split_once(['e', 'E']) else { return false };
    match mantissa.split_once(['.', ',']) {
        Some((whole, fraction)) => {
            is_digits(whole) && is_digits(fraction) && is_digits(exponent.trim_matches('+'))
        }
        None => is_digits(mantissa) && exponent.strip_prefix('+').is_some_and(is_digits),
    }
}
