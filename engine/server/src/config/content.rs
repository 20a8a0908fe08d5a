//! `[content]` and `[templates.*]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use corelane_content::{
    Filter, Source, Templates, Wording, clean_locale, read_word, read_word_list,
};
use corelane_core::limits::LOCALES;
use corelane_settings::{Checked, key};
use serde::Deserialize;

use super::values::check_name;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Content {
    blocked_words: Vec<String>,
    blocked_words_file: Option<PathBuf>,
    allowed_link_hosts: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    title: Option<String>,
    body: Option<String>,
    data: Option<serde_json::Map<String, serde_json::Value>>,
    options: Option<serde_json::Map<String, serde_json::Value>>,
    #[serde(default)]
    locales: BTreeMap<String, Translation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Translation {
    title: Option<String>,
    body: Option<String>,
}

impl Content {
    pub fn check(self) -> Checked<Filter> {
        let mut words = Vec::new();
        for (index, entry) in self.blocked_words.iter().enumerate() {
            words.push(key("content.blocked_words").at(index).check(read_word(entry))?.to_owned());
        }
        if let Some(path) = &self.blocked_words_file {
            let listed = words_in(path).with_context(|| path.display().to_string());
            words.extend(key("content.blocked_words_file").check(listed)?);
        }
        Filter::new(&words, self.allowed_link_hosts.as_deref()).map_err(|error| {
            let name = if error.is_about_hosts() { "allowed_link_hosts" } else { "blocked_words" };
            key("content").at(name).fault(error)
        })
    }
}

fn words_in(path: &Path) -> anyhow::Result<Vec<String>> {
    let words = read_word_list(&corelane_text::read_file(path)?).map_err(|it| anyhow!("{it}"))?;
    // A download that failed leaves such a file, and a reload would then lift every block.
    ensure!(!words.is_empty(), "has no words; to block none, leave this key out");
    Ok(words)
}

pub fn templates(written: BTreeMap<String, Template>) -> Checked<Templates> {
    let mut templates = Templates::default();
    for (name, Template { title, body, data, options, locales }) in written {
        let table = key("templates").at(&name);
        check_name(&table, &name)?;
        let has_text = [&title, &body].into_iter().flatten().any(|text| !text.trim().is_empty());
        let has_data = data.as_ref().is_some_and(|data| !data.is_empty());
        table.ensure(has_text || has_data, "is empty; give it a `title`, a `body` or `data`")?;
        let mut source = Source {
            title: title.as_deref(),
            body: body.as_deref(),
            data: data.map(Into::into),
            options: options.map(Into::into),
            locales: Vec::new(),
        };
        let languages = table.at("locales");
        languages.ensure(locales.len() <= LOCALES, format!("may have {LOCALES} languages"))?;
        for (written, Translation { title, body }) in &locales {
            let (place, title, body) = (languages.at(written), title.as_deref(), body.as_deref());
            let tag = clean_locale(written).map_err(|rule| place.fault(rule))?;
            place.ensure(source.locales.iter().all(|it| it.0 != tag), "is given twice")?;
            place.ensure(title.or(body).is_some(), "is empty; give it a `title` or a `body`")?;
            source.locales.push((tag, Wording { title, body }));
        }
        templates.add(&name, source).map_err(|error| match &error.locale {
            Some(tag) => languages.at(tag).at(error.part).fault(error.problem),
            None => table.at(error.part).fault(error.problem),
        })?;
    }
    Ok(templates)
}
