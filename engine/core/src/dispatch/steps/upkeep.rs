//! The slow work on waiting messages: moving them to the store, and keeping what is stored fresh.

use hashbrown::HashSet;

use super::fetch::Fetcher;
use super::recall::Recalls;
use super::{orders, rounds};
use crate::dispatch::context::Context;
use crate::dispatch::delay_index::FAR_MS;
use crate::dispatch::held::{Handle, Held, Hold, Stage};
use crate::dispatch::pipeline::{Pipeline, withdrawal};
use crate::dispatch::routes::RouteId;
use crate::dispatch::spill_queues::SpillKey;
use crate::journal::{Change, Place};
use crate::state::State;

/// How often waiting messages are looked over.
const SWEEP_INTERVAL_US: u64 = 250_000;
/// Any segment may hold an erased user's message. However often users are erased, a partition's
/// segments are rewritten for it only once in this time for each that it has.
const ERASURE_PACE_MS: i64 = 2000;
/// An erased user's message that was on its way to the store is there within this.
const PARKING_MS: i64 = 2000;
/// An erasure that lies further ahead than this was timed by a clock that was wrong.
const CLOCK_SKEW_MS: i64 = 60_000;

#[derive(Default)]
pub struct Upkeep {
    next_sweep_us: u64,
    /// Each sweep parks the stopped messages of one partition.
    last_parked: usize,
}

impl Upkeep {
    pub fn sweep_if_due(&mut self, p: &mut Pipeline, recalls: &mut Recalls, fetcher: &Fetcher) {
        if p.cx.now.steady_us < self.next_sweep_us {
            return;
        }
        self.next_sweep_us = p.cx.now.steady_us + SWEEP_INTERVAL_US;
        p.scheduler.sweep();
        rounds::fail_sends_to_dead_channels(p);
        p.watches.sweep(p.cx.now.wall_ms);
        recalls.sweep(p);
        let numbers = p.partitions.numbers();
        if p.cx.routes.ids().any(|route| must_leave_memory(p, route)) {
            self.last_parked = (self.last_parked + 1) % numbers.len().max(1);
            numbers.get(self.last_parked).into_iter().for_each(|&it| park_stopped(p, it, fetcher));
        }
        store_overflow(p);
        for number in numbers {
            p.refill_all(number);
            p.spill_queues.sweep(number).into_iter().for_each(|queue| p.store_tail(queue));
            p.store_all_staged(number);
            p.writer(number).sweep();
        }
        p.spill_queues.stop_mixing_if_done(&p.cx);
        settle_pauses(p);
        p.partitions.measure_report_backlog(&p.cx);
    }

    /// A shard with nothing in memory sleeps until it has a segment to read.
    pub fn deadline_us(&self, p: &Pipeline) -> Option<u64> {
        let is_idle = p.messages.len() == 0
            && p.watches.is_empty()
            && p.spill_queues.is_empty()
            && p.partitions.iter().all(|partition| partition.state.base.funnel.gathered() == 0);
        let read_ms =
            if is_idle { p.delay_index.first_ms()? - FAR_MS - p.cx.clock_offset_ms } else { 0 };
        Some(self.next_sweep_us.max(read_ms.max(0) as u64 * 1000))
    }
}

/// First attempts that wait for a dead channel stay unless those behind them are being parked.
fn must_leave_memory(p: &Pipeline, route: RouteId) -> bool {
    p.scheduler.is_paused(route)
        || p.scheduler.has_long_outage(route)
            && (route.is_for_retries() || p.spill_queues.is_parking(route))
}

/// Parks what a pause or a long outage has caught in memory. Left there, it would pin its place in the
/// log for as long as that lasts: nothing after it could be trimmed, and a restart would read it all again.
fn park_stopped(p: &mut Pipeline, number: u32, fetcher: &Fetcher) {
    let mut waiting = p.messages.select(|held| {
        held.partition == number
            && must_leave_memory(p, held.route)
            && held.hold != Hold::ToStore
            && held.stage != Stage::OnWheel
    });
    waiting.sort_by_key(|&handle| (p.messages[handle].route, p.messages[handle].stored.offset));
    let by_route =
        waiting.chunk_by(|&one, &other| p.messages[one].route == p.messages[other].route);
    for handles in Vec::from_iter(by_route) {
        let (Held { route, lane, .. }, partition) =
            (&p.messages[handles[0]], &p.partitions[number]);
        let pins_old_bytes = |&handle: &Handle| match p.messages[handle].place {
            Place::Log { .. } => true,
            Place::Audience(_) => false,
            Place::Segment { id, .. } => {
                partition.state.base.segments[&id].written_ms
                    < stale_before_ms(&partition.state, &p.cx)
            }
        };
        if handles.iter().any(pins_old_bytes)
            && count_at_rest(p, number, *route) == Some(handles.len())
            && !fetcher.is_fetching(*route)
            && !p.spill_queues.is_catching_up(number, *lane)
            && partition.can_store(*lane, &p.cx)
        {
            park_in_front(p, number, *route, handles);
        }
    }
}

/// How many of a partition's messages are ready on a route, or in line behind those.
fn count_at_rest(p: &Pipeline, number: u32, route: RouteId) -> Option<usize> {
    let with_line = |held: &Held| {
        let line =
            p.partitions[number].key_order.line(held.stored.order).filter(|_| held.is_ordered);
        // What is left of a message for some devices keeps its line, on another route.
        let mut followers = line.into_iter().flatten();
        followers.try_fold(1, |count, &it| (p.messages[it].route == route).then_some(count + 1))
    };
    let ready = p.scheduler.ready(route).map(|handle| &p.messages[handle]);
    ready.filter(|held| held.partition == number).map(with_line).sum()
}

/// The messages go to the front of their route's spill queue. They are then just where a crash would
/// have put them, behind their users' spill queues, and their offsets get them past those.
fn park_in_front(p: &mut Pipeline, number: u32, route: RouteId, handles: &[Handle]) {
    let leaving = HashSet::<_>::from_iter(handles.iter().copied());
    p.scheduler.retain(route, |handle| !leaving.contains(&handle));
    // Only what is stored has offsets that let earlier messages pass.
    p.spill_queues.stop_fetching(number, route).into_iter().for_each(|queue| p.store_tail(queue));

    let mut in_order = Vec::new();
    for &handle in handles {
        p.unreserve(handle);
        let held = &mut p.messages[handle];
        if std::mem::take(&mut held.is_ordered) {
            p.partitions[number].key_order.remove(held.stored.order);
        }
        if held.stored.wake_ms != held.stored.accepted_ms || held.stored.attempts > 0 {
            p.stage(handle);
        } else if let Place::Audience(_) = held.place {
            withdrawal::give_back(p, handle);
        } else if held.stored.recipient().is_some() {
            // It has no place in the log's order.
            p.stage(handle);
        } else {
            in_order.push(handle);
        }
    }
    let queue = (number, SpillKey::Route(route));
    p.spill(in_order, queue, route);
    p.spill_queues.sort(queue);
}

/// Stores what was put on the wheel for want of room, once there is room. Left there, a far
/// schedule would hold up its lane until it is due.
fn store_overflow(p: &mut Pipeline) {
    if !p.timers.take_overflow() {
        return;
    }
    let handles =
        p.messages.select(|held| held.stage == Stage::OnWheel && held.hold == Hold::ToStore);
    let mut placed = Vec::from_iter(
        handles.iter().map(|&it| ((p.messages[it].partition, p.messages[it].lane), it)),
    );
    placed.sort_by_key(|&(place, _)| place);
    for group in placed.chunk_by(|one, other| one.0 == other.0) {
        let ((number, lane), _) = group[0];
        if p.partitions[number].can_store(lane, &p.cx) {
            // The wheel passes over a handle whose message is gone.
            let messages = group.iter().map(|&(_, handle)| p.remove(handle)).collect();
            p.store_by_time(messages);
        } else {
            p.timers.note_overflow();
        }
    }
}

/// Journals that the paused tenants' sends are all recorded, once they are. A later crash then
/// does not count their waiting messages as possibly sent.
fn settle_pauses(p: &mut Pipeline) {
    let Some(pause) = p.cx.controls.pauses().map(|(_, number)| number).max() else { return };
    let mut unsettled = p.partitions.numbers();
    unsettled.retain(|&number| !p.partitions[number].state.crashes.has_settled(pause));
    if unsettled.is_empty() {
        return;
    }
    for held in p.messages.iter().filter(|held| p.scheduler.is_paused(held.route)) {
        let is_stored = held.is_from_store() && held.hold != Hold::ToStore;
        if held.stage == Stage::InFlight || held.stored.maybe_sent_ms.is_some() && !is_stored {
            unsettled.retain(|&number| number != held.partition);
        }
    }
    for number in unsettled {
        let crashes = p.partitions[number].state.crashes.with_settled(pause);
        p.writer(number).journal(Change::Crashed(crashes));
    }
}

/// A segment that was written before this is to be rewritten.
fn stale_before_ms(state: &State, cx: &Context) -> i64 {
    let paced_ms = cx.now.wall_ms - ERASURE_PACE_MS * state.base.segments.len() as i64;
    let for_erasures_ms = (state.erasures.latest_ms() + PARKING_MS).min(paced_ms);
    for_erasures_ms.max(cx.now.wall_ms - cx.renewal_ms())
}

/// Rewrites the segments that would otherwise lie unread for long.
pub fn renew_segments(p: &mut Pipeline, number: u32) {
    let before_ms = stale_before_ms(&p.partitions[number].state, &p.cx);
    p.rewrite_segments(number, |segment| segment.written_ms < before_ms);
}

/// Follows the context's last [step](crate::dispatch::context::ClockStep) of the wall clock.
#[cold]
pub fn follow_clock_step(p: &mut Pipeline) {
    let (step, now) = (p.cx.last_step, p.cx.now);
    let all = p.messages.iter_mut().chain(p.delay_index.compacting_mut());
    all.for_each(|held| step.shift(&mut held.stored));

    orders::restart_walks(p);
    p.timers.clear_wheel(now);
    let mut waiting = p.messages.select(|held| held.stage == Stage::OnWheel);
    waiting.sort_unstable_by_key(|&handle| p.messages[handle].stored.offset);
    waiting.into_iter().for_each(|it| p.timers.set(it, p.messages[it].stored.wake_ms, now));
    for number in p.partitions.numbers() {
        p.writer(number).journal(Change::ClockStepped { to_ms: now.wall_ms, by_ms: step.by_ms });
        let partition = &mut p.partitions[number];
        partition.trace.follow_clock_step(&partition.state);
        mend_future_times(p, number);
    }
}

/// After the clock has been set back, an erasure would stop the user's new messages too, and stored
/// retries would wait until the clock has come round to them.
pub fn mend_future_times(p: &mut Pipeline, number: u32) {
    let now_ms = p.cx.now.wall_ms;
    if p.partitions[number].state.erasures.latest_ms() > now_ms + CLOCK_SKEW_MS {
        p.writer(number).journal(Change::ErasureTimesDropped { after_ms: now_ms });
    }
    p.rewrite_timed_segments(number, |segment, cx| cx.is_from_the_future(segment));
}
