//! The part of the config that the logic acts on.

use crate::caps::Caps;
use crate::message::{FieldError, Message};
use crate::{Lane, PerLane};

pub const DEFAULT_TENANT: &str = "default";

#[derive(Clone, Debug)]
pub struct Policy {
    pub partitions: u32,
    pub channels: Vec<ChannelPolicy>,
    /// An index into `channels`.
    pub default_channel: usize,
    pub tenants: Vec<TenantPolicy>,
    pub caps: Caps,
    pub dedup_window_s: u32,
    /// For all partitions together.
    pub dedup_budget_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct ChannelPolicy {
    pub name: String,
    /// The most messages in one request.
    pub batch: usize,
    /// Requests, for the node.
    pub max_in_flight: usize,
}

#[derive(Clone, Debug)]
pub struct TenantPolicy {
    pub name: String,
    pub lanes: PerLane<bool>,
}

/// One shard's part of a channel's `max_in_flight`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    pub total: usize,
    /// How many of them only `critical` may use.
    pub reserved: usize,
}

impl ChannelPolicy {
    pub fn slots(&self, shard: usize, shards: usize) -> Slots {
        let total = self.max_in_flight / shards + usize::from(shard < self.max_in_flight % shards);
        Slots { total, reserved: (total / 5).max(1).min(total.saturating_sub(1)) }
    }
}

impl Policy {
    pub fn channel_named(&self, name: &str) -> Option<usize> {
        self.channels.iter().position(|channel| channel.name == name)
    }

    pub fn channel_of(&self, message: &Message) -> Result<usize, FieldError> {
        let Some(name) = &message.channel else { return Ok(self.default_channel) };
        self.channel_named(name).ok_or_else(|| {
            FieldError::new("channel", format!("there is no channel named {name:?}"))
        })
    }

    /// Once tenants are configured, a message needs one that may use its lane.
    pub fn check_tenant(&self, tenant: Option<&str>, lane: Lane) -> Result<(), FieldError> {
        if self.tenants.is_empty() {
            return Ok(());
        }
        let name = tenant.ok_or_else(|| FieldError::new("tenant", "is required"))?;
        match self.tenants.iter().find(|tenant| tenant.name == name) {
            None => Err(FieldError::new("tenant", format!("there is no tenant named {name:?}"))),
            Some(tenant) if tenant.lanes[lane] => Ok(()),
            Some(_) => Err(FieldError::new("lane", format!("tenant {name:?} may not use {lane}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_split_the_slots_and_each_keeps_some_for_critical() {
        let slots = |max_in_flight, shard, shards| {
            let channel = ChannelPolicy { name: String::new(), batch: 1, max_in_flight };
            let Slots { total, reserved } = channel.slots(shard, shards);
            (total, reserved)
        };
        assert_eq!([slots(21, 0, 2), slots(21, 1, 2)], [(11, 2), (10, 2)]);
        assert_eq!(slots(4, 1, 2), (2, 1));
        assert_eq!(slots(1, 0, 1), (1, 0));
    }
}
