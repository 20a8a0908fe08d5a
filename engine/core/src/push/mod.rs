//! What APNs and FCM are sent for a message. The same code checks it at intake and builds it later.

mod apns;
mod fcm;
mod json;
mod judged;
mod options;
mod token;

use std::borrow::Cow;

use corelane_content::{Filter, Finding};

pub use self::apns::{APNS_HEADERS, ApnsRequest};
pub use self::fcm::{CONDITION_PREFIX, TOPIC_PREFIX};
pub(crate) use self::judged::Judged;
pub use self::options::Feedback;
use self::options::Options;
pub use self::token::is_garbled;
use crate::Lane;
use crate::field_error::FieldError;
use crate::identity::DeliveryId;
use crate::json::{Members, as_text, read_members};

/// Under this key the app is told the message's id, which a retraction and a receipt name.
const ID_KEY: &str = "corelane_id";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Apns,
    Fcm,
}

/// The parts of a message that a device sees, each as the JSON that was written.
#[derive(Clone, Copy, Default)]
pub struct Content<'a> {
    pub(crate) title: Option<&'a str>,
    pub(crate) body: Option<&'a str>,
    pub(crate) data: Option<&'a str>,
    pub(crate) options: Option<&'a str>,
    /// Absent in a retraction, and before the message has been accepted.
    pub(crate) id: Option<&'a str>,
    pub(crate) retracted_id: Option<&'a str>,
}

/// What an attempt adds to the content.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub lane: Lane,
    pub expires_ms: i64,
    pub now_ms: i64,
    pub delivery_id: DeliveryId,
    /// For a resend or a retraction: the id of the message's first sending to this device.
    pub original_id: Option<DeliveryId>,
}

impl<'a> Content<'a> {
    pub fn of_delivery(json: &'a [u8]) -> Result<Content<'a>, FieldError> {
        let (mut members, mut content) = (Members::new(), Content::default());
        read_members(as_text(json)?, &mut members)
            .map_err(|error| FieldError::whole(error.to_string()))?;
        for member in &members {
            match &*member.key {
                "id" => content.id = Some(member.json),
                "title" => content.title = Some(member.json),
                "body" => content.body = Some(member.json),
                "data" => content.data = Some(member.json),
                "options" => content.options = Some(member.json),
                "type" if member.plain == Some("retraction") => {
                    content.retracted_id = content.id.take()
                }
                _ => {}
            }
        }
        Ok(content)
    }

    fn options(&self) -> Result<Options<'a>, FieldError> {
        self.options.map_or_else(|| Ok(Options::default()), Options::parse)
    }

    pub(crate) fn check<'t>(
        &self,
        provider: Option<Provider>,
        apns_topic: Option<&str>,
        mut tokens: impl Iterator<Item = &'t str>,
    ) -> Result<(), FieldError> {
        // A sender could otherwise tell the operator's hook that any token has failed.
        let options = self.options()?;
        if options.gorush.is_some() {
            return Err(FieldError::new("options", "unknown field `gorush`"));
        }
        // Nothing that comes of the occasion counts toward a limit.
        let (delivery_id, original_id) = (DeliveryId::default(), None);
        let occasion =
            Occasion { lane: Lane::Normal, expires_ms: 0, now_ms: 0, delivery_id, original_id };
        match provider {
            None => Ok(()),
            Some(Provider::Apns) => {
                let named_type = apns::named_type(&options, apns_topic);
                self.apns_payload(&options, named_type.as_deref(), occasion).map(drop)
            }
            Some(Provider::Fcm) => {
                let strictest = tokens.find(|token| fcm::is_for_many(token));
                self.check_fcm(&options, strictest.unwrap_or_default(), occasion)
            }
        }
    }

    /// Holds all that a user would read against the content rules: title, body, and the strings in
    /// data and in payloads for providers.
    pub(crate) fn judge(&self, filter: &Filter, judged: &mut Judged) -> Option<Finding> {
        let shown = self.options.and_then(|json| Options::parse(json).ok());
        let [image, apns, fcm] =
            shown.map_or([None; 3], |options| [options.image, options.apns.payload, options.fcm]);
        judged.judge([self.title, self.body, self.data, image, apns, fcm], filter)
    }

    pub(crate) fn feedback(&self) -> Option<Feedback> {
        serde_json::from_str(self.options().ok()?.gorush?).ok()
    }

    fn has_text(&self) -> bool {
        self.title.is_some() || self.body.is_some()
    }

    fn is_silent(&self, options: &Options) -> bool {
        !self.has_text() && !options.makes_itself_known()
    }

    /// With no other content, a provider's own payload in the options is sent as it is.
    fn is_as_given(&self, own: Option<&str>, options: &Options) -> bool {
        own.is_some() && !self.has_text() && self.data.is_none() && !options.has_common()
    }

    /// An object, or empty. A provider cannot take a message back, so the app is told to.
    fn data_for_app(&self, occasion: Occasion) -> Cow<'a, str> {
        let Some(id) = self.retracted_id else { return self.data.unwrap_or_default().into() };
        let collapse_id = occasion.original_id.map(|id| id.to_string());
        let mut data = json::Object::default();
        data.json("retract", Some(id)).text("collapse_id", collapse_id);
        data.finish().unwrap_or_default().into()
    }

    /// A device shows one notification for each of these, so a repeat replaces what it repeats.
    /// A resend's starts with its original's, which is all that a retraction knows.
    fn default_collapse_id(&self, occasion: Occasion) -> String {
        let original_id = occasion.original_id.filter(|_| self.retracted_id.is_none());
        let digits =
            original_id.into_iter().chain([occasion.delivery_id]).flat_map(DeliveryId::hex);
        let mut id = String::with_capacity(options::COLLAPSE_ID_BYTES);
        id.extend(digits.map(char::from));
        id
    }
}

fn too_large(provider: &str, bytes: usize, limit: usize) -> FieldError {
    FieldError::whole(format!("for {provider} it has {bytes} bytes; the limit is {limit}"))
        .past_limit()
}

#[cfg(test)]
mod tests;
