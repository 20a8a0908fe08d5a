//! What APNs and FCM are sent for a message. The same code checks it at intake and builds it later.

mod apns;
mod fcm;
mod json;
mod options;

use serde_json::value::RawValue;

pub use self::apns::{APNS_HEADERS, ApnsRequest};
pub use self::fcm::{CONDITION_PREFIX, TOPIC_PREFIX};
pub use self::options::Feedback;
use self::options::Options;
use crate::Lane;
use crate::message::{FieldError, content_of_delivery};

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
    pub(crate) retracted_id: Option<&'a str>,
    pub(crate) has_own_expiry: bool,
}

/// What an attempt adds to the content.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub lane: Lane,
    pub expires_ms: i64,
    pub now_ms: i64,
}

impl<'a> Content<'a> {
    pub fn of_delivery(json: &'a [u8]) -> Result<Content<'a>, FieldError> {
        content_of_delivery(json)
    }

    fn options(&self) -> Result<Options<'a>, FieldError> {
        self.options.map_or_else(|| Ok(Options::default()), Options::parse)
    }

    pub(crate) fn check<'t>(
        &self,
        provider: Option<Provider>,
        mut tokens: impl Iterator<Item = &'t str>,
    ) -> Result<(), FieldError> {
        let occasion = Occasion { lane: Lane::Normal, expires_ms: 0, now_ms: 0 };
        // A sender could otherwise tell the operator's hook that any token has failed.
        let options = self.options()?;
        if options.gorush.is_some() {
            return Err(FieldError::new("options", "unknown field `gorush`"));
        }
        match provider {
            None => Ok(()),
            Some(Provider::Apns) => self.apns_request(options, occasion).map(drop),
            Some(Provider::Fcm) => {
                let strictest = tokens.find(|token| fcm::is_for_many(token));
                self.for_fcm(strictest.unwrap_or_default(), occasion).map(drop)
            }
        }
    }

    /// The JSON whose strings the content rules judge.
    pub(crate) fn shown_parts(&self) -> [Option<&'a str>; 6] {
        let shown = self.options.and_then(|json| Options::parse(json).ok());
        let [image, apns, fcm] = shown
            .map_or([None; 3], |options| [options.image, options.apns.payload, options.fcm])
            .map(|part| part.map(RawValue::get));
        [self.title, self.body, self.data, image, apns, fcm]
    }

    pub(crate) fn feedback(&self) -> Option<Feedback> {
        serde_json::from_str(self.options().ok()?.gorush?.get()).ok()
    }

    fn has_text(&self) -> bool {
        self.title.is_some() || self.body.is_some()
    }

    /// With no content of its own, a payload in the options is sent as it is.
    fn is_bare(&self) -> bool {
        !self.has_text() && self.data.is_none()
    }

    /// A provider cannot take a message back, so the app is told to.
    fn retraction_data(&self) -> Option<String> {
        self.retracted_id.map(|id| format!(r#"{{"retract":{id}}}"#))
    }
}

fn too_large(provider: &str, bytes: usize, limit: usize) -> FieldError {
    FieldError::whole(format!("for {provider} it has {bytes} bytes; the limit is {limit}"))
        .past_limit()
}

#[cfg(test)]
mod tests;
