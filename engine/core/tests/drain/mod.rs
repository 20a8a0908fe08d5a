//! Drives a dispatcher along its hot path, for the test of allocations and the benchmark.
//!
//! The store and the channel succeed at once. Nothing here allocates once it has started.

use std::fmt::Write;
use std::sync::Arc;

use corelane_core::control::Controls;
use corelane_core::dispatch::{Answer, Claim, Dispatcher, Provenance, Record, ShardId};
use corelane_core::fatigue::{Cap, Caps};
use corelane_core::limits::Bounds;
use corelane_core::policy::{ChannelPolicy, Policy};
use corelane_core::state::State;
use corelane_core::{Lane, Now, Outcome};

/// Messages in one round.
pub const ROUND: usize = 250;
const ROUND_MS: u32 = 200;
const EPOCH_MS: i64 = 1_800_000_000_000;

/// Dedup, and a cap of three on `bulk`, both over the same window.
pub fn policy(batch: usize, window_s: u32) -> Policy {
    let window_ms = i64::from(window_s) * 1000;
    let channel = ChannelPolicy::new("hook", batch, 256);
    let caps = Caps(vec![Cap::new("three", 3, window_ms)]);
    Policy { caps, dedup_window_s: window_s, ..Policy::new(1, vec![channel]) }
}

/// Writes about 300 bytes, with an id and a user that no other number has.
pub fn write_message(number: usize, json: &mut String) {
    json.clear();
    _ = write!(
        json,
        r#"{{"id":"sale-{number}","user":"u{number}","campaign":"spring","title":"Half price","body":"{:x<190}","data":{{"page":7}}}}"#,
        ""
    );
}

pub struct Drain {
    dispatcher: Dispatcher,
    lane: Lane,
    next_offset: u64,
    now: Now,
    /// How many have been completed.
    pub snapshots: usize,
}

impl Drain {
    pub fn new(policy: Policy, lane: Lane) -> Drain {
        let (shard_id, now) =
            (ShardId { shard: 0, shards: 1 }, Now { wall_ms: EPOCH_MS, steady_us: 0 });
        let state = State::new(&policy);
        let mut dispatcher = Dispatcher::new(
            Arc::new(policy),
            Controls::default(),
            Bounds::default(),
            shard_id,
            0,
            now,
        );
        dispatcher.adopt(Claim { partition: 0, sequence: 0 }, state, now);
        Drain { dispatcher, lane, next_offset: 0, now, snapshots: 0 }
    }

    /// Takes each message from its record to its committed delivery. Returns the requests made.
    pub fn round(&mut self, messages: &[String]) -> usize {
        let (lane, now, provenance) = (self.lane, self.now, Provenance::Producer);
        self.dispatcher.handle_timeout(now);
        self.dispatcher.handle_records(now, |batch| {
            for json in messages {
                assert!(batch.wants(lane));
                let (offset, time_ms, payload) = (self.next_offset, now.wall_ms, json.as_bytes());
                let record = Record { lane, partition: 0, offset, time_ms, provenance, payload };
                batch.push(record);
                self.next_offset += 1;
            }
        });
        if lane == Lane::Bulk {
            // This calls for a commit at once, where so few reservations would wait for more.
            self.dispatcher.doubt(0);
        }
        self.commit();
        let mut requests = 0;
        while let Some(attempt) = self.dispatcher.poll_attempt(now) {
            self.dispatcher.expect_answers([attempt.id].into_iter());
            self.dispatcher.handle_answer(attempt.id, Answer::Delivered, now);
            requests += 1;
        }
        while let Some(ending) = self.dispatcher.poll_ending() {
            assert_eq!(ending.outcome, Outcome::Delivered);
        }
        self.now.wall_ms += i64::from(ROUND_MS);
        self.now.steady_us += u64::from(ROUND_MS) * 1000;
        assert_eq!(self.commit(), Some(self.next_offset), "every ending is committed");
        requests
    }

    /// Returns the offset below which all has durably ended, if anything was written.
    fn commit(&mut self) -> Option<u64> {
        let mut progress = None;
        while let Some(commit) = self.dispatcher.poll_commit(self.now) {
            progress = self.dispatcher.handle_committed(commit.claim, self.now);
            self.snapshots += usize::from(commit.floor.is_some());
            if commit.flush.is_some() {
                self.dispatcher.handle_flushed(commit.claim, self.now);
            }
        }
        progress.map(|progress| progress[self.lane].resume_offset)
    }
}
