//! A set of rows, with a word for each stripe that has any.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::journal::STRIPE_ROWS;

#[derive(Default)]
pub struct RowSet {
    stripes: BTreeMap<u32, u64>,
    len: u64,
}

/// A row's stripe, and its bit there.
#[inline]
pub fn stripe_of(row: u32) -> (u32, u64) {
    (row / STRIPE_ROWS, 1 << (row % STRIPE_ROWS))
}

/// The first of a stripe's rows from a row on. The stripe must not be before that row's.
pub(super) fn first_from(row: u32, stripe: u32, rows: u64) -> Option<u32> {
    let start = stripe.checked_mul(STRIPE_ROWS)?;
    let rows = rows & u64::MAX << row.saturating_sub(start);
    (rows != 0).then(|| start + rows.trailing_zeros())
}

impl RowSet {
    pub fn count(&self) -> u64 {
        self.len
    }

    pub fn stripes(&self) -> usize {
        self.stripes.len()
    }

    pub fn stripe(&self, stripe: u32) -> u64 {
        self.stripes.get(&stripe).copied().unwrap_or(0)
    }

    pub fn contains(&self, row: u32) -> bool {
        let (stripe, bit) = stripe_of(row);
        self.stripe(stripe) & bit != 0
    }

    pub fn first_from(&self, row: u32) -> Option<u32> {
        let mut later = self.stripes.range(row / STRIPE_ROWS..);
        later.find_map(|(&stripe, &rows)| first_from(row, stripe, rows))
    }

    pub fn within(&self, stripes: Range<u32>) -> impl Iterator<Item = (u32, u64)> {
        self.stripes.range(stripes).map(|(&stripe, &rows)| (stripe, rows))
    }

    pub fn last_stripe(&self) -> Option<u32> {
        self.stripes.keys().next_back().copied()
    }

    pub fn insert(&mut self, (stripe, rows): (u32, u64)) {
        if rows != 0 {
            let own = self.stripes.entry(stripe).or_default();
            self.len += u64::from((rows & !*own).count_ones());
            *own |= rows;
        }
    }

    pub fn remove(&mut self, (stripe, rows): (u32, u64)) {
        let Some(own) = self.stripes.get_mut(&stripe) else { return };
        self.len -= u64::from((rows & *own).count_ones());
        *own &= !rows;
        if *own == 0 {
            self.stripes.remove(&stripe);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_plain_set() {
        let (mut rng, mut set, mut model) =
            (SmallRng::seed_from_u64(1), RowSet::default(), BTreeSet::new());
        for _ in 0..5000 {
            let (row, from) = (rng.random_range(0..400), rng.random_range(0..450));
            if rng.random_ratio(1, 20) {
                set.insert(stripe_of(row));
                model.insert(row);
            } else {
                set.remove(stripe_of(row));
                model.remove(&row);
            }
            assert_eq!(set.first_from(from), model.range(from..).next().copied());
            assert_eq!(
                (set.count(), set.contains(from)),
                (model.len() as u64, model.contains(&from))
            );
        }
    }
}
