//! The part of Jinja that templates may use, and how values print in it.

use std::borrow::Cow;

use minijinja::machinery::{Token, tokenize};
use minijinja::value::{Rest, ValueKind};
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value, filters,
};

use super::reads;

/// Instructions for one string of a template: enough for a loop over a thousand items.
const MOST_STEPS: u64 = 20_000;
const MOST_JOINED_BYTES: usize = 1 << 20;

const TESTS: [&str; 2] = ["defined", "undefined"];
/// Words that a parenthesis may follow without being a call.
const KEYWORDS: [&str; 7] = ["if", "elif", "else", "and", "or", "not", "in"];

fn all_filters() -> [(&'static str, Value); 13] {
    let on_text = |change: fn(&str) -> String| {
        Value::from_function(move |value: &Value| Ok::<_, Error>(change(&printed(value)?)))
    };
    [
        ("capitalize", Value::from_function(filters::capitalize)),
        ("default", Value::from_function(default)),
        ("first", Value::from_function(filters::first)),
        ("float", Value::from_function(filters::float)),
        ("int", Value::from_function(filters::int)),
        ("join", Value::from_function(join)),
        ("last", Value::from_function(filters::last)),
        ("length", Value::from_function(filters::length)),
        ("lower", on_text(str::to_lowercase)),
        ("string", on_text(str::to_owned)),
        ("title", on_text(|text| filters::title(text.into()))),
        ("trim", on_text(|text| text.trim().to_owned())),
        ("upper", on_text(str::to_uppercase)),
    ]
}

pub fn environment<'source>() -> Environment<'source> {
    let mut environment = Environment::empty();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_keep_trailing_newline(true);
    environment.set_fuel(Some(MOST_STEPS));
    environment.set_formatter(|output, _, value| {
        // Strictness has been applied by now: this is `{{ x if y }}` with a false `y`.
        if value.is_undefined() {
            return Ok(());
        }
        Ok(output.write_str(&printed(value)?)?)
    });
    for (name, filter) in all_filters() {
        environment.add_filter(name, move |state: &State, arguments: Rest<Value>| {
            filter.call(state, &arguments)
        });
    }
    environment.add_test("defined", |value: &Value| !forgive_if_missing(value));
    environment.add_test("undefined", forgive_if_missing);
    environment
}

/// Refuses at start-up what would otherwise go wrong only once a message uses the template.
pub fn check(source: &str) -> Result<(), String> {
    let filter_names = all_filters().map(|(name, _)| name);
    let tokens: Vec<Token> = tokenize(source, false, Default::default(), Default::default())
        .map_while(|token| Some(token.ok()?.0))
        .collect();
    for at in 0..tokens.len() {
        let problem = match &tokens[at..] {
            // It would print 19.90 as 19.9, and true as True.
            [Token::Tilde, ..] => "`~` is not supported: write `{{ a }}{{ b }}`".to_owned(),
            // On a string it repeats, so that one parameter could ask for 100 MB.
            [Token::Mul, ..] => "`*` is not supported: pass the result as a parameter".to_owned(),
            // These blocks collect their output in memory, out of reach of the size limit.
            [Token::BlockStart, Token::Ident(end @ ("endset" | "endfilter")), ..] => {
                format!("blocks that close with `{end}` are not supported")
            }
            [Token::Pipe, Token::Ident(name), ..] if !filter_names.contains(name) => {
                format!("unknown filter `{name}`; there are {}", filter_names.join(", "))
            }
            [Token::Ident("is"), Token::Ident("not"), Token::Ident(name), ..]
            | [Token::Ident("is"), Token::Ident(name), ..]
                if *name != "not" && !TESTS.contains(name) =>
            {
                format!("unknown test `{name}`; there are {}", TESTS.join(", "))
            }
            [before, Token::Ident(name), Token::ParenOpen, ..]
                if !matches!(before, Token::Pipe) && !KEYWORDS.contains(name) =>
            {
                format!("`{name}(...)`: templates have no functions or methods")
            }
            _ => continue,
        };
        return Err(problem);
    }
    Ok(())
}

fn printed(value: &Value) -> Result<Cow<'_, str>, Error> {
    match value.kind() {
        ValueKind::String => Ok(value.as_str().unwrap_or_default().into()),
        ValueKind::Bool => Ok(if value.is_true() { "true" } else { "false" }.into()),
        ValueKind::Number => Ok(reads::spelling_of(value).into()),
        ValueKind::Undefined | ValueKind::None => Err(ErrorKind::UndefinedError.into()),
        _ => Err(Error::new(
            ErrorKind::BadSerialization,
            "a list or an object cannot be printed: name one of its items, or use `join`",
        )),
    }
}

fn forgive_if_missing(value: &Value) -> bool {
    if value.is_undefined() {
        reads::forgive_latest_missing();
    }
    value.is_undefined()
}

fn default(value: &Value, fallback: &Value, also_if_false: Option<bool>) -> Value {
    let falls_back = forgive_if_missing(value) || (also_if_false == Some(true) && !value.is_true());
    if falls_back { fallback } else { value }.clone()
}

fn join(items: &Value, separator: Option<&str>) -> Result<String, Error> {
    if items.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    let mut joined = String::new();
    for (index, item) in items.try_iter()?.enumerate() {
        if index > 0 {
            joined.push_str(separator.unwrap_or_default());
        }
        joined.push_str(&printed(&item)?);
        if joined.len() > MOST_JOINED_BYTES {
            return Err(ErrorKind::WriteFailure.into());
        }
    }
    Ok(joined)
}
