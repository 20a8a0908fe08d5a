//! Reserves a message's place under its user's caps, and says how soon that must be committed.

use super::Pipeline;
use crate::Lane;
use crate::dispatch::held::{Handle, Held, Hold, Stage};
use crate::dispatch::partition::Urgency;
use crate::dispatch::routes::RouteId;
use crate::fatigue::Stamp;
use crate::journal::Change;

/// An entry with so many reservations waits for no more. With a small window it takes fewer, or the
/// waiting ones would fill that.
const FULL_ENTRY: usize = 32;
const ENTRIES_PER_WINDOW: usize = 128;

/// The message becomes ready once the reservation is committed.
pub fn reserve(p: &mut Pipeline, handle: Handle) {
    let has_token = p.scheduler.keep_token(p.messages[handle].route);
    let urgency = if has_token { Urgency::AtOnce } else { urgency(p, &p.messages[handle]) };
    let (held, mut writer) = p.open(handle);
    (held.stage, held.is_reserved) = (Stage::Reserving { has_token }, true);
    let (user, cx) = (held.stored.user, writer.cx);
    let reservation =
        Stamp::reserved(held.lane, held.stored.offset, held.origin.unwrap_or_default());
    writer.partition.state.fatigue.forget(user, cx.policy.caps.horizon_ms(cx.now.wall_ms));
    writer.partition.journal.open.reserved.push(handle);
    writer.journal(Change::Reserved { user, reservation });
    writer.urge(urgency);
}

/// With so many messages ready, a route can do without its next commit for a while.
fn plenty(p: &Pipeline, route: RouteId) -> usize {
    p.messages.window(route) / 4
}

fn urgency(p: &Pipeline, &Held { partition, lane, route, ref stored, .. }: &Held) -> Urgency {
    let partition = &p.partitions[partition];
    let full_entry = FULL_ENTRY.min(p.messages.window(route) / ENTRIES_PER_WINDOW);
    // Each of a user's messages waits for a commit of its own.
    let has_line = || partition.key_order.line(stored.order).is_some_and(|line| line.len() > 1);
    match lane {
        Lane::Critical => Urgency::AtOnce,
        _ if p.scheduler.ready(route).len() >= plenty(p, route) => Urgency::None,
        _ if partition.journal.open.reserved.len() >= full_entry => Urgency::AtOnce,
        // No more can come. Large messages fill a window before they fill an entry.
        _ if p.messages.is_full(route, Hold::FromLog) => Urgency::AtOnce,
        Lane::Bulk if !has_line() => Urgency::Bulk,
        Lane::Normal | Lane::Bulk => Urgency::Normal,
    }
}

/// Follows each message that leaves a ready queue. As one runs low, the reservations that were in
/// no hurry are needed.
pub fn urge_if_running_low(p: &mut Pipeline, route: RouteId) {
    if p.scheduler.ready(route).len() + 1 == plenty(p, route) {
        for number in p.partitions.numbers() {
            if !p.partitions[number].journal.open.reserved.is_empty() {
                p.writer(number).urge(Urgency::Normal);
            }
        }
    }
}
