//! The message format: the same JSON over HTTP, in the logs and, with two more fields, on the way out.

mod decode;
mod delivery;
mod encode;
mod expand;
mod field;
mod locales;
mod split;

use std::borrow::Cow;

use corelane_content::{Filter, Finding, Languages, Templates, Wording, pick_locale};
use smallvec::SmallVec;

pub use self::decode::FIELDS;
pub(crate) use self::delivery::{Draft, for_device, judge_delivery, message_of_delivery};
pub(crate) use self::encode::starts_with_resend;
pub use self::expand::{Copies, read_recipient};
pub use self::split::Splitter;
use crate::Lane;
use crate::channel::ChannelPolicy;
use crate::device::DeviceKey;
pub use crate::field_error::FieldError;
use crate::limits::{
    DEFAULT_TTL_MS, DEVICES, FAN_OUT_BYTES, MAX_DELAY_MS, MAX_TTL_MS, MESSAGE_BYTES, OPTIONS_BYTES,
};
use crate::push::{Content, Judged, Provider};

type Tokens<'a> = SmallVec<[Cow<'a, str>; 1]>;

/// A checked message that borrows from the bytes it was read from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message<'a> {
    /// Empty if it has `users`.
    pub user: Cow<'a, str>,
    pub id: Option<Cow<'a, str>>,
    pub lane: Option<Lane>,
    pub tenant: Option<Cow<'a, str>>,
    pub campaign: Option<Cow<'a, str>>,
    pub scene: Option<Cow<'a, str>>,
    pub channel: Option<Cow<'a, str>>,
    /// A repeat of an id is dropped only if this is the same too.
    pub resend: Option<Cow<'a, str>>,
    pub tokens: Tokens<'a>,
    template: Option<Cow<'a, str>>,
    // These stay as the JSON that was written. Content is only ever passed on.
    users: Option<&'a str>,
    params: Option<&'a str>,
    title: Option<Cow<'a, str>>,
    body: Option<Cow<'a, str>>,
    data: Option<Cow<'a, str>>,
    options: Option<Cow<'a, str>>,
    locales: Option<Cow<'a, str>>,
    start: Option<Moment<'a>>,
    expiry: Option<Moment<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment<'a> {
    After { json: &'a str, wait_ms: i64 },
    At { json: &'a str, time_ms: i64 },
}

impl Moment<'_> {
    /// As a message's start.
    fn field(self) -> &'static str {
        if let Moment::At { .. } = self { "send_at" } else { "delay" }
    }

    fn time_ms(self, from_ms: i64) -> i64 {
        match self {
            Moment::After { wait_ms, .. } => from_ms.saturating_add(wait_ms),
            Moment::At { time_ms, .. } => time_ms,
        }
    }
}

/// A message's `ttl` or `expires_at`, in milliseconds.
#[derive(Clone, Copy)]
pub(crate) enum Expiry {
    After(i64),
    At(i64),
}

impl<'a> Message<'a> {
    pub fn has_users(&self) -> bool {
        self.users.is_some()
    }

    pub fn template(&self) -> Option<&str> {
        self.template.as_deref()
    }

    /// For a message with `users`.
    pub fn copies(self, templates: &'a Templates) -> Result<Copies<'a>, FieldError> {
        Copies::new(self, templates)
    }

    /// For a message with one `user`: puts the template's content in place of its name.
    pub fn render(&mut self, templates: &Templates) -> Result<(), FieldError> {
        if self.template.is_none() {
            return Ok(());
        }
        let params = expand::parse_params(self.params.take())?;
        expand::render(self, templates, (&params, None), Languages::All)
    }

    /// For a campaign's message: renders it for one recipient, who may have `params` of their own.
    pub fn render_for(
        &mut self,
        templates: &Templates,
        params: Option<&str>,
        languages: Languages,
    ) -> Result<(), FieldError> {
        let own = params.map(|json| expand::own_params(self, json)).transpose()?;
        let shared = expand::parse_params(self.params.take())?;
        expand::render(self, templates, (&shared, own.as_ref()), languages)?;
        if let Languages::For(locale) = languages {
            self.localize(locale);
        }
        Ok(())
    }

    /// Whether a user with no locale gets anything to show or act on.
    pub fn has_content(&self) -> bool {
        [&self.template, &self.title, &self.body, &self.data, &self.options]
            .iter()
            .any(|it| it.is_some())
    }

    pub fn has_locales(&self) -> bool {
        self.locales.is_some()
    }

    /// Keeps only the language that suits a user's locale, which may be empty.
    pub fn localize(&mut self, locale: &str) {
        let Some(json) = self.locales.take().filter(|_| !locale.is_empty()) else { return };
        let all = locales::read(&json).unwrap_or_default();
        if let Some(at) = pick_locale(locale, all.iter().map(|(tag, _)| &**tag)) {
            let Wording { title, body } = all[at].1;
            self.title = title.map(|it| it.to_owned().into()).or(self.title.take());
            self.body = body.map(|it| it.to_owned().into()).or(self.body.take());
        }
    }

    /// When it asks to be sent, given the time from which a `delay` counts.
    pub fn send_at_ms(&self, written_ms: i64) -> Option<i64> {
        self.start.map(|start| start.time_ms(written_ms))
    }

    /// Gives it this JSON object as its `data`, unless it has its own.
    pub fn fill_data(&mut self, json: String) {
        self.data.get_or_insert(json.into());
    }

    fn content(&self) -> Content<'_> {
        let [title, body, data, options] =
            [&self.title, &self.body, &self.data, &self.options].map(Option::as_deref);
        Content { title, body, data, options, ..Content::default() }
    }

    /// The content in each of the `locales`, after its tag.
    fn translations(&self) -> impl Iterator<Item = (String, Content<'_>)> {
        let all = self.locales.as_deref().and_then(|json| locales::read(json).ok());
        all.into_iter().flatten().map(|(tag, Wording { title, body })| {
            let plain = self.content();
            (tag, Content { title: title.or(plain.title), body: body.or(plain.body), ..plain })
        })
    }

    pub(crate) fn check_push(&self, channel: &ChannelPolicy) -> Result<(), FieldError> {
        let check = |content: Content| {
            let tokens = self.tokens.iter().map(AsRef::as_ref);
            content.check(channel.provider, channel.apns_topic.as_deref(), tokens)
        };
        check(self.content())?;
        let mut translations = self.translations();
        translations.try_for_each(|(tag, it)| check(it).map_err(|it| locales::in_locale(&tag, it)))
    }

    pub(crate) fn judge(&self, filter: &Filter, judged: &mut Judged) -> Option<Finding> {
        let in_plain = self.content().judge(filter, judged);
        in_plain.or_else(|| self.translations().find_map(|(_, it)| it.judge(filter, judged)))
    }

    /// Respells its tokens where that is sure. What else is wrong with one, the provider will say.
    pub(crate) fn clean_tokens(&mut self, channel: &ChannelPolicy) {
        let Some(provider @ Provider::Apns) = channel.provider else { return };
        let mut has_changed = false;
        for token in &mut self.tokens {
            if let Ok(clean) = provider.clean_token(token)
                && clean.len() < token.len()
            {
                (*token, has_changed) = (clean.into_owned().into(), true);
            }
        }
        if has_changed {
            drop_repeats(&mut self.tokens);
        }
    }

    /// Takes well-formed JSON.
    pub fn set_options(&mut self, json: &'a str) -> Result<(), FieldError> {
        let field = field::Field::new("options", json);
        field.within(json.len(), OPTIONS_BYTES)?;
        self.options = Some(field.object()?.into());
        Ok(())
    }

    pub fn set_ttl(&mut self, json: &'a str) -> Result<(), FieldError> {
        let field = field::Field::new("ttl", json);
        self.expiry = Some(field.wait(1..=MAX_TTL_MS, "between 1ms and 365d")?);
        Ok(())
    }

    pub(crate) fn expiry(&self) -> Option<Expiry> {
        self.expiry.map(|expiry| match expiry {
            Moment::After { wait_ms, .. } => Expiry::After(wait_ms),
            Moment::At { time_ms, .. } => Expiry::At(time_ms),
        })
    }

    pub fn has_own_expiry(&self) -> bool {
        self.expiry.is_some()
    }

    pub fn expires_at_ms(&self, due_ms: i64) -> i64 {
        self.expiry.map_or(due_ms + DEFAULT_TTL_MS, |expiry| expiry.time_ms(due_ms))
    }

    /// Refuses a schedule that is too far away, or that the message would not live to see.
    pub fn check_schedule(&self, written_ms: i64, accepted_ms: i64) -> Result<(), FieldError> {
        let Some(due_ms) = self.send_at_ms(written_ms).filter(|&due_ms| due_ms > accepted_ms)
        else {
            return Ok(());
        };
        if due_ms - accepted_ms > MAX_DELAY_MS {
            let field = self.start.map_or("send_at", Moment::field);
            return Err(FieldError::new(field, "is more than 366 days ahead"));
        }
        if self.expires_at_ms(due_ms) <= due_ms {
            return Err(FieldError::new("expires_at", "is not after the time at which it is due"));
        }
        Ok(())
    }
}

/// Keeps the first of those that stand for the same device.
fn drop_repeats(tokens: &mut Tokens) {
    if tokens.len() > 1 {
        let mut seen = SmallVec::<[_; DEVICES]>::new();
        tokens.retain(|token| {
            let key = DeviceKey::new("", token);
            let is_new = !seen.contains(&key);
            seen.push(key);
            is_new
        });
    }
}

pub fn too_large() -> FieldError {
    let limits = format!("{MESSAGE_BYTES} bytes, or {FAN_OUT_BYTES} with `users`");
    FieldError::whole(format!("the message is larger than {limits}")).past_limit()
}

#[cfg(test)]
mod tests;
