//! A list of words for the engine to look for. No message of the harness has one.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// A line each. Half are Chinese. The others are two short words, which keep a search of the
/// messages' random letters busy, and cannot match since those have no space.
pub fn words(count: u32, seed: u64) -> String {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut word = |letters: std::ops::RangeInclusive<char>, lengths| -> String {
        (0..random.random_range(lengths)).map(|_| random.random_range(letters.clone())).collect()
    };
    let line = |number| match number % 2 {
        0 => format!("{} {}\n", word('a'..='z', 4..9), word('a'..='z', 3..7)),
        _ => word('\u{4e00}'..='\u{62ff}', 2..5) + "\n",
    };
    (0..count).map(line).collect()
}
