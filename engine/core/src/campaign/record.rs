//! One campaign, as its orders have left it.

use std::sync::Arc;

use super::{Audience, Order, Start};
use crate::Lane;
use crate::label::DEFAULT_TENANT;
use crate::limits::{CAMPAIGN_OPEN_MS, CAMPAIGN_VERSIONS};
use crate::message::{FieldError, Message};
use crate::policy::Policy;

#[derive(Clone, Debug, PartialEq)]
pub struct Campaign {
    /// Campaigns are numbered in the order in which they were made.
    pub number: u32,
    pub tenant: String,
    pub name: String,
    pub identity: Identity,
    pub audience: Audience,
    /// Counts its audiences, from 1.
    pub audience_number: u32,
    /// Each version's message. A new audience or start makes a version too, since the messages that
    /// have been made must then be made anew.
    versions: Vec<Arc<str>>,
    pub start: Start,
    /// Messages a second in the whole deployment.
    pub rate: Option<u32>,
    pub created_ms: i64,
    /// When it was first without a pause, or was later told to start at once.
    pub released_ms: Option<i64>,
    /// After this it gains no recipient, so partitions may forget who has had it.
    pub open_until_ms: i64,
}

/// What names a campaign's messages in the journal, the trace and the funnel. No edit changes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub lane: Lane,
    /// The messages' `campaign`.
    pub label: String,
    pub id: String,
    /// Only an id that the sender gave can be another message's too.
    pub has_own_id: bool,
}

impl Identity {
    fn of(name: &str, json: &str) -> Identity {
        let message = Message::decode_unaddressed(json.as_bytes()).unwrap_or_default();
        Identity {
            lane: message.lane.unwrap_or(Lane::Bulk),
            label: message.campaign.as_deref().unwrap_or(name).into(),
            id: message.id.as_deref().unwrap_or(name).into(),
            has_own_id: message.id.is_some(),
        }
    }

    /// An edit may leave its parts out.
    fn is_kept_by(&self, json: &str) -> bool {
        let message = Message::decode_unaddressed(json.as_bytes()).unwrap_or_default();
        message.lane.is_none_or(|lane| lane == self.lane)
            && message.campaign.is_none_or(|label| label == self.label)
            && message.id.is_none_or(|id| id == self.id)
    }
}

impl Campaign {
    /// Absent unless the order has an audience and a message. The order must then be applied.
    pub(super) fn new(number: u32, order: &Order) -> Option<Campaign> {
        let (audience, message) = order.audience.clone().zip(order.message.clone())?;
        Some(Campaign {
            number,
            tenant: order.tenant.clone(),
            name: order.name.clone(),
            identity: Identity::of(&order.name, &message),
            audience,
            audience_number: 1,
            versions: vec![message],
            start: order.start.unwrap_or_default(),
            rate: None,
            created_ms: order.at_ms,
            released_ms: None,
            open_until_ms: i64::MAX,
        })
    }

    pub(super) fn apply(&mut self, order: &Order, is_paused: bool) {
        if self.is_edited_by(order) {
            let message = order.message.clone().unwrap_or_else(|| self.message_json().clone());
            self.versions.push(message);
        }
        if let Some(audience) = order.audience.as_ref().filter(|&it| *it != self.audience) {
            (self.audience, self.audience_number) = (audience.clone(), self.audience_number + 1);
        }
        if order.start == Some(Start::Now) && order.at_ms < self.start.latest_ms() {
            self.released_ms = self.released_ms.map(|_| order.at_ms);
        }
        self.start = order.start.unwrap_or(self.start);
        self.rate = order.rate.unwrap_or(self.rate);
        self.released_ms = self.released_ms.or((!is_paused).then_some(order.at_ms));
        if let Some(released_ms) = self.released_ms.filter(|_| order.at_ms < self.open_until_ms) {
            let start_ms = self.start.earliest_ms().max(released_ms);
            self.open_until_ms = start_ms.saturating_add(CAMPAIGN_OPEN_MS).max(order.at_ms);
        }
    }

    pub(super) fn is_edited_by(&self, order: &Order) -> bool {
        order.message.as_ref().is_some_and(|it| it != self.message_json())
            || order.audience.as_ref().is_some_and(|it| *it != self.audience)
            || order.start.is_some_and(|it| it != self.start)
    }

    pub(super) fn check(&self, order: &Order) -> Result<(), String> {
        let audience = order.audience.as_ref().filter(|&it| *it != self.audience);
        if order.message.as_ref().is_some_and(|json| !self.identity.is_kept_by(json)) {
            Err("a campaign's message keeps its `lane`, `id` and `campaign`".into())
        } else if audience.is_some_and(|it| [it, &self.audience].contains(&&Audience::List)) {
            Err("an audience cannot change to a list, or from one".into())
        } else if audience.is_some() && order.at_ms >= self.open_until_ms {
            Err(Campaign::CLOSED.into())
        } else if self.is_edited_by(order) && self.versions.len() >= CAMPAIGN_VERSIONS {
            Err(format!("the campaign has {CAMPAIGN_VERSIONS} versions, which is the limit"))
        } else {
            Ok(())
        }
    }

    pub const CLOSED: &str = "the campaign started over 7 days ago, and gains no more recipients";

    /// The latest, from 0.
    pub fn version(&self) -> u16 {
        (self.versions.len() - 1) as u16
    }

    /// As it was written.
    pub fn message_json(&self) -> &Arc<str> {
        &self.versions[self.versions.len() - 1]
    }

    /// With all but its user. The version must not be past the latest.
    pub fn message(&self, version: u16) -> Result<Message<'_>, FieldError> {
        let json = &self.versions[usize::from(version)];
        let mut message = Message::decode_unaddressed(json.as_bytes())?;
        let Identity { lane, label, id, .. } = &self.identity;
        (message.lane, message.id) = (Some(*lane), Some(id.into()));
        message.campaign = Some(label.into());
        if self.tenant != DEFAULT_TENANT {
            message.tenant = Some(self.tenant.as_str().into());
        }
        Ok(message)
    }

    /// A config that lacks what the message names would fail every recipient, so the campaign waits.
    pub fn check_config(&self, policy: &Policy) -> Result<(), FieldError> {
        let message = self.message(self.version())?;
        policy.channel_of(&message)?;
        match message.template().filter(|name| !policy.templates.has(name)) {
            Some(name) => {
                Err(FieldError::new("template", format!("there is no template named {name:?}")))
            }
            None => Ok(()),
        }
    }
}
