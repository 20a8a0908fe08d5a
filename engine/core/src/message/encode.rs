//! Writes a message as one line of JSON.

use super::{Message, Moment};
use crate::identity::DeliveryId;
use crate::json::write_string;

const RESEND_FIRST: &[u8] = br#"{"resend":"#;

/// Whether JSON that a node has written is of a resend with a `delivery_id` of its own.
///
/// Up to format 3, a resend had its original's id, and must keep it. There `resend` came last in a
/// log's record, and was left out of a delivery.
pub(crate) fn starts_with_resend(json: &[u8]) -> bool {
    json.trim_ascii_start().starts_with(RESEND_FIRST)
}

impl Message<'_> {
    /// The message as a log stores it: one of its [`Copies`](super::Copies).
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.write_members(out);
        for (index, token) in self.tokens.iter().enumerate() {
            out.extend_from_slice(if index == 0 { br#","tokens":["# } else { b"," });
            write_string(token, out);
        }
        out.extend((!self.tokens.is_empty()).then_some(b']'));
        out.push(b'}');
    }

    /// The message as a channel sends it.
    pub fn encode_delivery(&self, delivery_id: DeliveryId, out: &mut Vec<u8>) {
        self.encode_as(br#","type":"message","delivery_id":""#, delivery_id, out);
    }

    pub fn encode_retraction(&self, delivery_id: DeliveryId, out: &mut Vec<u8>) {
        self.encode_as(br#","type":"retraction","delivery_id":""#, delivery_id, out);
    }

    fn encode_as(&self, kind: &[u8], delivery_id: DeliveryId, out: &mut Vec<u8>) {
        self.write_members(out);
        out.extend_from_slice(kind);
        out.extend_from_slice(&delivery_id.hex());
        out.extend_from_slice(br#""}"#);
    }

    fn write_members(&self, out: &mut Vec<u8>) {
        if let Some(resend) = &self.resend {
            out.extend_from_slice(RESEND_FIRST);
            write_string(resend, out);
        }
        let names = [
            (if self.resend.is_some() { r#","user":"# } else { r#"{"user":"# }, Some(&*self.user)),
            (r#","id":"#, self.id.as_deref()),
            (r#","lane":"#, self.lane.map(|lane| lane.name())),
            (r#","tenant":"#, self.tenant.as_deref()),
            (r#","campaign":"#, self.campaign.as_deref()),
            (r#","scene":"#, self.scene.as_deref()),
            (r#","channel":"#, self.channel.as_deref()),
        ];
        for (key, name) in names {
            if let Some(name) = name {
                out.extend_from_slice(key.as_bytes());
                write_string(name, out);
            }
        }
        let moment = |moment, after, at| match moment {
            Some(Moment::After { json, .. }) => (after, Some(json)),
            Some(Moment::At { json, .. }) => (at, Some(json)),
            None => ("", None),
        };
        let as_written = [
            moment(self.start, r#","delay":"#, r#","send_at":"#),
            moment(self.expiry, r#","ttl":"#, r#","expires_at":"#),
            (r#","title":"#, self.title.as_deref()),
            (r#","body":"#, self.body.as_deref()),
        ];
        for (key, json) in as_written {
            if let Some(json) = json {
                out.extend_from_slice(key.as_bytes());
                out.extend_from_slice(json.as_bytes());
            }
        }
        let objects = [
            (r#","data":"#, &self.data),
            (r#","options":"#, &self.options),
            (r#","locales":"#, &self.locales),
        ];
        for (key, object) in objects {
            let Some(object) = object else { continue };
            out.extend_from_slice(key.as_bytes());
            // In well-formed JSON a raw line break can only be white space.
            let unbroken = |byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte };
            out.extend(object.bytes().map(unbroken));
        }
    }
}
