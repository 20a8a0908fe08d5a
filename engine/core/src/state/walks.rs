//! How far a partition is with each campaign.
//!
//! A chosen row *waits*, is then *taken* while its message is in memory, and is done once that has
//! ended or moved to the store. A message that has not left can be given back, and its row waits again.

use std::collections::BTreeMap;

use super::PAGES;
use super::row_set::{RowSet, first_from, stripe_of};
use super::rows::Rows;
use crate::format::{self, FormatError};
use crate::identity::Digest;
use crate::journal::{Change, Choice, Listed, Recipient, STRIPE_ROWS, WalkStep};

/// A snapshot has a walk of up to this size on one page.
const SMALL_BYTES: usize = 8192;

#[derive(Default)]
pub struct Walks {
    open: BTreeMap<u32, Walk>,
    /// With the size of each one's audience.
    closed: BTreeMap<u32, u32>,
    open_bytes: usize,
    /// For the snapshot that is under way: the walks that are spread over its pages, those that are
    /// each on one, and a number past those of the closed ones.
    large: Vec<u32>,
    small: Vec<u32>,
    closed_end: u32,
}

#[derive(Default)]
pub struct Walk {
    choice: Choice,
    chosen: RowSet,
    waiting: RowSet,
    /// By stripe and version.
    taken: BTreeMap<(u32, u16), u64>,
    /// Rows whose messages were in the store, and are to be made anew.
    returned: RowSet,
    list: Rows,
    /// For the snapshot that is under way.
    stripes_per_page: u32,
}

impl Walks {
    /// Absent before its first step, and once it is closed.
    pub fn get(&self, campaign: u32) -> Option<&Walk> {
        self.open.get(&campaign)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Walk)> {
        self.open.iter().map(|(&campaign, walk)| (campaign, walk))
    }

    /// Present once the walk is closed.
    pub fn final_size(&self, campaign: u32) -> Option<u32> {
        self.closed.get(&campaign).copied()
    }

    pub fn is_closed(&self, campaign: u32) -> bool {
        self.closed.contains_key(&campaign)
    }

    pub(super) fn is_taken(&self, Recipient { campaign, row }: Recipient) -> bool {
        self.get(campaign).is_some_and(|walk| walk.taken_version(row).is_some())
    }

    pub(super) fn apply(&mut self, campaign: u32, step: WalkStep) {
        if let WalkStep::Closed { size } = step {
            self.open_bytes -= self.open.remove(&campaign).map_or(0, |walk| walk.bytes());
            self.closed.insert(campaign, size);
        } else if !self.is_closed(campaign) {
            let walk = self.open.entry(campaign).or_default();
            walk.change(&mut self.open_bytes, |walk| walk.apply(step));
        }
    }

    /// A message that only moves may come back, and needs its entry of the list then.
    pub(super) fn vacate(&mut self, Recipient { campaign, row }: Recipient, has_ended: bool) {
        let Some(walk) = self.open.get_mut(&campaign) else { return };
        walk.release(stripe_of(row));
        walk.returned.remove(stripe_of(row));
        if has_ended {
            self.open_bytes -= walk.list.empty(row).len();
        }
    }

    pub(super) fn erase(&mut self, user: Digest) {
        for Walk { list, .. } in self.open.values_mut() {
            list.find(user).into_iter().for_each(|row| self.open_bytes -= list.empty(row).len());
        }
    }

    /// About how much a snapshot has of them.
    pub fn bytes(&self) -> usize {
        self.open_bytes + 8 * self.closed.len()
    }

    pub(super) fn begin_snapshot(&mut self) {
        (self.large, self.small) = (Vec::new(), Vec::new());
        self.closed_end = self.closed.keys().next_back().map_or(0, |last| last + 1);
        for (&campaign, walk) in &mut self.open {
            let is_small = walk.bytes() <= SMALL_BYTES;
            let (group, pages) =
                if is_small { (&mut self.small, 1) } else { (&mut self.large, PAGES) };
            group.push(campaign);
            walk.stripes_per_page = walk.chosen.last_stripe().unwrap_or(0) / pages as u32 + 1;
            walk.list.begin_snapshot(pages);
        }
    }

    pub(super) fn save_page(&self, page: usize, image: &mut Vec<u8>, entry: &mut Vec<u8>) {
        let span = self.closed_end.div_ceil(PAGES as u32);
        for (&campaign, &size) in self.closed.range(page as u32 * span..(page as u32 + 1) * span) {
            format::append(entry, &Change::Walked { campaign, step: WalkStep::Closed { size } });
        }
        let small = self.small.iter().skip(page).step_by(PAGES).map(|&campaign| (campaign, 0));
        for (campaign, page) in small.chain(self.large.iter().map(|&campaign| (campaign, page))) {
            image.clear();
            self.get(campaign).into_iter().for_each(|walk| walk.save_page(page, image));
            if !image.is_empty() {
                format::append(entry, &Change::WalkPage { campaign, image: image[..].into() });
            }
        }
    }

    pub(super) fn load_page(&mut self, campaign: u32, image: &[u8]) -> Result<(), FormatError> {
        format::unpack(image, |step, _| {
            self.apply(campaign, step);
            Ok(())
        })
    }
}

impl Walk {
    pub fn choice(&self) -> Choice {
        self.choice
    }

    pub fn chosen(&self) -> &RowSet {
        &self.chosen
    }

    pub fn waiting(&self) -> &RowSet {
        &self.waiting
    }

    pub fn returned(&self) -> &RowSet {
        &self.returned
    }

    /// Each stripe with rows that are taken, and those rows.
    pub fn taken(&self) -> impl Iterator<Item = (u32, u64)> {
        self.taken.iter().map(|(&(stripe, _), &rows)| (stripe, rows))
    }

    pub fn taken_version(&self, row: u32) -> Option<u16> {
        let (stripe, bit) = stripe_of(row);
        let mut versions = self.taken.range((stripe, 0)..=(stripe, u16::MAX));
        versions.find(|&(_, rows)| rows & bit != 0).map(|(&(_, version), _)| version)
    }

    /// How many rows are not done.
    pub fn remaining(&self) -> u64 {
        self.waiting.count() + self.taken().map(|it| u64::from(it.1.count_ones())).sum::<u64>()
    }

    pub fn first_remaining_from(&self, row: u32) -> Option<u32> {
        let later = self.taken.range((row / STRIPE_ROWS, 0)..);
        let later = later.filter_map(|(&(stripe, _), &rows)| first_from(row, stripe, rows));
        // A stripe's versions are in no order of their rows.
        let mut later = later.peekable();
        let stripe = later.peek().map(|first| first / STRIPE_ROWS);
        let taken = later.take_while(|it| Some(it / STRIPE_ROWS) == stripe);
        taken.chain(self.waiting.first_from(row)).min()
    }

    /// Absent once the recipient's message has ended, or the user is erased.
    pub fn listed(&self, row: u32) -> Option<(Digest, Listed<'_>)> {
        let (user, entry) = self.list.get(row)?;
        Some((user, postcard::from_bytes(entry).ok()?))
    }

    pub fn row_of(&self, user: Digest) -> Option<u32> {
        self.list.find(user)
    }

    /// The row for a user who is not on the list yet.
    pub fn new_row(&self, user: Digest) -> Option<u32> {
        self.list.find(user).is_none().then(|| self.list.end())
    }

    pub fn list_bytes(&self) -> usize {
        self.list.bytes()
    }

    fn bytes(&self) -> usize {
        24 * self.chosen.stripes() + self.list_bytes()
    }

    /// Keeps a sum of walks' sizes up to date.
    fn change(&mut self, total_bytes: &mut usize, change: impl FnOnce(&mut Walk)) {
        *total_bytes -= self.bytes();
        change(self);
        *total_bytes += self.bytes();
    }

    fn apply(&mut self, step: WalkStep) {
        match step {
            WalkStep::Choosing(choice) => self.choice = choice,
            WalkStep::Chose { stripe, rows } => self.choose((stripe, rows)),
            WalkStep::Dropped { stripe, rows } => {
                self.release((stripe, rows));
                for set in [&mut self.chosen, &mut self.waiting, &mut self.returned] {
                    set.remove((stripe, rows));
                }
            }
            WalkStep::Took { stripe, rows, version } => {
                self.waiting.remove((stripe, rows));
                *self.taken.entry((stripe, version)).or_default() |= rows;
            }
            WalkStep::GaveBack { row, was_stored } => {
                self.release(stripe_of(row));
                self.waiting.insert(stripe_of(row));
                if was_stored {
                    self.returned.insert(stripe_of(row));
                }
            }
            WalkStep::Listed { row, user, entry, is_new } => {
                self.list.set(row, user, entry);
                if is_new {
                    self.choose(stripe_of(row));
                }
            }
            WalkStep::Saved { stripe, chosen, waiting, returned } => {
                self.chosen.insert((stripe, chosen));
                self.waiting.insert((stripe, waiting));
                self.returned.insert((stripe, returned));
            }
            WalkStep::Closed { .. } => {}
        }
    }

    fn choose(&mut self, rows: (u32, u64)) {
        self.chosen.insert(rows);
        self.waiting.insert(rows);
    }

    /// The rows are no longer taken, in any version.
    fn release(&mut self, (stripe, rows): (u32, u64)) {
        let is_emptied = |_: &_, own: &mut u64| {
            *own &= !rows;
            *own == 0
        };
        self.taken.extract_if((stripe, 0)..=(stripe, u16::MAX), is_emptied).for_each(drop);
    }

    fn save_page(&self, page: usize, image: &mut Vec<u8>) {
        if page == 0 {
            format::pack(image, &WalkStep::Choosing(self.choice));
        }
        let start = page as u32 * self.stripes_per_page;
        let end = start + self.stripes_per_page;
        for (stripe, chosen) in self.chosen.within(start..end) {
            let (waiting, returned) = (self.waiting.stripe(stripe), self.returned.stripe(stripe));
            format::pack(image, &WalkStep::Saved { stripe, chosen, waiting, returned });
        }
        for (&(stripe, version), &rows) in self.taken.range((start, 0)..(end, 0)) {
            format::pack(image, &WalkStep::Took { stripe, rows, version });
        }
        for (row, user, entry) in self.list.page(page) {
            format::pack(
                image,
                &WalkStep::Listed { row, user, entry: entry.into(), is_new: false },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_keeps_its_version_until_it_is_given_back_or_done() {
        let (mut walks, recipient) = (Walks::default(), |row| Recipient { campaign: 3, row });
        walks.apply(3, WalkStep::Chose { stripe: 1, rows: 0b1111 });
        walks.apply(3, WalkStep::Took { stripe: 1, rows: 0b1100, version: 0 });
        walks.apply(3, WalkStep::Took { stripe: 1, rows: 0b0011, version: 1 });
        walks.vacate(recipient(64), true);
        walks.apply(3, WalkStep::GaveBack { row: 67, was_stored: false });
        let walk = walks.get(3).unwrap();
        assert_eq!(
            [64, 65, 66, 67].map(|row| walk.taken_version(row)),
            [None, Some(1), Some(0), None]
        );
        assert_eq!(
            [0, 66, 67, 68].map(|row| walk.first_remaining_from(row)),
            [Some(65), Some(66), Some(67), None]
        );
        assert_eq!((walk.chosen().count(), walk.remaining()), (4, 3));
    }
}
