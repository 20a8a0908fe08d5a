//! The fatigue cache: each user's recent and reserved sends.

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::PAGES;
use crate::caps::Stamp;
use crate::identity::Digest;
use crate::journal::{self, FormatError};

/// Three sends fit without an allocation, in 48 bytes with the key.
type Row = (Digest, SmallVec<[Stamp; 3]>);

/// Split into pages, so that growing one table or saving it is a small step.
pub struct Fatigue {
    pages: Vec<HashTable<Row>>,
    users: usize,
}

impl Default for Fatigue {
    fn default() -> Self {
        Fatigue { pages: (0..PAGES).map(|_| HashTable::new()).collect(), users: 0 }
    }
}

impl Fatigue {
    pub fn users(&self) -> usize {
        self.users
    }

    pub fn history(&self, user: Digest) -> &[Stamp] {
        let row = self.pages[user.page()].find(user.table_hash(), |row| row.0 == user);
        row.map_or(&[], |row| &row.1)
    }

    pub fn add(&mut self, user: Digest, stamp: Stamp) {
        let entry = self.pages[user.page()].entry(user.table_hash(), |row| row.0 == user, row_hash);
        let mut row = entry.or_insert_with(|| {
            self.users += 1;
            (user, SmallVec::new())
        });
        row.get_mut().1.push(stamp);
    }

    /// Turns a reservation into a send, or gives it back.
    pub fn settle(&mut self, user: Digest, reservation: Stamp, sent: Option<Stamp>) {
        let row = self.pages[user.page()].find_mut(user.table_hash(), |row| row.0 == user);
        if let Some((_, history)) = row {
            history.retain(|stamp| *stamp != reservation);
            history.extend(sent);
        }
    }

    /// Drops one user's sends from before the horizon, so that a busy user's history stays short.
    pub fn forget(&mut self, user: Digest, horizon_ms: i64) {
        let row = self.pages[user.page()].find_mut(user.table_hash(), |row| row.0 == user);
        if let Some((_, history)) = row {
            history.retain(|stamp| stamp.counts_since(horizon_ms));
        }
    }

    /// Saves a page, after `keep` has had the chance to change or drop each stamp.
    pub(super) fn save_page(
        &mut self,
        page: usize,
        mut keep: impl FnMut(&mut Stamp) -> bool,
        image: &mut Vec<u8>,
    ) {
        let table = &mut self.pages[page];
        self.users -= table.len();
        table.retain(|row| {
            row.1.retain(&mut keep);
            if !row.1.is_empty() {
                journal::pack(image, row);
            }
            !row.1.is_empty()
        });
        table.shrink_to(2 * table.len(), row_hash);
        self.users += table.len();
    }

    pub(super) fn load_page(&mut self, page: usize, image: &[u8]) -> Result<(), FormatError> {
        let table = &mut self.pages[page];
        self.users -= table.len();
        table.clear();
        journal::unpack(image, |row: Row, _| {
            table.insert_unique(row_hash(&row), row, row_hash);
            self.users += 1;
            Ok(())
        })
    }
}

fn row_hash(row: &Row) -> u64 {
    row.0.table_hash()
}

const _: () = assert!(size_of::<Row>() == 48, "the docs state this size");
