//! Turns a message as written into a plain one for each user: `users` split up, `template` rendered.

use std::borrow::Cow;

use corelane_content::{Languages, Params, RenderError, Templates};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::field::Field;
use super::{FieldError, Message, locales};
use crate::limits;

/// One at a time, so that the caller can yield between them.
pub struct Copies<'a> {
    message: Message<'a>,
    templates: &'a Templates,
    params: Params,
    users: std::iter::Enumerate<std::vec::IntoIter<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipient<'a> {
    #[serde(borrow)]
    user: &'a RawValue,
    params: Option<&'a RawValue>,
}

/// Reads well-formed JSON that is a user, or a user with `params`.
pub fn read_recipient(json: &str) -> Result<(Cow<'_, str>, Option<&str>), FieldError> {
    let (user, params) = if json.starts_with('{') {
        let problem = |_| FieldError::whole(r#"must be a user, or {"user", "params"}"#);
        let Recipient { user, params } = serde_json::from_str(json).map_err(problem)?;
        (user.get(), params.map(RawValue::get))
    } else {
        (json, None)
    };
    Ok((Field::new("user", user).name_or_integer()?, params))
}

pub(super) fn parse_params(json: Option<&str>) -> Result<Params, FieldError> {
    let params = json.map_or_else(|| Ok(Params::default()), Params::parse);
    params.map_err(|problem| FieldError::new("params", problem))
}

/// Reads a recipient's parameters.
pub(super) fn own_params(message: &Message, json: &str) -> Result<Params, FieldError> {
    match message.template {
        Some(_) => parse_params(Some(Field::new("params", json).object()?)),
        None => Err(FieldError::new("params", "needs a `template`")),
    }
}

pub(super) fn render(
    message: &mut Message,
    templates: &Templates,
    params: (&Params, Option<&Params>),
    languages: Languages,
) -> Result<(), FieldError> {
    let Some(name) = message.template.take() else { return Ok(()) };
    let most_bytes = limits::TITLE_BYTES
        + limits::BODY_BYTES
        + limits::DATA_BYTES
        + limits::OPTIONS_BYTES
        + limits::LOCALES_BYTES;
    let rendered =
        templates.render(&name, params, languages, most_bytes).map_err(|error| match error {
            RenderError::UnknownTemplate => {
                FieldError::new("template", format!("there is no template named {name:?}"))
            }
            RenderError::TooLarge => FieldError::new("params", error.to_string()).past_limit(),
            _ => FieldError::new("params", error.to_string()),
        })?;
    let as_json = |name, text: Option<String>, limit| -> Result<_, FieldError> {
        let Some(text) = text else { return Ok(None) };
        Field::new(name, "").within(text.len(), limit)?;
        Ok(Some(Cow::Owned(serde_json::Value::String(text).to_string())))
    };
    message.title = as_json("title", rendered.title, limits::TITLE_BYTES)?;
    message.body = as_json("body", rendered.body, limits::BODY_BYTES)?;
    for (field, json, own, limit) in [
        ("data", rendered.data, &mut message.data, limits::DATA_BYTES),
        ("options", rendered.options, &mut message.options, limits::OPTIONS_BYTES),
    ] {
        let Some(json) = json else { continue };
        Field::new(field, &json).within(json.len(), limit)?;
        Field::new(field, &json).object()?;
        if own.replace(json.into()).is_some() {
            return Err(FieldError::new(field, format!("template {name:?} has its own")));
        }
    }
    if let Some(json) = locales::write(rendered.locales) {
        locales::read(&json)?;
        message.locales = Some(json.into());
    }
    Ok(())
}

impl<'a> Copies<'a> {
    pub(super) fn new(
        mut message: Message<'a>,
        templates: &'a Templates,
    ) -> Result<Copies<'a>, FieldError> {
        let field = Field::new("users", "");
        let users: Vec<&RawValue> = serde_json::from_str(message.users.take().unwrap_or("[]"))
            .map_err(|error| field.error(error.to_string()))?;
        field.check_count(users.len(), limits::MESSAGE_USERS)?;
        let params = parse_params(message.params.take())?;
        Ok(Copies { message, templates, params, users: users.into_iter().enumerate() })
    }

    fn copy_for(&self, entry: &'a RawValue) -> Result<Message<'a>, FieldError> {
        let (user, params) = read_recipient(entry.get())?;
        let mut copy = Message { user, ..self.message.clone() };
        let own = params.map(|json| own_params(&copy, json)).transpose()?;
        render(&mut copy, self.templates, (&self.params, own.as_ref()), Languages::All)?;
        Ok(copy)
    }
}

impl<'a> Iterator for Copies<'a> {
    type Item = Result<Message<'a>, FieldError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (index, entry) = self.users.next()?;
        Some(self.copy_for(entry).map_err(|error| FieldError {
            problem: format!("{} (users[{index}])", error.problem),
            field: error.field.or_else(|| Some("users".into())),
            too_large: error.too_large,
        }))
    }
}
