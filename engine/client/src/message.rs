//! A message as the command line gives it.

use std::collections::BTreeMap;

use anyhow::Result;
use corelane_core::identity::hash_parts;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::object::Object;

/// A campaign has these beside its message.
pub const NOT_IN_A_CAMPAIGN: &[&str] = &["tenant", "send_at", "delay"];

#[derive(Clone, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Message")]
pub struct Fields {
    /// A repeat of the same id to the same user is dropped
    #[arg(long, allow_negative_numbers = true)]
    pub id: Option<String>,
    /// [default: normal, or bulk for a campaign]
    #[arg(long, value_parser = ["critical", "normal", "bulk"])]
    pub lane: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    pub title: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    pub body: Option<String>,
    /// The title for users of one language, such as de=Hallo. Can be repeated
    #[arg(long, value_name = "LOCALE=TEXT", value_parser = name_and_value)]
    #[serde(skip)]
    pub title_in: Vec<(String, String)>,
    /// The body for users of one language. Can be repeated
    #[arg(long, value_name = "LOCALE=TEXT", value_parser = name_and_value)]
    #[serde(skip)]
    pub body_in: Vec<(String, String)>,
    /// A JSON object
    #[arg(long, value_parser = raw_json)]
    pub data: Option<Box<RawValue>>,
    /// A JSON object of options for APNs and FCM, such as an image
    #[arg(long, value_name = "JSON", value_parser = raw_json)]
    pub options: Option<Box<RawValue>>,
    /// A template of the node's config, in place of --title and --body
    #[arg(long, value_name = "NAME", conflicts_with_all = ["title", "body", "title_in", "body_in"])]
    pub template: Option<String>,
    /// A parameter of the template, as text. Can be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    #[arg(requires = "template", conflicts_with_all = ["title", "body"])]
    #[serde(skip)]
    pub params: Vec<(String, String)>,
    #[arg(long)]
    pub tenant: Option<String>,
    #[arg(long)]
    pub campaign: Option<String>,
    #[arg(long)]
    pub scene: Option<String>,
    #[arg(long)]
    pub channel: Option<String>,
    /// When to send, in RFC 3339
    #[arg(long, value_name = "TIME")]
    pub send_at: Option<String>,
    /// How long to wait before sending, such as 2h
    #[arg(long, value_name = "DURATION", conflicts_with = "send_at")]
    pub delay: Option<String>,
    /// How long to keep trying, such as 90s [default: 24h]
    #[arg(long)]
    pub ttl: Option<String>,
    /// When to give up, in RFC 3339
    #[arg(long, value_name = "TIME")]
    pub expires_at: Option<String>,
}

impl Fields {
    pub fn has_content(&self) -> bool {
        let mut texts = [&self.template, &self.title, &self.body].into_iter().flatten();
        self.data.as_deref().is_some_and(|data| !["null", "{}"].contains(&data.get()))
            || texts.any(|text| !text.trim().is_empty())
    }

    pub fn has_languages(&self) -> bool {
        !self.title_in.is_empty() || !self.body_in.is_empty()
    }

    pub fn message(&self) -> Result<Object> {
        let mut message = Object::default();
        self.lay_over(&mut message)?;
        Ok(message)
    }

    /// Changes what the options name, drops what cannot stand beside that, and keeps the rest. An
    /// empty text takes a language's title or body away.
    pub fn lay_over(&self, message: &mut Object) -> Result<()> {
        for (is_given, replaced) in [
            (self.template.is_some(), &["title", "body", "locales"][..]),
            (self.title.is_some() || self.body.is_some(), &["template", "params"]),
            (self.ttl.is_some() || self.expires_at.is_some(), &["ttl", "expires_at"]),
        ] {
            if is_given {
                message.remove(replaced);
            }
        }
        message.extend(serde_json::from_str(&serde_json::to_string(self)?)?);
        for (name, value) in &self.params {
            message.edit("params", |params| params.set(name, value))?;
        }
        for (part, locale, text) in self.languages() {
            message.edit("locales", |locales| {
                let written = locales.names().find(|it| is_same_locale(it, locale));
                locales.edit(&String::from(written.unwrap_or(locale)), |wording| {
                    wording.remove(&[part]);
                    if text.is_empty() { Ok(()) } else { wording.set(part, text) }
                })
            })?;
        }
        Ok(())
    }

    fn languages(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        [("title", &self.title_in), ("body", &self.body_in)].into_iter().flat_map(
            |(part, texts)| {
                by_name(texts).into_iter().map(move |(locale, text)| (part, locale, text))
            },
        )
    }

    /// Stands for the campaign and what it says. Recipients, lane and times are left out, so that
    /// correcting them between runs sends nobody a second message. A run may be finished by a later
    /// version, so this must never change.
    pub fn derived_id(&self) -> String {
        let labels = [&self.campaign, &self.scene, &self.channel];
        let content = [&self.template, &self.title, &self.body];
        let texts = labels.into_iter().chain(content);
        let mut parts: Vec<&str> = texts.map(|text| text.as_deref().unwrap_or("")).collect();
        parts.push(self.data.as_deref().map_or("", RawValue::get));
        parts.extend(by_name(&self.params).into_iter().flat_map(|(name, value)| [name, value]));
        parts.extend(self.languages().flat_map(<[&str; 3]>::from));
        parts.extend(self.options.as_deref().map(RawValue::get));
        format!("{:032x}", hash_parts(&parts))
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as a name, `=` and its value")
}

/// The last value of a name wins.
fn by_name(params: &[(String, String)]) -> BTreeMap<&str, &str> {
    params.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

fn raw_json(json: &str) -> serde_json::Result<Box<RawValue>> {
    RawValue::from_string(json.to_owned())
}

fn is_same_locale(one: &str, other: &str) -> bool {
    one.replace('_', "-").eq_ignore_ascii_case(&other.replace('_', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sale(params: &[&str]) -> Fields {
        Fields {
            campaign: Some("spring".into()),
            template: Some("sale".into()),
            params: params.iter().map(|text| name_and_value(text).unwrap()).collect(),
            ..Fields::default()
        }
    }

    #[test]
    fn the_derived_id_never_changes() {
        assert_eq!(sale(&["off=10"]).derived_id(), "82b4c2bc906843a06c6a28f54037e36b");
    }

    #[test]
    fn the_derived_id_follows_the_campaign_and_its_words_only() {
        let first = sale(&["a=1", "b=2"]);
        let (delay, lane) = (Some("1h".into()), Some("normal".into()));
        assert_eq!(
            Fields { delay, lane, ..sale(&["b=2", "a=1"]) }.derived_id(),
            first.derived_id()
        );
        assert_ne!(sale(&["a=1", "b=3"]).derived_id(), first.derived_id());
        let autumn = Fields { campaign: Some("autumn".into()), ..first.clone() };
        assert_ne!(autumn.derived_id(), first.derived_id());
    }

    #[test]
    fn options_change_only_their_part_of_a_message() {
        let mut message: Object = serde_json::from_str(
            r#"{"title":"Prize","data":{"n":123456789012345678901234},"ttl":"1h",
            "locales":{"de-AT":{"title":"Preiß","body":"Heute"},"fr":{"title":"Prix"}}}"#,
        )
        .unwrap();
        let title_in = vec![("de_at".into(), "Preis".into()), ("fr".into(), String::new())];
        let (title, expires_at) = (Some("Price".into()), Some("T".into()));
        Fields { title, title_in, expires_at, ..Fields::default() }.lay_over(&mut message).unwrap();
        let expected = concat!(
            r#"{"data":{"n":123456789012345678901234},"expires_at":"T","#,
            r#""locales":{"de-AT":{"body":"Heute","title":"Preis"}},"title":"Price"}"#
        );
        assert_eq!(serde_json::to_string(&message).unwrap(), expected);
    }

    #[test]
    fn a_parameter_stays_text_and_may_hold_an_equals_sign() {
        let json =
            serde_json::to_value(sale(&["code=007", "link=/?a=b"]).message().unwrap()).unwrap();
        assert_eq!(json["params"], serde_json::json!({ "code": "007", "link": "/?a=b" }));
        assert!(name_and_value("code").is_err() && name_and_value("=7").is_err());
    }
}
