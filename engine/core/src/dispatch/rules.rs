//! What is judged before each attempt: recall, expiry, a campaign's pause or edit, opt-out, quiet hours and caps.

use super::context::Context;
use super::held::{Held, Hold};
use super::side_messages::original;
use crate::fatigue::{Excess, Settings, Zone};
use crate::state::State;
use crate::trace::Cause;
use crate::{Failure, Lane, Outcome};

/// How soon a deferred message looks whether another's reservation was given back.
const SOONEST_RECHECK_MS: i64 = 1000;
const LATEST_RECHECK_MS: i64 = 300_000;

pub enum Objection {
    End(Outcome, Cause),
    Defer(i64, Cause),
    /// Its campaign is to make it anew.
    Withdraw,
    /// Its campaign is paused, and cannot make it anew.
    Pause,
}

#[derive(Clone, Copy)]
pub struct Recall {
    pub retracts: bool,
}

/// An erasure counts as one, and also stops the retractions and reports of what it covers.
pub fn recall_of(held: &Held, state: &State, cx: &Context) -> Option<Recall> {
    let (stored, State { profiles, erasures, .. }) = (&held.stored, state);
    if erasures.users() > 0 && erasures.cover(stored.user, original(held)) {
        return Some(Recall { retracts: false });
    }
    let profile = profiles.has_recalls().then(|| profiles.get(stored.user)).flatten();
    let of_user = profile.map_or(&[][..], |profile| &profile.recalls);
    if !stored.is_message() || of_user.is_empty() && !cx.controls.has_recalls() {
        return None;
    }
    let label = stored.label();
    let by_id = of_user.iter().filter(|recall| recall.covers(&label, stored.accepted_ms));
    let by_campaign = cx.controls.recalls(label.tenant, label.campaign);
    let retracts = by_id.map(|recall| recall.retracts).chain(by_campaign.map(|it| it.retracts));
    retracts.max().map(|retracts| Recall { retracts })
}

pub fn objection(held: &Held, state: &State, cx: &Context) -> Option<Objection> {
    if recall_of(held, state, cx).is_some() {
        return Some(Objection::End(Outcome::Recalled, Cause::None));
    }
    if is_to_be_withdrawn(held, state, cx) {
        return Some(Objection::Withdraw);
    }
    if held.is_expired(cx.now.wall_ms) {
        return Some(Objection::End(Outcome::Expired, Cause::None));
    }
    if !held.stored.is_message() {
        return None;
    }
    if cx.removed_tenants.iter().any(|tenant| tenant == held.stored.label().tenant) {
        return Some(Objection::End(Outcome::Failed(Failure::TenantRemoved), Cause::None));
    }
    if cx.is_paused(&held.stored) {
        return Some(Objection::Pause);
    }
    let settings = state.profiles.get(held.stored.user).map(|profile| &profile.settings);
    if let Some(cause) = settings.and_then(|settings| opt_out(settings, held)) {
        return Some(Objection::End(Outcome::Blocked, cause));
    }
    let zone = settings.and_then(|own| own.zone.as_ref()).unwrap_or(&cx.policy.zone);
    let quiet_hours = settings.and_then(|own| own.quiet_hours).or(cx.policy.quiet_hours);
    let quiet_hours = quiet_hours.filter(|_| held.lane != Lane::Critical);
    match quiet_hours.and_then(|hours| hours.until_ms(zone, cx.now.wall_ms)) {
        Some(until_ms) => Some(Objection::Defer(until_ms, Cause::QuietHours)),
        None => cap_objection(held, zone, state, cx),
    }
}

#[inline]
fn is_to_be_withdrawn(held: &Held, state: &State, cx: &Context) -> bool {
    let (stored, campaigns) = (&held.stored, cx.controls.campaigns());
    let Some(campaign) = stored.recipient().and_then(|it| campaigns.get(it.campaign)) else {
        return false;
    };
    let is_wanted = match stored.maybe_sent_ms {
        Some(_) => {
            campaigns.is_paused(campaign) && !held.is_from_store() && !stored.audience.has_delivered
        }
        None => {
            stored.of_campaign.version < campaign.version()
                || campaigns.is_paused(campaign)
                // Those that quiet hours or a cap have put off must not all leave at once.
                || campaign.rate.is_some() && stored.due_ms > stored.accepted_ms
                // It was only read ahead, and fares no worse than those that were not.
                || held.is_expired(cx.now.wall_ms) && !stored.has_own_expiry && held.hold == Hold::FromAudience
        }
    };
    is_wanted && !state.walks.is_closed(campaign.number)
}

fn cap_objection(held: &Held, zone: &Zone, state: &State, cx: &Context) -> Option<Objection> {
    let (origin, caps) = (held.origin.filter(|_| !held.is_reserved)?, &cx.policy.caps);
    let (history, now_ms) = (state.fatigue.history(held.stored.user), cx.now.wall_ms);
    let cause = |cap: usize| Cause::Cap(caps.0[cap].name.clone());
    Some(match caps.judge(history, held.lane, origin, zone, now_ms)? {
        Excess::Drop { cap } => Objection::End(Outcome::Capped, cause(cap)),
        Excess::Defer { cap, until_ms, is_firm: true } => Objection::Defer(until_ms, cause(cap)),
        Excess::Defer { cap, until_ms, is_firm: false } => {
            let pause_ms = ((now_ms - held.stored.accepted_ms) / 2)
                .clamp(SOONEST_RECHECK_MS, LATEST_RECHECK_MS);
            let before_expiry_ms = (held.stored.expires_ms - 1).max(now_ms + 1);
            Objection::Defer(until_ms.min(now_ms + pause_ms).min(before_expiry_ms), cause(cap))
        }
    })
}

fn opt_out(settings: &Settings, held: &Held) -> Option<Cause> {
    let (opt_out, label) = (settings.opt_out.as_deref()?, held.stored.label());
    if opt_out.tenants.iter().any(|tenant| tenant == label.tenant) {
        return Some(Cause::OptedOutOfTenant);
    }
    opt_out.scenes.iter().any(|scene| scene == label.scene).then_some(Cause::OptedOutOfScene)
}
