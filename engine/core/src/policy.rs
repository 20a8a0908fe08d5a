//! The part of the config that the logic acts on.

use std::sync::Arc;

use corelane_content::{Filter, Templates};

pub use crate::channel::{ChannelPolicy, ChannelRate, FCM_QUOTA, Slots};
use crate::fatigue::{Caps, QuietHours, Zone};
pub use crate::label::DEFAULT_TENANT;
use crate::label::Label;
use crate::limits::DAY_MS;
use crate::message::{FieldError, Message};
use crate::trace::Cause;
use crate::{Lane, Outcome, PerLane};

/// The name under which messages wait whose devices are on several channels.
pub const FAN_OUT: &str = "*";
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
    /// These two are for users who have set none.
    pub zone: Zone,
    pub quiet_hours: Option<QuietHours>,
    pub templates: Arc<Templates>,
    pub filter: Arc<Filter>,
    pub trace_retention_ms: i64,
    pub reports: Reports,
}

/// Where the ends of messages are told. Both channels are indexes into `channels`.
#[derive(Clone, Debug, Default)]
pub struct Reports {
    pub channel: Option<usize>,
    /// For each of [`Outcome::NAMES`].
    pub outcomes: [bool; Outcome::NAMES.len()],
    pub dead_tokens: bool,
    /// For the failures of what came by gorush's API, in its format.
    pub feedback_channel: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct TenantPolicy {
    pub name: String,
    pub lanes: PerLane<bool>,
    /// Attempts a second in the whole deployment, not counting `critical`.
    pub rate: Option<u32>,
}

impl Policy {
    /// One with no rules, that sends to the first of the channels.
    pub fn new(partitions: u32, channels: Vec<ChannelPolicy>) -> Policy {
        Policy {
            partitions,
            channels,
            default_channel: 0,
            tenants: Vec::new(),
            caps: Caps::default(),
            dedup_window_s: 86_400,
            dedup_budget_bytes: 1 << 30,
            zone: Zone::default(),
            quiet_hours: None,
            templates: Arc::default(),
            filter: Arc::default(),
            trace_retention_ms: 7 * DAY_MS,
            reports: Reports::default(),
        }
    }

    /// What a running node makes of a newer policy. Tenants keep their places, since messages in
    /// memory refer to those. One that has left stays, with no lane to send on, and with its rate
    /// for what still waits.
    pub fn reloaded(&self, new: &Policy) -> Policy {
        let mut tenants = self.tenants.clone();
        if !new.tenants.is_empty() {
            let retired = |at| TenantPolicy {
                name: self.tenant_name(at).into(),
                lanes: PerLane([false; 3]),
                rate: self.tenants.get(at).and_then(|tenant| tenant.rate),
            };
            tenants = (0..self.limited_tenants()).map(retired).collect();
        }
        for tenant in new.tenants.iter().cloned() {
            match self.tenant_named(&tenant.name) {
                Some(at) => tenants[at] = tenant,
                None => tenants.push(tenant),
            }
        }
        let mut channels = self.channels.clone();
        for channel in &mut channels {
            let same = new.channel_named(&channel.name).map(|at| &new.channels[at]);
            if let Some(same) = same.filter(|same| same.provider == channel.provider) {
                channel.apns_topic.clone_from(&same.apns_topic);
            }
        }
        let Policy { caps, templates, filter, .. } = new.clone();
        Policy { tenants, channels, caps, templates, filter, ..self.clone() }
    }

    /// How many tenants can be paused or throttled. `default` is always one of them, and with none
    /// configured it stands for all.
    pub fn limited_tenants(&self) -> usize {
        let has_default = self.tenants.iter().any(|tenant| tenant.name == DEFAULT_TENANT);
        self.tenants.len() + usize::from(!has_default)
    }

    /// Whether the config has tenants, and `default` is not among them.
    pub fn leaves_out_default(&self) -> bool {
        let is_default =
            |it: &TenantPolicy| it.name == DEFAULT_TENANT && it.lanes.0.contains(&true);
        !self.tenants.is_empty() && !self.tenants.iter().any(is_default)
    }

    pub fn tenant_name(&self, tenant: usize) -> &str {
        self.tenants.get(tenant).map_or(DEFAULT_TENANT, |tenant| &tenant.name)
    }

    pub fn tenant_named(&self, name: &str) -> Option<usize> {
        (0..=self.tenants.len()).find(|&tenant| self.tenant_name(tenant) == name)
    }

    /// The tenant whose limits apply to the messages that bear this name.
    pub fn tenant_limiting(&self, name: &str) -> Option<usize> {
        if self.tenants.is_empty() { Some(0) } else { self.tenant_named(name) }
    }

    pub fn channel_named(&self, name: &str) -> Option<usize> {
        self.channels.iter().position(|channel| channel.name == name)
    }

    /// The place after the channels. The fan-out has routes like them, and sends through them.
    pub(crate) fn fan_out(&self) -> usize {
        self.channels.len()
    }

    pub(crate) fn channel_or_fan_out_named(&self, name: &str) -> Option<usize> {
        self.channel_named(name).or((name == FAN_OUT).then_some(self.fan_out()))
    }

    pub(crate) fn channel_or_fan_out_name(&self, channel: usize) -> &str {
        self.channels.get(channel).map_or(FAN_OUT, |channel| &channel.name)
    }

    /// Refuses what the provider of the message's channel would. It must have been rendered.
    pub fn check_push(&self, message: &Message, channel: usize) -> Result<(), FieldError> {
        message.check_push(&self.channels[channel])
    }

    /// In the trace's words. The message must have been rendered.
    pub fn why_blocked(&self, message: &Message) -> Option<String> {
        Cause::from(message.judge(&self.filter, &mut Default::default())?).words(&Label::default())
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
    fn a_reload_takes_up_a_channels_topic_and_keeps_its_place() {
        let with_topics = |topics: [(&str, &str); 2]| {
            let channels = topics.map(|(name, topic)| ChannelPolicy {
                apns_topic: Some(topic.into()),
                ..ChannelPolicy::new(name, 1, 1)
            });
            Policy::new(1, channels.into())
        };
        let old = with_topics([("calls", "app"), ("gone", "old")]);
        let policy = old.reloaded(&with_topics([("new", "other"), ("calls", "app.voip")]));
        let topics = policy.channels.iter().map(|it| it.apns_topic.as_deref());
        assert_eq!(Vec::from_iter(topics), [Some("app.voip"), Some("old")]);
    }
}
