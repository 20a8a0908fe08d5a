//! What operators have ordered for the whole deployment: tenants' limits, campaigns and their recalls.
//!
//! Directives are numbered in one log, and every shard applies them in that order to its own copy.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::campaign::{Campaign, Campaigns, Order};
use crate::format::{self, FormatError};
use crate::limits::{CORRECTABLE_RECALLS, TENANT_RECALLS};
use crate::policy::Policy;

/// Stored by position: add variants only at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Directive {
    /// What is absent is kept. A rate of `Some(None)` goes back to the config's.
    Limit {
        tenant: String,
        is_paused: Option<bool>,
        rate: Option<Option<u32>>,
    },
    Recall(CampaignRecall),
    /// Pauses all tenants, from a restore until an operator lifts it.
    Hold {
        is_held: bool,
    },
    Campaign(Box<Order>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CampaignRecall {
    /// Absent for every tenant.
    pub tenant: Option<String>,
    pub campaign: String,
    pub retracts: bool,
    pub at_ms: i64,
}

impl CampaignRecall {
    pub fn covers(&self, tenant: &str, campaign: &str) -> bool {
        self.campaign == campaign && self.tenant.as_deref().is_none_or(|own| own == tenant)
    }
}

impl Directive {
    pub fn encode(&self) -> Vec<u8> {
        let mut record = Vec::new();
        format::append(&mut record, self);
        format::seal(record)
    }

    pub fn decode(record: &[u8]) -> Result<Directive, FormatError> {
        format::decode(record)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub is_paused: bool,
    /// Attempts a second, not counting `critical`.
    pub rate: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct Controls {
    /// The number of the next directive.
    next: u64,
    is_held: bool,
    limits: BTreeMap<String, Limits>,
    recalls: HashMap<String, Vec<CampaignRecall>>,
    /// By tenant, oldest first: each recall's time and campaign.
    recalled_campaigns: HashMap<Option<String>, Vec<(i64, String)>>,
    /// The tenants that are paused, each with the number of the directive that did it.
    pauses: BTreeMap<String, u64>,
    retractions: BTreeMap<u64, CampaignRecall>,
    campaigns: Campaigns,
}

impl Controls {
    pub fn next_number(&self) -> u64 {
        self.next
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    pub fn campaigns(&self) -> &Campaigns {
        &self.campaigns
    }

    pub fn apply(&mut self, directive: Directive) {
        let number = self.next;
        self.next += 1;
        match directive {
            Directive::Limit { tenant, is_paused, rate } => {
                match is_paused {
                    Some(true) => _ = self.pauses.entry(tenant.clone()).or_insert(number),
                    Some(false) => _ = self.pauses.remove(&tenant),
                    None => {}
                }
                let limits = self.limits.entry(tenant).or_default();
                limits.is_paused = is_paused.unwrap_or(limits.is_paused);
                limits.rate = rate.unwrap_or(limits.rate);
            }
            Directive::Hold { is_held } => self.is_held = is_held,
            Directive::Campaign(order) => self.campaigns.apply(&order),
            Directive::Recall(recall) => {
                if recall.retracts {
                    self.retractions.insert(number, recall.clone());
                }
                let of_tenant = self.recalled_campaigns.entry(recall.tenant.clone()).or_default();
                of_tenant.push((recall.at_ms, recall.campaign.clone()));
                self.recalls.entry(recall.campaign.clone()).or_default().push(recall);
            }
        }
    }

    /// Whether applying a directive would change nothing.
    pub fn holds(&self, directive: &Directive) -> bool {
        match directive {
            Directive::Limit { tenant, is_paused, rate } => {
                let limits = self.limits.get(tenant).copied().unwrap_or_default();
                is_paused.is_none_or(|is_paused| is_paused == limits.is_paused)
                    && rate.is_none_or(|rate| rate == limits.rate)
            }
            Directive::Hold { is_held } => *is_held == self.is_held,
            Directive::Campaign(order) => self.campaigns.holds(order),
            Directive::Recall(new) => self.recalls_of(&new.campaign).any(|old| {
                (old.tenant.is_none() || old.tenant == new.tenant) && old.retracts >= new.retracts
            }),
        }
    }

    /// Says why a directive must not be added.
    pub fn check(&self, directive: &Directive) -> Result<(), String> {
        match directive {
            Directive::Recall(recall) if self.recall_count(&recall.tenant) >= TENANT_RECALLS => {
                Err(format!(
                    "the tenant has recalled {TENANT_RECALLS} campaigns, which is the limit"
                ))
            }
            Directive::Campaign(order) => {
                self.campaigns.check(order, |campaign| self.recall_of(campaign).is_some())
            }
            _ => Ok(()),
        }
    }

    /// The limits in force on one of [`Policy::limited_tenants`].
    pub fn limits(&self, policy: &Policy, tenant: usize) -> Limits {
        let ordered = self.limits.get(policy.tenant_name(tenant)).copied().unwrap_or_default();
        let configured = policy.tenants.get(tenant).and_then(|tenant| tenant.rate);
        Limits { rate: ordered.rate.or(configured), ..ordered }
    }

    /// Each paused tenant, with the number of the directive that paused it.
    pub(crate) fn pauses(&self) -> impl Iterator<Item = (&str, u64)> {
        self.pauses.iter().map(|(tenant, &number)| (tenant.as_str(), number))
    }

    /// Nobody can resume these, and their messages must not go free.
    pub(crate) fn paused_and_removed(&self, policy: &Policy) -> Vec<String> {
        self.pauses.keys().filter(|name| policy.tenant_limiting(name).is_none()).cloned().collect()
    }

    pub fn has_recalls(&self) -> bool {
        !self.recalls.is_empty()
    }

    fn recall_count(&self, tenant: &Option<String>) -> usize {
        self.recalled_campaigns.get(tenant).map_or(0, Vec::len)
    }

    /// The latest of the campaigns that were recalled for a tenant from this time on.
    pub(crate) fn recalled_since(&self, tenant: &str, since_ms: i64) -> impl Iterator<Item = &str> {
        let lists = [Some(tenant.to_owned()), None].map(|key| self.recalled_campaigns.get(&key));
        let latest =
            lists.into_iter().flatten().flat_map(|it| it.iter().rev().take(CORRECTABLE_RECALLS));
        latest.filter(move |(at_ms, _)| *at_ms >= since_ms).map(|(_, campaign)| campaign.as_str())
    }

    /// The recalls that cover a campaign, oldest first.
    pub fn recalls<'a>(
        &'a self,
        tenant: &'a str,
        campaign: &'a str,
    ) -> impl Iterator<Item = &'a CampaignRecall> {
        self.recalls_of(campaign).filter(move |recall| recall.covers(tenant, campaign))
    }

    /// The first recall of a campaign's messages.
    pub fn recall_of<'a>(&'a self, campaign: &'a Campaign) -> Option<&'a CampaignRecall> {
        self.recalls(&campaign.tenant, &campaign.identity.label).next()
    }

    fn recalls_of(&self, campaign: &str) -> std::slice::Iter<'_, CampaignRecall> {
        self.recalls.get(campaign).map_or(&[][..], Vec::as_slice).iter()
    }

    /// The first recall that retracts, from this number on.
    pub(crate) fn retraction_from(&self, number: u64) -> Option<(u64, &CampaignRecall)> {
        self.retractions.range(number..).next().map(|(&number, recall)| (number, recall))
    }
}
