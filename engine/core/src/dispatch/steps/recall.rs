//! Recalls. Each message is checked as it is read, fetched and sent, which alone keeps the promise.
//! The searches here end it sooner, so that the funnel and the store need not wait for its turn.

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashSet;

use super::orders;
use crate::control::CampaignRecall;
use crate::dispatch::events::Scan;
use crate::dispatch::held::{Handle, Stage};
use crate::dispatch::partition::Partition;
use crate::dispatch::partition::recall_expiry::Next;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::settle::retractions;
use crate::journal::{Change, campaign_bit};
use crate::trace::Cause;
use crate::{Lane, Outcome, PerLane};

/// The most recalled messages that one turn ends.
const ENDINGS_PER_TURN: usize = 256;
/// The search for deliveries pauses while a route has so many segments of retractions due.
const SEGMENTS_AHEAD: usize = 64;

#[derive(Default)]
pub struct Recalls {
    /// Whether messages in memory may be recalled, and not found yet.
    is_fresh: bool,
    /// Each with its stage. One that is on the wheel is left there, and may come off by itself first.
    found: VecDeque<(Handle, Stage)>,
    /// Whether some partition may have a campaign's deliveries left to retract.
    has_retracting: bool,
}

impl Recalls {
    pub fn recall_campaign(&mut self, p: &mut Pipeline, recall: &CampaignRecall) {
        self.has_retracting |= recall.retracts;
        self.is_fresh = true;
        orders::restart_walks_of(p, &recall.campaign);
        let bit = campaign_bit(&recall.campaign);
        for number in p.partitions.numbers() {
            p.rewrite_segments(number, |segment| segment.campaigns & bit != 0);
        }
    }

    pub fn note_erasure(&mut self) {
        self.is_fresh = true;
    }

    pub fn note_adoption(&mut self) {
        self.has_retracting = true;
    }

    pub fn sweep(&mut self, p: &mut Pipeline) {
        if self.found.is_empty() && self.is_fresh {
            self.search(p, p.messages.select(|_| true));
            // Their users' next messages become ready as they end, and may be recalled too.
            self.is_fresh = !self.found.is_empty();
        }
    }

    /// Lines up to be ended those of the messages that are recalled, and ready or on the wheel.
    pub fn search(&mut self, p: &mut Pipeline, handles: Vec<Handle>) {
        let (mut ready, mut routes) = (HashSet::new(), BTreeSet::new());
        for (handle, held) in handles.into_iter().map(|handle| (handle, &p.messages[handle])) {
            if held.stage == Stage::OnWheel && p.is_recalled(held) {
                self.found.push_back((handle, Stage::OnWheel));
            } else if held.stage == Stage::Ready && p.is_recalled(held) {
                ready.insert(handle);
                routes.insert(held.route);
            }
        }
        for route in routes {
            p.scheduler.retain(route, |handle| {
                self.found.extend(ready.contains(&handle).then_some((handle, Stage::Ready)));
                !ready.contains(&handle)
            });
        }
    }

    pub fn has_found(&self) -> bool {
        !self.found.is_empty()
    }

    pub fn end_found(&mut self, p: &mut Pipeline) {
        for (handle, stage) in self.found.drain(..self.found.len().min(ENDINGS_PER_TURN)) {
            if p.messages.get(handle).is_some_and(|held| held.stage == stage) {
                p.finish(handle, Outcome::Recalled, Cause::None);
            }
        }
    }

    pub fn poll_scan(&mut self, p: &mut Pipeline) -> Option<Scan> {
        let cx = &p.cx;
        let is_unfinished = |it: &Partition| {
            cx.controls.retraction_from(it.state.base.retracting.directive).is_some()
        };
        self.has_retracting = self.has_retracting && p.partitions.iter().any(is_unfinished);
        let mut shared = cx.routes.ids().filter(|&route| cx.routes[route].tenant.is_none());
        let is_behind =
            |it| p.delay_index.nth_ms(it, SEGMENTS_AHEAD).is_some_and(|ms| ms <= cx.now.wall_ms);
        if !self.has_retracting || shared.any(is_behind) {
            return None;
        }
        let partition = p.partitions.iter().find(|partition| {
            is_unfinished(partition)
                && Lane::ALL.into_iter().all(|lane| partition.can_store(lane, cx))
                && !partition.search.is_fetching
                && !partition.is_releasing()
                && partition.outbox.len() < cx.bounds.segment_messages
        })?;
        Some(retractions::begin_scan(&mut p.writer(partition.claim.partition)))
    }
}

/// Takes a partition's [pass](crate::dispatch::partition::recall_expiry) over old recalls one step on.
pub fn expire(p: &mut Pipeline, number: u32, log_ends: PerLane<u64>) {
    let Partition { recall_expiry, state, positions, journal, .. } = &mut p.partitions[number];
    if let Some(ends) = recall_expiry.awaited_ends(state, log_ends, p.cx.now.wall_ms) {
        let (is_read, next) =
            (Lane::ALL.iter().all(|&it| positions[it] >= ends[it]), journal.next_segment());
        if is_read && !p.messages.iter().any(|held| held.partition == number && p.is_recalled(held))
        {
            p.partitions[number].recall_expiry.note_clean_from(next);
        }
        return;
    }
    match recall_expiry.advance(state) {
        Some(Next::RewriteSegments) => p.rewrite_timed_segments(number, |_, _| true),
        Some(Next::Expire { before_ms }) => {
            p.writer(number).journal(Change::RecallsExpired { before_ms })
        }
        None => {}
    }
}
