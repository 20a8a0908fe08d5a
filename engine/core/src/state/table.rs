//! A table of users, in pages so that growing one or saving it is a small step.
//!
//! Rows lie packed in a list, and only a four-byte index has the empty slots that hashing needs.
//! A user so costs little more than its row, however full the index is.

use hashbrown::HashTable;
use serde::Serialize;
use smallvec::SmallVec;

use super::PAGES;
use crate::format;
use crate::identity::Digest;

pub(super) trait Row {
    fn user(&self) -> Digest;
}

impl<T> Row for (Digest, T) {
    fn user(&self) -> Digest {
        self.0
    }
}

struct Page<R> {
    index: HashTable<u32>,
    rows: Vec<R>,
}

pub(super) struct Table<R> {
    pages: Vec<Page<R>>,
    len: usize,
    bytes: usize,
}

impl<R: Row> Page<R> {
    fn bytes(&self) -> usize {
        self.index.allocation_size() + self.rows.capacity() * size_of::<R>()
    }

    #[inline]
    fn position(&self, user: Digest) -> Option<usize> {
        let is_own = |&at: &u32| self.rows[at as usize].user() == user;
        self.index.find(user.table_hash(), is_own).map(|&at| at as usize)
    }

    fn push(&mut self, row: R) {
        if self.rows.len() == self.rows.capacity() {
            self.rows.reserve_exact(self.rows.len() / 8 + 8);
        }
        let hash = row.user().table_hash();
        self.rows.push(row);
        if self.index.len() == self.index.capacity() {
            self.reindex();
        } else {
            self.index_row(self.rows.len() - 1, hash);
        }
    }

    /// Reads the rows in their order, where the index's own rehash would jump among them.
    fn reindex(&mut self) {
        self.index.clear();
        self.index.reserve(self.rows.len(), |_| 0);
        // Read first, so that the cache misses overlap.
        let hashes: SmallVec<[_; 64]> = self.rows.iter().map(|it| it.user().table_hash()).collect();
        hashes.into_iter().enumerate().for_each(|(at, hash)| self.index_row(at, hash));
    }

    fn index_row(&mut self, at: usize, hash: u64) {
        let rehash = |&at: &u32| self.rows[at as usize].user().table_hash();
        self.index.insert_unique(hash, at as u32, rehash);
    }
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        let page = |_| Page { index: HashTable::new(), rows: Vec::new() };
        Table { pages: (0..PAGES).map(page).collect(), len: 0, bytes: 0 }
    }
}

impl<R: Row> Table<R> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Without what rows keep on the heap themselves.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn get(&self, user: Digest) -> Option<&R> {
        let page = &self.pages[user.page()];
        page.position(user).map(|at| &page.rows[at])
    }

    pub fn get_mut(&mut self, user: Digest) -> Option<&mut R> {
        let page = &mut self.pages[user.page()];
        page.position(user).map(|at| &mut page.rows[at])
    }

    pub fn page(&self, page: usize) -> &[R] {
        &self.pages[page].rows
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut R> {
        self.pages.iter_mut().flat_map(|page| &mut page.rows)
    }

    /// The user must not have a row yet.
    pub fn insert(&mut self, row: R) {
        self.change_page(row.user().page(), |page| page.push(row));
    }

    pub fn retain(&mut self, page: usize, keep: impl FnMut(&mut R) -> bool) {
        self.change_page(page, |page| {
            page.rows.retain_mut(keep);
            // Users mostly leave as fast as others come, so only a page that is far too large shrinks.
            if page.rows.len() < page.rows.capacity() / 4 {
                page.rows.shrink_to(2 * page.rows.len());
                page.index = HashTable::new();
            }
            if page.rows.len() != page.index.len() {
                page.reindex();
            }
        });
    }

    /// Packs the rows of a page that `keep` chooses, and drops the others.
    pub fn save_page(&mut self, page: usize, image: &mut Vec<u8>, keep: impl Fn(&R) -> bool)
    where
        R: Serialize,
    {
        self.retain(page, |row| keep(row).then(|| format::pack(image, row)).is_some());
    }

    fn change_page(&mut self, page: usize, change: impl FnOnce(&mut Page<R>)) {
        let page = &mut self.pages[page];
        let (len, bytes) = (self.len - page.rows.len(), self.bytes - page.bytes());
        change(page);
        (self.len, self.bytes) = (len + page.rows.len(), bytes + page.bytes());
    }
}
