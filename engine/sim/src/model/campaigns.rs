//! What has been ordered for each campaign, and who is therefore in its audience.
//!
//! No caller sees the moment at which a partition chooses. So a user *may* be in an audience who had
//! its tags at some time of the choice, and *must* be who has had them ever since it could begin.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use corelane_core::identity::partition_of;

use super::{Message, MessageTrace, Model, Order, Profile};
use crate::plan::{LABELS, LAST_QUIET_MS, MINUTE_MS, ZONES, user_name};
use crate::timeline::now_ms;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    List,
    /// Each has a bit for each of the plan's tags.
    Tags {
        all: u8,
        any: u8,
        none: u8,
    },
}

impl Audience {
    pub(super) fn takes(self, Profile { is_registered, tags, .. }: Profile) -> bool {
        let Audience::Tags { all, any, none } = self else { return true };
        is_registered && tags & all == all && (any == 0 || tags & any != 0) && tags & none == 0
    }
}

/// Times count from the start of the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Now,
    At(i64),
    /// When clocks in UTC show it.
    Local(i64),
}

impl Start {
    pub(super) fn due_ms(self, offset_ms: i64) -> Option<i64> {
        match self {
            Start::Now => None,
            Start::At(time_ms) => Some(time_ms),
            Start::Local(time_ms) => Some(time_ms - offset_ms),
        }
    }
}

/// What an edit can change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    /// Each text has its number in its title.
    pub text: usize,
    pub audience: Audience,
    pub start: Start,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Version {
    pub terms: Terms,
    /// Its place in the control log.
    pub order: usize,
    pub at_ms: i64,
}

#[derive(Debug)]
struct Choice {
    audience: Audience,
    /// Absent for as long as the campaign has been paused.
    earliest_ms: Option<i64>,
    /// By partition, when its journal first had the choice as complete.
    complete_ms: BTreeMap<u32, i64>,
}

#[derive(Clone, Copy, Debug)]
struct Listing {
    asked_ms: i64,
    confirmed_ms: Option<i64>,
}

#[derive(Debug)]
pub struct Campaign {
    /// What its messages share.
    pub message: Message,
    /// The number of the first user's message. The others' follow.
    pub(super) first: usize,
    pub(super) versions: Vec<Version>,
    /// Each that it has had.
    pub(super) rates: Vec<Option<u32>>,
    /// One for each audience that it has had.
    choices: Vec<Choice>,
    listings: BTreeMap<usize, Listing>,
    /// When it was first without a pause of its own.
    released_ms: Option<i64>,
    /// How often a user was chosen, and then left out with no ending in the trace.
    pub(super) dropped: u64,
}

impl Campaign {
    pub fn terms(&self) -> Terms {
        self.versions[self.versions.len() - 1].terms
    }

    pub(super) fn has_rate(&self) -> bool {
        self.rates.last().is_some_and(Option::is_some)
    }

    /// By then each user's time has come, in any version, and all quiet hours are over.
    pub(super) fn last_due_ms(&self) -> i64 {
        let due_ms = |it: &Version| it.terms.start.due_ms(ZONES[0].1 * MINUTE_MS);
        self.versions.iter().filter_map(due_ms).fold(LAST_QUIET_MS, i64::max)
    }

    pub(super) fn earliest_choice_ms(&self) -> Option<i64> {
        self.choices.iter().filter_map(|choice| choice.earliest_ms).min()
    }
}

/// Returns its number. Its first order must follow.
pub fn note_campaign(model: &mut Model, message: Message) -> usize {
    let (number, first) = (model.campaigns.len(), model.traces.len());
    let message = Message { made_by: Some(number), ..message };
    for user in 0..model.plan.population {
        let partition = partition_of(&user_name(user), model.plan.partitions);
        model.traces.push(MessageTrace::new(Message { user, partition, ..message }, 1));
    }
    model.routes.entry(message.route()).or_default().campaigns += 1;
    let (versions, rates, choices, listings, released_ms, dropped) = Default::default();
    let campaign =
        Campaign { message, first, versions, rates, choices, listings, released_ms, dropped };
    model.campaigns.push(campaign);
    number
}

/// For the order that follows.
pub fn note_terms(model: &mut Model, number: usize, terms: Terms, rate: Option<Option<u32>>) {
    let Campaign { versions, choices, rates, .. } = &mut model.campaigns[number];
    if versions.last().is_none_or(|last| last.terms != terms) {
        versions.push(Version { terms, order: model.orders.len(), at_ms: now_ms() });
    }
    if choices.last().is_none_or(|last| last.audience != terms.audience) {
        let (audience, complete_ms) = (terms.audience, BTreeMap::new());
        choices.push(Choice { audience, earliest_ms: None, complete_ms });
    }
    rates.extend(rate);
}

/// Follows each order, since any may have let a campaign start.
pub(super) fn note_starts(model: &mut Model) {
    for number in 0..model.campaigns.len() {
        let (message, orders) = (model.campaigns[number].message, model.orders.len());
        let is_released = !is_name_paused(model, message.tenant, LABELS + number, orders);
        let is_paused = is_campaign_paused(model, &message, orders);
        let campaign = &mut model.campaigns[number];
        campaign.released_ms = campaign.released_ms.or(is_released.then(now_ms));
        // A local time has long come in the zones that are furthest ahead.
        let start_ms = match campaign.terms().start {
            Start::At(time_ms) => time_ms.max(now_ms()),
            Start::Now | Start::Local(_) => now_ms(),
        };
        if let Some(choice) = campaign.choices.last_mut().filter(|_| !is_paused) {
            choice.earliest_ms = choice.earliest_ms.into_iter().chain([start_ms]).min();
        }
    }
}

/// Audiences count from 1.
pub(super) fn note_chosen(model: &mut Model, campaign: u32, audience: u32, partition: u32) {
    let choice = &mut model.campaigns[campaign as usize].choices[audience as usize - 1];
    let has_started = choice.earliest_ms.is_some_and(|it| it <= now_ms());
    ensure!(has_started, Audience, "c{campaign} chooses its audience before its start");
    choice.complete_ms.entry(partition).or_insert(now_ms());
}

pub fn note_listed(model: &mut Model, campaign: usize, user: usize, is_confirmed: bool) {
    let new = Listing { asked_ms: now_ms(), confirmed_ms: None };
    let listing = model.campaigns[campaign].listings.entry(user).or_insert(new);
    listing.confirmed_ms = listing.confirmed_ms.or(is_confirmed.then(now_ms));
}

/// Returns the number of the user's message, unless the campaign may not know them yet. A recall
/// would then hold only for the ten minutes that it does for any message.
pub fn note_recall_asked(model: &mut Model, campaign: usize, user: usize) -> Option<usize> {
    let campaign = &model.campaigns[campaign];
    let is_known = match campaign.terms().audience {
        Audience::List => must_be_chosen(model, campaign, user),
        Audience::Tags { .. } => model.users.settled(user).is_some_and(|it| it.is_registered),
    };
    let number = is_known.then_some(campaign.first + user)?;
    model.traces[number].is_recall_asked = true;
    Some(number)
}

pub(super) fn campaign_of<'a>(model: &'a Model, message: &Message) -> Option<&'a Campaign> {
    message.made_by.map(|number| &model.campaigns[number])
}

/// As far as a node knows that has taken so many of the orders.
pub fn is_name_paused(model: &Model, tenant: usize, name: usize, orders: usize) -> bool {
    let said = model.orders[..orders].iter().rev().find_map(|order| match *order {
        Order::Campaign { of, is_paused } if of == (tenant, name) => is_paused,
        _ => None,
    });
    said == Some(true)
}

pub(super) fn is_campaign_paused(model: &Model, message: &Message, orders: usize) -> bool {
    message.names().any(|(tenant, name)| is_name_paused(model, tenant, name, orders))
}

pub(super) fn has_been_paused(model: &Model, message: &Message) -> bool {
    let of = (message.tenant, message.campaign);
    model.orders.contains(&Order::Campaign { of, is_paused: Some(true) })
}

/// When the campaign's last order was given, or the user was put on its list.
pub(super) fn last_word_ms(model: &Model, campaign: &Campaign, message: &Message) -> i64 {
    let names_it = |order: &Order| matches!(order, Order::Campaign { of, .. } if message.names().any(|name| name == *of));
    let ordered_ms = model.orders.iter().rposition(names_it).map(|at| model.order_times_ms[at]);
    let listing = campaign.listings.get(&message.user);
    ordered_ms.max(listing.map(|it| it.confirmed_ms.unwrap_or(now_ms()))).unwrap_or(0)
}

pub(super) fn may_be_chosen(model: &Model, campaign: &Campaign, message: &Message) -> bool {
    campaign.choices.iter().any(|Choice { audience, earliest_ms, complete_ms }| {
        if *audience == Audience::List {
            return campaign.listings.contains_key(&message.user);
        }
        let to_ms = complete_ms.get(&message.partition).copied().unwrap_or(now_ms());
        let profiles = |from_ms| model.users.profiles(message.user, from_ms..=to_ms);
        earliest_ms.is_some_and(|from_ms| profiles(from_ms).any(|it| audience.takes(it)))
    })
}

/// Unless the campaign is recalled, such a user's message must end.
pub(super) fn must_be_chosen(model: &Model, campaign: &Campaign, user: usize) -> bool {
    let Choice { audience, earliest_ms, .. } = campaign.choices[campaign.choices.len() - 1];
    if audience == Audience::List {
        return campaign.listings.get(&user).is_some_and(|it| it.confirmed_ms.is_some());
    }
    let profiles = |from_ms| model.users.profiles(user, from_ms..=i64::MAX);
    earliest_ms.is_some_and(|from_ms| profiles(from_ms).all(|it| audience.takes(it)))
}

/// Whether the user has been outside the audience, by a change of either.
pub(super) fn may_be_left_out(model: &Model, message: &Message) -> bool {
    let versions = campaign_of(model, message).into_iter().flat_map(|it| &it.versions);
    versions.into_iter().any(|Version { terms, at_ms, .. }| {
        let mut profiles = model.users.profiles(message.user, *at_ms..=now_ms());
        profiles.any(|profile| !terms.audience.takes(profile))
    })
}

/// The earliest and the latest that a message's expiry can be.
pub(super) fn expiry_ms(model: &Model, message: &Message) -> RangeInclusive<i64> {
    let Some((campaign, ttl_ms)) = campaign_of(model, message).zip(message.ttl_ms) else {
        return message.expires_ms()..=message.expires_ms();
    };
    let released_ms = campaign.released_ms.unwrap_or(now_ms());
    let listing = campaign.listings.get(&message.user);
    let added_ms = listing.map(|it| [it.asked_ms, it.confirmed_ms.unwrap_or(now_ms())]);
    let at_once_ms = added_ms.unwrap_or_default().map(|added_ms| added_ms.max(released_ms));
    let (mut earliest_ms, mut latest_ms) = (i64::MAX, i64::MIN);
    let mut last_start = Start::Now;
    for Version { terms, at_ms, .. } in &campaign.versions {
        if std::mem::replace(&mut last_start, terms.start) != Start::Now
            && terms.start == Start::Now
        {
            // It may have been told to start at once, before its time.
            latest_ms = latest_ms.max(*at_ms);
        }
        for profile in model.users.profiles(message.user, *at_ms..=now_ms()) {
            let due_ms = terms.start.due_ms(profile.offset_ms());
            let [from_ms, to_ms] = due_ms.map_or(at_once_ms, |due_ms| [due_ms; 2]);
            (earliest_ms, latest_ms) = (earliest_ms.min(from_ms), latest_ms.max(to_ms));
        }
    }
    earliest_ms + ttl_ms..=latest_ms + ttl_ms
}
