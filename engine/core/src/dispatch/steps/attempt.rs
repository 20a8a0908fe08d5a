//! A message's time in flight: what it must pass to leave, and what follows if it fails.

use super::orders;
use crate::dispatch::held::{FailedAttempt, Handle, Held, Hold, Stage};
use crate::dispatch::partition::Urgency;
use crate::dispatch::pipeline::{Pipeline, reservation, withdrawal};
use crate::dispatch::rules::Objection;
use crate::dispatch::settle::marks;
use crate::journal::Place;
use crate::limits::{DEFAULT_TTL_MS, LONGEST_WAIT_MS};
use crate::message::judge_delivery;
use crate::policy::Policy;
use crate::push::Judged;
use crate::trace::{Cause, Step, failed_attempt};
use crate::{Outcome, backoff};

/// A message that does not pass has ended, is withdrawn, or waits.
pub fn passes_rules(p: &mut Pipeline, handle: Handle) -> bool {
    let held = &p.messages[handle];
    if held.edition != p.cx.edition && !p.is_outdated(held) && !passes_new_policy(p, handle) {
        return false;
    }
    let held = &p.messages[handle];
    match p.objection(held) {
        Some(Objection::End(outcome, cause)) => p.finish(handle, outcome, cause),
        Some(Objection::Defer(until_ms, cause)) => defer(p, handle, until_ms, cause),
        Some(Objection::Withdraw) => withdrawal::withdraw(p, handle),
        Some(Objection::Pause) => orders::pause(p, handle),
        None if held.needs_reservation() => reservation::reserve(p, handle),
        None => return true,
    }
    false
}

/// Holds a message that was in memory during a reload against the new caps and content rules.
fn passes_new_policy(p: &mut Pipeline, handle: Handle) -> bool {
    let (held, Policy { caps, filter, .. }) = (&mut p.messages[handle], &*p.cx.policy);
    held.edition = p.cx.edition;
    if held.stored.is_message() && !held.is_reserved {
        held.origin = caps.origin_if_covered(held.lane, &held.stored.label());
    }
    let finding = judge_delivery(&held.stored.body(), filter, &mut Judged::default());
    finding.map(|finding| p.finish(handle, Outcome::Blocked, finding.into())).is_none()
}

fn defer(p: &mut Pipeline, handle: Handle, until_ms: i64, cause: Cause) {
    let (held, mut writer) = p.open(handle);
    let stored = &mut held.stored;
    if !stored.has_own_expiry && until_ms - stored.accepted_ms < LONGEST_WAIT_MS {
        stored.expires_ms = until_ms + DEFAULT_TTL_MS;
    }
    if until_ms >= stored.expires_ms {
        return p.finish(handle, Outcome::Expired, cause);
    }
    (stored.due_ms, stored.wake_ms) = (until_ms, until_ms);
    writer.trace(held, Step::Deferred { until_ms, cause });
    p.unreserve(handle);
    p.wait(handle);
}

/// Counts a message as in flight, unless it must wait for a commit first.
pub fn start(p: &mut Pipeline, handle: Handle) -> bool {
    let Held { lane, channel, route, .. } = p.messages[handle];
    let (held, mut writer) = p.open(handle);
    let (partition, cx) = (&mut *writer.partition, writer.cx);
    let (may_start, is_surely_owner) = (partition.may_start(lane), partition.is_surely_owner(cx));
    let has_room = partition.sends.count(channel, lane) < cx.bounds.uncommitted_sends;
    if !(may_start && is_surely_owner && has_room) {
        held.stage = Stage::HeldBack;
        partition.sends.hold_back(channel, lane, handle);
        match (may_start, is_surely_owner) {
            (false, _) => {}
            (true, true) => writer.hurry(),
            (true, false) => writer.force_commit(),
        }
        return false;
    }
    partition.sends.start(channel, lane);
    held.stage = Stage::InFlight;
    if held.is_from_store() && held.stored.is_message() || held.was_stored {
        held.was_marked |= marks::unmark(&mut writer, held);
    }
    if held.hold == Hold::FromAudience {
        p.messages.change(handle, |held| held.hold = Hold::Left);
    }
    p.scheduler.note_departure(route, p.cx.now.steady_us);
    true
}

/// Takes a message out of flight. If it ends, or has reached some of its devices, a crash would
/// repeat it until the next commit. A failure counts until then too, or any number of retries could
/// lie ahead of a send that a crash loses. A retry that is still in the log has been counted already,
/// so this must come before the failure is added to the message's attempts.
pub fn land(p: &mut Pipeline, handle: Handle, has_outcome: bool) {
    let held = &mut p.messages[handle];
    let Held { partition: number, lane, channel, .. } = *held;
    held.stage = Stage::Moving;
    let awaits_commit = has_outcome || held.stored.attempts == 0 || held.is_from_store();
    let partition = &mut p.partitions[number];
    let unwritten = partition.sends.end(channel, lane, awaits_commit);
    let is_urgent = unwritten >= p.cx.bounds.uncommitted_sends / 2;
    if !has_outcome {
        if awaits_commit && is_urgent {
            // A failure may journal nothing, and only a commit frees its room.
            p.writer(number).force_commit();
        }
        p.release_held_back(number, channel, lane);
    } else if is_urgent {
        partition.journal.open.urgency = partition.journal.open.urgency.max(Urgency::AtOnce);
    }
}

pub fn retry_at(p: &mut Pipeline, handle: Handle, failure: Option<FailedAttempt>, next_ms: i64) {
    let held = &mut p.messages[handle];
    // Only a receiver's `Retry-After` puts a try so far past the expiry. It will never leave then.
    let is_hopeless = next_ms >= held.stored.expires_ms.saturating_add(backoff::FIRST_MS as i64);
    held.stored.wake_ms = next_ms.min(held.stored.expires_ms);
    let held = &p.messages[handle];
    if let Some(failure) = failure.filter(|_| held.stored.is_message()) {
        let FailedAttempt { status, may_have_arrived, is_traced } = failure;
        if is_traced {
            let step = Step::AttemptFailed { status, may_have_arrived, next_ms };
            p.partitions.writer(held.partition, &p.cx).trace(held, step);
        }
        if !is_hopeless {
            let reason =
                || format!("{}; it will be tried again", failed_attempt(status, may_have_arrived));
            p.watches.note(held, next_ms, || Some(reason()));
        }
    }
    if p.is_recalled(held) {
        return p.finish(handle, Outcome::Recalled, Cause::None);
    }
    if is_hopeless || held.is_expired(p.cx.now.wall_ms) {
        return p.finish(handle, Outcome::Expired, Cause::None);
    }
    if held.stored.attempts > 0 {
        p.move_to_route(handle, held.route.for_retries());
    }
    p.wait(handle);
}

/// For a message of a partition that is being released. What it stages must be stored at once.
pub fn leave_to_next_owner(p: &mut Pipeline, handle: Handle) {
    let held = &p.messages[handle];
    if held.stored.has_been_tried() {
        // Stored, a retry keeps its count and its due time.
        p.timers.stage(held.partition, held.lane, handle);
    } else if let Place::Audience(_) = held.place {
        withdrawal::give_back(p, handle);
    } else {
        p.unreserve(handle);
        p.remove(handle);
    }
}
