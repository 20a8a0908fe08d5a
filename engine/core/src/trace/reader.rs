//! Gathers one page of a user's traces from a bucket's blocks, newest block first.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::{Event, MessageTrace, Step, Subject};
use crate::journal::{Erasure, FormatError, Recipient};
use crate::label::Label;
use crate::{Lane, Outcome, PerLane};

/// Of a producer's repeats, so many are shown.
const MOST_REPEATS: usize = 100;

/// How long before its time of acceptance a message may have events, if that time is in doubt.
const ARRIVAL_MARGIN_MS: i64 = 3_600_000;

/// Orders a user's messages: the time of acceptance, then the place in the logs.
pub type Position = (i64, Lane, u64);

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub user: String,
    pub tenant: Option<String>,
    pub id: Option<String>,
    pub before: Option<Position>,
    pub limit: usize,
    /// A message that ended before this is past the retention.
    pub since_ms: i64,
    /// Whether the page may end with the newest message that may have arrived.
    pub ends_at_arrival: bool,
}

/// What a user's owner knows of their trace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Newest {
    /// The events that the store does not have.
    pub block: Vec<u8>,
    /// What it covers is left out, of any block.
    pub erasure: Erasure,
    /// The store has no later block of the bucket.
    pub flushed_ms: i64,
    /// A record below these offsets was first read by another owner, or before a step of the clock.
    /// It may have had an earlier time of acceptance then.
    pub doubted_below: PerLane<u64>,
    /// When an owner last crashed. A campaign's message that it had made was made again after that.
    pub crashed_ms: i64,
}

/// Holds one trace more than the limit, however many it reads.
pub struct Reader<'a> {
    query: Query,
    newest: &'a Newest,
    /// Until `finish`, steps are newest first.
    traces: BTreeMap<Position, MessageTrace>,
    /// A record stamped by a clock ahead of ours gets another time when a crash has it read again.
    accepted: HashMap<(Lane, u64), i64>,
    repeats: Vec<(Vec<u8>, i64, Step)>,
}

impl<'a> Reader<'a> {
    pub fn new(query: Query, newest: &'a Newest) -> Result<Self, FormatError> {
        let (traces, accepted, repeats) = Default::default();
        let mut reader = Reader { query, newest, traces, accepted, repeats };
        reader.add_block(&newest.block).map(|()| reader)
    }

    pub fn add_block(&mut self, block: &[u8]) -> Result<(), FormatError> {
        let (mut events, Query { user, tenant, id, .. }) = (Vec::new(), &self.query);
        super::read_block(block, |event, label| {
            let Subject { lane, offset, accepted_ms, .. } = event.subject;
            if label.user == user
                && !self.newest.erasure.covers(lane, offset, accepted_ms)
                && tenant.as_deref().is_none_or(|tenant| tenant == label.tenant)
                && id.as_deref().is_none_or(|id| id == label.id)
            {
                events.push(event);
            }
        })?;
        events.into_iter().rev().for_each(|event| self.add(event));
        Ok(())
    }

    fn add(&mut self, Event { subject, after_ms, step }: Event) {
        let (lane, offset, at_ms) =
            (subject.lane, subject.offset, subject.accepted_ms.saturating_add(after_ms));
        if matches!(step, Step::Ended { outcome: Outcome::Duplicate, .. }) {
            if self.repeats.len() < MOST_REPEATS {
                self.repeats.push((subject.label.to_vec(), at_ms, step));
            }
            return;
        }
        let accepted_ms = *self.accepted.get(&(lane, offset)).unwrap_or(&subject.accepted_ms);
        let position = (accepted_ms, lane, offset);
        if self.query.before.is_some_and(|before| position >= before) {
            return;
        }
        self.accepted.insert((lane, offset), accepted_ms);
        let trace = self
            .traces
            .entry(position)
            .or_insert_with(|| MessageTrace::new(Subject { accepted_ms, ..subject }));
        match step {
            Step::Held(holdup) => trace.holdup = Some(holdup),
            step => trace.steps.push((at_ms, step)),
        }
        if self.traces.len() > self.query.limit + 1
            && let Some(((_, lane, offset), _)) = self.traces.pop_first()
        {
            self.accepted.remove(&(lane, offset));
        }
    }

    /// Whether any of the store's blocks can add to the page.
    pub fn needs_store(&self) -> bool {
        self.needs(self.newest.flushed_ms)
    }

    /// Whether a block that was flushed at this time, or any before it, can add to the page.
    pub fn needs(&self, flushed_ms: i64) -> bool {
        let is_full = self.traces.len() > self.query.limit;
        let oldest = self.traces.first_key_value().filter(|_| is_full);
        let has_arrived = |(_, trace): &(_, &MessageTrace)| trace.may_have_arrived();
        let arrival = self.query.ends_at_arrival.then(|| self.traces.iter().rfind(has_arrived));
        let arrival_ms = arrival.flatten().map(|(&(accepted_ms, lane, offset), _)| {
            let is_doubted = match Recipient::of_offset(offset) {
                Some(_) => accepted_ms < self.newest.crashed_ms.saturating_add(ARRIVAL_MARGIN_MS),
                None => offset < self.newest.doubted_below[lane],
            };
            accepted_ms.saturating_sub(if is_doubted { ARRIVAL_MARGIN_MS } else { 0 })
        });
        let earliest_ms = arrival_ms.or(oldest.map(|(&(accepted_ms, ..), _)| accepted_ms));
        earliest_ms.is_none_or(|earliest_ms| flushed_ms >= earliest_ms)
    }

    /// The page, newest first, and where the next one starts.
    pub fn finish(mut self) -> (Vec<MessageTrace>, Option<Position>) {
        let has_more = self.traces.len() > self.query.limit && self.traces.pop_first().is_some();
        let next = self.traces.first_key_value().filter(|_| has_more).map(|(&first, _)| first);
        let mut traces: Vec<_> = self.traces.into_values().rev().collect();
        traces.iter_mut().for_each(|trace| trace.steps.reverse());
        for (label, at_ms, step) in self.repeats {
            let Label { tenant, id, .. } = Label::unpack(&label);
            let is_original = |trace: &&mut MessageTrace| {
                let label = trace.label();
                trace.accepted_ms <= at_ms && (label.tenant, label.id) == (tenant, id)
            };
            if let Some(trace) = traces.iter_mut().find(is_original) {
                trace.steps.push((at_ms, step));
            }
        }
        traces.iter_mut().for_each(MessageTrace::put_in_order);
        traces.retain(|trace| {
            let deciding = trace.deciding_step();
            match trace.steps.iter().find(|(_, step)| Some(step) == deciding) {
                Some((at_ms, Step::Ended { .. })) => *at_ms >= self.query.since_ms,
                Some(_) => true,
                // Only what followed an ending is left, unless the message is in memory.
                None => trace.holdup.is_some(),
            }
        });
        (traces, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::{Cause, Reach};
    use crate::{format, journal};

    fn ending(accepted_ms: i64, outcome: Outcome, reach: Reach) -> Vec<u8> {
        let (mut label, mut block) = (Vec::new(), vec![format::FORMAT_VERSION]);
        Label { tenant: "t", campaign: "", user: "u", id: "1", scene: "", channel: "" }
            .pack(&mut label);
        let (lane, offset) = (Lane::Bulk, accepted_ms as u64);
        let subject = Subject { label: &label, lane, offset, accepted_ms };
        let step = Step::Ended { outcome, cause: Cause::None, reach };
        journal::pack(&mut block, &Event { subject, after_ms: 5, step });
        format::seal(block)
    }

    #[test]
    fn a_page_that_ends_at_an_arrival_needs_no_block_from_before_that_message() {
        for (ends_at_arrival, doubted_below, margin_ms) in
            [(true, 1000, 0), (true, 1001, ARRIVAL_MARGIN_MS), (false, 0, 0)]
        {
            let query = Query { user: "u".into(), limit: 9, ends_at_arrival, ..Query::default() };
            let newest = Newest { doubted_below: PerLane([doubted_below; 3]), ..Newest::default() };
            let mut reader = Reader::new(query, &newest).unwrap();
            reader.add_block(&ending(2000, Outcome::Capped, Reach::NeverArrived)).unwrap();
            assert!(reader.needs(i64::MIN));
            reader.add_block(&ending(1000, Outcome::Delivered, Reach::MayHaveArrived)).unwrap();
            assert_eq!(
                [1000, 999].map(|it| reader.needs(it - margin_ms)),
                [true, !ends_at_arrival]
            );
        }
    }
}
