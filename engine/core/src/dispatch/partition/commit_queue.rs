//! Decides when a shard's partitions commit. They do so in waves, which a store can write together.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::dispatch::held::Tally;
use crate::{Lane, PerLane};

/// What waits for a commit, the least urgent first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    #[default]
    None,
    Bulk,
    Normal,
    AtOnce,
    /// It also goes ahead of the rest of its wave.
    Critical,
}

impl Urgency {
    /// The least time since the last wave. A wave costs a store far more than what it holds, so
    /// changes gather for as long as their lane can bear.
    fn interval_us(self) -> u64 {
        match self {
            Urgency::None => 200_000,
            Urgency::Bulk => 50_000,
            Urgency::Normal => 2_000,
            Urgency::AtOnce | Urgency::Critical => 0,
        }
    }
}

#[derive(Default)]
pub struct CommitQueue {
    /// Partitions with changes and no write in flight, for a later wave.
    dirty: VecDeque<u32>,
    wave: VecDeque<u32>,
    /// By partition: its urgency, if it is in one of those or its entry is being closed.
    queued: Vec<Option<Urgency>>,
    last_wave_us: Option<u64>,
    /// Of the last wave that left no dirty partition out.
    last_full_wave_us: Option<u64>,
    urgency: Urgency,
    /// The weight of all entries that are not yet durable.
    uncommitted: PerLane<Tally>,
}

impl CommitQueue {
    pub fn new(partitions: u32) -> CommitQueue {
        CommitQueue { queued: vec![None; partitions as usize], ..CommitQueue::default() }
    }

    pub fn push(&mut self, number: u32, urgency: Urgency) {
        let earlier = self.queued[number as usize];
        if earlier.is_none() {
            self.dirty.push_back(number);
        }
        self.queued[number as usize] = Some(urgency).max(earlier);
        if urgency == Urgency::Critical && !self.wave.is_empty() {
            self.put_first(number);
        } else {
            self.urgency = self.urgency.max(urgency);
        }
    }

    fn put_first(&mut self, number: u32) {
        let take =
            |queue: &mut VecDeque<u32>| queue.remove(queue.iter().position(|&it| it == number)?);
        if take(&mut self.wave).or_else(|| take(&mut self.dirty)).is_some() {
            self.wave.push_front(number);
        }
    }

    pub fn contains(&self, number: u32) -> bool {
        self.queued[number as usize].is_some()
    }

    pub fn deadline_us(&self) -> Option<u64> {
        if !self.wave.is_empty() {
            return Some(0);
        }
        let due_us = self.last_wave_us.map_or(0, |last_us| last_us + self.urgency.interval_us());
        (!self.dirty.is_empty()).then(|| due_us.min(self.full_wave_due_us()))
    }

    fn full_wave_due_us(&self) -> u64 {
        self.last_full_wave_us.map_or(0, |last_us| last_us + Urgency::None.interval_us())
    }

    /// It cannot be queued again before [`CommitQueue::end_turn`].
    pub fn next(&mut self, now_us: u64) -> Option<u32> {
        if self.wave.is_empty() && self.deadline_us()? <= now_us {
            self.begin_wave(now_us);
        }
        self.wave.pop_front()
    }

    /// Each entry has a cost of its own, so the frequent waves of lower lanes take only the
    /// partitions that they are for.
    fn begin_wave(&mut self, now_us: u64) {
        let is_full = self.urgency >= Urgency::AtOnce || now_us >= self.full_wave_due_us();
        let CommitQueue { dirty, wave, queued, .. } = self;
        dirty.retain(|&number| {
            let stays = !is_full && queued[number as usize] == Some(Urgency::None);
            wave.extend((!stays).then_some(number));
            stays
        });
        // A large wave takes several turns.
        wave.make_contiguous().sort_by_key(|&number| Reverse(queued[number as usize]));
        if self.dirty.is_empty() {
            self.last_full_wave_us = Some(now_us);
        }
        (self.last_wave_us, self.urgency) = (Some(now_us), Urgency::None);
    }

    pub fn end_turn(&mut self, number: u32) {
        self.queued[number as usize] = None;
    }

    pub fn forget(&mut self, number: u32) {
        self.dirty.retain(|&other| other != number);
        self.wave.retain(|&other| other != number);
        self.end_turn(number);
    }

    pub fn uncommitted(&self, lane: Lane) -> Tally {
        self.uncommitted[lane]
    }

    pub fn add_weight(&mut self, lane: Lane, weight: Tally) {
        self.uncommitted[lane] += weight;
    }

    pub fn remove_weight(&mut self, weight: &PerLane<Tally>) {
        Lane::ALL.into_iter().for_each(|lane| self.uncommitted[lane] -= weight[lane]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wave(queue: &mut CommitQueue, now_us: u64) -> Vec<u32> {
        std::iter::from_fn(|| queue.next(now_us).inspect(|&it| queue.end_turn(it))).collect()
    }

    #[test]
    fn changes_wait_for_the_next_wave_unless_one_is_urgent() {
        let mut queue = CommitQueue::new(4);
        [2, 0, 2].into_iter().for_each(|number| queue.push(number, Urgency::None));
        assert_eq!(wave(&mut queue, 0), [2, 0]);
        queue.push(0, Urgency::None);
        assert_eq!((wave(&mut queue, 1), queue.deadline_us()), (vec![], Some(200_000)));
        queue.push(3, Urgency::AtOnce);
        assert_eq!(wave(&mut queue, 1), [3, 0]);
    }

    #[test]
    fn critical_goes_first_even_in_a_wave_that_has_begun() {
        let mut queue = CommitQueue::new(6);
        (0..5).for_each(|number| queue.push(number, Urgency::AtOnce));
        queue.push(4, Urgency::Critical);
        assert_eq!(queue.next(0), Some(4));
        // The entry of 4 is being closed.
        [2, 5, 4].into_iter().for_each(|number| queue.push(number, Urgency::Critical));
        assert_eq!(wave(&mut queue, 0), [5, 2, 0, 1, 3]);
    }

    #[test]
    fn a_lower_lane_waits_for_company_only_just_after_a_wave() {
        let mut queue = CommitQueue::new(4);
        queue.push(0, Urgency::Bulk);
        assert_eq!(wave(&mut queue, 1_000), [0]);
        queue.push(1, Urgency::Bulk);
        assert_eq!((wave(&mut queue, 2_000), queue.deadline_us()), (vec![], Some(51_000)));
        queue.push(2, Urgency::Normal);
        assert_eq!(wave(&mut queue, 3_000), [2, 1]);
        queue.push(0, Urgency::Bulk);
        assert_eq!(wave(&mut queue, 53_000), [0]);
    }

    #[test]
    fn a_partition_in_no_hurry_skips_the_waves_of_lower_lanes_until_its_own_time() {
        let mut queue = CommitQueue::new(4);
        queue.push(0, Urgency::None);
        assert_eq!(wave(&mut queue, 0), [0]);
        queue.push(3, Urgency::None);
        for now_us in [60_000, 120_000, 180_000] {
            queue.push(1, Urgency::None);
            queue.push(1, Urgency::Bulk);
            assert_eq!(wave(&mut queue, now_us), [1]);
        }
        queue.push(1, Urgency::Bulk);
        assert_eq!(queue.deadline_us(), Some(200_000));
        assert_eq!(wave(&mut queue, 200_000), [1, 3]);
    }
}
