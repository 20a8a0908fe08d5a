//! Output that a terminal shows and does not act on.

use std::io::{self, Write};

/// Whatever read stdout has gone, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub struct ReaderLeft;

pub fn print(line: &str) -> anyhow::Result<()> {
    write(format!("{line}\n").as_bytes())
}

pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
        written => Ok(written?),
    }
}

/// Writes a line to stderr. A campaign goes on when nobody reads it.
pub fn note(text: &str) {
    _ = writeln!(io::stderr(), "corelane: {}", escaped(text));
}

/// Spells as `\u001b` whatever could move the cursor, break the line or reorder it. Compact JSON
/// keeps its meaning.
pub fn escaped(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || steers_layout(c) {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Unicode's line separators and its controls of direction.
fn steers_layout(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn controls_are_spelt_out_and_words_are_kept() {
        assert_eq!(escaped("春\x1b[2J\n\u{9b}\u{202e}é"), r"春\u001b[2J\u000a\u009b\u202eé");
    }

    #[test]
    fn escaped_json_reads_as_before() {
        let value = json!({ "id": "a\\\u{7f}\u{9b}\u{2066}\n" });
        let shown = escaped(&value.to_string());
        assert!(shown.is_ascii());
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), value);
    }
}
