//! What is judged over all messages: memory as the run goes, and the rest at its end.

use std::collections::{BTreeMap, BTreeSet};

use corelane_core::Outcome;
use corelane_core::dispatch::{Answer, Claim, FETCHES};

use super::{Address, Funnel, Message, MessageTrace, Model, RouteLoad, recipients};
use crate::plan::Climate;
use crate::sight::{Sight, see, see_if};

/// However full its route is, a campaign may have made so many messages that have yet to leave.
const LEAST_AHEAD: usize = 32;

/// A message for devices may wait at either provider or at the fan-out.
fn queues(address: Address) -> usize {
    if address == Address::Devices { 3 } else { 1 }
}

/// A route has a window from the log, one from the store and one to it, and its part of the wheel.
/// Its retries have as much again, but for the window from the log. Campaigns add a window, what is
/// in flight, and a little for each.
pub fn check_memory(model: &Model, held: usize) {
    let plan = &model.plan;
    let window = plan.bounds.window.max(2 * plan.slots * plan.batch);
    let room =
        window + 2 * (2 * window + plan.bounds.wheel + FETCHES * plan.bounds.segment_messages);
    let mut most = 0;
    for (&(.., address), &RouteLoad { accepted, ended, campaigns }) in &model.routes {
        see_if(accepted - ended > room * queues(address), Sight::BacklogPastMemory);
        let room = room + 2 * window * campaigns.min(1) + LEAST_AHEAD * campaigns;
        most += (accepted + campaigns * plan.population).min(room * queues(address));
    }
    if held > most {
        let retracted = model.traces.iter().filter(|it| model.is_to_be_retracted(&it.message));
        let most = most + retracted.count();
        ensure!(held <= most, Bounds, "a shard holds {held} messages, and has room for {most}");
    }
}

/// Something that has yet to happen.
pub fn unfinished(model: &Model) -> Option<String> {
    model.traces.iter().enumerate().find_map(|(number, trace)| {
        let has_arrived = trace.sends.iter().any(|it| it.has_arrived && !it.is_by_deposed);
        let is_unretracted = (has_arrived || trace.outcome == Some(Outcome::Delivered))
            && trace.message.address != Address::Devices
            && model.is_to_be_retracted(&trace.message)
            && !trace.is_retracted;
        if (trace.outcome.is_none() || trace.endings < trace.records)
            && recipients::is_owed(model, trace)
        {
            let Message { user, made_by, .. } = trace.message;
            return Some(format!(
                "message {number} for u{user}, made by {made_by:?}, has not ended"
            ));
        }
        is_unretracted.then(|| format!("message {number} has not been retracted"))
    })
}

/// Takes how many segments the store has left, and the sums of its funnel's rows.
pub fn check_at_rest(model: &Model, segments: usize, funnel: &Funnel) {
    check_caps(model);
    check_repeats(model);
    funnel.check(model);
    // After a fault, a segment may be left for the next claim to sweep.
    let may_litter = model.plan.climate == Climate::Stormy;
    ensure!(segments == 0 || may_litter, Bounds, "{segments} segments are left in the store");
}

fn check_caps(model: &Model) {
    let mut arrivals = BTreeMap::<_, Vec<_>>::new();
    for (number, MessageTrace { message, sends, .. }) in model.traces.iter().enumerate() {
        if let (Some(cap), Some(first)) = (message.cap(), sends.iter().find(|it| it.has_arrived)) {
            arrivals.entry((message.user, cap)).or_default().push((first.at_ms, number));
        }
    }
    for ((user, cap), mut arrivals) in arrivals {
        let cap = model.plan.caps[cap];
        arrivals.sort_unstable();
        for run in arrivals.windows(cap.limit + 1) {
            see(Sight::CapWindowRolled);
            let is_spread = run[cap.limit].0 - run[0].0 > cap.window_ms;
            ensure!(is_spread, Caps, "against {cap:?}, u{user} got (time, message) {run:?}");
        }
    }
}

/// A delivery that a later owner attempts again is charged to the owner that made it.
fn check_repeats(model: &Model) {
    let mut charged = BTreeMap::<_, BTreeSet<_>>::new();
    for (number, MessageTrace { message, sends, .. }) in model.traces.iter().enumerate() {
        for send in sends.iter().filter(|send| send.answer == Answer::Delivered) {
            if sends.iter().any(|other| other.device == send.device && other.claim > send.claim) {
                see(Sight::SendRepeatedAfterFault);
                see_if(message.made_by.is_some(), Sight::RecipientRepeated);
                let key = (message.partition, send.claim, message.lane, message.address);
                charged.entry(key).or_default().insert(number);
            }
        }
    }
    for ((partition, sequence, _, address), messages) in charged {
        let claim = Claim { partition, sequence };
        let is_planned =
            model.plan.climate != Climate::Stormy || model.handovers.was_released(claim);
        let most =
            if is_planned { 0 } else { model.plan.bounds.uncommitted_sends * queues(address) };
        ensure!(
            messages.len() <= most,
            AtLeastOnce,
            "{claim:?} may cause {most} repeats, and caused {messages:?}"
        );
    }
}
