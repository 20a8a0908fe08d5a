//! Records that belong elsewhere: on other partitions, or among the dead.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::dispatch::events::{Destination, Ending, Record, Reroute};
use crate::dispatch::held::Tally;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::settle::reports;
use crate::funnel::Stage;
use crate::journal::{Change, Place};
use crate::limits::Bounds;
use crate::trace::{Cause, Reach, Step, Subject};
use crate::{Lane, Outcome, PerLane};

#[derive(Default)]
pub struct Reroutes {
    waiting: VecDeque<Reroute>,
    /// Those that wait, and those that the runtime has.
    unanswered: PerLane<Tally>,
}

impl Reroutes {
    pub fn is_full(&self, lane: Lane, bounds: &Bounds) -> bool {
        self.unanswered[lane].reaches(Tally { count: bounds.window, bytes: bounds.window_bytes })
    }

    pub fn push(
        &mut self,
        p: &mut Pipeline,
        record: Record,
        payload: Bytes,
        to: Destination,
        label: Option<Vec<u8>>,
    ) {
        let (Record { lane, offset, .. }, time_ms) = (record, record.written_ms(p.cx.now));
        let partition = &mut p.partitions[record.partition];
        partition.reroutes += 1;
        let claim = partition.claim;
        self.add(Reroute { claim, lane, offset, time_ms, payload, to, label });
    }

    fn add(&mut self, reroute: Reroute) {
        self.unanswered[reroute.lane] += Tally::one(reroute.payload.len());
        self.waiting.push_back(reroute);
    }

    fn note_answer(&mut self, reroute: &Reroute) {
        self.unanswered[reroute.lane] -= Tally::one(reroute.payload.len());
    }

    pub fn pop(&mut self) -> Option<Reroute> {
        self.waiting.pop_front()
    }

    pub fn end(&mut self, p: &mut Pipeline, reroute: &Reroute) {
        let &Reroute { claim, lane, offset, time_ms, .. } = reroute;
        self.note_answer(reroute);
        if !p.partitions.holds(claim) {
            return;
        }
        let mut writer = p.writer(claim.partition);
        writer.partition.reroutes -= 1;
        let outcome = match reroute.to {
            Destination::Partition { .. } | Destination::Users { .. } => Outcome::Forwarded,
            Destination::Dead(_) => Outcome::Dead,
        };
        if let (Some(label), Destination::Dead(reason)) = (&reroute.label, &reroute.to) {
            let accepted_ms = time_ms.min(writer.cx.now.wall_ms);
            let subject = Subject { label, lane, offset, accepted_ms };
            let (cause, reach) = (Cause::Invalid(reason.to_string()), Reach::NeverArrived);
            reports::outcome(&mut writer, subject, outcome, &cause, reach);
            writer.trace_subject(subject, Step::Ended { outcome, cause, reach });
            writer.count(subject, Stage::Failed);
        }
        writer.journal(Change::Ended { lane, place: Place::Log { offset }, outcome });
        p.endings.push_back(Ending { lane, outcome, stored: None });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::events::Claim;

    fn reroute(offset: u64, bytes: usize) -> Reroute {
        let (claim, payload) = (Claim { partition: 0, sequence: 0 }, vec![0; bytes].into());
        let to = Destination::Users { id: "1".into() };
        Reroute { claim, lane: Lane::Bulk, offset, time_ms: 0, payload, to, label: None }
    }

    #[test]
    fn records_leave_in_order_and_fill_their_lane_by_count_or_bytes_until_answered() {
        let bounds = Bounds { window: 3, window_bytes: 100, ..Bounds::default() };
        let full = |reroutes: &Reroutes| Lane::ALL.map(|lane| reroutes.is_full(lane, &bounds));
        for sizes in [&[1, 1, 1][..], &[99, 1]] {
            let mut reroutes = Reroutes::default();
            for (offset, &bytes) in (0..).zip(sizes) {
                assert_eq!(full(&reroutes), [false; 3]);
                reroutes.add(reroute(offset, bytes));
            }
            let taken = Vec::from_iter(std::iter::from_fn(|| reroutes.pop()));
            assert!(taken.iter().map(|it| it.offset).eq(0..sizes.len() as u64));
            assert_eq!(full(&reroutes), [false, false, true]);
            reroutes.note_answer(&taken[1]);
            assert_eq!(full(&reroutes), [false; 3]);
        }
    }
}
