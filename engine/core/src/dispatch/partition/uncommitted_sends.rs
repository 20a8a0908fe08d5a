//! Counts the sends that a crash would repeat, and holds back those over the bound.

use std::collections::VecDeque;

use crate::dispatch::held::Handle;
use crate::{Lane, PerLane};

/// For each channel, so that one that hangs uses up only its own.
pub struct UncommittedSends(Vec<PerLane<Sends>>);

#[derive(Default)]
struct Sends {
    in_flight: usize,
    /// Answered, and waiting for the open entry.
    unwritten: usize,
    /// Answered, and waiting for the entry that the store is writing.
    writing: usize,
    held_back: VecDeque<Handle>,
}

impl UncommittedSends {
    pub fn new(channels: usize) -> UncommittedSends {
        UncommittedSends((0..channels).map(|_| PerLane::default()).collect())
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Sends> {
        self.0.iter_mut().flat_map(|lanes| &mut lanes.0)
    }

    pub fn count(&self, channel: usize, lane: Lane) -> usize {
        let Sends { in_flight, unwritten, writing, .. } = self.0[channel][lane];
        in_flight + unwritten + writing
    }

    pub fn has_any_in_flight(&self) -> bool {
        self.0.iter().flat_map(|lanes| &lanes.0).any(|sends| sends.in_flight > 0)
    }

    pub fn start(&mut self, channel: usize, lane: Lane) {
        self.0[channel][lane].in_flight += 1;
    }

    /// One that awaits a commit counts until the next. Returns how many are yet to be written.
    pub fn end(&mut self, channel: usize, lane: Lane, awaits_commit: bool) -> usize {
        let sends = &mut self.0[channel][lane];
        sends.in_flight -= 1;
        sends.unwritten += usize::from(awaits_commit);
        sends.unwritten
    }

    pub fn begin_commit(&mut self) {
        self.all_mut().for_each(|sends| sends.writing = std::mem::take(&mut sends.unwritten));
    }

    pub fn end_commit(&mut self) {
        self.all_mut().for_each(|sends| sends.writing = 0);
    }

    pub fn hold_back(&mut self, channel: usize, lane: Lane, handle: Handle) {
        self.0[channel][lane].held_back.push_back(handle);
    }

    pub fn pop_held_back(&mut self, channel: usize, lane: Lane) -> Option<Handle> {
        self.0[channel][lane].held_back.pop_front()
    }

    pub fn clear_held_back(&mut self) {
        self.all_mut().for_each(|sends| sends.held_back.clear());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_send_counts_until_the_commit_that_holds_its_outcome() {
        let mut sends = UncommittedSends::new(2);
        (0..3).for_each(|_| sends.start(1, Lane::Bulk));
        sends.end(1, Lane::Bulk, false);
        sends.end(1, Lane::Bulk, true);
        sends.begin_commit();
        sends.end(1, Lane::Bulk, true);
        assert_eq!([0, 1].map(|channel| sends.count(channel, Lane::Bulk)), [0, 2]);
        sends.end_commit();
        assert_eq!((sends.count(1, Lane::Bulk), sends.has_any_in_flight()), (1, false));
    }
}
