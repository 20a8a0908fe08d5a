//! Decides when a partition's trace and funnel pass on to the store.
//!
//! Events and counts are journaled with the change that they describe, so they are exactly as
//! durable as it is. A flush copies them to records of their own, after the commit that holds them.
//! A new owner starts afresh, and at worst repeats one.

use crate::PerLane;
use crate::dispatch::events::Flush;
use crate::state::State;
use crate::trace::BLOCK_BYTES;

/// Counts are sealed this often, and less often the more campaigns they are of. At an ordinary
/// rate, adding them to their rows is most of MongoDB's work.
const SEAL_INTERVAL_US: u64 = 1_000_000;
const SEAL_INTERVAL_PER_CAMPAIGN_US: u64 = 20_000;
const LONGEST_SEAL_INTERVAL_US: u64 = 10_000_000;
/// With counts of so many campaigns, they are sealed at once.
const MOST_CAMPAIGNS: usize = 512;
/// Past so many times its usual size, what waits to be flushed holds up the partition's commits.
const LATE_FACTOR: usize = 8;

pub struct TraceWriter {
    /// For each bucket, how many receipts and retractions it has taken.
    notes: Vec<u32>,
    /// For each bucket, a time after which it has not been flushed.
    flushed_ms: Vec<i64>,
    /// As in [`Newest`](crate::trace::Newest).
    doubted_below: PerLane<u64>,
    /// Whether sealed counts have yet to reach the store.
    has_unposted: bool,
    next_seal_us: u64,
    flushes_everything: bool,
    under_way: Option<UnderWay>,
}

pub struct UnderWay {
    sequence: u64,
    /// Each bucket, and how many of its bytes.
    pub blocks: Vec<(u8, usize)>,
    pub is_everything: bool,
    has_counts: bool,
}

impl TraceWriter {
    pub fn new(state: &State, now_ms: i64) -> TraceWriter {
        TraceWriter {
            notes: vec![0; state.trace.count()],
            flushed_ms: vec![now_ms; state.trace.count()],
            doubted_below: state.base.funnel.read_to,
            has_unposted: state.base.funnel.has_sealed(),
            next_seal_us: 0,
            flushes_everything: false,
            under_way: None,
        }
    }

    pub fn notes(&self, bucket: u8) -> u32 {
        self.notes[usize::from(bucket)]
    }

    pub fn count_note(&mut self, bucket: u8) {
        self.notes[usize::from(bucket)] = self.notes(bucket).wrapping_add(1);
    }

    pub fn flushed_ms(&self, bucket: u8) -> i64 {
        self.flushed_ms[usize::from(bucket)]
    }

    pub fn doubted_below(&self) -> PerLane<u64> {
        self.doubted_below
    }

    pub fn follow_clock_step(&mut self, state: &State) {
        self.doubted_below = state.base.funnel.read_to;
    }

    pub fn has_unposted(&self) -> bool {
        self.has_unposted
    }

    /// The sequence of the commit whose flush is under way.
    pub fn flushing(&self) -> Option<u64> {
        self.under_way.as_ref().map(|flush| flush.sequence)
    }

    pub fn is_late(&self, State { trace, base, .. }: &State) -> bool {
        self.under_way.is_some()
            && (trace.bytes() > LATE_FACTOR * BLOCK_BYTES * trace.count()
                || base.funnel.gathered() > LATE_FACTOR * MOST_CAMPAIGNS)
    }

    /// Returns whether the counts that are gathered, of so many campaigns, are to be sealed now.
    pub fn seal_if_due(&mut self, campaigns: usize, now_us: u64) -> bool {
        let is_due = campaigns >= MOST_CAMPAIGNS || campaigns > 0 && now_us >= self.next_seal_us;
        let seals = is_due && !self.has_unposted;
        if seals {
            let interval_us = campaigns as u64 * SEAL_INTERVAL_PER_CAMPAIGN_US;
            self.next_seal_us =
                now_us + interval_us.clamp(SEAL_INTERVAL_US, LONGEST_SEAL_INTERVAL_US);
            self.has_unposted = true;
        }
        seals
    }

    /// The next flush takes every bucket, also those that are not full.
    pub fn flush_everything(&mut self) {
        self.flushes_everything = true;
    }

    /// Picks what is to be flushed after the commit with this sequence.
    pub fn begin_flush(&mut self, state: &State, sequence: u64, at_ms: i64) -> Option<Flush> {
        if self.under_way.is_some() {
            return None;
        }
        let (is_everything, has_counts) =
            (std::mem::take(&mut self.flushes_everything), self.has_unposted);
        let least_bytes = if is_everything { 1 } else { BLOCK_BYTES };
        let buckets = (0..=u8::MAX).take(state.trace.count());
        let sizes = buckets.map(|at| (at, state.trace.events(at).len()));
        let blocks = Vec::from_iter(sizes.filter(|&(_, bytes)| bytes >= least_bytes));
        if blocks.is_empty() && !has_counts && !is_everything {
            return None;
        }
        for &(bucket, _) in &blocks {
            self.flushed_ms[usize::from(bucket)] = at_ms.max(self.flushed_ms(bucket));
        }
        let flush = Flush {
            at_ms,
            blocks: blocks.iter().map(|&(at, _)| (at, state.trace.block(at, &[]).into())).collect(),
            counts: has_counts.then(|| state.base.funnel.posting()),
        };
        self.under_way = Some(UnderWay { sequence, blocks, is_everything, has_counts });
        Some(flush)
    }

    pub fn end_flush(&mut self) -> Option<UnderWay> {
        self.under_way.take().inspect(|flush| self.has_unposted &= !flush.has_counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::policy;

    #[test]
    fn counts_that_are_sealed_during_a_flush_go_with_the_next() {
        let state = State::new(&policy(&[]));
        let mut writer = TraceWriter::new(&state, 0);
        assert!(writer.begin_flush(&state, 1, 0).is_none());
        writer.flush_everything();
        assert!(writer.begin_flush(&state, 2, 0).is_some_and(|it| it.counts.is_none()));

        assert!(writer.seal_if_due(1, 0) && !writer.seal_if_due(MOST_CAMPAIGNS, 0));
        assert!(writer.begin_flush(&state, 3, 0).is_none());
        writer.end_flush();
        assert!(writer.begin_flush(&state, 4, 0).is_some_and(|it| it.counts.is_some()));
        writer.end_flush();
        assert_eq!(
            [1, SEAL_INTERVAL_US].map(|now_us| writer.seal_if_due(1, now_us)),
            [false, true]
        );
    }
}
