//! The message format: the same JSON over HTTP, in the logs and, with two more fields, on the way out.

mod decode;
mod delivery;
mod encode;
mod expand;
mod split;

use std::borrow::Cow;

use corelane_content::{Filter, Finding, Templates};
use smallvec::SmallVec;

pub use self::decode::FIELDS;
pub(crate) use self::delivery::{for_device, judge_delivery, message_of_delivery};
pub(crate) use self::encode::starts_with_resend;
pub use self::expand::Copies;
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
    options: Option<&'a str>,
    start: Option<Moment<'a>>,
    expiry: Option<Moment<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment<'a> {
    After { json: &'a str, wait_ms: i64 },
    At { json: &'a str, time_ms: i64 },
}

impl Moment<'_> {
    fn time_ms(self, from_ms: i64) -> i64 {
        match self {
            Moment::After { wait_ms, .. } => from_ms.saturating_add(wait_ms),
            Moment::At { time_ms, .. } => time_ms,
        }
    }
}

impl<'a> Message<'a> {
    pub fn has_users(&self) -> bool {
        self.users.is_some()
    }

    pub fn has_template(&self) -> bool {
        self.template.is_some()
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
        expand::render(self, templates, &params, None)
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
        let [title, body, data] = [&self.title, &self.body, &self.data].map(Option::as_deref);
        Content { title, body, data, options: self.options, ..Content::default() }
    }

    pub(crate) fn check_push(&self, channel: &ChannelPolicy) -> Result<(), FieldError> {
        let tokens = self.tokens.iter().map(AsRef::as_ref);
        self.content().check(channel.provider, channel.apns_topic.as_deref(), tokens)
    }

    pub(crate) fn judge(&self, filter: &Filter, judged: &mut Judged) -> Option<Finding> {
        self.content().judge(filter, judged)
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
        let field = decode::Field::new("options", json);
        field.within(json.len(), OPTIONS_BYTES)?;
        self.options = Some(field.object()?);
        Ok(())
    }

    pub fn set_ttl(&mut self, json: &'a str) -> Result<(), FieldError> {
        let field = decode::Field::new("ttl", json);
        self.expiry = Some(field.wait(1..=MAX_TTL_MS, "between 1ms and 365d")?);
        Ok(())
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
            let field = if let Some(Moment::At { .. }) = self.start { "send_at" } else { "delay" };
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
