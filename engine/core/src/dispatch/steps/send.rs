//! Fills requests with the messages whose turn it is, and takes the channels' answers.

use slotmap::SlotMap;
use smallvec::SmallVec;

use super::devices::ids_on_device;
use super::{attempt, prefetch, rounds};
use crate::dispatch::events::{Answer, Attempt, AttemptId, Blame, Delivery, Verdict, as_text};
use crate::dispatch::held::{FailedAttempt, Handle, Held};
use crate::dispatch::pipeline::{Pipeline, reservation};
use crate::dispatch::scheduler::{Departure, DeviceSend, Strike};
use crate::journal::StoredMessage;
use crate::trace::Cause;
use crate::{Failure, Lane, Outcome, limits};

/// The most messages that one poll looks at for a channel without sending them.
const SKIP_BUDGET: usize = 32;

/// The attempts that await their answers.
#[derive(Default)]
pub struct Sender(SlotMap<AttemptId, Flight>);

struct Flight {
    channel: usize,
    lane: Lane,
    sends: SmallVec<[DeviceSend; 1]>,
    departure: Option<Departure>,
}

enum Next {
    Send(DeviceSend),
    Skipped,
    Nothing,
}

impl Sender {
    pub fn poll(&mut self, p: &mut Pipeline) -> Option<Attempt> {
        (0..p.cx.slots.len()).find_map(|_| {
            let (channel, lane) =
                p.scheduler.next_lane(|| p.partitions.share(), p.cx.now.steady_us)?;
            self.fill(p, channel, lane)
        })
    }

    fn fill(&mut self, p: &mut Pipeline, channel: usize, lane: Lane) -> Option<Attempt> {
        let batch = p.cx.policy.channels.get(channel).map_or(1, |it| it.batch);
        let most = p.scheduler.waiting(channel, lane, batch).min(batch);
        let mut flight =
            Flight { channel, lane, sends: SmallVec::with_capacity(most), departure: None };
        let mut deliveries = SmallVec::<[Delivery; 1]>::with_capacity(most);
        let (mut bytes, mut skipped, mut expires_ms) = (0, 0, i64::MAX);
        while deliveries.len() < batch
            && bytes < limits::ATTEMPT_BYTES
            && skipped < SKIP_BUDGET + deliveries.len()
        {
            let send = match next_send(p, channel, lane, deliveries.is_empty()) {
                Next::Send(send) => send,
                Next::Skipped => {
                    skipped += 1;
                    continue;
                }
                Next::Nothing => break,
            };
            let delivery = delivery_for(p, &send, channel);
            let StoredMessage { goes_alone, expires_ms: own_expiry_ms, .. } =
                p.messages[send.handle].stored;
            bytes += delivery.body.len();
            expires_ms = expires_ms.min(own_expiry_ms);
            deliveries.push(delivery);
            flight.sends.push(send);
            if goes_alone {
                break;
            }
        }
        if deliveries.is_empty() {
            return None;
        }
        flight.departure = p.scheduler.channel_mut(channel).start_request(lane, p.cx.now.steady_us);
        let reply_may_wait = flight.departure.is_some_and(|it| it.reply_may_wait);
        Some(Attempt {
            id: self.0.insert(flight),
            channel,
            lane,
            deliveries,
            expires_ms,
            reply_may_wait,
        })
    }

    pub fn answer(&mut self, p: &mut Pipeline, attempt: AttemptId, mut verdict: Verdict) {
        let Some(flight) = self.0.remove(attempt) else { return };
        note_health(p, &flight, &verdict);
        // A batch may have been refused for the fault of any one in it.
        let mut goes_alone = false;
        if let (Answer::Refused { status }, 2..) = (verdict.answer, flight.sends.len()) {
            verdict.answer = Answer::Failed { status: Some(status), retry_after_ms: 0 };
            goes_alone = true;
        }
        for send in flight.sends {
            if p.messages.get(send.handle).is_some() {
                p.messages[send.handle].stored.goes_alone |= goes_alone;
                match send.token {
                    None => conclude(p, send.handle, &verdict),
                    Some(_) => rounds::conclude(p, send, flight.channel, &verdict),
                }
            }
        }
    }

    pub fn messages_of(&self, attempt: AttemptId) -> impl Iterator<Item = Handle> {
        self.0.get(attempt).into_iter().flat_map(|it| &it.sends).map(|send| send.handle)
    }

    /// Whether a partition has a request out in `normal` or `bulk`.
    pub fn has_slow_lanes_out(&self, p: &Pipeline, number: u32) -> bool {
        let flights = self.0.values().filter(|flight| flight.lane != Lane::Critical);
        let mut messages =
            flights.flat_map(|it| &it.sends).filter_map(|it| p.messages.get(it.handle));
        messages.any(|held| held.partition == number)
    }
}

fn next_send(p: &mut Pipeline, channel: usize, lane: Lane, is_first: bool) -> Next {
    if let Some(send) = p.scheduler.next_device_send(channel, lane) {
        if p.messages[send.handle].stored.goes_alone && !is_first {
            p.scheduler.device_sends(channel, lane).put_back(send);
            return Next::Nothing;
        }
        if rounds::may_still_leave(p, &send, channel) {
            return Next::Send(send);
        }
        rounds::withhold(p, send);
        return Next::Skipped;
    }
    // The fan-out's slots are taken as its messages start their rounds, not as a request is complete.
    if channel == p.cx.policy.fan_out() && !p.scheduler.channel(channel).sendable()[lane] {
        return Next::Nothing;
    }
    let due_ms = |handle| p.messages[handle].stored.due_ms;
    let Some(handle) = p.scheduler.next_ready(channel, lane, due_ms) else { return Next::Nothing };
    let route = p.messages[handle].route;
    p.messages.note_served(handle);
    reservation::urge_if_running_low(p, route);
    prefetch::for_sending(p, route);
    if p.messages[handle].stored.goes_alone && !is_first {
        p.make_ready(handle);
        return Next::Nothing;
    }
    if !attempt::passes_rules(p, handle) {
        return Next::Skipped;
    }
    let send = match rounds::targets(p, handle) {
        None => attempt::start(p, handle).then_some(DeviceSend { handle, token: None }),
        Some(targets) => rounds::start(p, handle, targets),
    };
    send.map_or(Next::Skipped, Next::Send)
}

fn delivery_for(p: &mut Pipeline, send: &DeviceSend, channel: usize) -> Delivery {
    let Held { stored, read_us, .. } = &mut p.messages[send.handle];
    let (id, original_id) = send.token.as_ref().map_or((stored.delivery_id, None), |token| {
        ids_on_device(stored, &p.cx.policy.channels[channel].name, as_text(token))
    });
    let waited_us = read_us.take().map(|read_us| p.cx.now.steady_us - read_us);
    Delivery { id, original_id, body: stored.body(), token: send.token.clone(), waited_us }
}

/// Tells the breakers. A request counts once for each route that had messages in it.
fn note_health(
    p: &mut Pipeline,
    flight @ &Flight { channel, lane, .. }: &Flight,
    verdict: &Verdict,
) {
    let is_answered = matches!(verdict.answer, Answer::Delivered | Answer::Refused { .. });
    p.scheduler.channel_mut(channel).end_request(lane, is_answered);
    if let Some(departure) = flight.departure {
        p.scheduler.channel_mut(channel).time_answer(departure, verdict, p.cx.now.steady_us);
    }
    let mut noted = SmallVec::<[_; 2]>::new();
    for send in &flight.sends {
        let Some(held) = p.messages.get(send.handle) else { continue };
        let route = p.cx.routes.on_channel(held.route, channel);
        if noted.contains(&route) {
            continue;
        }
        noted.push(route);
        if is_answered {
            p.scheduler.note_success(route, p.cx.now.steady_us);
        } else if let Blame::Channel { pause_ms: asked_ms } = verdict.blame {
            let (user, is_first_attempt) = (Some(held.stored.user), held.stored.attempts == 0);
            p.strike(route.for_retries(), Strike { asked_ms, ..Strike::on(lane) });
            // Behind a webhook may be many services, and only some users' may be down.
            let is_doubtful = p.cx.policy.channels[channel].provider.is_none()
                && verdict.answer != Answer::NOT_SENT
                && asked_ms == 0;
            if is_first_attempt && (!is_doubtful || lane == Lane::Bulk) {
                p.strike(route, Strike { lane, user, asked_ms, is_doubtful });
            }
        } else if !p.scheduler.has_answered_since_last_try(held, channel, p.cx.now) {
            // It may be the message's fault, so it is no reason to hold up first attempts.
            p.strike(route.for_retries(), Strike::on(lane));
        }
    }
}

/// For a message that went to its channel as it is.
fn conclude(p: &mut Pipeline, handle: Handle, verdict: &Verdict) {
    let (held, may_have_arrived) = (&mut p.messages[handle], verdict.answer.may_have_arrived());
    let is_news = may_have_arrived && held.stored.maybe_sent_ms.is_none();
    if may_have_arrived {
        held.stored.maybe_sent_ms = Some(p.cx.now.wall_ms);
    }
    let outcome = match verdict.answer {
        Answer::Delivered => Outcome::Delivered,
        Answer::Refused { status } => Outcome::Failed(Failure::Refused { status }),
        Answer::Failed { status, .. } | Answer::Unknown { status, .. } => {
            let (level, next_ms) = p.scheduler.plan_retry(held, held.channel, verdict, p.cx.now);
            let is_traced = is_news || p.scheduler.is_worth_tracing(held);
            attempt::land(p, handle, false);
            p.messages[handle].stored.attempts = level;
            let failure = FailedAttempt { status, may_have_arrived, is_traced };
            return attempt::retry_at(p, handle, Some(failure), next_ms);
        }
    };
    attempt::land(p, handle, true);
    p.finish(handle, outcome, Cause::of_provider(verdict.reason.clone()));
}
