//! What must hold of a campaign's message to one user, beyond what holds of any message.

use corelane_core::Lane;
use corelane_core::dispatch::{CampaignProgress, Claim};

use super::attempts::TIMEOUT_MS;
use super::campaigns::Version;
use super::{
    Audience, Campaign, MessageTrace, Model, Profile, Reservation, Send, Start, campaigns,
};
use crate::plan::{Climate, LOCALES};
use crate::sight::{Sight, see, see_if};
use crate::timeline::now_ms;

/// A shard may save up this much of a rate, and one message more.
const BURST_MS: i64 = 50;

/// What a title says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Wording {
    text: usize,
    language: &'static str,
}

impl Wording {
    pub fn of_title(title: &str) -> Option<Wording> {
        let (text, language) = title.split_once(' ')?;
        let &(_, language) = LOCALES.iter().find(|it| it.1 == language)?;
        Some(Wording { text: text.parse().ok()?, language })
    }

    fn suits(self, profile: Profile) -> bool {
        LOCALES[profile.locale].1 == self.language
    }
}

/// `orders` is how many the sender has taken.
pub(super) fn check_recipient(model: &Model, number: usize, send: &Send, orders: usize) {
    let trace @ MessageTrace { message, sends, .. } = &model.traces[number];
    let Some(campaign) = campaigns::campaign_of(model, message) else { return };
    let (user, wording) = (message.user, send.wording.expect("a campaign's title can be read"));
    let is_other = |it: &&Send| it.wording.is_some_and(|it| it.text != wording.text);
    let other = sends.iter().filter(is_other).find(|it| it.answer.may_have_arrived());
    ensure!(other.is_none(), OneVersion, "message {number} has {wording:?}, after {other:?}");
    see_if(sends.last().as_ref().is_some_and(is_other), Sight::RetryInNewVersion);
    ensure!(
        campaigns::may_be_chosen(model, campaign, message),
        Audience,
        "message {number} has no audience"
    );

    let known = campaign.versions.iter().rposition(|it| it.order < orders).unwrap_or(0);
    let (older, current) = campaign.versions.split_at(known);
    let is_kept = |version: &&Version| may_have_left(model, trace, send, version);
    let mut versions = Vec::from_iter(older.iter().filter(is_kept).chain(current));
    versions.retain(|version| version.terms.text == wording.text);
    ensure!(!versions.is_empty(), OneVersion, "message {number} is outdated: {wording:?}");
    see_if(wording.text < current[0].terms.text, Sight::OldVersionKept);

    // It was made at some time since its version was ordered.
    let mut narrow = |holds: &dyn Fn(&Version, Profile) -> bool| {
        let profiles = |version: &Version| model.users.profiles(user, version.at_ms..=now_ms());
        versions.retain(|version| profiles(version).any(|it| holds(version, it)));
        !versions.is_empty()
    };
    let is_wanted = narrow(&|version, profile| version.terms.audience.takes(profile));
    ensure!(is_wanted, Audience, "message {number} goes to u{user}, who lacks the tags");
    let is_due = narrow(&|version, profile| {
        version.terms.start.due_ms(profile.offset_ms()).is_none_or(|it| it <= now_ms())
    });
    ensure!(is_due, Timeliness, "message {number} leaves before the time of u{user}");
    let is_understood = narrow(&|_, profile| wording.suits(profile));
    ensure!(is_understood, Language, "message {number} goes to u{user} as {wording:?}");

    let is_quiet = model.users.profiles(user, now_ms()..=now_ms()).all(|it| it.is_quiet(now_ms()));
    let may_disturb = message.lane == Lane::Critical || send.is_by_deposed;
    ensure!(!is_quiet || may_disturb, Timeliness, "message {number} leaves in quiet hours");
    if sends.is_empty() {
        check_rate(model, campaign);
        check_wait(model, number, campaign);
        see(match campaign.terms().audience {
            Audience::List => Sight::SentToList,
            Audience::Tags { .. } => Sight::SentByTags,
        });
        see_if(matches!(campaign.terms().start, Start::Local(_)), Sight::SentAtLocalTime);
    }
}

/// Whether the sender must reckon with an earlier send of this version.
fn may_have_left(model: &Model, trace: &MessageTrace, send: &Send, version: &Version) -> bool {
    let claim = Claim { partition: trace.message.partition, sequence: send.claim };
    // A retry keeps its reservation, and the next owner takes that for a sign of a send.
    let mut tried_by = trace.sends.iter().map(|it| it.claim).chain(trace.first_failed_by);
    let is_inherited = trace.message.cap().is_some() && tried_by.any(|it| it != send.claim);
    is_inherited
        || trace.sends.iter().any(|it| it.answer.may_have_arrived())
        || has_lost_owner(model, claim, version.at_ms)
}

/// Whether an earlier claim has ended since a time, and not by a release. No owner can tell one
/// that crashed from one that never served.
fn has_lost_owner(model: &Model, claim: Claim, since_ms: i64) -> bool {
    let mut lost =
        model.histories.claims_before(claim).filter(|&it| !model.handovers.was_released(it));
    lost.any(|it| model.histories.deposed_ms(it).is_some_and(|at_ms| at_ms >= since_ms))
}

/// For a first attempt. With a clear way, it follows soon on the last thing that it waited for.
fn check_wait(model: &Model, number: usize, campaign: &Campaign) {
    let message = &model.traces[number].message;
    let may_wait =
        message.is_digest || model.users.has_had_quiet_hours(message.user) || campaign.has_rate();
    if may_wait || !model.has_clear_way(message) {
        return;
    }
    see(Sight::CampaignLatencyChecked);
    let Version { terms, at_ms, .. } = campaign.versions[campaign.versions.len() - 1];
    let profiles = model.users.profiles(message.user, at_ms..=now_ms());
    let due_ms = profiles.filter_map(|profile| terms.start.due_ms(profile.offset_ms()));
    let waited_ms =
        now_ms() - due_ms.fold(campaigns::last_word_ms(model, campaign, message), i64::max);
    ensure!(waited_ms <= TIMEOUT_MS, Isolation, "message {number} waited for {waited_ms} ms");
}

/// For a first attempt. A message that a cap or quiet hours may stop uses up none of the rate.
fn check_rate(model: &Model, campaign: &Campaign) {
    let highest = campaign.rates.iter().try_fold(0, |most, &rate| Some(rate?.max(most)));
    let Some((rate, start_ms)) = highest.zip(campaign.earliest_choice_ms()) else { return };
    if model.plan.climate == Climate::Stormy || campaign.message.cap().is_some() {
        return;
    }
    see(Sight::RateChecked);
    let is_counted = |it: &&MessageTrace| {
        !it.sends.is_empty() && !model.users.has_had_quiet_hours(it.message.user)
    };
    let sent = traces_of(model, campaign).iter().filter(is_counted).count() as i64;
    let (claims, elapsed_ms) = (model.handovers.claims() as i64, now_ms() - start_ms);
    let most = claims + i64::from(rate) * (elapsed_ms + claims * BURST_MS) / 1000;
    ensure!(sent <= most, Timeliness, "at {rate} a second, {sent} have left in {elapsed_ms} ms");
}

/// An ending tells when the message was made, and so which profile it had to go by.
pub(super) fn check_turn(model: &Model, number: usize, claim: Claim, made_ms: i64) {
    let MessageTrace { message, sends, is_recall_asked, .. } = &model.traces[number];
    let Some(campaign) = campaigns::campaign_of(model, message) else { return };
    // A recall gives even a user who was not chosen an ending, so that no later choice takes them.
    let may_end = *is_recall_asked || campaigns::may_be_chosen(model, campaign, message);
    ensure!(may_end, Audience, "message {number} ends, and has no audience");
    let is_its = |send: &&Send| send.claim == claim.sequence && send.at_ms >= made_ms;
    let Some(wording) = sends.iter().find(is_its).and_then(|it| it.wording) else { return };
    let profiles = || model.users.profiles(message.user, made_ms..=made_ms);
    let is_understood = profiles().any(|profile| wording.suits(profile));
    ensure!(is_understood, Language, "message {number} was made as {wording:?} at {made_ms} ms");

    let may_be_made_again = sends[0].at_ms < made_ms || has_lost_owner(model, claim, 0);
    let mut versions = campaign.versions.iter().filter(|it| it.terms.text == wording.text);
    let is_wanted = versions.any(|version| profiles().any(|it| version.terms.audience.takes(it)));
    ensure!(
        is_wanted || may_be_made_again,
        Audience,
        "message {number} was made at {made_ms} ms, for a user who had lost the tags"
    );
}

pub(super) fn note_dropped(model: &mut Model, number: usize, user: usize) {
    see(Sight::RecipientDropped);
    model.campaigns[number].dropped += 1;
    let campaign = &model.campaigns[number];
    let MessageTrace { message, sends, outcome, .. } = &model.traces[campaign.first + user];
    let is_untouched = outcome.is_none() && !sends.iter().any(|send| send.has_arrived);
    let has_cause = campaigns::may_be_chosen(model, campaign, message)
        && campaigns::may_be_left_out(model, message);
    ensure!(is_untouched && has_cause, Audience, "c{number} drops u{user} without cause");
}

/// Of the messages that campaigns may make, only some need an ending.
pub(super) fn is_owed(model: &Model, trace: &MessageTrace) -> bool {
    let MessageTrace { message, sends, reservation, .. } = trace;
    campaigns::campaign_of(model, message).is_none_or(|campaign| {
        sends.iter().any(|send| send.answer.may_have_arrived())
            || *reservation == Reservation::Open
            || campaigns::must_be_chosen(model, campaign, message.user)
                && !model.is_campaign_recalled(message, model.orders.len())
    })
}

/// Takes what a partition says of a campaign once all is at rest.
pub fn check_progress(model: &Model, number: usize, partition: u32, told: CampaignProgress) {
    let traces = traces_of(model, &model.campaigns[number]).iter();
    let ended = traces.filter(|it| it.message.partition == partition && it.outcome.is_some());
    let ended = ended.count() as u64;
    ensure!(
        (told.size, told.remaining) == (ended, 0),
        Audience,
        "{ended} messages of c{number} have ended in partition {partition}, which says {told:?}"
    );
}

pub(super) fn traces_of<'a>(model: &'a Model, campaign: &Campaign) -> &'a [MessageTrace] {
    &model.traces[campaign.first..][..model.plan.population]
}
