//! How long a failed message waits.

use rand::{Rng, RngExt};

const FIRST_MS: u64 = 200;
const LONGEST_MS: u64 = 300_000;

/// The wait after the given failed attempt (from 1). It doubles each time, its upper half is
/// jittered, and the wait that the receiver asked for comes on top.
pub(crate) fn delay_ms(attempt: u32, retry_after_ms: u64, rng: &mut impl Rng) -> u64 {
    let ceiling = (FIRST_MS << (attempt - 1).min(16)).min(LONGEST_MS);
    let jitter = rng.random_range(0..=ceiling / 2);
    retry_after_ms.max(ceiling / 2).saturating_add(jitter)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;

    use super::*;

    fn range(attempt: u32, retry_after_ms: u64) -> (u64, u64) {
        let mut rng = SmallRng::seed_from_u64(1);
        let delays: Vec<_> =
            (0..5000).map(|_| delay_ms(attempt, retry_after_ms, &mut rng)).collect();
        (*delays.iter().min().unwrap(), *delays.iter().max().unwrap())
    }

    #[test]
    fn doubles_up_to_five_minutes() {
        assert_eq!(range(1, 0), (100, 200));
        assert_eq!(range(3, 0), (400, 800));
        let (shortest, longest) = range(u32::MAX, 0);
        assert!(shortest >= 150_000 && longest <= 300_000);
    }

    #[test]
    fn never_comes_back_before_retry_after() {
        assert_eq!(range(1, 7000), (7000, 7100));
        assert_eq!(range(1, u64::MAX).0, u64::MAX);
    }
}
