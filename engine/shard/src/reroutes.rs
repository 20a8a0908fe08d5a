//! Records that belong elsewhere wait here for the batch before them, so that they keep their order.

use corelane_core::Lane;
use corelane_core::dispatch::{Destination, Reroute};

const BATCH: usize = 256;

#[derive(Default)]
struct Queue {
    waiting: Vec<Reroute>,
    is_writing: bool,
}

/// Each lane has a queue for forwards and one for dead records, so that trouble with the dead topic
/// stops no forward.
#[derive(Default)]
pub struct Reroutes([Queue; 2 * Lane::ALL.len()]);

/// Records of one lane, to be written in order. It is never empty.
pub struct RerouteBatch {
    pub records: Vec<Reroute>,
    /// The writer may find a record dead, so the records do not tell.
    queue: usize,
}

impl Reroutes {
    pub fn push(&mut self, reroute: Reroute) {
        let is_dead = matches!(reroute.to, Destination::Dead(_));
        self.0[2 * reroute.lane as usize + usize::from(is_dead)].waiting.push(reroute);
    }

    pub fn poll_batch(&mut self) -> Option<RerouteBatch> {
        let mut queues = self.0.iter_mut().enumerate();
        let (queue, next) = queues.find(|(_, it)| !it.waiting.is_empty() && !it.is_writing)?;
        next.is_writing = true;
        let records = next.waiting.drain(..next.waiting.len().min(BATCH)).collect();
        Some(RerouteBatch { records, queue })
    }

    pub fn handle_written(&mut self, batch: &RerouteBatch) {
        self.0[batch.queue].is_writing = false;
    }
}

#[cfg(test)]
mod tests {
    use corelane_core::dispatch::Claim;
    use corelane_core::message::FieldError;

    use super::*;

    fn forward(lane: Lane, offset: u64) -> Reroute {
        let (claim, payload) = (Claim { partition: 0, sequence: 0 }, Default::default());
        let to = Destination::Partition { partition: 1, user: "ann".into() };
        Reroute { claim, lane, offset, time_ms: 0, payload, to, label: None }
    }

    fn dead() -> Destination {
        Destination::Dead(FieldError::new("user", "is missing"))
    }

    fn offsets(batch: &RerouteBatch) -> Vec<u64> {
        batch.records.iter().map(|it| it.offset).collect()
    }

    #[test]
    fn a_batch_waits_for_the_one_before_it_even_if_that_was_found_dead() {
        let (mut reroutes, full) = (Reroutes::default(), BATCH as u64);
        (0..full + 2).for_each(|offset| reroutes.push(forward(Lane::Bulk, offset)));
        let mut first = reroutes.poll_batch().unwrap();
        assert_eq!(offsets(&first), Vec::from_iter(0..full));
        assert!(reroutes.poll_batch().is_none());

        first.records.iter_mut().for_each(|record| record.to = dead());
        reroutes.handle_written(&first);
        let second = reroutes.poll_batch().unwrap();
        assert_eq!(offsets(&second), [full, full + 1]);
        reroutes.handle_written(&second);
        assert!(reroutes.poll_batch().is_none());
    }

    #[test]
    fn no_lane_waits_for_another_and_no_forward_for_a_dead_record() {
        let mut reroutes = Reroutes::default();
        for (offset, lane) in (0..).zip(Lane::ALL) {
            for record in [Reroute { to: dead(), ..forward(lane, offset) }, forward(lane, offset)] {
                reroutes.push(record);
                assert_eq!(offsets(&reroutes.poll_batch().unwrap()), [offset]);
            }
        }
    }
}
