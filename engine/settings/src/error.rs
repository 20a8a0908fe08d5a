//! Config errors that name the line and the key. They never quote the line: it may hold a secret.

use std::fmt::{Debug, Display};
use std::ops::{Range, RangeInclusive};

use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};

const ODD_SPACE: &str = "a no-break space, or another that only looks like a plain space";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

/// The path to a value in the config. The default is the whole file.
#[derive(Clone, Default)]
pub struct Key(Vec<String>);

/// For a fixed path, such as `dedup.window`. A user's names may have dots, so they go to [`Key::at`].
pub fn key(path: &'static str) -> Key {
    Key(path.split('.').map(String::from).collect())
}

impl Key {
    pub fn at(&self, step: impl ToString) -> Key {
        Key([&self.0[..], &[step.to_string()]].concat())
    }

    pub fn fault(&self, problem: impl Display) -> Fault {
        Fault { path: self.0.clone(), offset: None, problem: format!("{problem:#}") }
    }

    /// Blames this key for an error.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Checked<T> {
        result.map_err(|problem| self.fault(problem))
    }

    pub fn require<T>(&self, value: Option<T>, problem: impl Display) -> Checked<T> {
        self.check(value.ok_or(problem))
    }

    pub fn ensure(&self, holds: bool, problem: impl Display) -> Checked<()> {
        self.require(holds.then_some(()), problem)
    }

    pub fn within<T: PartialOrd + Debug>(&self, value: T, range: RangeInclusive<T>) -> Checked<T> {
        let problem = format!("must be between {:?} and {:?}", range.start(), range.end());
        self.ensure(range.contains(&value), problem).map(|()| value)
    }
}

/// The result of a check of the config.
pub type Checked<T> = Result<T, Fault>;

/// An error whose line is not known yet.
pub struct Fault {
    path: Vec<String>,
    /// A byte offset in the text, if the parser gave one.
    offset: Option<usize>,
    problem: String,
}

impl Fault {
    pub fn locate(self, name: &str, text: &str) -> ConfigError {
        let mut message = name.to_owned();
        let span = span_of(&self.path, text);
        if let Some(offset) = self.offset.or(span.as_ref().map(|span| span.start)) {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            message += &format!(", line {line}");
        }
        if !self.path.is_empty() {
            message += &format!(", key `{}`", self.path.join("."));
        }
        let value = span.and_then(|span| text.get(span)).filter(|it| it.starts_with(['"', '\'']));
        let problem = if self.offset.is_some() && is_stopped_by_odd_space(text) {
            format!("has {ODD_SPACE}; replace it with a plain one")
        } else if value.is_some_and(|value| value.contains(is_odd_space)) {
            format!("{}; the value has {ODD_SPACE}", self.problem)
        } else {
            self.problem
        };
        ConfigError(format!("{message}: {problem}"))
    }
}

/// Text that is pasted from a web page often has them, and TOML takes none for a space.
fn is_odd_space(character: char) -> bool {
    character.is_whitespace() && !character.is_ascii()
}

/// Whether the text's first syntax error goes away with plain spaces. One in a string or a comment
/// does no harm.
fn is_stopped_by_odd_space(text: &str) -> bool {
    let error_at = |text: &str| DeTable::parse(text).err().map(|error| error.span());
    // As many bytes, so that another error stays where it is.
    let plain = |it: char| if is_odd_space(it) { " ".repeat(it.len_utf8()) } else { it.into() };
    error_at(text)
        .is_some_and(|at| error_at(&String::from_iter(text.chars().map(plain))) != Some(at))
}

/// Where as much of the path as the text has is written.
fn span_of(path: &[String], text: &str) -> Option<Range<usize>> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut span) = (&root, None);
    for key in path {
        let by_index = key.parse::<usize>().ok().and_then(|index| value.get(index));
        let Some(next) = value.get(key.as_str()).or(by_index) else { break };
        (value, span) = (next.get_ref(), Some(next.span()));
    }
    span
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Fault {
        let offset = error.span().map(|span| span.start);
        Fault { offset, ..Key::default().fault(error.message()) }
    }
}

impl From<serde_path_to_error::Error<toml::de::Error>> for Fault {
    fn from(error: serde_path_to_error::Error<toml::de::Error>) -> Fault {
        let key = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        let path: Vec<_> = error.path().iter().map(key).collect();
        let mut fault = Fault { path, ..error.into_inner().into() };
        // serde quotes a string that stands where it should not, as a key does without its brackets.
        if let Some((_, expected)) = fault.problem.rsplit_once("\", expected ")
            && fault.problem.starts_with("invalid type: string")
        {
            fault.problem = format!("is a string, expected {expected}");
        }
        for name in ["expected usize", "expected u32"] {
            fault.problem = fault.problem.replace(name, "expected a whole number");
        }
        fault
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_at_the_line_of_as_much_of_its_key_as_is_written() {
        let text = "[a]\n[a.\"b.c\"]\nlist = [\n1,\n2]";
        let message = |key: Key| key.fault("is wrong").locate("f", text).to_string();
        let table = key("a").at("b.c");
        assert_eq!(message(table.at("list").at(1)), "f, line 5, key `a.b.c.list.1`: is wrong");
        assert_eq!(message(table.at("absent")), "f, line 2, key `a.b.c.absent`: is wrong");
        assert_eq!(message(Key::default()), "f: is wrong");
    }

    fn syntax_error(text: &str) -> String {
        Fault::from(DeTable::parse(text).unwrap_err()).locate("f", text).to_string()
    }

    #[test]
    fn a_space_that_is_not_plain_is_named_wherever_it_stops_the_parser() {
        let expected = format!("f, line 2: has {ODD_SPACE}; replace it with a plain one");
        for line in ["~b = 1", "b~= 1", "b =~1", "b = 1~", "b = 'x'~# c", "~", "[~b]", "b = [1,~2]"]
        {
            for space in ["\u{a0}", "\u{202f}", "\u{3000}"] {
                let text = format!("a = 1\n{line}\n").replace('~', space);
                assert_eq!(syntax_error(&text), expected, "{text:?}");
            }
        }
    }

    #[test]
    fn a_no_break_space_is_not_blamed_for_another_error() {
        for text in ["a = 'x~y' z", "# ~\na = ", "a = \nb~= 1"] {
            let [odd, plain] = ["\u{a0}", " "].map(|space| syntax_error(&text.replace('~', space)));
            assert_eq!(odd, plain);
        }
    }

    #[test]
    fn a_wrong_value_is_said_to_have_a_no_break_space() {
        let text = "a = '5\u{a0}s'\nb = '5 s' # \u{a0}";
        let message = |name| key(name).fault("is wrong").locate("f", text).to_string();
        assert_eq!(
            message("a"),
            format!("f, line 1, key `a`: is wrong; the value has {ODD_SPACE}")
        );
        assert_eq!(message("b"), "f, line 2, key `b`: is wrong");
    }
}
