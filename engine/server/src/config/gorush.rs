//! `[gorush]`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;

use corelane_channels::{ChannelConfig, Target};
use corelane_core::Lane;
use corelane_core::policy::Policy;
use corelane_core::push::Provider;
use corelane_settings::{Checked, key};
use ipnet::IpNet;
use itertools::Itertools;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::values::channel_named;

#[derive(SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gorush {
    ios_channel: Option<String>,
    ios_production_channel: Option<String>,
    ios_development_channel: Option<String>,
    android_channel: Option<String>,
    pub feedback_channel: Option<String>,
    #[default(Lane::Normal)]
    lane: Lane,
    #[default(Lane::Critical)]
    high_lane: Lane,
    pub sync: bool,
    #[default(100)]
    pub max_notifications: usize,
    #[default(true)]
    pub hide_tokens: bool,
    pub hide_messages: bool,
    /// By tenant.
    networks: BTreeMap<String, Vec<String>>,
}

/// Channels are indexes into the policy's.
pub struct GorushConfig {
    pub ios_channel: Option<usize>,
    pub ios_production_channel: Option<usize>,
    pub ios_development_channel: Option<usize>,
    pub android_channel: Option<usize>,
    pub options: Gorush,
    /// Each with its tenant, the narrowest first.
    pub networks: Vec<(IpNet, String)>,
}

impl Gorush {
    pub fn lane(&self, is_high_priority: bool) -> Lane {
        if is_high_priority { self.high_lane } else { self.lane }
    }

    pub fn check(self, policy: &Policy, channels: &[ChannelConfig]) -> Checked<GorushConfig> {
        let named = |field, name: &Option<String>| {
            let find = |name| channel_named(&key("gorush").at(field), name, &policy.channels);
            name.as_deref().map(find).transpose()
        };
        let only =
            |fits: &dyn Fn(&usize) -> bool| (0..channels.len()).filter(fits).exactly_one().ok();
        let provider = |at: usize| policy.channels[at].provider;
        let chosen = named("ios_channel", &self.ios_channel)?;
        let [production, development] = [false, true].map(|sandbox| {
            let serves = |&at: &usize| matches!(channels[at].target, Target::Apns { is_sandbox } if is_sandbox != Some(!sandbox));
            chosen.filter(|at| serves(at) || provider(*at).is_none()).or(only(&serves))
        });
        let [apns, fcm] =
            [Provider::Apns, Provider::Fcm].map(|it| only(&|&at| provider(at) == Some(it)));
        let named_production = named("ios_production_channel", &self.ios_production_channel)?;
        let named_development = named("ios_development_channel", &self.ios_development_channel)?;
        let android_channel = named("android_channel", &self.android_channel)?.or(fcm);
        key("gorush.max_notifications").within(self.max_notifications, 1..=10_000)?;
        Ok(GorushConfig {
            ios_channel: chosen.or(apns).or(production),
            ios_production_channel: named_production.or(production),
            ios_development_channel: named_development.or(development),
            android_channel,
            networks: self.networks(policy)?,
            options: self,
        })
    }

    fn networks(&self, policy: &Policy) -> Checked<Vec<(IpNet, String)>> {
        let mut networks: Vec<(IpNet, String)> = Vec::new();
        for (tenant, written) in &self.networks {
            let at = key("gorush.networks").at(tenant);
            at.require(policy.tenant_named(tenant), "is not one of the tenants")?;
            for text in written.iter().map(|text| text.trim()) {
                let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
                let network =
                    at.require(network.ok(), format!("{text:?} is not like 10.0.0.0/8"))?.trunc();
                let is_free = networks.iter().all(|(other, of)| *other != network || of == tenant);
                at.ensure(is_free, format!("{text} is also another tenant's"))?;
                networks.push((network, tenant.clone()));
            }
        }
        networks.sort_by_key(|(network, _)| Reverse(network.prefix_len()));
        Ok(networks)
    }
}
