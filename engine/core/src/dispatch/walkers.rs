//! For each campaign: where a shard is in each partition's audience, and when it may go on.
//!
//! None of this is stored. A new owner starts at the first row that is not done.

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashMap;

use super::routes::RouteId;
use crate::state::{RowSet, stripe_of};

/// A walker stays with a partition for so many messages, which then share its journal entries.
const MESSAGES_PER_PARTITION: usize = 512;
/// What a rate that has not been used can save up, and the least that a walker waits for its rate.
const BURST_S: f64 = 0.05;
const SHORTEST_SLEEP_MS: i64 = 10;
const SPEED_WINDOW_US: u64 = 5_000_000;

/// Campaigns that are awake take turns. One that sleeps costs nothing.
#[derive(Default)]
pub struct Walkers {
    all: HashMap<u32, Walker>,
    awake: VecDeque<u32>,
    /// By the wall clock.
    asleep: BTreeSet<(i64, u32)>,
}

#[derive(Default)]
pub struct Walker {
    /// The first has its turn.
    cursors: VecDeque<Cursor>,
    taken_in_turn: usize,
    /// The partitions whose roster may have yet to be held against the audience.
    pub choosing: VecDeque<u32>,
    /// The route that had no room for its next message.
    pub stalled_on: Option<RouteId>,
    sleeps_until_ms: Option<i64>,
    /// How many messages its rate allowed at a time on the steady clock.
    credit: Option<(f64, u64)>,
    pub speed: Speed,
}

pub struct Cursor {
    pub partition: u32,
    /// Absent between two passes over the rows.
    pub row: Option<u32>,
    /// When the next pass is needed, for the rows that this one has left.
    pub again_ms: i64,
    /// The pass stands still until then.
    pub rests_until_ms: i64,
    /// Whether this pass has left rows for a channel that is stuck, and from when another may.
    pub has_passed_over: bool,
    pub passes_over_from_ms: i64,
    /// Rows that are taken, but whose messages are not in memory. They may have been sent.
    pub unheld: RowSet,
}

/// Two earlier samples, each a count and its time on the steady clock.
#[derive(Default)]
pub struct Speed(Option<[(u64, u64); 2]>);

impl Speed {
    pub fn has_begun(&self) -> bool {
        self.0.is_some()
    }

    /// By how much the count has grown a second, since a sample that is a window old if there is one.
    pub fn sample(&mut self, count: u64, now_us: u64) -> f64 {
        let [older, newer] = self.0.get_or_insert([(count, now_us); 2]);
        if now_us.saturating_sub(newer.1) >= SPEED_WINDOW_US {
            *older = std::mem::replace(newer, (count, now_us));
        }
        count.saturating_sub(older.0) as f64 * 1e6
            / now_us.saturating_sub(older.1).max(100_000) as f64
    }
}

impl Walkers {
    pub fn add(&mut self, campaign: u32, partition: u32, unheld: RowSet) {
        let asleep = || Walker { sleeps_until_ms: Some(i64::MAX), ..Walker::default() };
        self.all.entry(campaign).or_insert_with(asleep).cursors.push_back(Cursor {
            partition,
            row: Some(0),
            again_ms: i64::MAX,
            rests_until_ms: i64::MIN,
            has_passed_over: false,
            passes_over_from_ms: i64::MIN,
            unheld,
        });
    }

    pub fn has(&self, campaign: u32) -> bool {
        self.all.contains_key(&campaign)
    }

    pub fn campaigns(&self) -> Vec<u32> {
        let mut campaigns = Vec::from_iter(self.all.keys().copied());
        campaigns.sort_unstable();
        campaigns
    }

    /// Has it look anew at all its partitions' rows, and at their choice.
    pub fn restart(&mut self, campaign: u32) {
        let Some(walker) = self.all.get_mut(&campaign) else { return };
        walker.choosing = walker.cursors.iter().map(|cursor| cursor.partition).collect();
        for cursor in &mut walker.cursors {
            (cursor.row, cursor.rests_until_ms) = (Some(0), i64::MIN);
        }
        (walker.stalled_on, walker.speed) = (None, Speed::default());
        self.wake(campaign);
    }

    /// For a row that has come to need a message.
    pub fn rewind(&mut self, campaign: u32, partition: u32, row: u32, is_taken: bool) {
        if let Some(cursor) = self.cursor_in(campaign, partition) {
            cursor.row = Some(cursor.row.map_or(row, |own| own.min(row)));
            if is_taken {
                cursor.unheld.insert(stripe_of(row));
            }
            self.wake(campaign);
        }
    }

    /// Has another pass over the rows begin no later than this.
    pub fn pass_again_by(&mut self, campaign: u32, partition: u32, by_ms: i64) {
        if let Some(cursor) = self.cursor_in(campaign, partition).filter(|it| it.again_ms > by_ms) {
            cursor.again_ms = by_ms;
            self.wake(campaign);
        }
    }

    fn cursor_in(&mut self, campaign: u32, partition: u32) -> Option<&mut Cursor> {
        self.all.get_mut(&campaign)?.cursors.iter_mut().find(|it| it.partition == partition)
    }

    pub fn remove(&mut self, campaign: u32, partition: u32) {
        let Some(walker) = self.all.get_mut(&campaign) else { return };
        walker.cursors.retain(|cursor| cursor.partition != partition);
        walker.choosing.retain(|&other| other != partition);
        walker.speed = Speed::default();
        if walker.cursors.is_empty() {
            self.sleep(campaign, i64::MAX);
            self.all.remove(&campaign);
        }
    }

    pub fn forget(&mut self, partition: u32) {
        self.campaigns().into_iter().for_each(|campaign| self.remove(campaign, partition));
    }

    pub fn sleep(&mut self, campaign: u32, until_ms: i64) {
        match self[campaign].sleeps_until_ms.replace(until_ms) {
            Some(old_ms) => _ = self.asleep.remove(&(old_ms, campaign)),
            // It has just had its turn, and so is mostly the last.
            None => {
                _ = self
                    .awake
                    .iter()
                    .rposition(|&it| it == campaign)
                    .map(|at| self.awake.remove(at))
            }
        }
        self.asleep.extend((until_ms < i64::MAX).then_some((until_ms, campaign)));
    }

    fn wake(&mut self, campaign: u32) {
        if let Some(until_ms) = self[campaign].sleeps_until_ms.take() {
            self.asleep.remove(&(until_ms, campaign));
            self.awake.push_front(campaign);
        }
    }

    pub fn wake_due(&mut self, now_ms: i64) {
        while let Some(&(_, campaign)) = self.asleep.first().filter(|it| it.0 <= now_ms) {
            self.wake(campaign);
        }
    }

    pub fn next_wake_ms(&self) -> Option<i64> {
        self.asleep.first().map(|&(until_ms, _)| until_ms)
    }

    pub fn awake(&self) -> impl ExactSizeIterator<Item = u32> {
        self.awake.iter().copied()
    }

    pub fn next_turn(&mut self) -> Option<u32> {
        self.awake.pop_front().inspect(|&campaign| self.awake.push_back(campaign))
    }
}

impl std::ops::Index<u32> for Walkers {
    type Output = Walker;

    fn index(&self, campaign: u32) -> &Walker {
        &self.all[&campaign]
    }
}

impl std::ops::IndexMut<u32> for Walkers {
    fn index_mut(&mut self, campaign: u32) -> &mut Walker {
        self.all.get_mut(&campaign).expect("only a campaign with a walker gets a turn")
    }
}

impl Cursor {
    fn ready_ms(&self) -> i64 {
        if self.row.is_some() { self.rests_until_ms } else { self.again_ms }
    }
}

impl Walker {
    /// Gives the turn to a cursor that can go on. With none, tells when the first can.
    pub fn find_cursor(&mut self, now_ms: i64) -> Result<(), i64> {
        if self.taken_in_turn >= MESSAGES_PER_PARTITION {
            self.taken_in_turn = 0;
            self.cursors.rotate_left(1);
        }
        let Some(at) = self.cursors.iter().position(|cursor| cursor.ready_ms() <= now_ms) else {
            return Err(self.cursors.iter().map(Cursor::ready_ms).min().unwrap_or(i64::MAX));
        };
        self.cursors.rotate_left(at);
        let cursor = self.cursor_mut();
        if cursor.row.is_none() {
            (cursor.row, cursor.again_ms) = (Some(0), i64::MAX);
        }
        Ok(())
    }

    pub fn partitions(&self) -> impl ExactSizeIterator<Item = u32> {
        self.cursors.iter().map(|cursor| cursor.partition)
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursors[0]
    }

    pub fn cursor_mut(&mut self) -> &mut Cursor {
        &mut self.cursors[0]
    }

    /// How many messages a rate allows now. With none, tells how long to wait.
    pub fn allowance(&mut self, per_second: f64, now_us: u64) -> Result<usize, i64> {
        let (credit, then_us) = self.credit.unwrap_or((1.0, now_us));
        let gained = per_second * now_us.saturating_sub(then_us) as f64 / 1e6;
        let credit = (credit + gained).min(1.0 + per_second * BURST_S);
        self.credit = Some((credit, now_us));
        let wait_ms = ((1.0 - credit) * 1000.0 / per_second).ceil() as i64;
        if credit >= 1.0 { Ok(credit as usize) } else { Err(wait_ms.max(SHORTEST_SLEEP_MS)) }
    }

    /// Of the messages that it has taken, only those that are to leave use up its rate.
    pub fn note_taken(&mut self, taken: usize, leaving: usize) {
        self.taken_in_turn += taken;
        self.credit.iter_mut().for_each(|(credit, _)| *credit -= leaving as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walkers(campaigns: u32) -> Walkers {
        let mut walkers = Walkers::default();
        for campaign in 0..campaigns {
            [0, 1].into_iter().for_each(|it| walkers.add(campaign, it, RowSet::default()));
            walkers.restart(campaign);
        }
        walkers
    }

    #[test]
    fn those_that_are_awake_take_turns_and_a_rewind_ends_a_sleep() {
        let mut walkers = walkers(3);
        walkers.sleep(1, 50);
        walkers.sleep(2, i64::MAX);
        walkers.wake_due(49);
        assert_eq!((walkers.awake().len(), walkers.next_wake_ms()), (1, Some(50)));
        walkers.wake_due(50);
        walkers.rewind(2, 0, 7, false);
        assert_eq!([(); 4].map(|()| walkers.next_turn()), [2, 1, 0, 2].map(Some));
        [0, 1].into_iter().for_each(|partition| walkers.forget(partition));
        assert_eq!((walkers.next_turn(), walkers.next_wake_ms()), (None, None));
    }

    #[test]
    fn a_cursor_between_passes_waits_for_its_time() {
        let walker = &mut walkers(1)[0];
        for again_ms in [90, 70] {
            walker.find_cursor(0).unwrap();
            let cursor = walker.cursor_mut();
            (cursor.row, cursor.again_ms) = (None, again_ms);
        }
        assert_eq!([69, 70].map(|now_ms| walker.find_cursor(now_ms)), [Err(70), Ok(())]);
        assert_eq!((walker.cursor().partition, walker.cursor().row), (1, Some(0)));
    }

    #[test]
    fn a_speed_is_of_the_last_window_or_two() {
        let mut speed = Speed::default();
        let samples = [(0, 0), (100, 1), (500, 5), (550, 10), (560, 11)];
        assert_eq!(
            samples.map(|(count, s)| speed.sample(count, s * 1_000_000)),
            [0.0, 100.0, 100.0, 10.0, 10.0]
        );
    }

    #[test]
    fn an_unused_rate_saves_up_only_a_little() {
        let mut walker = Walker::default();
        assert_eq!(walker.allowance(2.0, 0), Ok(1));
        walker.note_taken(1, 1);
        assert_eq!(walker.allowance(2.0, 250_000), Err(250));
        assert_eq!(walker.allowance(1000.0, 60_000_000), Ok(51));
    }
}
