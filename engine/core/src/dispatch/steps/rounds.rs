//! Sends a message to each of its devices, and adds up their answers.
//!
//! It stays one message, with one place, one reservation and one ending. When its turn comes, it is
//! in flight for a round: until each device has had a device send, which waits for a slot of that
//! device's channel. A message whose devices are on several channels waits for its turn at the
//! fan-out, so that no one of them decides when the others get it.

use smallvec::SmallVec;

use super::attempt;
use super::devices::{self, Target, Targets, common_channel, key_of};
use crate::device::{DeviceChange, DeviceKey};
use crate::dispatch::events::{Answer, Blame, Verdict, as_text};
use crate::dispatch::held::{FailedAttempt, Handle, Held, Round};
use crate::dispatch::partition::Writer;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::routes::RouteId;
use crate::dispatch::scheduler::{DeviceSend, Strike};
use crate::dispatch::settle::reports;
use crate::journal::NEVER;
use crate::trace::{Cause, Fate, Step};
use crate::{Failure, Lane, Outcome};

/// Tenants read the trace, and a user's devices are not theirs to know.
const SHOWN_TOKEN_CHARACTERS: usize = 6;

fn abridge(token: &str) -> String {
    let shown = SHOWN_TOKEN_CHARACTERS.min(token.len() / 2);
    format!("…{}", &token[token.ceil_char_boundary(token.len() - shown)..])
}

pub fn targets(p: &Pipeline, handle: Handle) -> Option<Targets> {
    let held = &p.messages[handle];
    devices::targets(held, &p.partitions[held.partition].state, &p.cx.policy)
}

/// Returns the first device send on the message's own channel, which has a slot for it.
pub fn start(p: &mut Pipeline, handle: Handle, mut targets: Targets) -> Option<DeviceSend> {
    let (all, now_ms) = (targets.len(), p.cx.now.wall_ms);
    let later = targets.iter().filter(|target| target.next_try_ms > now_ms);
    let later = SmallVec::<[_; 2]>::from_iter(later.map(|target| target.channel));
    targets.retain(|target| target.next_try_ms <= now_ms);
    if targets.is_empty() {
        go_on(p, handle, None);
        return None;
    }
    attempt::start(p, handle).then_some(())?;
    relabel(p, handle, &targets);
    let Held { channel: home, lane, route, .. } = p.messages[handle];
    let (level, channels) =
        (p.messages[handle].stored.attempts, targets.iter().map(|it| it.channel));
    let stuck = channels.clone().filter(|&it| it != home && is_stuck(p, route, it));
    // It can move to a stuck channel's queue only if no other channel's device is left behind.
    let stuck =
        common_channel(stuck, &p.cx.policy).filter(|it| later.iter().all(|other| other == it));
    if home == p.cx.policy.fan_out() && level > 0 {
        note_fan_out_retry(p, route, channels.chain(later));
    }
    let held = &mut p.messages[handle];
    held.round = Round {
        sends: targets.len() as u8,
        is_for_several: all > 1,
        is_one_of_several: all > 1 || held.stored.audience.standing.is_some(),
        has_rest: targets.len() < all,
        ..Round::default()
    };
    p.scheduler.channel_mut(home).start_round(lane);
    let mut first = None;
    for Target { channel, token, .. } in targets {
        let send = DeviceSend { handle, token: Some(token) };
        let is_dead =
            channel != home && p.scheduler.is_dead(p.cx.routes.on_channel(route, channel));
        if stuck == Some(channel) {
            let round = &mut p.messages[handle].round;
            round.has_moved_on = true;
            // As a retry, it holds up none of the user's messages for the other devices.
            round.level = round.level.max(is_dead.into());
            withhold(p, send);
        } else if is_dead && level == 0 {
            conclude(p, send, channel, &Answer::NOT_SENT.into());
        } else if channel != home || first.is_some() {
            p.scheduler.device_sends(channel, lane).push(send, channel == home);
        } else {
            first = Some(send);
        }
    }
    first
}

/// A retry at the fan-out goes even to dead channels, as their probe. If it has only such channels
/// left, the fan-out's breaker spaces it out, until one of them is back.
fn note_fan_out_retry(p: &mut Pipeline, route: RouteId, mut channels: impl Iterator<Item = usize>) {
    if channels.all(|it| p.scheduler.is_dead(p.cx.routes.on_channel(route, it).for_retries())) {
        p.strike(route, Strike::on(p.cx.routes[route].lane));
    } else {
        p.scheduler.forget_strikes(route);
    }
}

/// What is left of a message for such a channel goes to wait on that channel's own routes.
fn is_stuck(p: &Pipeline, route: RouteId, channel: usize) -> bool {
    let (slots, rate) = (p.scheduler.fan_out_slots(), p.cx.policy.channels[channel].rate);
    let longest_line = rate.map_or(0, |rate| rate.shared as usize).min(slots / 4);
    p.scheduler.is_stuck(p.cx.routes.on_channel(route, channel), longest_line)
}

/// The user's devices may have changed since it came. Its retraction follows its label.
fn relabel(p: &mut Pipeline, handle: Handle, targets: &Targets) {
    let (stored, policy) = (&p.messages[handle].stored, &p.cx.policy);
    if !stored.audience.is_any_channel {
        return;
    }
    let labelled = policy.channel_or_fan_out_named(stored.label().channel);
    let earlier = labelled.filter(|_| stored.has_been_tried());
    let channel = common_channel(targets.iter().map(|it| it.channel).chain(earlier), policy);
    if let Some(channel) = channel.filter(|_| channel != labelled) {
        p.messages
            .change(handle, |held| held.stored.relabel(policy.channel_or_fan_out_name(channel)));
    }
}

/// Whether all that let a device send's message go still holds, after its wait for a slot.
pub fn may_still_leave(p: &Pipeline, send: &DeviceSend, channel: usize) -> bool {
    let held = &p.messages[send.handle];
    let partition = &p.partitions[held.partition];
    let is_same = |it: &Target| it.channel == channel && Some(&it.token) == send.token.as_ref();
    !p.scheduler.is_paused(held.route)
        && partition.may_start(held.lane)
        && partition.is_surely_owner(&p.cx)
        && held.edition == p.cx.edition
        && p.objection(held).is_none()
        && targets(p, send.handle).is_some_and(|targets| targets.iter().any(is_same))
}

/// A channel that hangs or fails may take long to give a device send its turn. Meanwhile the round
/// would keep its place at the fan-out, and put off the retries of its other devices.
pub fn fail_sends_to_dead_channels(p: &mut Pipeline) {
    for (channel, lane) in
        (0..p.cx.policy.fan_out()).flat_map(|it| Lane::ALL.map(|lane| (it, lane)))
    {
        let sends = if p.scheduler.channel(channel).is_silent(lane) {
            p.scheduler.device_sends(channel, lane).take_fanned_out()
        } else if p.scheduler.is_backing_off(channel) {
            // Probes may keep step with the sweeps, and must have time to leave.
            p.scheduler.device_sends(channel, lane).take_overdue()
        } else {
            continue;
        };
        let (failed, kept) = sends.into_iter().partition::<Vec<_>, _>(|send| {
            let held = &p.messages[send.handle];
            let route = p.cx.routes.on_channel(held.route, channel);
            // Retries trip only their own breaker.
            p.scheduler.is_dead(if held.stored.attempts > 0 { route.for_retries() } else { route })
        });
        p.scheduler.device_sends(channel, lane).put_back_overdue(kept);
        failed.into_iter().for_each(|send| conclude(p, send, channel, &Answer::NOT_SENT.into()));
    }
}

pub fn conclude(p: &mut Pipeline, send: DeviceSend, channel: usize, verdict: &Verdict) {
    let (handle, token, now) = (send.handle, send.token.unwrap_or_default(), p.cx.now);
    let (held, may_have_arrived) = (&p.messages[handle], verdict.answer.may_have_arrived());
    let (mut fate, status, (level, next_try_ms)) = match verdict.answer {
        Answer::Delivered => (Fate::Delivered, None, (0, NEVER)),
        Answer::Refused { status } => (Fate::Refused, Some(status), (0, NEVER)),
        Answer::Failed { status, .. } | Answer::Unknown { status, .. } => {
            let (level, next_ms) = p.scheduler.plan_retry(held, channel, verdict, now);
            (Fate::ToBeRetried, status, (level, next_ms.min(NEVER - 1)))
        }
    };
    let is_traced = fate != Fate::ToBeRetried
        || may_have_arrived && held.stored.maybe_sent_ms.is_none()
        || p.scheduler.is_worth_tracing(held);
    let (held, mut writer) = p.open(handle);
    let Held { stored, round, .. } = held;
    round.has_left = true;
    if fate == Fate::ToBeRetried {
        (round.has_rest, round.level) = (true, round.level.max(level as u8));
        round.failure = Some(FailedAttempt { status, may_have_arrived, is_traced });
    }
    stored.audience.has_delivered |= fate == Fate::Delivered;
    if may_have_arrived {
        stored.maybe_sent_ms = Some(now.wall_ms);
    }
    if fate == Fate::Delivered && !round.is_one_of_several {
        return end_send(p, handle);
    }

    let (policy, reason) = (&writer.cx.policy, verdict.reason.clone());
    let key = key_of(channel, &token, policy);
    if let Blame::Token { dead_since_ms } = verdict.blame {
        fate = remove_dead_token(&mut writer, held, key, dead_since_ms);
    }
    let standing = held.stored.audience.standing.get_or_insert_default();
    standing.next_tries_ms.retain(|&(other, _)| other != key);
    standing.next_tries_ms.push((key, next_try_ms));
    match (fate, status) {
        (Fate::Refused, Some(status)) => {
            standing.refusal = Some((Failure::Refused { status }, reason.clone()));
        }
        (Fate::Dead { .. }, _) => {
            standing.refusal.get_or_insert_with(|| (Failure::DeadToken, reason.clone()));
            reports::dead_token(&mut writer, held, channel, as_text(&token), &reason);
        }
        _ => {}
    }
    if is_traced && held.stored.is_message() && !token.is_empty() {
        let (channel, token) = (policy.channels[channel].name.clone(), as_text(&token));
        let token = if let Fate::Dead { .. } = fate { token.into() } else { abridge(token) };
        writer.trace(held, Step::Device { channel, token, fate, status, reason });
    }
    end_send(p, handle);
}

/// One that was registered after its death is alive.
fn remove_dead_token(writer: &mut Writer, held: &Held, key: DeviceKey, dead_since_ms: i64) -> Fate {
    let devices = writer.partition.state.devices.of(held.stored.user);
    let registered = devices.iter().find(|device| device.key() == key);
    if registered.is_some_and(|device| device.registered_ms > dead_since_ms) {
        return Fate::Refused;
    }
    if registered.is_some() {
        writer.change_devices(held.stored.user, DeviceChange::Remove(key));
    }
    Fate::Dead { was_removed: registered.is_some() }
}

/// For a device send that has not left, and now must not.
pub fn withhold(p: &mut Pipeline, send: DeviceSend) {
    p.messages[send.handle].round.has_rest = true;
    end_send(p, send.handle);
}

fn end_send(p: &mut Pipeline, handle: Handle) {
    let held = &mut p.messages[handle];
    held.round.sends -= 1;
    let Held { partition: number, lane, channel, round, .. } = *held;
    if round.sends > 0 {
        return;
    }
    let may_have_delivered = round.has_left && held.stored.audience.has_delivered;
    p.scheduler.channel_mut(channel).end_round(lane);
    attempt::land(p, handle, !round.has_rest || may_have_delivered);
    if !round.has_rest {
        finish(p, handle);
    } else if round.has_left || round.has_moved_on {
        // Otherwise it is no retry, and keeps to its user's order.
        if round.level > 0 {
            p.messages[handle].stored.attempts = round.level.into();
        }
        go_on(p, handle, round.failure);
    } else if p.partitions[number].is_releasing() {
        attempt::leave_to_next_owner(p, handle);
        p.store_staged(number, lane);
    } else {
        p.make_ready(handle);
    }
}

/// Ends a message that has no device left, or has it wait for the one that is next due.
fn go_on(p: &mut Pipeline, handle: Handle, failure: Option<FailedAttempt>) {
    let targets = targets(p, handle).unwrap_or_default();
    let next_ms = targets.iter().map(|target| target.next_try_ms.max(p.cx.now.wall_ms)).min();
    // On one of several channels, it would wait for that one's breaker with all its devices.
    let home = common_channel(targets.iter().map(|target| target.channel), &p.cx.policy);
    let (Some(next_ms), Some(home)) = (next_ms, home) else { return finish(p, handle) };
    p.move_to_route(handle, p.cx.routes.on_channel(p.messages[handle].route, home));
    attempt::retry_at(p, handle, failure, next_ms);
}

fn finish(p: &mut Pipeline, handle: Handle) {
    let audience = &mut p.messages[handle].stored.audience;
    let (outcome, cause) = match audience.standing.take().and_then(|it| it.refusal) {
        _ if audience.has_delivered => (Outcome::Delivered, Cause::None),
        Some((failure, reason)) => (Outcome::Failed(failure), Cause::of_provider(reason)),
        None => (Outcome::Failed(Failure::NoDevice), Cause::None),
    };
    p.finish(handle, outcome, cause);
}
