//! What spreadsheets and their users do to a table.

use anyhow::{Result, anyhow, bail, ensure};

use crate::cells::{is_digits, is_one_of, quoted};

pub const DELIMITERS: &[u8] = b",;\t|";
/// Plain names of the column of users. The first is the documented one, and wins over the others.
pub const USER_NAMES: &[&str] = &["user", "userid", "uid", "username", "recipient", "recipientid"];

/// What a formula shows when it fails: in Excel, Sheets and Calc, and in their common languages.
const ERRORS: &str = "#N/A #DIV/0! #REF! #VALUE! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! #FIELD! \
    #BLOCKED! #BUSY! #CONNECT! #UNKNOWN! #GETTING_DATA #NV #WERT! #BEZUG! #ZAHL! #VALEUR! #NOM? \
    #NOMBRE! #N/D #¡DIV/0! #¡REF! #¡VALOR! #¿NOMBRE? #¡NUM! #VALOR! #VALORE! #RIF! #NOME? #N/B \
    #WAARDE! #Н/Д #ДЕЛ/0! #ЗНАЧ! #ССЫЛКА! #ИМЯ? #ЧИСЛО!";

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

/// A line that a database's shell prints around the rows: a rule, or a count such as `(2 rows)`.
pub fn is_decoration(line: &str) -> bool {
    // A spreadsheet pads it to the width of the table.
    let line = line.trim_matches(|c: char| c.is_whitespace() || ",;\"".contains(c));
    if line.starts_with(['-', '+', '|']) {
        return line.contains("---") && line.chars().all(|c| "-+|:,; \t".contains(c));
    }
    let bracketed = line.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let Some((count, words)) = bracketed.unwrap_or(line).split_once(' ') else { return false };
    let is_phrase = bracketed.is_some() && words.chars().all(|c| c.is_alphabetic() || c == ' ');
    let rest = words.strip_prefix("rows").or_else(|| words.strip_prefix("row"));
    let is_of_rows = rest
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(" in set") || rest == " selected.");
    is_digits(count) && (is_phrase || is_of_rows)
}

/// How databases and data frames write that there is no value. In these cases only: `Null` and
/// `Nan` are also names.
pub fn is_null(cell: &str) -> bool {
    matches!(cell, "\\N" | "NULL" | "null" | "(null)" | "[NULL]" | "NaN" | "NaT" | "<NA>")
}

/// Without the apostrophe that keeps a spreadsheet from taking a cell for a number or a formula.
pub fn without_apostrophe(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_digits(text) || needs_apostrophe(text)).unwrap_or(cell)
}

/// Whether a spreadsheet would take the text for a formula, or a reader would take an apostrophe
/// off it.
pub fn needs_apostrophe(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    bare.trim_start().starts_with(['+', '-', '=', '@']) || (bare != text && is_digits(bare))
}

/// Refuses a cell whose value was lost on its way into the file.
pub fn check_cell(cell: &str) -> Result<()> {
    let is_error = (cell.starts_with('#') && ERRORS.split(' ').any(|error| error == cell))
        || cell.strip_prefix("Err:").is_some_and(is_digits);
    let fault = if is_error {
        "is a spreadsheet's error; correct the formula, or remove the row"
    } else if cell.len() > 3 && cell.bytes().all(|byte| byte == b'#') {
        "is how a spreadsheet shows a value that does not fit; widen the column and export again"
    } else if is_rounded(cell) {
        "was rounded or reformatted by a spreadsheet; export again with the column as text"
    } else if cell.starts_with("=\"") {
        "was formatted as a formula; export again with the column as text"
    } else {
        return Ok(());
    };
    bail!("{} {fault}", quoted(cell))
}

/// Refuses a cell that cannot be the id that its author meant.
pub fn check_user(user: &str) -> Result<()> {
    ensure!(!user.is_empty(), "the user is empty; fill it in, or remove the row");
    check_cell(user).map_err(|error| anyhow!("user {error}"))?;
    let is_placeholder = is_one_of(user, &["true", "false"]);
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
