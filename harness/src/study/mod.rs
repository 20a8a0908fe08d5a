//! Questions that take several runs to answer.

pub mod compare;
pub mod gate;
pub mod interfaces;
pub mod max_rate;
pub mod ratios;
pub mod scaling;

/// Each round with each side. A round begins with the next side, so that none always has the same place.
fn interleaved(rounds: u32, sides: usize) -> impl Iterator<Item = (u32, usize)> {
    (0..rounds)
        .flat_map(move |round| (0..sides).map(move |at| (round, (at + round as usize) % sides)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_round_begins_with_the_next_side() {
        let order = Vec::from_iter(super::interleaved(2, 3));
        assert_eq!(order, [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (1, 0)]);
    }
}
