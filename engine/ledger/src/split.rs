//! How an envelope's money is divided.

use rand::{CryptoRng, RngExt};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    #[default]
    Lucky,
    Equal,
}

impl Split {
    /// The next share. There must be at least one left, and a unit for each.
    ///
    /// A lucky share is at most 2R/n − 1. That leaves R(n − 2)/n + 1 or more, which is at least
    /// n − 1 because R ≥ n: still a unit for each of the others.
    pub fn draw(self, remaining: u64, shares_left: u32, rng: &mut impl CryptoRng) -> u64 {
        let shares_left = u64::from(shares_left);
        match self {
            Split::Lucky if shares_left > 1 => rng.random_range(1..2 * remaining / shares_left),
            _ => remaining.div_ceil(shares_left),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::limits::MAX_AMOUNT;

    fn shares(split: Split, amount: u64, count: u32, rng: &mut StdRng) -> Vec<u64> {
        let mut remaining = amount;
        let draw = |left| {
            let share = split.draw(remaining, left, rng);
            remaining -= share;
            share
        };
        (1..=count).rev().map(draw).collect()
    }

    #[test]
    fn shares_sum_to_the_amount_and_none_is_empty() {
        let mut rng = StdRng::seed_from_u64(1);
        for count in [1, 2, 3, 7, 10, 100, 1000] {
            let least = u64::from(count);
            let edges = [least, least + 1, 2 * least - 1, 2 * least, 2 * least + 1, MAX_AMOUNT];
            for round in 0..60 {
                let amount = edges.get(round % 10).copied();
                let amount = amount.unwrap_or_else(|| rng.random_range(least..1_000_000));
                for split in [Split::Lucky, Split::Equal] {
                    let shares = shares(split, amount, count, &mut rng);
                    let (min, max) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
                    assert_eq!(shares.iter().sum::<u64>(), amount, "{split:?} {amount}/{count}");
                    assert!(*min >= 1 && (split == Split::Lucky || max - min <= 1), "{shares:?}");
                }
            }
        }
    }

    #[test]
    fn a_lucky_share_takes_every_value_below_twice_the_mean() {
        let mut rng = StdRng::seed_from_u64(2);
        let mut drawn = Vec::from_iter((0..1000).map(|_| Split::Lucky.draw(11, 3, &mut rng)));
        drawn.sort_unstable();
        drawn.dedup();
        assert_eq!(drawn, [1, 2, 3, 4, 5, 6]);
    }

    #[test]
    fn every_position_has_the_same_mean_and_later_ones_a_wider_spread() {
        const ENVELOPES: usize = 100_000;
        let mut rng = StdRng::seed_from_u64(3);
        let all =
            Vec::from_iter((0..ENVELOPES).map(|_| shares(Split::Lucky, 10_000, 10, &mut rng)));
        let spread_at = |position: usize| {
            let values = all.iter().map(|shares| shares[position] as f64);
            let mean = values.clone().sum::<f64>() / ENVELOPES as f64;
            // Four standard errors.
            assert!((mean - 1000.0).abs() < 10.0, "position {position} has the mean {mean}");
            (values.map(|value| (value - mean).powi(2)).sum::<f64>() / ENVELOPES as f64).sqrt()
        };
        let spreads = Vec::from_iter((0..10).map(spread_at));
        // The last two divide the same rest, and so spread alike.
        assert!(spreads[..9].is_sorted(), "{spreads:?}");
        assert!(
            (spreads[0] - 578.0).abs() < 5.0 && (spreads[9] - 768.0).abs() < 8.0,
            "{spreads:?}"
        );
    }
}
