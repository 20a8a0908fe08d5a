//! The names that go with a message everywhere: into segments, the trace and the funnel.

use serde::{Deserialize, Serialize};

use crate::format;

pub const DEFAULT_TENANT: &str = "default";

/// A name that the message lacks is empty. Kept packed, since most steps only copy it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label<'a> {
    pub tenant: &'a str,
    pub campaign: &'a str,
    pub user: &'a str,
    pub id: &'a str,
    pub scene: &'a str,
    pub channel: &'a str,
}

impl<'a> Label<'a> {
    pub fn pack(&self, out: &mut Vec<u8>) {
        format::pack(out, self);
    }

    /// Stored labels are checked as they are read, so this one is known to be whole.
    pub fn unpack(packed: &'a [u8]) -> Label<'a> {
        postcard::from_bytes(packed).unwrap_or_default()
    }
}

/// The start of a packed label, which holds the tenant and the campaign.
pub(crate) fn funnel_key(packed: &[u8]) -> &[u8] {
    let rest = postcard::take_from_bytes::<(&[u8], &[u8])>(packed).map_or(0, |read| read.1.len());
    &packed[..packed.len() - rest]
}

/// The channel of a packed label that names a campaign.
pub(crate) fn channel_if_in_campaign(packed: &[u8]) -> Option<&[u8]> {
    let ([_, campaign], rest) = postcard::take_from_bytes::<[&[u8]; 2]>(packed).ok()?;
    (!campaign.is_empty()).then_some(())?;
    postcard::from_bytes::<[&[u8]; 4]>(rest).ok().map(|[.., channel]| channel)
}

/// The tenant and the campaign of a packed label, or of its funnel key.
pub(crate) fn tenant_and_campaign(packed: &[u8]) -> (&str, &str) {
    postcard::from_bytes(packed).unwrap_or_default()
}
