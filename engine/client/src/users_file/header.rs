//! Finds a users file's separator, its header and its column of users.

use anyhow::{Context, Result, bail, ensure};
use corelane_csv::{
    Cells, DELIMITERS, HEADER_LINES, Lines, Splitter, USER_NAMES, is_decoration, is_rounded,
    plain_name, quoted, stated_delimiter,
};

/// Headings that name the users where there is no other column.
const LIST_NAMES: &[&str] = &["users", "userids", "recipients", "id", "ids"];
const HOW_TO_NAME: &str = "call a column `user`, or name it with --user-column";

pub struct Header {
    /// The rows begin after this line.
    pub line: u64,
    pub delimiter: u8,
    /// Empty for a bare list.
    pub names: Cells,
    pub user: usize,
    /// The first line of text above the header, quoted.
    pub title: Option<String>,
}

/// The first lines of a file, without the empty ones.
struct Top {
    lines: Vec<(u64, String)>,
    delimiters: Vec<u8>,
}

impl Header {
    pub fn find(lines: Lines, user_column: Option<&str>) -> Result<Header> {
        let top = Top::read(lines)?;
        let named = user_column.map(plain_name);
        let named = named.as_deref().map(|name| [name]);
        let wanted = named.as_ref().map_or(USER_NAMES, |name| name);
        for (index, (number, text)) in top.lines.iter().enumerate() {
            let splits =
                top.delimiters.iter().map(|&delimiter| (delimiter, split(text, delimiter)));
            // Of equals, the last is taken.
            let best = splits
                .filter(|(_, names)| names.iter().any(|name| is_among(name, wanted)))
                .rev()
                .max_by_key(|(_, names)| names.len());
            if let Some((delimiter, names)) = best {
                let user = user_among(&names, wanted).with_context(|| format!("line {number}"))?;
                let delimiter =
                    if names.len() == 1 { top.list_delimiter(index) } else { delimiter };
                let title = top.title_above(index, &names, delimiter)?;
                return Ok(Header { line: *number, delimiter, names, user, title });
            }
        }
        if let Some(name) = user_column {
            bail!("no header in the first {HEADER_LINES} lines has a column {}", quoted(name));
        }
        top.as_list()
    }
}

impl Top {
    fn read(mut lines: Lines) -> Result<Top> {
        let mut top = Top { lines: Vec::new(), delimiters: DELIMITERS.to_vec() };
        while lines.number() < HEADER_LINES && lines.advance()? {
            let text = lines.text();
            let is_filler = |c: char| c.is_whitespace() || ",;\"".contains(c);
            match stated_delimiter(text) {
                Some(stated) if top.lines.is_empty() && stated.is_ascii() => {
                    top.delimiters.insert(0, stated);
                }
                _ if text.chars().all(is_filler) || is_decoration(text) => {}
                _ => top.lines.push((lines.number(), text.to_owned())),
            }
        }
        if let Some((number, text)) = top.lines.first()
            && let [b'{' | b'[', b'"' | b'{' | b' ', ..] | [b'{' | b'['] = text.trim().as_bytes()
        {
            bail!("line {number}: this is JSON, not CSV; --file takes messages in JSON");
        }
        Ok(top)
    }

    /// One column shows no separator, yet a row with a stray second cell must not pass for one id.
    /// `|` is common within ids.
    fn list_delimiter(&self, from: usize) -> u8 {
        let is_used = |delimiter: &u8| {
            self.lines[from..].iter().any(|(_, text)| text.as_bytes().contains(delimiter))
        };
        self.delimiters.iter().copied().filter(|&byte| byte != b'|').find(is_used).unwrap_or(b',')
    }

    /// A row may hold the word `user` too, and the rows above it must not be lost as a title.
    fn title_above(&self, header: usize, names: &Cells, delimiter: u8) -> Result<Option<String>> {
        let [(_, first), ..] = &self.lines[..header] else { return Ok(None) };
        let (number, last) = &self.lines[header - 1];
        let header_line = self.lines[header].0;
        let is_row = match width(names) {
            1 => !has_space(last) && (header > 1 || has_mark_of_id(last)),
            columns => number + 1 == header_line && width(&split(last, delimiter)) >= columns,
        };
        ensure!(
            !is_row,
            "line {header_line} looks like the header, but line {number} above it like a row; \
             start the file with its header, and {HOW_TO_NAME}"
        );
        Ok(Some(quoted(first)))
    }

    fn as_list(&self) -> Result<Header> {
        let delimiter = self.list_delimiter(0);
        let mut users = Vec::new();
        for (number, text) in &self.lines {
            let cells = split(text, delimiter);
            ensure!(
                width(&cells) <= 1 || is_rounded(text),
                "line {number}: {} has several columns, and no header names the users; {HOW_TO_NAME}",
                quoted(text)
            );
            users.push(cells.get(0).to_owned());
        }
        let first_line = self.lines.first().map_or(1, |(number, _)| *number);
        let (mut line, mut names) = (first_line - 1, Cells::default());
        match users.split_first() {
            Some((first, _)) if is_among(first, LIST_NAMES) => {
                line = first_line;
                names.push(first);
            }
            Some((first, rest)) if stands_out(first, rest) => bail!(
                "line {first_line}: {} looks like a heading, not a user; if it is one, replace it \
                 with `user`, and if not, add a line `user` above it",
                quoted(first)
            ),
            _ => {}
        }
        Ok(Header { line, delimiter, names, user: 0, title: None })
    }
}

/// Empty if a quote is left open.
fn split(text: &str, delimiter: u8) -> Cells {
    let mut cells = Cells::default();
    _ = Splitter::new(delimiter).feed_line(text, &mut cells);
    cells
}

fn width(cells: &Cells) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_among(name: &str, plain_names: &[&str]) -> bool {
    !name.is_empty() && plain_names.contains(&plain_name(name).as_str())
}

fn user_among(names: &Cells, wanted: &[&str]) -> Result<usize> {
    let having = |wanted| (0..names.len()).filter(move |&index| is_among(names.get(index), wanted));
    let mut found = having(if having(&wanted[..1]).count() > 0 { &wanted[..1] } else { wanted });
    let first = found.next().context(HOW_TO_NAME)?;
    if let Some(second) = found.next() {
        let (first, second) = (quoted(names.get(first)), quoted(names.get(second)));
        bail!("both {first} and {second} could be the user; rename one, or use --user-column");
    }
    Ok(first)
}

fn stands_out(first: &str, rest: &[String]) -> bool {
    let is_word_among_ids = !has_mark_of_id(first) && rest.iter().all(|user| has_mark_of_id(user));
    let is_phrase_among_words = has_space(first) && !rest.iter().any(|user| has_space(user));
    !rest.is_empty() && (is_word_among_ids || is_phrase_among_words)
}

fn has_mark_of_id(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit() || c == '@')
}

fn has_space(text: &str) -> bool {
    text.trim().contains(' ')
}
