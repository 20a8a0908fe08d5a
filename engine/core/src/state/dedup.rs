//! The ids that a partition has seen lately.

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::PAGES;
use crate::format::{self, FormatError};
use crate::identity::Digest;
use crate::{Lane, PerLane};

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Row {
    id: Digest,
    /// Decides whether a later message is a repeat.
    accepted_s: u32,
    /// Decides how long the row is kept: behind a backlog, a repeat is read as late as this was.
    /// It also tells the lane: see [`Dedup::ending`].
    ended_s: u32,
}

impl Row {
    fn lane(&self) -> Lane {
        Lane::ALL[self.ended_s as usize % Lane::ALL.len()]
    }
}

/// A row and its control byte.
const SLOT_BYTES: usize = size_of::<Row>() + 1;
const _: () = assert!(SLOT_BYTES == 21, "the docs state this size");

/// One lookup answers for the whole window. Old ids go when their page is full, and a page that
/// has reached its part of the budget also gives up an eighth: the oldest of the lanes that have
/// more than their share.
pub struct Dedup {
    pages: Vec<HashTable<Row>>,
    window_s: u32,
    /// The most rows in one page.
    page_rows: usize,
    /// When the last id added was accepted. The table's sense of time comes from the log, so an outage
    /// does not age ids whose repeats are still waiting there.
    log_time_s: u32,
    /// Some ids from before this second were given up: for the budget, or for the window as it was.
    kept_from_s: u32,
    ids: usize,
    bytes: usize,
}

impl Dedup {
    pub fn new(window_s: u32, budget_bytes: usize) -> Dedup {
        // A table has a power of two of slots, and fills seven eighths of them.
        let slots = 1 << (budget_bytes / PAGES / SLOT_BYTES).max(16).ilog2();
        let pages = (0..PAGES).map(|_| HashTable::new()).collect();
        Dedup {
            pages,
            window_s,
            page_rows: slots / 8 * 7,
            log_time_s: 0,
            kept_from_s: 0,
            ids: 0,
            bytes: 0,
        }
    }

    /// When a message ended, put off by up to two seconds so that its remainder by three is the
    /// lane. A field for the lane would make every row a fifth larger. Ids that were stored without
    /// this count toward any lane, which affects only which go first.
    pub fn ending(lane: Lane, now_s: u32) -> u32 {
        let lanes = Lane::ALL.len() as u32;
        now_s.saturating_add((lanes + lane as u32 - now_s % lanes) % lanes)
    }

    pub fn ids(&self) -> usize {
        self.ids
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The window in force: the configured one, unless the budget or an earlier config cut it short.
    pub fn window_s(&self, now_s: u32) -> u32 {
        self.window_s.min(now_s.saturating_sub(self.kept_from_s))
    }

    /// Whether a message accepted in this second repeats an id.
    pub fn contains(&self, id: Digest, at_s: u32) -> bool {
        self.accepted_s(id).is_some_and(|first_s| self.is_within_window(first_s, at_s))
    }

    #[inline]
    pub(crate) fn accepted_s(&self, id: Digest) -> Option<u32> {
        self.pages[id.page()].find(id.table_hash(), |row| row.id == id).map(|row| row.accepted_s)
    }

    pub(super) fn remove(&mut self, id: Digest) {
        if let Ok(row) = self.pages[id.page()].find_entry(id.table_hash(), |row| row.id == id) {
            row.remove();
            self.ids -= 1;
        }
    }

    pub fn is_within_window(&self, first_s: u32, later_s: u32) -> bool {
        later_s.saturating_sub(first_s) <= self.window_s
    }

    pub fn insert(&mut self, id: Digest, accepted_s: u32, ended_s: u32) {
        let new = Row { id, accepted_s, ended_s };
        self.log_time_s = accepted_s;
        let horizon_s = self.horizon_s();
        let page = &mut self.pages[id.page()];
        if let Some(row) = page.find_mut(id.table_hash(), |row| row.id == id) {
            *row = Row { accepted_s: accepted_s.max(row.accepted_s), ..new };
            return;
        }
        self.ids -= page.len();
        if page.len() == page.capacity() {
            self.bytes -= page.allocation_size();
            self.kept_from_s = self.kept_from_s.max(make_room(page, horizon_s, self.page_rows));
            self.bytes += page.allocation_size();
        }
        page.insert_unique(id.table_hash(), new, row_hash);
        self.ids += page.len();
    }

    /// A step forward would age every id. After a step back they are only kept for longer.
    pub(super) fn follow_step(&mut self, by_ms: i64) {
        let Ok(by_s @ 1..) = u32::try_from(by_ms / 1000) else { return };
        for row in self.pages.iter_mut().flat_map(HashTable::iter_mut) {
            row.accepted_s = row.accepted_s.saturating_add(by_s);
            row.ended_s = Dedup::ending(row.lane(), row.ended_s.saturating_add(by_s));
        }
    }

    fn horizon_s(&self) -> u32 {
        self.log_time_s.saturating_sub(self.window_s)
    }

    pub(super) fn save_page(&self, page: usize, image: &mut Vec<u8>) {
        format::pack(image, &self.kept_from_s.max(self.horizon_s()));
        for row in self.pages[page].iter().filter(|row| row.ended_s >= self.horizon_s()) {
            format::pack(image, row);
        }
    }

    pub(super) fn load_page(&mut self, page: usize, image: &[u8]) -> Result<(), FormatError> {
        let (kept_from_s, rows) = postcard::take_from_bytes(image)?;
        self.kept_from_s = self.kept_from_s.max(kept_from_s);
        let old = std::mem::take(&mut self.pages[page]);
        (self.ids, self.bytes) = (self.ids - old.len(), self.bytes - old.allocation_size());
        format::unpack(rows, |row: Row, _| {
            self.insert(row.id, row.accepted_s, row.ended_s);
            Ok(())
        })
    }
}

/// Builds a fresh table, since removals would leave tombstones that make the old one double.
/// Returns the second from which it has kept every id.
fn make_room(page: &mut HashTable<Row>, horizon_s: u32, most_rows: usize) -> u32 {
    let mut live = Vec::with_capacity(page.len());
    live.extend(page.drain().filter(|row| row.ended_s >= horizon_s));
    let most_kept = most_rows - most_rows / 8;
    let kept_from_s = if live.len() > most_kept { keep_shares(&mut live, most_kept) } else { 0 };
    *page = HashTable::with_capacity((live.len() + live.len() / 4 + 1).min(most_rows));
    for row in live {
        page.insert_unique(row_hash(&row), row, row_hash);
    }
    kept_from_s
}

/// Lanes that compete keep rows 4:2:1. Returns the second from which all were kept.
fn keep_shares(live: &mut Vec<Row>, most_kept: usize) -> u32 {
    let mut by_lane = PerLane::<Vec<Row>>::default();
    live.drain(..).for_each(|row| by_lane[row.lane()].push(row));
    let mut counts = PerLane::from_fn(|lane| by_lane[lane].len());
    for _ in most_kept..counts.0.iter().sum() {
        let load = |&lane: &Lane| counts[lane] * (Lane::Critical.weight() / lane.weight()) as usize;
        let fullest = Lane::ALL.into_iter().max_by_key(load).unwrap_or(Lane::Bulk);
        counts[fullest] -= 1;
    }
    let mut kept_from_s = 0;
    for (mut rows, count) in by_lane.0.into_iter().zip(counts.0) {
        let excess = rows.len() - count;
        if let Some(last_lost) = excess.checked_sub(1) {
            let (_, newest_lost, _) = rows.select_nth_unstable_by_key(last_lost, |row| row.ended_s);
            kept_from_s = kept_from_s.max(newest_lost.ended_s.saturating_add(1));
        }
        live.extend_from_slice(&rows[excess..]);
    }
    kept_from_s
}

fn row_hash(row: &Row) -> u64 {
    row.id.table_hash()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u32) -> Digest {
        Digest::of_message("tenant", "user", &number.to_string())
    }

    #[test]
    fn an_id_is_a_repeat_for_exactly_the_window() {
        let mut dedup = Dedup::new(60, 1 << 20);
        dedup.insert(id(1), 1000, 5000);
        assert!(dedup.contains(id(1), 990) && dedup.contains(id(1), 1060));
        assert!(!dedup.contains(id(1), 1061) && !dedup.contains(id(2), 1000));
    }

    #[test]
    fn old_ids_make_way_for_new_ones() {
        let mut dedup = Dedup::new(100, 1 << 30);
        (0..200_000).for_each(|number| dedup.insert(id(number), number / 100, number / 100));
        assert!(dedup.ids() < 25_000, "{} ids for a window of 10,100", dedup.ids());
        assert!((189_900..200_000).all(|number| dedup.contains(id(number), 1999)));
        assert_eq!(dedup.window_s(1999), 100);
    }

    #[test]
    fn a_longer_window_is_not_in_force_for_the_ids_that_a_shorter_one_let_go() {
        let (mut short, mut image) = (Dedup::new(60, 1 << 20), Vec::new());
        short.insert(id(1), 5000, 5000);
        short.save_page(0, &mut image);
        let mut long = Dedup::new(3600, 1 << 20);
        long.load_page(0, &image).unwrap();
        assert_eq!([5010, 9000].map(|now_s| long.window_s(now_s)), [70, 3600]);
    }

    #[test]
    fn a_flood_of_ids_pushes_out_none_of_a_quieter_lanes() {
        for (flooded, quiet) in [(Lane::Bulk, Lane::Normal), (Lane::Normal, Lane::Critical)] {
            let mut dedup = Dedup::new(86_400, PAGES * SLOT_BYTES * 64);
            for number in 0..100_000 {
                let (lane, at_s) = (if number < 2000 { quiet } else { flooded }, number / 10);
                dedup.insert(id(number), at_s, Dedup::ending(lane, at_s));
            }
            assert!((0..2000).all(|number| dedup.contains(id(number), 9999)));
            assert!(!dedup.contains(id(2000), 9999) && dedup.contains(id(99_000), 9999));
        }
    }

    #[test]
    fn past_the_budget_the_reported_window_still_holds() {
        let budget_bytes = PAGES * SLOT_BYTES * 64;
        let mut dedup = Dedup::new(86_400, budget_bytes);
        for number in 0..100_000 {
            dedup.insert(id(number), number / 10, Dedup::ending(Lane::Bulk, number / 10));
        }

        let slots: usize = dedup.pages.iter().map(|page| page.num_buckets()).sum();
        assert!(slots * SLOT_BYTES <= budget_bytes);
        assert!((slots * SLOT_BYTES..slots * SLOT_BYTES + 64 * PAGES).contains(&dedup.bytes()));
        let window_s = dedup.window_s(9999);
        assert!((500..1500).contains(&window_s), "{window_s}");
        assert!(((9999 - window_s) * 10..100_000).all(|number| dedup.contains(id(number), 9999)));
    }
}
