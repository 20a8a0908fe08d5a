//! One shard's logic, from a log record to its ending.
//!
//! ```text
//! record ─► screen ─► key order ─► reserve ─► ready ─► rules ─► attempt ─► answer ─► settle
//!           │  │       ▲     ▲                           │                    │
//!           │  └► spill queue│                           ▼ deferral           ▼ retry
//!           └──────► timers and delay index ◄────────────┴────────────────────┘
//! ```
//!
//! Imports point down this list:
//!
//! - [`Dispatcher`] orders the steps.
//! - `steps` has one module for each: intake, walk, send, fetch, recall, handover and so on.
//! - `pipeline` moves a message from one part to the next.
//! - `settle` and `rules` say what an ending writes, and whether a message may leave.
//! - The parts own the state: `messages`, `scheduler`, `timers`, `delay_index`, `spill_queues`,
//!   `open_reservations`, `walkers`, `drafts`, `watches`, and in `partition` what each partition
//!   has of its own.
//! - `context`, `routes`, `held`, `text_block`, `events` and `requests` are the plain data that all
//!   of them share.

mod context;
mod delay_index;
mod drafts;
mod events;
mod held;
mod messages;
mod open_reservations;
mod partition;
mod pipeline;
mod requests;
mod routes;
mod rules;
mod scheduler;
mod settle;
mod side_messages;
mod spill_queues;
mod steps;
#[cfg(test)]
mod testing;
mod text_block;
mod timers;
mod walkers;
mod watches;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use self::context::Context;
pub use self::events::*;
use self::pipeline::Pipeline;
pub use self::requests::{CampaignProgress, CampaignRequest, Note, Reply, Request, User, Version};
use self::settle::{retractions, seconds};
pub use self::steps::backlog::Backlog;
pub use self::steps::fetch::FETCHES;
use self::steps::fetch::Fetcher;
pub use self::steps::intake::Batch;
use self::steps::intake::Intake;
use self::steps::recall::{self, Recalls};
use self::steps::send::Sender;
use self::steps::upkeep::{self, Upkeep};
use self::steps::walk::{self, Walking};
use self::steps::{backlog, handover, orders, prefetch, reload};
pub use self::watches::Sighting;
use crate::control::{Controls, Directive};
use crate::identity::UserKey;
use crate::journal::{FormatError, StoredMessage};
use crate::limits::Bounds;
use crate::policy::Policy;
use crate::state::State;
use crate::{Lane, Now, PerLane};

/// The state machine of one shard.
///
/// The runtime drives it in turns:
/// 1. Feed in results: each `handle_*` that answers a `poll_*`, directives and requests, and the
///    changes of ownership `adopt`, `release` and `abandon`.
/// 2. Call `handle_timeout`.
/// 3. Feed `handle_records` a batch, for as long as it `wants` the lane. Call `walk_campaigns`.
/// 4. Take work from each `poll_*`, and answer each piece once.
/// 5. Sleep until `next_deadline_us`, or until there is more to feed. Sleep a second at most, so
///    that a step of the wall clock is noticed and an idle partition's trace ages.
///
/// Each call does a bounded amount of work.
pub struct Dispatcher {
    pipeline: Pipeline,
    intake: Intake,
    walking: Walking,
    sender: Sender,
    fetcher: Fetcher,
    recalls: Recalls,
    upkeep: Upkeep,
    replies: VecDeque<(usize, Reply)>,
}

/// What the runtime tells it.
impl Dispatcher {
    /// `controls` must be up to date, or a recalled message could leave.
    pub fn new(
        policy: Arc<Policy>,
        controls: Controls,
        bounds: Bounds,
        shard_id: ShardId,
        seed: u64,
        now: Now,
    ) -> Self {
        let (cx, mut fetcher) =
            (Context::new(policy, controls, bounds, shard_id, now), Fetcher::default());
        fetcher.add_routes(&cx.routes);
        Dispatcher {
            pipeline: Pipeline::new(cx, seed),
            intake: Intake::default(),
            walking: Walking::default(),
            sender: Sender::default(),
            fetcher,
            recalls: Recalls::default(),
            upkeep: Upkeep::default(),
            replies: VecDeque::new(),
        }
    }

    /// Comes before anything that looks at the time.
    #[inline]
    fn set_time(&mut self, now: Now) {
        if self.pipeline.cx.set_time(now) {
            upkeep::follow_clock_step(&mut self.pipeline);
        }
    }

    /// Takes the control log's next directive.
    pub fn handle_directive(&mut self, directive: Directive, now: Now) {
        self.set_time(now);
        let p = &mut self.pipeline;
        let known = p.cx.controls.campaigns().iter().len();
        p.cx.controls.apply(directive.clone());
        match directive {
            Directive::Limit { tenant, .. } => {
                p.spill_queues.stop_mixing_if_done(&p.cx);
                p.cx.policy
                    .tenant_named(&tenant)
                    .into_iter()
                    .for_each(|it| reload::apply_limits(p, it));
            }
            Directive::Hold { is_held } => p.scheduler.set_held(is_held),
            Directive::Campaign(order) => orders::take_up(p, &order, known),
            Directive::Recall(recall) => self.recalls.recall_campaign(p, &recall),
        }
    }

    /// Takes a policy that [`Policy::reloaded`] has made of the present one.
    pub fn handle_policy(&mut self, policy: Arc<Policy>) {
        reload::reload(&mut self.pipeline, policy);
        self.fetcher.add_routes(&self.pipeline.cx.routes);
    }

    /// Takes the time, on the steady clock, until which no other node can have our partitions. If it
    /// is never called, the node is alone.
    pub fn handle_session(&mut self, fresh_until_us: u64) {
        let p = &mut self.pipeline;
        if std::mem::replace(&mut p.cx.session_until_us, fresh_until_us) < fresh_until_us {
            p.partitions.numbers().into_iter().for_each(|number| p.release_all_held_back(number));
        }
    }

    /// Takes the lanes that the store's disk has no room for. If it is never called, there are none.
    pub fn handle_disk(&mut self, is_short: PerLane<bool>) {
        self.pipeline.cx.is_disk_short = is_short;
    }

    pub fn handle_timeout(&mut self, now: Now) {
        self.set_time(now);
        let p = &mut self.pipeline;
        p.scheduler.tick(|| p.partitions.share(), now.steady_us);
        p.turn_wheel();
        self.recalls.end_found(p);
        self.upkeep.sweep_if_due(p, &mut self.recalls, &self.fetcher);
    }

    /// The slow upkeep of one partition. The runtime calls it for each every few seconds.
    pub fn handle_log_ends(&mut self, number: u32, log_ends: PerLane<u64>, now: Now) {
        self.set_time(now);
        if self.pipeline.partitions.active(number).is_some() {
            recall::expire(&mut self.pipeline, number, log_ends);
            upkeep::renew_segments(&mut self.pipeline, number);
        }
    }

    /// When the next turn is needed, on the steady clock. It may be in the past.
    pub fn next_deadline_us(&self) -> Option<u64> {
        let p = &self.pipeline;
        let sending = p.scheduler.next_deadline_us(p.cx.now.steady_us);
        if sending == Some(0) || self.recalls.has_found() {
            return Some(0);
        }
        let others = [
            self.upkeep.deadline_us(p),
            walk::deadline_us(p),
            p.timers.next_deadline_us(),
            p.partitions.commit_deadline_us(),
        ];
        others.into_iter().flatten().chain(sending).min()
    }
}

/// Which partitions it serves.
impl Dispatcher {
    /// Starts serving a recovered partition. Its logs must be read from the offsets returned.
    pub fn adopt(&mut self, claim: Claim, state: State, now: Now) -> PerLane<Progress> {
        self.set_time(now);
        self.abandon(claim.partition);
        handover::adopt(&mut self.pipeline, claim, state);
        self.recalls.note_adoption();
        self.pipeline.partitions[claim.partition].progress()
    }

    pub fn holds(&self, claim: Claim) -> bool {
        self.pipeline.partitions.holds(claim)
    }

    /// The partition may have had another owner, whatever the session says from now on. It sends
    /// nothing more until a commit has shown that it has not.
    pub fn doubt(&mut self, number: u32) {
        if self.pipeline.partitions.get(number).is_some() {
            let mut writer = self.pipeline.writer(number);
            writer.partition.journal.doubt();
            writer.force_commit();
        }
    }

    /// From now on the partition starts only critical sends. Before a `release`, this keeps a slow
    /// request of another lane out of the pause.
    pub fn wind_down(&mut self, number: u32) {
        self.pipeline.partitions.wind_down(number);
    }

    pub fn has_wound_down(&self, number: u32) -> bool {
        !self.sender.has_slow_lanes_out(&self.pipeline, number)
    }

    /// Starts no more sends for the partition. `poll_released` names it once those in flight are
    /// answered and committed, so that the next owner repeats none.
    pub fn release(&mut self, number: u32, now: Now) {
        self.set_time(now);
        handover::release(&mut self.pipeline, number);
    }

    pub fn poll_released(&mut self) -> Option<u32> {
        self.pipeline.partitions.find_released(&self.pipeline.cx).inspect(|&it| self.abandon(it))
    }

    /// Forgets a partition at once, as a crash would.
    pub fn abandon(&mut self, number: u32) {
        let askers = handover::abandon(&mut self.pipeline, number);
        self.replies.extend(askers.into_iter().map(|asker| (asker, Reply::NotOwner)));
    }
}

/// A message's way, and the work that it makes for the runtime.
impl Dispatcher {
    /// Whether there is room for another record of this lane. If not, it waits in the log.
    pub fn wants(&self, lane: Lane) -> bool {
        self.intake.wants(&self.pipeline, lane)
    }

    /// Takes the records that `read` pushes, as one batch.
    pub fn handle_records(&mut self, now: Now, read: impl FnOnce(&mut Batch)) {
        self.set_time(now);
        self.intake.take(&mut self.pipeline, read);
    }

    /// Has the campaigns that are due make about so many messages. Returns the lanes that they worked on.
    pub fn walk_campaigns(&mut self, messages: usize, now: Now) -> PerLane<bool> {
        self.set_time(now);
        self.walking.take_turns(&mut self.pipeline, messages)
    }

    /// The log has no further record below this offset, so none there is waited for.
    pub fn handle_skip(&mut self, number: u32, lane: Lane, to: u64, now: Now) {
        self.set_time(now);
        Intake::skip(&mut self.pipeline, number, lane, to);
    }

    /// The runtime must write these in order, and keep trying until each is durable.
    pub fn poll_reroute(&mut self) -> Option<Reroute> {
        self.intake.reroutes.pop()
    }

    pub fn handle_rerouted(&mut self, reroute: &Reroute, now: Now) {
        self.set_time(now);
        self.intake.reroutes.end(&mut self.pipeline, reroute);
    }

    /// A budget has one lease under way at a time. The runtime answers it when the rate allows.
    pub fn poll_lease(&mut self) -> Option<Lease> {
        self.pipeline.scheduler.poll_lease(&self.pipeline.cx)
    }

    pub fn handle_leased(&mut self, lease: Lease) {
        self.pipeline.scheduler.handle_leased(lease);
    }

    pub fn poll_attempt(&mut self, now: Now) -> Option<Attempt> {
        self.set_time(now);
        self.sender.poll(&mut self.pipeline)
    }

    /// Makes the answers to these attempts cheaper to handle, if they come next. It may be left out.
    pub fn expect_answers(&self, attempts: impl Iterator<Item = AttemptId>) {
        prefetch::for_ending(&self.pipeline, attempts.flat_map(|it| self.sender.messages_of(it)));
    }

    pub fn handle_answer(&mut self, attempt: AttemptId, verdict: impl Into<Verdict>, now: Now) {
        self.set_time(now);
        self.sender.answer(&mut self.pipeline, attempt, verdict.into());
    }

    pub fn poll_ending(&mut self) -> Option<Ending> {
        if self.pipeline.endings.is_empty() {
            // It then starts again at its front, which is still in the cache.
            self.pipeline.endings.clear();
        }
        self.pipeline.endings.pop_front()
    }

    /// The runtime must keep trying until the commit is durable, or else `abandon` the partition.
    pub fn poll_commit(&mut self, now: Now) -> Option<Commit> {
        self.set_time(now);
        let Pipeline { partitions, open_reservations, cx, .. } = &mut self.pipeline;
        let commit = partitions.poll_commit(cx)?;
        open_reservations.remove(partitions[commit.claim.partition].journal.committing());
        Some(commit)
    }

    /// Returns the progress that is now durable, unless the claim is over.
    pub fn handle_committed(&mut self, claim: Claim, now: Now) -> Option<PerLane<Progress>> {
        self.set_time(now);
        let (p, number) = (&mut self.pipeline, claim.partition);
        let entry = p.partitions.end_commit(claim)?;
        self.replies.extend(entry.replies);
        p.release_all_held_back(number);
        if !p.partitions[number].is_releasing() {
            prefetch::for_queueing(p, &entry.reserved);
            entry.reserved.into_iter().for_each(|(handle, _)| p.make_ready(handle));
            entry.segments.into_iter().for_each(|(id, _)| p.schedule_segment(number, id));
        }
        p.writer(number).queue_commit();
        Some(entry.progress)
    }

    pub fn handle_flushed(&mut self, claim: Claim, now: Now) {
        self.set_time(now);
        if self.holds(claim) {
            self.pipeline.writer(claim.partition).end_flush();
        }
    }

    pub fn poll_fetch(&mut self, now: Now) -> Option<Fetch> {
        self.set_time(now);
        self.fetcher.poll(&mut self.pipeline)
    }

    /// Must be called for every fetch, with no messages if the segment could not be had.
    pub fn handle_fetched(&mut self, fetch: Fetch, messages: Vec<StoredMessage>, now: Now) {
        self.set_time(now);
        self.fetcher.take(&mut self.pipeline, fetch, messages);
    }

    /// The runtime answers with a few blocks.
    pub fn poll_scan(&mut self, now: Now) -> Option<Scan> {
        self.set_time(now);
        self.recalls.poll_scan(&mut self.pipeline)
    }

    /// Takes blocks with their sequences, newest first. None ends the bucket.
    pub fn handle_scanned(
        &mut self,
        scan: Scan,
        blocks: &[(u64, Bytes)],
        now: Now,
    ) -> Result<(), FormatError> {
        self.set_time(now);
        match self.pipeline.partitions.active(scan.claim.partition) {
            Some(partition) if partition.claim == scan.claim => {
                retractions::end_scan(&mut self.pipeline.writer(scan.claim.partition), blocks)
            }
            _ => Ok(()),
        }
    }
}

/// What the API and the metrics ask of it.
impl Dispatcher {
    /// `poll_reply` gives each request one reply, with the same `asker`.
    pub fn handle_request(&mut self, asker: usize, user: UserKey, request: Request, now: Now) {
        self.set_time(now);
        let reply =
            steps::requests::answer(&mut self.pipeline, &mut self.recalls, asker, user, request);
        self.replies.extend(reply.map(|reply| (asker, reply)));
    }

    pub fn poll_reply(&mut self) -> Option<(usize, Reply)> {
        let seen =
            || self.pipeline.watches.pop_closed().map(|(asker, it)| (asker, Reply::Seen(it)));
        self.replies.pop_front().or_else(seen)
    }

    /// Whether a lane has backed off from a channel, for first attempts or for retries.
    pub fn is_backing_off(&self, channel: usize) -> bool {
        self.pipeline.scheduler.is_backing_off(channel)
    }

    pub fn pace(&self, channel: usize) -> Pace {
        self.pipeline.scheduler.channel(channel).pace()
    }

    /// The backlogs of some owned partitions, from this number on. It is empty past the last.
    pub fn backlogs(&self, from: u32, now: Now) -> BTreeMap<u32, PerLane<Backlog>> {
        backlog::count(&self.pipeline, from, now)
    }

    pub fn stats(&self, now: Now) -> Stats {
        let Pipeline { cx, messages, partitions, .. } = &self.pipeline;
        let states = || partitions.iter().map(|partition| &partition.state);
        let sum = |size: fn(&State) -> usize| states().map(size).sum();
        let windows_s = states().map(|state| state.dedup.window_s(seconds(now.wall_ms)));
        Stats {
            held_messages: messages.len(),
            is_held: cx.controls.is_held(),
            segments: sum(|state| state.base.segments.len()),
            users: sum(|state| state.fatigue.users()),
            fatigue_bytes: sum(|state| state.fatigue.bytes()),
            ids: sum(|state| state.dedup.ids()),
            dedup_bytes: sum(|state| state.dedup.bytes()),
            device_bytes: sum(|state| state.devices.bytes()),
            dedup_window_s: windows_s.fold(cx.policy.dedup_window_s, u32::min),
        }
    }
}
