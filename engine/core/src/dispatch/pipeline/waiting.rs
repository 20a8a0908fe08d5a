//! Moves messages that have a time of their own between the [timers](crate::dispatch::timers) and the
//! [delay index](crate::dispatch::delay_index).

use bytes::Bytes;

use super::Pipeline;
use crate::Lane;
use crate::dispatch::context::Context;
use crate::dispatch::delay_index::{Entry, cell};
use crate::dispatch::held::{Handle, Held, Hold, Stage};
use crate::dispatch::spill_queues::SpillKey;
use crate::dispatch::text_block::LARGEST_SHARING_BYTES;
use crate::dispatch::timers::NEAR_MS;
use crate::journal::{SegmentId, SegmentInfo, StoredMessage};
use crate::trace::{Holdup, Step};

/// The most messages that one turn takes off the wheel.
const WHEEL_BUDGET: usize = 256;

impl Pipeline {
    /// Has a message wait until its `wake_ms`. Meanwhile it holds up none.
    pub fn wait(&mut self, handle: Handle) {
        let held = &mut self.messages[handle];
        let Held { partition: number, lane, route, .. } = *held;
        let (order, is_far) =
            (held.stored.order, held.stored.wake_ms - self.cx.now.wall_ms > NEAR_MS);
        let (is_from_store, has_delivered) =
            (held.is_from_store(), held.stored.audience.has_delivered);
        held.read_us = None;
        if std::mem::take(&mut held.is_ordered) {
            self.advance_line(number, order);
        }
        let is_full = [Hold::OnWheel, Hold::Returned].map(|it| self.messages.is_full(route, it));
        // A parked message moves out of its segment, or it would hold up those parked behind it. One
        // that some devices have would go to them too, if it were read from the log again.
        let goes_to_store = is_far || is_from_store || is_full.contains(&true) || has_delivered;
        let partition = &self.partitions[number];
        let may_store = partition.can_store(lane, &self.cx) || is_far && is_from_store;
        if partition.is_releasing() || goes_to_store && may_store {
            self.stage(handle);
        } else if goes_to_store {
            // With the store full, it fills a budget that stops its source: the log, or the fetches.
            self.timers.note_overflow();
            self.put_on_wheel(handle, if is_from_store { Hold::Returned } else { Hold::ToStore });
        } else {
            self.put_on_wheel(handle, Hold::OnWheel);
        }
    }

    pub fn put_on_wheel(&mut self, handle: Handle, hold: Hold) {
        self.set_stage(handle, Stage::OnWheel, hold);
        let held = &mut self.messages[handle];
        if !held.is_from_store() && held.stored.text.len() <= LARGEST_SHARING_BYTES {
            // Or it would keep the whole block that its text is in.
            held.stored.text = Bytes::copy_from_slice(&held.stored.text);
        }
        self.timers.set(handle, held.stored.wake_ms, self.cx.now);
    }

    pub fn turn_wheel(&mut self) {
        for _ in 0..WHEEL_BUDGET {
            let Some(handle) = self.timers.pop_due(self.cx.now) else { break };
            let Some(Held { stored, .. }) = self.messages.get(handle) else { continue };
            // The wheel turns by the steady clock, and only the wall clock says what is early.
            if stored.wake_ms > self.cx.now.wall_ms {
                self.timers.set(handle, stored.wake_ms, self.cx.now);
            } else {
                self.set_stage(handle, Stage::Moving, Hold::Returned);
                self.wake(handle);
            }
        }
    }

    /// A message that has come due keeps its user's order as far as memory allows.
    pub fn wake(&mut self, handle: Handle) {
        self.messages[handle].ticket = self.messages.take_ticket(self.messages[handle].route);
        let held = &self.messages[handle];
        if held.stored.attempts > 0 || self.is_user_busy(held) {
            self.approach(handle);
        } else {
            self.join_line(handle);
        }
    }

    /// Gathers a message for the store, with others that are due near it.
    pub fn stage(&mut self, handle: Handle) {
        self.set_stage(handle, Stage::Staged, Hold::ToStore);
        let Held { partition: number, lane, route, .. } = self.messages[handle];
        if self.timers.stage(number, lane, handle) >= self.cx.bounds.segment_messages
            || self.partitions[number].is_releasing()
            || self.messages.is_full(route, Hold::ToStore)
        {
            self.store_staged(number, lane);
        }
    }

    pub fn store_staged(&mut self, number: u32, lane: Lane) {
        let staged = self.timers.take_staged(number, lane);
        let messages = staged.into_iter().map(|handle| self.remove(handle)).collect();
        self.store_by_time(messages);
    }

    pub fn store_all_staged(&mut self, number: u32) {
        Lane::ALL.into_iter().for_each(|lane| self.store_staged(number, lane));
    }

    /// The messages share a partition.
    pub fn store_by_time(&mut self, mut messages: Vec<Held>) {
        messages.sort_by_cached_key(|held| (held.route, held.stored.wake_ms, held.stored.offset));
        messages.iter().for_each(|held| self.renew_trace(held));
        let now_ms = self.cx.now.wall_ms;
        let key = |held: &Held| (held.route, cell(held.stored.wake_ms, now_ms));
        for group in messages.chunk_by(|one, other| key(one) == key(other)) {
            self.move_to_segments(group, group[0].route, None);
        }
    }

    /// For a message that goes from one segment to another. It may wait longer than the trace is kept.
    pub fn renew_trace(&mut self, held: &Held) {
        let StoredMessage { accepted_ms, due_ms, wake_ms, .. } = held.stored;
        let (now_ms, long_ms) = (self.cx.now.wall_ms, self.cx.renewal_ms() / 2);
        if !held.is_from_store() || !held.stored.is_message() || now_ms - accepted_ms < long_ms {
            return;
        }
        if held.stored.of_campaign.is_paused {
            self.writer(held.partition).trace(held, Step::Parked(Holdup::PausedCampaign));
        } else if due_ms - now_ms > long_ms {
            self.writer(held.partition).trace(held, Step::Scheduled { due_ms });
        } else if now_ms - wake_ms > long_ms {
            let holdup = self.scheduler.holdup(held.route);
            self.writer(held.partition).trace(held, Step::Parked(holdup));
        }
    }

    /// Lines a committed segment up to be fetched.
    pub fn schedule_segment(&mut self, number: u32, id: SegmentId) {
        let (segment, cx) = (&self.partitions[number].state.base.segments[&id], &self.cx);
        let entry = |first_ms| Entry { first_ms, partition: number, segment: id };
        match (cx.routes.of_segment(segment, &cx.policy), segment.wait.times_ms()) {
            // Its channel is gone. Any route will do to fetch it and end its messages.
            (None, _) => self
                .delay_index
                .insert_alone(cx.routes.id(0, segment.lane, None), entry(cx.now.wall_ms)),
            (Some(route), Some((first_ms, _))) => {
                self.delay_index.insert(route, entry(first_ms), segment, cx.now.wall_ms)
            }
            (Some(_), None) => SpillKey::of(segment, cx)
                .into_iter()
                .for_each(|(key, _)| self.refill((number, key))),
        }
    }

    /// Has some of a partition's segments rewritten, in the delay index and on spill queues. That ends
    /// what has been recalled or erased in them, frees its bytes, and traces the other messages anew.
    pub fn rewrite_segments(&mut self, number: u32, is_wanted: impl Fn(&SegmentInfo) -> bool) {
        self.rewrite_timed_segments(number, |segment, _| is_wanted(segment));
        let segments = &self.partitions[number].state.base.segments;
        self.spill_queues.search(number, |id| segments.get(&id).is_some_and(&is_wanted));
    }

    pub fn rewrite_timed_segments(
        &mut self,
        number: u32,
        is_wanted: impl Fn(&SegmentInfo, &Context) -> bool,
    ) {
        self.store_all_staged(number);
        let (partition, cx) = (&self.partitions[number], &self.cx);
        for (&id, segment) in partition.state.base.segments.iter().filter(|it| is_wanted(it.1, cx))
        {
            let Some((first_ms, _)) = segment.wait.times_ms() else { continue };
            if id >= partition.journal.first_uncommitted() {
                self.delay_index.search_once_committed(number, id);
            } else if let Some(route) = cx.routes.of_segment(segment, &cx.policy) {
                self.delay_index.search(route, Entry { first_ms, partition: number, segment: id });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{ROUTE, context, held};

    #[test]
    fn a_message_on_the_wheel_shares_no_block() {
        let (mut p, mut held) = (Pipeline::new(context(), 0), held("ann", "1"));
        let text = held.stored.text.to_vec();
        held.stored.text = p.messages.keep_text(ROUTE, Hold::FromLog, &text);
        assert!(!held.stored.text.is_unique());
        let handle = p.messages.insert(held);
        p.put_on_wheel(handle, Hold::OnWheel);
        assert!(p.messages[handle].stored.text.is_unique());
        assert_eq!(p.messages[handle].stored.text, text);
    }
}
