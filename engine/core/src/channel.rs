//! What the logic knows of a channel.

use crate::push::Provider;

/// A project's default, in requests a second.
pub const FCM_QUOTA: u32 = 10_000;

#[derive(Clone, Debug)]
pub struct ChannelPolicy {
    pub name: String,
    /// The most messages in one request.
    pub batch: usize,
    /// Requests, for the node.
    pub max_in_flight: usize,
    /// Whether the provider's capacity is found and kept to. If not, every free slot is used.
    pub is_adaptive: bool,
    /// Present if it sends only to devices.
    pub provider: Option<Provider>,
    /// For messages that name none. It decides their push type, and so their size limit.
    pub apns_topic: Option<String>,
    pub rate: Option<ChannelRate>,
}

/// Requests a second in the whole deployment, in two parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChannelRate {
    pub shared: u32,
    /// For `critical` alone, which may use the shared part too.
    pub reserved: u32,
}

/// One shard's part of a channel's `max_in_flight`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    pub total: usize,
    /// How many of them are kept from `bulk`. `normal` may borrow up to half of these.
    pub reserved: usize,
}

impl ChannelPolicy {
    /// One with a fixed window and no rate, that needs no device.
    pub fn new(name: &str, batch: usize, max_in_flight: usize) -> ChannelPolicy {
        let (provider, apns_topic, rate) = (None, None, None);
        ChannelPolicy {
            name: name.into(),
            batch,
            max_in_flight,
            is_adaptive: false,
            provider,
            apns_topic,
            rate,
        }
    }

    pub fn slots(&self, shard: usize, shards: usize) -> Slots {
        let total = self.max_in_flight / shards + usize::from(shard < self.max_in_flight % shards);
        Slots { total, reserved: (total / 5).max(2).min(total.saturating_sub(1)) }
    }

    /// By how many requests a second `normal` and `bulk` may speed up in each second. FCM asks for
    /// a minute from nothing to the full quota.
    pub(crate) fn ramp_slope(&self) -> Option<u32> {
        let rate = self.rate.map_or(0, |rate| rate.shared + rate.reserved);
        (self.provider == Some(Provider::Fcm)).then_some(rate.max(FCM_QUOTA) / 60)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_split_the_slots_and_each_keeps_some_for_critical() {
        let slots = |max_in_flight, shard, shards| {
            let channel = ChannelPolicy::new("", 1, max_in_flight);
            let Slots { total, reserved } = channel.slots(shard, shards);
            (total, reserved)
        };
        assert_eq!([slots(21, 0, 2), slots(21, 1, 2)], [(11, 2), (10, 2)]);
        assert_eq!([slots(4, 1, 2), slots(6, 1, 2)], [(2, 1), (3, 2)]);
        assert_eq!(slots(1, 0, 1), (1, 0));
    }
}
