//! The keys of the funnel's rows: `c.TENANT.CAMPAIGN.LANE.PARTITION`, or `t.` for a tenant's totals.
//! A campaign's slices are `h.TENANT.CAMPAIGN.HOUR.CHANNEL.PARTITION`.
//!
//! Names are in hex, so that every store sorts the keys as the names sort, whatever they hold.

use corelane_core::Lane;
use corelane_core::funnel::Slice;

/// The rows of one name are one for each partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowName {
    pub tenant: String,
    /// Absent for the totals, and empty for the messages that have none.
    pub campaign: Option<String>,
    pub lane: Lane,
}

impl RowName {
    pub fn totals_prefix(tenant: Option<&str>) -> String {
        format!("t.{}", tenant.map(part).unwrap_or_default())
    }

    pub fn campaigns_prefix(tenant: &str, campaign: Option<&str>) -> String {
        format!("c.{}{}", part(tenant), campaign.map(part).unwrap_or_default())
    }

    /// Sorts after every key that starts like this, and before any later one.
    pub fn past(prefix: &str) -> String {
        format!("{prefix}~")
    }

    pub fn prefix(&self) -> String {
        let names = match &self.campaign {
            Some(campaign) => RowName::campaigns_prefix(&self.tenant, Some(campaign)),
            None => RowName::totals_prefix(Some(&self.tenant)) + ".",
        };
        format!("{names}{}.", self.lane as u8)
    }

    pub(crate) fn key(&self, partition: u32) -> String {
        format!("{}{partition}", self.prefix())
    }

    /// Reads a key, or a prefix.
    pub fn parse(key: &str) -> Option<RowName> {
        let [kind, tenant, campaign, lane, _] = Vec::from_iter(key.split('.'))[..] else {
            return None;
        };
        Some(RowName {
            tenant: name(tenant)?,
            campaign: if kind == "c" { Some(name(campaign)?) } else { None },
            lane: *Lane::ALL.get(lane.parse::<usize>().ok()?)?,
        })
    }
}

pub fn slices_prefix(tenant: &str, campaign: &str) -> String {
    format!("h.{}{}", part(tenant), part(campaign))
}

pub(crate) fn slice_key(tenant: &str, campaign: &str, slice: &Slice, partition: u32) -> String {
    let Slice { hour, channel } = slice;
    format!("{}{hour}.{}{partition}", slices_prefix(tenant, campaign), part(channel))
}

pub fn parse_slice(key: &str) -> Option<Slice> {
    let ["h", _, _, hour, channel, _] = Vec::from_iter(key.split('.'))[..] else { return None };
    Some(Slice { hour: hour.parse().ok()?, channel: name(channel)? })
}

fn name(digits: &str) -> Option<String> {
    String::from_utf8(hex::decode(digits).ok()?).ok()
}

fn part(name: &str) -> String {
    hex::encode(name) + "."
}
