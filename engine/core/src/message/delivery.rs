//! Reads back, and amends, the JSON that a channel sends.

use corelane_content::{Filter, Finding};

use super::{FieldError, Message};
use crate::identity::DeliveryId;
use crate::json::{Members, as_text, read_members, write_string};
use crate::push::{Content, Judged};

/// A delivery ends with its id, a quote and a brace.
const ID_AND_END_BYTES: usize = 34;

const START: &[u8] = br#"{"user":"#;

/// A delivery that is encoded once, and then addressed to many users.
#[derive(Clone)]
pub(crate) struct Draft(Vec<u8>);

impl Draft {
    /// The message must have neither `user` nor `resend`.
    pub fn of(message: &Message) -> Draft {
        let mut json = Vec::new();
        message.encode_delivery(DeliveryId::default(), &mut json);
        json.truncate(json.len() - ID_AND_END_BYTES);
        json.drain(..START.len() + br#""""#.len());
        Draft(json)
    }

    pub fn address(&self, user: &str, id: DeliveryId, out: &mut Vec<u8>) {
        out.extend_from_slice(START);
        write_string(user, out);
        out.extend_from_slice(&self.0);
        out.extend_from_slice(&id.hex());
        out.extend_from_slice(br#""}"#);
    }
}

/// The same delivery under another id, and with a token if there is one.
pub(crate) fn for_device(json: &[u8], id: DeliveryId, token: &str) -> Vec<u8> {
    let mut out = [&json[..json.len().saturating_sub(ID_AND_END_BYTES)], &id.hex(), b"\""].concat();
    if !token.is_empty() {
        out.extend_from_slice(br#","token":"#);
        write_string(token, &mut out);
    }
    out.push(b'}');
    out
}

/// A delivery as a message that can be sent again at once. `more` is members, each after a comma.
pub(crate) fn message_of_delivery(json: &[u8], more: &str) -> Result<String, FieldError> {
    let mut members = Members::new();
    read_members(as_text(json)?, &mut members)
        .map_err(|error| FieldError::whole(error.to_string()))?;
    let left_out = ["type", "delivery_id", "resend", "delay", "send_at", "ttl", "expires_at"];
    members.retain(|member| !left_out.contains(&&*member.key));
    let kept = members.iter().map(|member| format!(r#""{}":{}"#, member.key, member.json));
    Ok(format!("{{{}{more}}}", Vec::from_iter(kept).join(",")))
}

pub(crate) fn judge_delivery(json: &[u8], filter: &Filter, judged: &mut Judged) -> Option<Finding> {
    Content::of_delivery(json).ok()?.judge(filter, judged)
}
