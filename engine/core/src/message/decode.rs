//! Reads and checks one message.

use super::field::Field;
use super::{FieldError, Message, locales, too_large};
use crate::json::{Member, Members, as_text, read_members};
use crate::limits;

pub const FIELDS: [&str; 21] = [
    "user",
    "id",
    "lane",
    "title",
    "body",
    "data",
    "tenant",
    "campaign",
    "scene",
    "channel",
    "ttl",
    "expires_at",
    "delay",
    "send_at",
    "users",
    "template",
    "params",
    "tokens",
    "options",
    "resend",
    "locales",
];

impl<'a> Message<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Message<'a>, FieldError> {
        let mut message = Message::default();
        message.read(bytes)?;
        if message.user.is_empty() && !message.has_users() {
            return Err(FieldError::new("user", "is required"));
        }
        message.check_combination().map(|()| message)
    }

    /// Reads a campaign's message, which names neither its recipients nor its time.
    pub fn decode_unaddressed(bytes: &'a [u8]) -> Result<Message<'a>, FieldError> {
        let mut message = Message::default();
        message.read(bytes)?;
        let by_audience = "is not for a campaign, whose `audience` names the users";
        let (field, problem) = match &message {
            Message { user, .. } if !user.is_empty() => ("user", by_audience),
            Message { users: Some(_), .. } => ("users", by_audience),
            Message { tokens, .. } if !tokens.is_empty() => ("tokens", by_audience),
            Message { resend: Some(_), .. } => ("resend", "is not for a campaign"),
            Message { start: Some(start), .. } => {
                (start.field(), "give `send_at` or `local_time` beside the message")
            }
            _ => return message.check_combination().map(|()| message),
        };
        Err(FieldError::new(field, problem))
    }

    #[inline]
    fn read(&mut self, bytes: &'a [u8]) -> Result<(), FieldError> {
        if bytes.len() > limits::FAN_OUT_BYTES {
            return Err(too_large());
        }
        let mut members = Members::new();
        read_members(as_text(bytes)?, &mut members)
            .map_err(|error| FieldError::whole(format!("not a JSON message: {error}")))?;

        let mut seen = [false; FIELDS.len()];
        for &Member { ref key, json, plain } in &members {
            let index = FIELDS.iter().position(|field| field == key).ok_or_else(|| unknown(key))?;
            if std::mem::replace(&mut seen[index], true) {
                return Err(FieldError::new(key, "is given twice"));
            }
            if json != "null" {
                self.set(Field { name: FIELDS[index], json, plain })?;
            }
        }
        if bytes.len() > limits::MESSAGE_BYTES && !self.has_users() {
            return Err(too_large());
        }
        Ok(())
    }

    /// What can be read of the names in a record that does not decode.
    pub(crate) fn names_in(bytes: &'a [u8]) -> Message<'a> {
        let (mut message, mut members) = (Message::default(), Members::new());
        let text = as_text(bytes).ok().filter(|_| bytes.len() <= limits::FAN_OUT_BYTES);
        if text.is_none_or(|text| read_members(text, &mut members).is_err()) {
            return message;
        }
        for name in ["user", "id", "tenant", "campaign", "scene", "channel"] {
            if let Some(&Member { json, plain, .. }) = members.iter().find(|it| it.key == name) {
                _ = message.set(Field { name, json, plain });
            }
        }
        message
    }

    fn check_combination(&self) -> Result<(), FieldError> {
        let has_text = self.title.is_some() || self.body.is_some();
        let (field, problem) = match (self.user.is_empty(), self.has_users(), &self.template) {
            (false, true, _) => ("users", "give `user` or `users`, not both"),
            (_, true, _) if !self.tokens.is_empty() => ("tokens", "go with `user`, not `users`"),
            (.., Some(_)) if has_text => ("template", "give it, or `title` and `body`, not both"),
            (.., Some(_)) if self.locales.is_some() => ("locales", "belong in the template"),
            (.., None) if self.params.is_some() => ("params", "needs a `template`"),
            _ => return Ok(()),
        };
        Err(FieldError::new(field, problem))
    }

    fn set(&mut self, field: Field<'a>) -> Result<(), FieldError> {
        match field.name {
            "user" => self.user = field.name_or_integer()?,
            "id" => self.id = Some(field.name_or_integer()?),
            "lane" => self.lane = Some(field.lane()?),
            "title" => self.title = Some(field.content(limits::TITLE_BYTES)?.into()),
            "body" => self.body = Some(field.content(limits::BODY_BYTES)?.into()),
            "data" => self.data = Some(field.object()?.into()),
            "tenant" => self.tenant = Some(field.name()?),
            "campaign" => self.campaign = Some(field.name()?),
            "scene" => self.scene = Some(field.name()?),
            "channel" => self.channel = Some(field.name()?),
            "users" if !field.json.starts_with('[') => return Err(field.error("must be an array")),
            "users" => self.users = Some(field.json),
            "template" => self.template = Some(field.name()?),
            "params" => self.params = Some(field.object()?),
            "locales" => self.locales = Some(locales::read(field.json).map(|_| field.json.into())?),
            "tokens" => self.tokens = field.tokens()?,
            "options" => self.set_options(field.json)?,
            "resend" => self.resend = Some(field.name_or_integer()?),
            "delay" | "send_at" if self.start.is_some() => {
                return Err(field.error("give `delay` or `send_at`, not both"));
            }
            "delay" if field.json.contains('M') => {
                let problem = "`M` is ambiguous; write minutes as `m`, and months in days";
                return Err(field.error(problem));
            }
            "delay" => self.start = Some(field.wait(0..=limits::MAX_DELAY_MS, "at most 366d")?),
            "send_at" => self.start = Some(field.time()?),
            _ if self.expiry.is_some() => {
                return Err(field.error("give `ttl` or `expires_at`, not both"));
            }
            "ttl" => self.set_ttl(field.json)?,
            _ => self.expiry = Some(field.time()?),
        }
        Ok(())
    }
}

fn unknown(key: &str) -> FieldError {
    let shown = &key[..key.floor_char_boundary(limits::NAME_BYTES)];
    FieldError::new(shown, format!("is unknown; a message has {}", FIELDS.join(", ")))
}
