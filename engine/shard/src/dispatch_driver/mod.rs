//! A shard's part in messages: the steps that feed the [`Dispatcher`] and start its work. Each does
//! a bounded amount.

mod partitions;

use std::collections::BTreeMap;

use corelane_core::dispatch::Dispatcher;
use corelane_core::{Lane, Now, PerLane};
use corelane_storage::requests::{Reply, Request};
use slab::Slab;

use crate::coordinator::Command;
use crate::io::{Control, Finished, Io};
use crate::ownership::Ownership;
use crate::reroutes::Reroutes;

/// Records read in a turn, for each unit of a lane's weight.
const RECORDS_PER_WEIGHT: usize = 16;
/// A large record counts once more for each of these, and so does the work of its template.
const RECORD_BYTES: usize = 1024;
/// Messages sent, and messages answered, in a turn. One batch may go past it.
const MESSAGES_PER_TURN: usize = 64;
const ATTEMPTS_PER_TURN: usize = 32;
/// A critical message waits for the turn that is under way. So for a while after one has come, the
/// other lanes' work counts several times toward each of these limits.
const SHORT_TURNS_US: u64 = 1_000_000;
const SHORT_TURN_FACTOR: usize = 4;
/// Taken from each shard in a turn.
const ASKS_PER_TURN: usize = 8;
/// A wave of commits that copies more than this goes on in the next turn.
const COMMIT_BYTES_PER_TURN: usize = 256 * 1024;
/// What a partition may ask of the store at once, apart from fetches.
const OTHER_REQUESTS: usize = 3;

pub struct DispatchDriver<I: Io> {
    pub io: I,
    pub dispatcher: Dispatcher,
    ownership: Ownership,
    /// Until their release, each with whether the coordinator has heard that it has wound down.
    winding_down: BTreeMap<u32, bool>,
    /// Partitions take turns to hear where their logs end.
    next_log_ends: (u64, u32),
    reroutes: Reroutes,
    askers: Slab<I::Asker>,
    /// Empty between turns, and kept for its room.
    finished: Vec<Finished>,
    short_turns_until_us: u64,
    /// In this turn.
    pub worked_on: PerLane<bool>,
}

impl<I: Io> DispatchDriver<I> {
    pub fn new(io: I, dispatcher: Dispatcher, partitions: u32) -> Self {
        DispatchDriver {
            io,
            dispatcher,
            ownership: Ownership::new(partitions),
            winding_down: BTreeMap::new(),
            next_log_ends: (0, 0),
            reroutes: Reroutes::default(),
            askers: Slab::new(),
            finished: Vec::new(),
            short_turns_until_us: 0,
            worked_on: PerLane::default(),
        }
    }

    pub fn next_deadline_us(&self) -> Option<u64> {
        let deadline_us = self.dispatcher.next_deadline_us();
        deadline_us.into_iter().chain(self.ownership.next_deadline_us()).min()
    }

    pub fn begin_turn(&mut self, session_until_us: u64) {
        self.worked_on = PerLane::default();
        self.dispatcher.handle_session(session_until_us);
        self.dispatcher.handle_disk(self.io.too_full_to_store());
    }

    /// Applies directives, reloads and leases, up to the next command. Notes any that changes the stats.
    pub fn next_command(&mut self, has_changed_state: &mut bool, now: Now) -> Option<Command> {
        loop {
            let control = self.io.next_control()?;
            *has_changed_state |= matches!(control, Control::Directive(_) | Control::Command(_));
            match control {
                Control::Directive(directive) => self.dispatcher.handle_directive(directive, now),
                Control::Policy(policy) => self.dispatcher.handle_policy(policy),
                Control::Leased(lease) => self.dispatcher.handle_leased(lease),
                Control::Command(command) => return Some(command),
            }
        }
    }

    pub fn handle_timeout(&mut self, session_until_us: u64, now: Now) {
        while let Some(pending_claim) = self.ownership.poll_claim(now.steady_us, session_until_us) {
            self.io.ask_store(Request::Claim(pending_claim));
        }
        self.dispatcher.handle_timeout(now);
    }

    /// How many times a lane's work counts toward the limits of a turn.
    fn factor(&self, lane: Lane, now: Now) -> usize {
        let is_short = lane != Lane::Critical && now.steady_us < self.short_turns_until_us;
        if is_short { SHORT_TURN_FACTOR } else { 1 }
    }

    /// Returns whether it came to the log's end.
    pub fn read(&mut self, lane: Lane, now: Now) -> bool {
        // A turn's own cost weighs less on more records, so an unused share passes on.
        let share =
            if lane == Lane::Bulk && !self.worked_on[Lane::Normal] { Lane::Normal } else { lane };
        let budget = share.weight() as usize * RECORDS_PER_WEIGHT / self.factor(lane, now);
        let (mut read, mut is_at_end) = (0, false);
        self.dispatcher.handle_records(now, |batch| {
            while read < budget && !is_at_end && batch.wants(lane) {
                is_at_end = !self.io.read(lane, |record| {
                    batch.push(record);
                    read +=
                        1 + (record.payload.len() + corelane_content::take_work()) / RECORD_BYTES;
                });
            }
        });
        self.worked_on[lane] |= read > 0;
        if lane == Lane::Critical && read > 0 {
            self.short_turns_until_us = now.steady_us + SHORT_TURNS_US;
        }
        is_at_end
    }

    pub fn walk_campaigns(&mut self, now: Now) {
        let messages = MESSAGES_PER_TURN / self.factor(Lane::Bulk, now);
        let lanes = self.dispatcher.walk_campaigns(messages, now);
        self.worked_on = PerLane::from_fn(|lane| self.worked_on[lane] || lanes[lane]);
    }

    pub fn start_attempts(&mut self, now: Now) {
        let mut sent = 0;
        while sent < MESSAGES_PER_TURN
            && let Some(attempt) = self.dispatcher.poll_attempt(now)
        {
            self.worked_on[attempt.lane] = true;
            let messages = attempt.deliveries.len().max(MESSAGES_PER_TURN / ATTEMPTS_PER_TURN);
            sent += messages * self.factor(attempt.lane, now);
            self.io.start_attempt(attempt, now);
        }
    }

    /// Returns whether there were any. Fails if the store holds what cannot be read.
    pub fn take_store_replies(&mut self, now: Now) -> Result<bool, String> {
        let replies = self.io.store_replies();
        for _ in 0..replies {
            let Some(reply) = self.io.next_store_reply() else { break };
            match reply {
                Reply::Claimed(id, claim, state) => self.serve(id, claim, *state, now),
                Reply::Committed(claim) => {
                    if let Some(progress) = self.dispatcher.handle_committed(claim, now) {
                        self.io.progressed(claim.partition, &progress);
                    }
                }
                Reply::Flushed(claim) => self.dispatcher.handle_flushed(claim, now),
                Reply::Fenced(claim) => self.drop_fenced(claim, now),
                // Each of these two is a few hundred messages' worth of work, and enough for a turn.
                Reply::Scanned(scan, blocks) => {
                    self.dispatcher.handle_scanned(scan, &blocks, now).map_err(|error| {
                        format!("a trace block of partition {}: {error}", scan.claim.partition)
                    })?;
                    break;
                }
                Reply::Fetched(fetch, messages) => {
                    if messages.is_none() {
                        self.drop_fenced(fetch.claim, now);
                    }
                    self.dispatcher.handle_fetched(fetch, messages.unwrap_or_default(), now);
                    break;
                }
            }
        }
        Ok(replies > 0)
    }

    /// Returns whether any may be left for the next turn.
    pub fn take_finished(&mut self, now: Now) -> bool {
        let mut taken = 0;
        while taken < MESSAGES_PER_TURN
            && let Some(finished) = self.io.next_finished(now)
        {
            taken += match &finished {
                &Finished::Attempt { messages, lane, .. } => messages * self.factor(lane, now),
                Finished::Reroutes(batch) => batch.records.len(),
            };
            self.finished.push(finished);
        }
        if taken > 1 {
            self.dispatcher.expect_answers(self.finished.iter().filter_map(|it| match it {
                Finished::Attempt { id, .. } => Some(*id),
                Finished::Reroutes(_) => None,
            }));
        }
        for finished in self.finished.drain(..) {
            match finished {
                Finished::Attempt { id, channel, lane, verdict, .. } => {
                    self.dispatcher.handle_answer(id, verdict.clone(), now);
                    self.io.answered(channel, &verdict, self.dispatcher.is_backing_off(channel));
                    self.worked_on[lane] = true;
                }
                Finished::Reroutes(batch) => {
                    batch.records.iter().for_each(|it| self.dispatcher.handle_rerouted(it, now));
                    self.reroutes.handle_written(&batch);
                }
            }
        }
        taken >= MESSAGES_PER_TURN
    }

    /// Returns whether any were left for the next turn.
    pub fn take_asks(&mut self, now: Now) -> bool {
        self.io.take_asks(ASKS_PER_TURN, |asker, user, request| {
            self.dispatcher.handle_request(self.askers.insert(asker), user, request, now);
        })
    }

    /// Starts all but attempts.
    pub fn start_work(&mut self, now: Now) {
        while let Some(reroute) = self.dispatcher.poll_reroute() {
            self.reroutes.push(reroute);
        }
        while let Some(batch) = self.reroutes.poll_batch() {
            self.io.start_reroutes(batch);
        }
        // The rings were sized for the tenants at the start, and a reload may have added more.
        while self.io.store_room() > OTHER_REQUESTS * self.ownership.partitions() as usize
            && let Some(fetch) = self.dispatcher.poll_fetch(now)
        {
            self.io.ask_store(Request::Fetch(fetch));
        }
        while let Some(scan) = self.dispatcher.poll_scan(now) {
            self.io.ask_store(Request::Scan(scan));
        }
        self.io.start_leases(std::iter::from_fn(|| self.dispatcher.poll_lease()));
        let (mut bytes, most_bytes) = (0, COMMIT_BYTES_PER_TURN / self.factor(Lane::Bulk, now));
        self.io.start_commits(std::iter::from_fn(|| {
            (bytes < most_bytes).then_some(())?;
            let commit = self.dispatcher.poll_commit(now)?;
            let blocks = commit.flush.iter().flat_map(|flush| &flush.blocks);
            bytes += commit.entry.len() + blocks.map(|(_, block)| block.len()).sum::<usize>();
            Some(commit)
        }));
    }

    pub fn send_replies_and_endings(&mut self, now: Now) {
        while let Some((asker, reply)) = self.dispatcher.poll_reply() {
            self.io.reply(self.askers.remove(asker), reply);
        }
        while let Some(ending) = self.dispatcher.poll_ending() {
            self.io.ended(ending, now);
        }
    }
}
