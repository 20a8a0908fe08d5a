//! Makes a campaign's message for one row of its audience, if that is due and has room.

use bytes::Bytes;

use super::devices;
use crate::Outcome;
use crate::campaign::{Audience, Campaign};
use crate::dispatch::drafts::Drafts;
use crate::dispatch::held::{Handle, Hold, Way};
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::routes::RouteId;
use crate::identity::{DeliveryId, Digest, OrderKey};
use crate::journal::{self, Kind, Listed, OfCampaign, Place, Recipient, StoredMessage};
use crate::label::Label;
use crate::limits::DEFAULT_TTL_MS;
use crate::message::Expiry;
use crate::state::{Matcher, State, Walk};
use crate::trace::Cause;

/// However full its route is, a campaign may have this much ahead. So it never waits for another.
const LEAST_AHEAD: usize = 32;
const LEAST_AHEAD_BYTES: usize = 64 * 1024;
/// With a rate, it has at most this long a stretch ahead. That is the burst that follows a stall.
const AHEAD_S: f64 = 0.25;

/// One campaign's turn in one partition.
pub struct Maker<'a> {
    pub campaign: &'a Campaign,
    pub partition: u32,
    pub is_recalled: bool,
    /// Absent for a list.
    pub matcher: Option<Matcher>,
    pub drafts: &'a mut Drafts,
    pub scratch: &'a mut Vec<u8>,
    /// From [`most_ahead`].
    pub most_ahead: usize,
}

pub enum Look {
    Made(Made),
    /// The user was erased, or no longer has the tags.
    Gone,
    NotBefore(i64),
    NoRoom(RouteId),
}

pub struct Made {
    pub handle: Handle,
    /// Present if it is to be deduplicated.
    pub id: Option<Digest>,
    pub ending: Option<(Outcome, Cause)>,
}

/// `per_second` is the shard's part of a campaign's rate.
pub fn most_ahead(per_second: Option<f64>) -> usize {
    per_second.map_or(usize::MAX, |rate| 1 + (rate * AHEAD_S) as usize)
}

pub fn has_room(p: &Pipeline, campaign: u32, route: RouteId, most_ahead: usize) -> bool {
    let (ahead, lane) = (p.messages.ahead(campaign, route), p.cx.routes[route].lane);
    let is_little = ahead.count < LEAST_AHEAD
        && ahead.bytes < LEAST_AHEAD_BYTES
        && !p.messages.is_overfull(route);
    ahead.count < most_ahead
        && (is_little || !p.messages.is_full(route, Hold::FromAudience))
        && !p.messages.is_full(route, Hold::ToStore)
        && p.partitions.has_room_for(lane, &p.cx)
}

struct Addressee<'a> {
    user: Digest,
    listed: Listed<'a>,
    locale: &'a str,
    is_wanted: bool,
}

impl Maker<'_> {
    fn addressee<'s>(&self, state: &'s State, walk: &'s Walk, row: u32) -> Option<Addressee<'s>> {
        if self.campaign.audience == Audience::List {
            let (user, listed) = walk.listed(row)?;
            let locale = state.roster.of(user).map_or("", |member| member.locale());
            return Some(Addressee { user, listed, locale, is_wanted: true });
        }
        let member = state.roster.get(row)?;
        let listed = Listed { name: member.name(), params: None, added_ms: i64::MIN };
        let is_wanted = self.matcher.as_ref().is_none_or(|it| it.matches(member));
        Some(Addressee { user: member.user, listed, locale: member.locale(), is_wanted })
    }

    /// A row with a `taken` version may have been sent in that one, and so gets no other.
    pub fn look(&mut self, p: &mut Pipeline, row: u32, taken: Option<u16>) -> Look {
        let (campaign, cx, state) = (self.campaign, &p.cx, &p.partitions[self.partition].state);
        let (policy, now_ms, lane) = (&*cx.policy, cx.now.wall_ms, campaign.identity.lane);
        let version = taken.unwrap_or(campaign.version());
        let Some(walk) = state.walks.get(campaign.number) else { return Look::Gone };
        if version > campaign.version() || walk.choice().audience > campaign.audience_number {
            // An earlier owner had an edit that is still on its way to this node.
            return Look::NotBefore(i64::MAX);
        }
        let Some(Addressee { user, listed, locale, is_wanted }) = self.addressee(state, walk, row)
        else {
            return Look::Gone;
        };
        let was_stored = walk.returned().contains(row);
        if !is_wanted && !was_stored && taken.is_none() {
            return Look::Gone;
        }
        let own_zone = || state.profiles.get(user).and_then(|it| it.settings.zone.as_ref());
        let due_ms = campaign.start.due_ms(|| own_zone().unwrap_or(&policy.zone));
        if let Some(due_ms) =
            due_ms.filter(|&it| it > now_ms && taken.is_none() && !self.is_recalled)
        {
            return Look::NotBefore(due_ms);
        }

        let prepared = self.drafts.get((campaign, version), (locale, listed.params), policy);
        let channel = prepared.channel.or_else(|| devices::home_of(user, state, policy));
        let channel = channel.unwrap_or(policy.default_channel);
        let route = cx.routes.id(channel, lane, policy.tenant_limiting(&campaign.tenant));
        // What is recalled ends at once, and takes no room on its route.
        let has_room = match self.is_recalled {
            true => p.partitions.has_room_for(lane, cx),
            false => has_room(p, campaign.number, route, self.most_ahead),
        };
        if !has_room {
            return Look::NoRoom(route);
        }

        let (tenant, id, name) = (&*campaign.tenant, &*campaign.identity.id, listed.name);
        let shared = Label {
            tenant,
            campaign: &campaign.identity.label,
            id,
            scene: &prepared.scene,
            ..Label::default()
        };
        let channel_name = policy.channel_or_fan_out_name(channel);
        let delivery_id = DeliveryId::of_message(tenant, name, id, channel_name);
        self.scratch.clear();
        Label { user: name, channel: channel_name, ..shared }.pack(self.scratch);
        let label_bytes = self.scratch.len() as u16;
        prepared.draft.address(name, delivery_id, self.scratch);
        let recipient = Recipient { campaign: campaign.number, row };
        let expires_ms = match prepared.expiry {
            None => now_ms + DEFAULT_TTL_MS,
            Some(Expiry::At(time_ms)) => time_ms,
            Some(Expiry::After(ttl_ms)) => {
                let released_ms = campaign.released_ms.unwrap_or(now_ms);
                due_ms.unwrap_or(released_ms.max(listed.added_ms)).saturating_add(ttl_ms)
            }
        };
        let stored = StoredMessage {
            offset: recipient.offset(),
            user,
            order: OrderKey::new(tenant, name, lane, channel_name),
            delivery_id,
            accepted_ms: now_ms,
            due_ms: now_ms,
            wake_ms: now_ms,
            expires_ms,
            has_own_expiry: prepared.expiry.is_some(),
            attempts: 0,
            goes_alone: false,
            maybe_sent_ms: taken.map(|_| now_ms.min(expires_ms)),
            kind: Kind::Message,
            is_counted: true,
            label_bytes,
            text: Bytes::new(),
            audience: journal::Audience {
                is_any_channel: prepared.channel.is_none(),
                ..Default::default()
            },
            of_campaign: OfCampaign { version, is_paused: false },
        };
        // The id of one that was in the store is in the dedup table already.
        let id = (campaign.identity.has_own_id && !was_stored)
            .then(|| Digest::of_message(tenant, name, id));
        let is_left_out = !is_wanted && taken.is_none();
        let ending = if is_left_out {
            Some((Outcome::Recalled, Cause::None))
        } else {
            prepared.ending.clone()
        };

        let way = Way { partition: self.partition, lane, channel };
        let mut held = p.load(stored, shared, way, Place::Audience(recipient));
        held.stored.text = p.messages.keep_text(route, Hold::FromAudience, self.scratch);
        (held.awaits_commit, held.was_stored) = (taken.is_none(), was_stored);
        if taken.is_some() {
            p.partitions[self.partition].find_earlier_sends(&mut held, &p.cx);
        }
        Look::Made(Made { handle: p.messages.insert(held), id, ending })
    }
}
