//! Writes rows that are safe to open in a spreadsheet, and to print in a terminal.

use crate::spreadsheet::{DELIMITERS, needs_apostrophe};

/// Appends a row, with commas and a line feed.
///
/// A cell that starts like a formula gains an apostrophe, which [`crate::without_apostrophe`]
/// takes off again. A control character is written as its escape, such as `\n`.
pub fn write_row<'a>(out: &mut Vec<u8>, cells: impl IntoIterator<Item = &'a str>) {
    for (index, cell) in cells.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if needs_apostrophe(cell) || cell.starts_with(['\t', '\r']) {
            write_cell(out, &format!("'{}", escaped(cell)));
        } else if cell.contains(char::is_control) {
            write_cell(out, &escaped(cell));
        } else {
            write_cell(out, cell);
        }
    }
    out.push(b'\n');
}

fn escaped(cell: &str) -> String {
    let mut text = String::with_capacity(cell.len());
    for character in cell.chars() {
        if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

/// Quotes for any separator, because a spreadsheet splits at the one of its own language.
fn write_cell(out: &mut Vec<u8>, cell: &str) {
    if !cell.bytes().any(|byte| byte == b'"' || DELIMITERS.contains(&byte)) {
        return out.extend_from_slice(cell.as_bytes());
    }
    out.push(b'"');
    let start = out.len();
    out.resize(start + 2 * cell.len(), 0);
    let (_, _, written) = csv_core::quote(cell.as_bytes(), &mut out[start..], b'"', b'\\', true);
    out.truncate(start + written);
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::write_row;
    use crate::{Cells, Splitter, without_apostrophe};

    fn written(cells: &[&str]) -> String {
        let mut out = Vec::new();
        write_row(&mut out, cells.iter().copied());
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn only_a_cell_with_a_separator_or_a_quote_is_quoted() {
        let row = written(&["ana", "", "007", "a,b", "a;b", "\"\"", "Zoë"]);
        assert_eq!(row, "ana,,007,\"a,b\",\"a;b\",\"\"\"\"\"\",Zoë\n");
    }

    #[test]
    fn no_cell_starts_like_a_formula_or_holds_a_control_character() {
        let row = written(&["=1", "+1", "-1", "@a", " =1", "\ta", "\r=1", "a\n\u{1b}[2J"]);
        assert_eq!(row, "'=1,'+1,'-1,'@a,' =1,'\\ta,'\\r=1,a\\n\\u{1b}[2J\n");
    }

    #[test]
    fn a_formula_is_read_back_as_it_was() {
        let cells = ["=A(\"b\",1)", "+8613800138000", "-", "@a", " =1", "'=1", "''+1", "'7", "'t"];
        let mut read = Cells::default();
        let line = written(&cells);
        assert!(Splitter::new(b',').feed_line(line.trim_end(), &mut read).unwrap());
        assert_eq!(read.iter().map(without_apostrophe).collect::<Vec<_>>(), cells);
    }
}
