//! Reserves a message's place under its user's caps, and says how soon that must be committed.

use super::Pipeline;
use crate::Lane;
use crate::dispatch::held::{Handle, Held, Hold, Stage};
use crate::dispatch::partition::Urgency;
use crate::dispatch::routes::RouteId;
use crate::fatigue::Stamp;
use crate::journal::Change;

/// The message becomes ready once the reservation is committed.
pub fn reserve(p: &mut Pipeline, handle: Handle) {
    let has_token = p.scheduler.keep_token(p.messages[handle].route);
    let (held, mut writer) = p.open(handle);
    held.is_reserved = true;
    let (user, cx) = (held.stored.user, writer.cx);
    let reservation =
        Stamp::reserved(held.lane, held.stored.offset, held.origin.unwrap_or_default());
    writer.partition.state.fatigue.forget(user, cx.policy.caps.horizon_ms(cx.now.wall_ms));
    writer.journal(Change::Reserved { user, reservation });
    await_commit(p, handle, has_token);
}

/// The message becomes ready once all that has been journaled so far is committed.
#[inline]
pub fn await_commit(p: &mut Pipeline, handle: Handle, has_token: bool) {
    let route = p.messages[handle].route;
    p.open_reservations.add(route);
    let urgency = urgency(p, &p.messages[handle], has_token);
    let (held, mut writer) = p.open(handle);
    (held.stage, held.awaits_commit) = (Stage::Reserving { has_token }, false);
    writer.ready_after_commit(handle, route, urgency);
}

/// So many reservations are worth a wave of commits, and so many ready messages last through one.
fn plenty(p: &Pipeline, route: RouteId) -> usize {
    p.messages.window(route) / 4
}

fn urgency(
    p: &Pipeline,
    &Held { partition, lane, route, ref stored, .. }: &Held,
    has_token: bool,
) -> Urgency {
    // Each of a user's messages waits for a commit of its own.
    let line = || p.partitions[partition].key_order.line(stored.order);
    match urgency_when_low(p, route) {
        _ if lane == Lane::Critical => Urgency::Critical,
        _ if has_token => Urgency::AtOnce,
        _ if p.scheduler.ready(route).len() >= plenty(p, route) => Urgency::None,
        Urgency::Bulk if line().is_some_and(|line| line.len() > 1) => Urgency::Normal,
        urgency => urgency,
    }
}

/// For a route that has few messages ready.
fn urgency_when_low(p: &Pipeline, route: RouteId) -> Urgency {
    match p.cx.routes[route].lane {
        _ if p.open_reservations.on(route) >= plenty(p, route) => Urgency::AtOnce,
        // No more can come. A few large messages fill a window.
        _ if p.messages.is_full(route, Hold::FromLog) => Urgency::AtOnce,
        _ if p.messages.is_full(route, Hold::FromAudience) => Urgency::AtOnce,
        Lane::Bulk => Urgency::Bulk,
        Lane::Critical | Lane::Normal => Urgency::Normal,
    }
}

/// Follows each message that leaves a ready queue. As one runs low, the reservations that were in
/// no hurry are needed.
pub fn urge_if_running_low(p: &mut Pipeline, route: RouteId) {
    if p.scheduler.ready(route).len() + 1 == plenty(p, route) {
        let urgency = urgency_when_low(p, route);
        for number in p.partitions.numbers() {
            if !p.partitions[number].journal.open.reserved.is_empty() {
                p.writer(number).urge(urgency);
            }
        }
    }
}
