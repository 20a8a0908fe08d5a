//! Takes up what has been ordered for campaigns: a new one, an edit, a pause or its end.
//!
//! An edit or a pause needs no search, since [`rules`](crate::dispatch::rules) stop each message as
//! its turn comes. One that its walk cannot make anew then waits for its expiry in the delay index.

use super::{audience, recall_recipient};
use crate::campaign::Order;
use crate::dispatch::context::Context;
use crate::dispatch::held::{Handle, Stage};
use crate::dispatch::pipeline::Pipeline;
use crate::journal::{StoredMessage, Wait, campaign_bit};
use crate::trace::{Holdup, Step};

/// `known` is how many campaigns there were before it.
pub fn take_up(p: &mut Pipeline, order: &Order, known: usize) {
    let campaign = p.cx.controls.campaigns().named(&order.tenant, &order.name).cloned();
    if let Some(campaign) = &campaign {
        if campaign.number as usize >= known {
            for number in p.partitions.numbers() {
                audience::follow(p, campaign.number, number);
                // One that is being released is left to its next owner.
                if p.partitions.active(number).is_some() {
                    recall_recipient::catch_up(p, number, known);
                }
            }
        }
        p.walkers.restart(campaign.number);
    }
    if order.is_paused == Some(false) {
        restart_walks_of(p, &order.name);
        let label = campaign.as_ref().map_or("", |campaign| &campaign.identity.label);
        let bits = campaign_bit(&order.name) | campaign_bit(label);
        p.partitions.numbers().into_iter().for_each(|number| rewrite_paused(p, number, bits));
        wake_resumed(p);
    }
}

/// For the campaigns whose messages have this `campaign`.
pub fn restart_walks_of(p: &mut Pipeline, label: &str) {
    for number in p.walkers.campaigns() {
        if p.cx.controls.campaigns().get(number).is_some_and(|it| it.identity.label == label) {
            p.walkers.restart(number);
        }
    }
}

pub fn restart_walks(p: &mut Pipeline) {
    p.walkers.campaigns().into_iter().for_each(|number| p.walkers.restart(number));
}

/// For a partition that has just been adopted. A campaign may have been resumed while it had no owner.
pub fn catch_up(p: &mut Pipeline, number: u32) {
    (0..p.cx.controls.campaigns().iter().len() as u32)
        .for_each(|it| audience::follow(p, it, number));
    recall_recipient::catch_up(p, number, 0);
    restart_walks(p);
    rewrite_paused(p, number, u64::MAX);
}

fn rewrite_paused(p: &mut Pipeline, number: u32, campaigns: u64) {
    p.rewrite_timed_segments(number, |segment, _| {
        matches!(segment.wait, Wait::Paused { .. }) && segment.campaigns & campaigns != 0
    });
}

fn wake_resumed(p: &mut Pipeline) {
    let is_paused = |stored: &StoredMessage| stored.of_campaign.is_paused;
    for handle in p.messages.select(|held| held.stage == Stage::OnWheel && is_paused(&held.stored))
    {
        if resume(&mut p.messages[handle].stored, &p.cx) {
            // The wheel passes over a handle whose message is gone.
            let held = p.remove(handle);
            let (hold, handle) = (held.hold, p.messages.insert(held));
            p.put_on_wheel(handle, hold);
        }
    }
}

/// For a message whose turn has come during a pause.
pub fn pause(p: &mut Pipeline, handle: Handle) {
    let (held, mut writer) = p.open(handle);
    (held.stored.of_campaign.is_paused, held.stored.wake_ms) = (true, held.stored.expires_ms);
    writer.trace(held, Step::Parked(Holdup::PausedCampaign));
    // A segment is either of retries or of paused messages.
    let (route, channel) = (held.route, held.channel);
    p.move_to_route(handle, p.cx.routes.on_channel(route, channel));
    p.unreserve(handle);
    p.wait(handle);
}

/// Makes a message due that has waited for a pause, if that is over. Returns whether it is.
#[inline]
pub fn resume(stored: &mut StoredMessage, cx: &Context) -> bool {
    let is_resumed = stored.of_campaign.is_paused && !cx.is_paused(stored);
    if is_resumed {
        // Later than its acceptance, or it would pass for a message that can still be parked.
        stored.wake_ms = stored.due_ms.max(stored.accepted_ms + 1);
        stored.of_campaign.is_paused = false;
    }
    is_resumed
}
