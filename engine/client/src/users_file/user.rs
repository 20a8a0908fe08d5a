//! Refuses a cell that would send the message to an id that nobody has.

use anyhow::{Result, bail, ensure};
use corelane_core::limits::NAME_BYTES;
use corelane_csv::{check_user, is_decoration, is_digits, is_null, is_total, quoted};

use crate::terminal::escaped;

/// What comes along when an id is copied from a web page or a chat.
const INVISIBLE: &[char] =
    &['\u{200b}', '\u{200e}', '\u{202a}', '\u{202c}', '\u{202d}', '\u{feff}'];
const THOUSANDS_MARKS: &[char] = &[',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}'];
const MISSING: &[&str] = &["N/A", "n/a"];
/// A cell of only these is a blank, or the rule under a header.
const FILLERS: &[char] = &['-', '–', '—', '－', '−', '_', '=', '.', '…', '?', '/', '*'];

pub fn check(user: &str) -> Result<()> {
    check_user(user)?;
    let fault = if user.len() > NAME_BYTES {
        &format!("is longer than {NAME_BYTES} bytes")
    } else if user.contains(|c: char| c.is_control() || INVISIBLE.contains(&c)) {
        "holds a tab, a line break or another character that cannot be seen; remove it"
    } else if has_zero_fraction(user) || has_thousands(user) {
        "was formatted as a number; export again with the column as text"
    } else if user.starts_with(['\'', '‘', '’', '“']) {
        "starts with a quote; remove it"
    } else if user.chars().all(|c| ('０'..='９').contains(&c)) {
        "is in full-width digits; type it with 0 to 9"
    } else if is_null(user) || MISSING.contains(&user) || user.chars().all(|c| FILLERS.contains(&c))
    {
        "stands for a missing value; fill it in, or remove the row"
    } else if user.starts_with("# ") || user.starts_with("```") {
        "is a comment or markup; remove the line"
    } else {
        return Ok(());
    };
    bail!("user {} {fault}", quoted(user))
}

/// A cell that is a JSON string stands for exactly that text, and is not checked.
pub fn literal(cell: &str) -> Option<String> {
    cell.starts_with('"').then(|| serde_json::from_str(cell).ok())?
}

/// The cell that is read as this user.
pub fn user_cell(user: &str) -> String {
    let is_plain = check(user).is_ok()
        && !user.contains(|c: char| c.is_whitespace() || c == '"')
        && !is_total(user)
        && !is_decoration(user)
        && escaped(user) == user;
    if is_plain { user.to_owned() } else { escaped(&serde_json::json!(user).to_string()) }
}

pub fn check_letters(cell: &str) -> Result<()> {
    ensure!(
        !cell.contains(char::REPLACEMENT_CHARACTER),
        "{} has lost a letter to a wrong encoding; export it again as UTF-8",
        quoted(cell)
    );
    Ok(())
}

fn has_zero_fraction(user: &str) -> bool {
    user.split_once(['.', ','])
        .is_some_and(|(whole, fraction)| is_digits(whole) && matches!(fraction, "0" | "00"))
}

fn has_thousands(user: &str) -> bool {
    user.split_once(THOUSANDS_MARKS).is_some_and(|(first, rest)| {
        let is_group = |group: &str| group.len() == 3 && is_digits(group);
        first.len() <= 3 && is_digits(first) && rest.split(THOUSANDS_MARKS).all(is_group)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unusual_ids_pass() {
        for user in ["007", "12e45", "-5", "+86 138 0013 8000", "10.0.0.1", "nan", "#7", "王芳"] {
            assert!(check(user).is_ok(), "{user}");
        }
    }

    #[test]
    fn a_damaged_id_is_refused_with_the_cause() {
        for (user, cause) in [
            ("1001.0", "formatted"),
            ("13\u{a0}800\u{a0}138", "formatted"),
            ("=\"007\"", "formula"),
            ("１３８", "full-width"),
            ("u1\u{200b}", "cannot be seen"),
            ("NULL", "missing"),
            ("-", "missing"),
            ("——", "missing"),
            ("?", "missing"),
            ("# Exported: 2026-01-21", "comment"),
            (&"u".repeat(257), "256 bytes"),
        ] {
            assert!(check(user).unwrap_err().to_string().contains(cause), "{user}");
        }
    }
}
