//! Users in numbered rows, each with a few bytes. A row is for good, even when it is emptied.

use std::ops::Range;

use hashbrown::{HashMap, HashTable};

use crate::identity::Digest;
use crate::journal::STRIPE_ROWS;

/// Rows and their index are both in parts, so that growing is a small step.
const INDEXES: usize = 16;
/// What a row takes in memory beside its entry, roughly.
const ROW_BYTES: usize = 28;

#[derive(Default)]
pub struct Rows {
    chunks: Chunks,
    indexes: [HashTable<u32>; INDEXES],
    len: u32,
    entry_bytes: usize,
    /// For the snapshot that is under way. Later rows are in the journal after its base.
    rows_per_page: u32,
}

/// By stripe.
#[derive(Default)]
struct Chunks(HashMap<u32, Chunk>);

/// Its entries lie one after the other, since an audience reads them all.
#[derive(Default)]
struct Chunk {
    /// Each row's user, and where its entry ends.
    rows: Vec<(Digest, u32)>,
    entries: Vec<u8>,
}

impl Chunk {
    #[inline]
    fn span(&self, at: usize) -> Range<usize> {
        let start = at.checked_sub(1).map_or(0, |before| self.rows[before].1);
        start as usize..self.rows[at].1 as usize
    }

    #[inline]
    fn get(&self, at: usize) -> Option<(Digest, &[u8])> {
        self.rows.get(at).map(|&(user, _)| (user, &self.entries[self.span(at)]))
    }

    /// Returns what the row had.
    fn set(&mut self, at: usize, user: Digest, entry: &[u8]) -> (Digest, Box<[u8]>) {
        let empty = (Digest::default(), self.entries.len() as u32);
        self.rows.resize(self.rows.len().max(at + 1), empty);
        let old: Box<[u8]> = self.entries.splice(self.span(at), entry.iter().copied()).collect();
        for (_, end) in &mut self.rows[at..] {
            *end = *end + entry.len() as u32 - old.len() as u32;
        }
        if self.rows.len() == STRIPE_ROWS as usize {
            self.entries.shrink_to_fit();
        }
        (std::mem::replace(&mut self.rows[at].0, user), old)
    }
}

impl Chunks {
    #[inline]
    fn get(&self, row: u32) -> Option<(Digest, &[u8])> {
        self.0.get(&(row / STRIPE_ROWS))?.get((row % STRIPE_ROWS) as usize)
    }

    fn user(&self, row: u32) -> Digest {
        self.get(row).map(|(user, _)| user).unwrap_or_default()
    }
}

impl Rows {
    /// The number of the next new row.
    pub fn end(&self) -> u32 {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.entry_bytes + ROW_BYTES * self.len as usize
    }

    /// The last of the user's rows.
    pub fn find(&self, user: Digest) -> Option<u32> {
        let index = &self.indexes[user.page() % INDEXES];
        index.find(user.table_hash(), |&row| self.chunks.user(row) == user).copied()
    }

    /// Absent if the row is empty.
    #[inline]
    pub fn get(&self, row: u32) -> Option<(Digest, &[u8])> {
        self.chunks.get(row).filter(|(_, entry)| !entry.is_empty())
    }

    /// Each of a stripe's rows, empty or not.
    pub fn stripe(&self, stripe: u32) -> impl Iterator<Item = (Digest, &[u8])> {
        let chunk = self.chunks.0.get(&stripe);
        (0..).map_while(move |at| chunk?.get(at))
    }

    /// Returns the entry that it replaces. A replay may come to the rows in any order.
    pub fn set(&mut self, row: u32, user: Digest, entry: &[u8]) -> Box<[u8]> {
        let chunk = self.chunks.0.entry(row / STRIPE_ROWS).or_default();
        let (old_user, old) = chunk.set((row % STRIPE_ROWS) as usize, user, entry);
        if old_user != user {
            let rehash = |&row: &u32| self.chunks.user(row).table_hash();
            let is_own = |&row: &u32| self.chunks.user(row) == user;
            let entry =
                self.indexes[user.page() % INDEXES].entry(user.table_hash(), is_own, rehash);
            entry.and_modify(|last| *last = row.max(*last)).or_insert(row);
        }
        self.len = self.len.max(row.saturating_add(1));
        self.entry_bytes = self.entry_bytes + entry.len() - old.len();
        old
    }

    /// Returns the entry that it had.
    pub fn empty(&mut self, row: u32) -> Box<[u8]> {
        self.get(row).map(|(user, _)| user).map(|it| self.set(row, it, &[])).unwrap_or_default()
    }

    pub fn begin_snapshot(&mut self, pages: usize) {
        self.rows_per_page = self.len.div_ceil(pages as u32);
    }

    /// Each of a snapshot's page, empty or not.
    pub fn page(&self, page: usize) -> impl Iterator<Item = (u32, Digest, &[u8])> {
        let rows = (page as u32 * self.rows_per_page..).take(self.rows_per_page as usize);
        rows.filter_map(|row| self.chunks.get(row).map(|(user, entry)| (row, user, entry)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::PAGES;

    #[test]
    fn an_entry_that_grows_or_shrinks_leaves_its_neighbours_as_they_were() {
        let (mut rows, user) = (Rows::default(), |row: u32| Digest::of_user(&row.to_string()));
        for (row, entry) in [(2, "c"), (0, "a"), (1, "long"), (0, "longer"), (1, "b")] {
            rows.set(row, user(row), entry.as_bytes());
        }
        assert!(rows.stripe(0).map(|(_, entry)| entry).eq(["longer", "b", "c"].map(str::as_bytes)));
    }

    #[test]
    fn pages_in_any_order_restore_every_row_and_an_emptied_one_stays_its_users() {
        let (mut rows, user) = (Rows::default(), |row: u32| Digest::of_user(&row.to_string()));
        (0..3000).for_each(|row| drop(rows.set(row, user(row), b"entry")));
        assert_eq!(*rows.empty(7), *b"entry");
        rows.begin_snapshot(PAGES);
        let mut copy = Rows::default();
        for (row, user, entry) in (0..PAGES).rev().flat_map(|page| rows.page(page)) {
            copy.set(row, user, entry);
        }
        assert!((0..3000).all(|row| copy.find(user(row)) == Some(row)));
        assert_eq!((copy.get(7), copy.get(8)), (None, Some((user(8), &b"entry"[..]))));
        assert_eq!((copy.end(), copy.bytes()), (3000, rows.bytes()));
    }
}
