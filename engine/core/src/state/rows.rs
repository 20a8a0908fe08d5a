//! Users in numbered rows, each with a few bytes. A row is for good, even when it is emptied.

use hashbrown::{HashMap, HashTable};

use crate::identity::Digest;

/// Rows and their index are both in parts, so that growing is a small step.
const CHUNK_ROWS: u32 = 1024;
const INDEXES: usize = 16;
/// What a row takes in memory beside its entry, roughly.
const ROW_BYTES: usize = 40;

#[derive(Default)]
pub struct Rows {
    chunks: Chunks,
    indexes: [HashTable<u32>; INDEXES],
    len: u32,
    entry_bytes: usize,
    /// For the snapshot that is under way. Later rows are in the journal after its base.
    rows_per_page: u32,
}

#[derive(Default)]
struct Chunks(HashMap<u32, Vec<Row>>);

#[derive(Default)]
struct Row {
    user: Digest,
    entry: Box<[u8]>,
}

impl Chunks {
    #[inline]
    fn get(&self, row: u32) -> Option<&Row> {
        self.0.get(&(row / CHUNK_ROWS))?.get((row % CHUNK_ROWS) as usize)
    }

    fn user(&self, row: u32) -> Digest {
        self.get(row).map(|it| it.user).unwrap_or_default()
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
        self.chunks.get(row).filter(|it| !it.entry.is_empty()).map(|it| (it.user, &*it.entry))
    }

    /// The rows from one on, empty or not, to the end of its chunk. A chunk has whole stripes.
    pub fn run(&self, from: u32) -> impl Iterator<Item = (Digest, &[u8])> {
        let chunk = self.chunks.0.get(&(from / CHUNK_ROWS)).map_or(&[][..], Vec::as_slice);
        chunk.iter().skip((from % CHUNK_ROWS) as usize).map(|row| (row.user, &*row.entry))
    }

    /// Returns the entry that it replaces. A replay may come to the rows in any order.
    pub fn set(&mut self, row: u32, user: Digest, entry: &[u8]) -> Box<[u8]> {
        let (chunk, at) = (self.chunks.0.entry(row / CHUNK_ROWS).or_default(), row % CHUNK_ROWS);
        chunk.resize_with(chunk.len().max(at as usize + 1), Row::default);
        let old = std::mem::replace(&mut chunk[at as usize], Row { user, entry: entry.into() });
        if old.user != user {
            let rehash = |&row: &u32| self.chunks.user(row).table_hash();
            let is_own = |&row: &u32| self.chunks.user(row) == user;
            let entry =
                self.indexes[user.page() % INDEXES].entry(user.table_hash(), is_own, rehash);
            entry.and_modify(|last| *last = row.max(*last)).or_insert(row);
        }
        self.len = self.len.max(row.saturating_add(1));
        self.entry_bytes = self.entry_bytes + entry.len() - old.entry.len();
        old.entry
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
        rows.filter_map(|row| self.chunks.get(row).map(|it| (row, it.user, &*it.entry)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::PAGES;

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
