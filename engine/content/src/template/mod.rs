//! Named templates, and the messages that they render.

mod dialect;
mod missing;
mod params;
mod subset;
mod text;
mod work;

use std::collections::{BTreeSet, HashMap};
use std::mem::take;

use minijinja::Value;
pub use params::Params;
use serde_json::Value as Json;
use text::Text;
pub use work::take_work;

use crate::pick_locale;

#[derive(Debug, Default)]
pub struct Templates {
    by_name: HashMap<String, Template>,
}

/// A title and a body, in one language.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wording<T> {
    pub title: Option<T>,
    pub body: Option<T>,
}

/// A template as it was written.
#[derive(Default)]
pub struct Source<'a> {
    pub title: Option<&'a str>,
    pub body: Option<&'a str>,
    pub data: Option<Json>,
    pub options: Option<Json>,
    /// Each with its clean tag.
    pub locales: Vec<(String, Wording<&'a str>)>,
}

/// Which of a template's languages are rendered.
#[derive(Clone, Copy)]
pub enum Languages<'a> {
    All,
    /// The one that suits this locale, in place of the plain title and body. It may be empty.
    For(&'a str),
}

/// A message's content. Titles and bodies are plain text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rendered {
    pub title: Option<String>,
    pub body: Option<String>,
    /// These two are the texts of JSON objects.
    pub data: Option<String>,
    pub options: Option<String>,
    pub locales: Vec<(String, Wording<String>)>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{part}: {problem}")]
pub struct TemplateError {
    /// `title`, `body`, `data` or `options`.
    pub part: &'static str,
    /// Present if the part is among the `locales`.
    pub locale: Option<String>,
    pub problem: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RenderError {
    #[error("there is no template of this name")]
    UnknownTemplate,
    #[error("the parameter `{0}` is missing or null")]
    MissingParameter(String),
    #[error("the rendered message is too large")]
    TooLarge,
    #[error("{0}")]
    Other(String),
}

#[derive(Debug)]
struct Template {
    plain: Wording<Text>,
    data: Option<Data>,
    options: Option<Data>,
    locales: Vec<(String, Wording<Text>)>,
}

/// Its strings are rendered first and quoted after, so no value can leave one.
#[derive(Debug, Default)]
struct Data {
    /// Each string, with the JSON that comes before it.
    strings: Vec<(String, Text)>,
    /// The JSON after the last string.
    rest: String,
}

impl Templates {
    /// Compiles a template, in place of any other of this name.
    pub fn add(&mut self, name: &str, source: Source) -> Result<(), TemplateError> {
        let Source { title, body, data, options, locales } = source;
        let blame = |part| move |problem| TemplateError { part, locale: None, problem };
        let compile = |Wording { title, body }: Wording<&str>| {
            let title = title.map(Text::compile).transpose().map_err(blame("title"))?;
            let body = body.map(Text::compile).transpose().map_err(blame("body"))?;
            Ok(Wording { title, body })
        };
        let in_locale = |(tag, wording)| match compile(wording) {
            Ok(compiled) => Ok((tag, compiled)),
            Err(error) => Err(TemplateError { locale: Some(tag), ..error }),
        };
        let template = Template {
            plain: compile(Wording { title, body })?,
            data: data.map(Data::compile).transpose().map_err(blame("data"))?,
            options: options.map(Data::compile).transpose().map_err(blame("options"))?,
            locales: locales.into_iter().map(in_locale).collect::<Result<_, _>>()?,
        };
        self.by_name.insert(name.to_owned(), template);
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// The names that a template reads, the optional ones too.
    pub fn parameters(&self, name: &str) -> Option<BTreeSet<String>> {
        let Template { plain, data, options, locales } = self.by_name.get(name)?;
        let wordings = locales.iter().map(|(_, wording)| wording).chain([plain]);
        let texts = wordings.flat_map(|it| it.title.iter().chain(&it.body));
        let strings = data.iter().chain(options).flat_map(|it| &it.strings).map(|(_, text)| text);
        Some(texts.chain(strings).flat_map(Text::parameters).collect())
    }

    /// A parameter in `own` wins over one in `shared`. `most_bytes` bounds the parts together.
    pub fn render(
        &self,
        name: &str,
        (shared, own): (&Params, Option<&Params>),
        languages: Languages,
        most_bytes: usize,
    ) -> Result<Rendered, RenderError> {
        let Template { plain, data, options, locales } =
            self.by_name.get(name).ok_or(RenderError::UnknownTemplate)?;
        work::begin_message();
        let context = shared.overlaid_with(own);
        let (picked, locales) = match languages {
            Languages::All => (plain, &locales[..]),
            Languages::For(user) => {
                let picked = pick_locale(user, locales.iter().map(|(tag, _)| &**tag));
                (picked.map_or(plain, |at| &locales[at].1), &[][..])
            }
        };
        let mut room_bytes = most_bytes;
        let mut render = |text: Option<&Text>| {
            let rendered = text.map(|text| text.render(&context, room_bytes)).transpose()?;
            room_bytes -= rendered.as_ref().map_or(0, String::len);
            Ok(rendered)
        };
        let title = render(picked.title.as_ref().or(plain.title.as_ref()))?;
        let body = render(picked.body.as_ref().or(plain.body.as_ref()))?;
        let in_locale = |(tag, Wording { title, body }): &(String, Wording<Text>)| {
            let (title, body) = (render(title.as_ref())?, render(body.as_ref())?);
            Ok((tag.clone(), Wording { title, body }))
        };
        let locales = locales.iter().map(in_locale).collect::<Result<_, RenderError>>()?;
        let data = data.as_ref().map(|it| it.render(&context, room_bytes)).transpose()?;
        room_bytes -= data.as_ref().map_or(0, String::len);
        let options = options.as_ref().map(|it| it.render(&context, room_bytes)).transpose()?;
        Ok(Rendered { title, body, data, options, locales })
    }
}

impl Data {
    fn compile(json: Json) -> Result<Data, String> {
        if !json.is_object() {
            return Err("must be a table".to_owned());
        }
        let mut data = Data::default();
        data.push(&json).map(|()| data)
    }

    fn push(&mut self, json: &Json) -> Result<(), String> {
        let comma = |index| if index == 0 { "" } else { "," };
        match json {
            Json::String(text) => self.strings.push((take(&mut self.rest), Text::compile(text)?)),
            Json::Array(items) => {
                self.rest += "[";
                for (index, item) in items.iter().enumerate() {
                    self.rest += comma(index);
                    self.push(item)?;
                }
                self.rest += "]";
            }
            Json::Object(fields) => {
                self.rest += "{";
                for (index, (key, value)) in fields.iter().enumerate() {
                    self.rest += &format!("{}{}:", comma(index), Json::from(key.as_str()));
                    self.push(value).map_err(|problem| format!("in `{key}`: {problem}"))?;
                }
                self.rest += "}";
            }
            scalar => self.rest += &scalar.to_string(),
        }
        Ok(())
    }

    fn render(&self, context: &Value, most_bytes: usize) -> Result<String, RenderError> {
        let room = |data: &str| most_bytes.checked_sub(data.len()).ok_or(RenderError::TooLarge);
        let mut data = String::new();
        for (before, text) in &self.strings {
            data += before;
            data += &Json::String(text.render(context, room(&data)?)?).to_string();
        }
        data += &self.rest;
        room(&data).map(|_| data)
    }
}
