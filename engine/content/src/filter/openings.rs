//! Finds the few places in a folded text where a listed word might start.
//!
//! It works on eight bytes at a time, and has no branch for each word: a mispredicted one would cost
//! more than all the rest.

const BLOCK_BYTES: usize = 64;
/// About one place in a hundred then passes by chance.
const PATTERNS_PER_CELL: usize = 4;

/// A Bloom filter of how the patterns open.
#[derive(Debug)]
pub struct Openings(Vec<u64>);

impl Openings {
    pub fn with_room_for(patterns: usize) -> Self {
        Self(vec![0; patterns.div_ceil(PATTERNS_PER_CELL).next_power_of_two()])
    }

    pub fn add(&mut self, pattern: &str) {
        let (cell, bits) = self.place_of(pattern.as_bytes());
        self.0[cell] |= bits;
    }

    /// Calls `each` with at least every offset at which a pattern stands as a whole word.
    pub fn find_map<T>(&self, text: &str, mut each: impl FnMut(usize) -> Option<T>) -> Option<T> {
        let (text, mut follows_word) = (text.as_bytes(), 0);
        for (number, block) in text.chunks(BLOCK_BYTES).enumerate() {
            let (mut words, mut characters) = (0, 0);
            for (at, bytes) in block.chunks(8).map(first_eight).enumerate() {
                words |= gathered(word_marks(bytes)) << (8 * at);
                characters |= gathered(character_marks(bytes)) << (8 * at);
            }
            let mut starts = characters & !(words & (words << 1 | follows_word));
            follows_word = words >> 63;
            while starts != 0 {
                let at = number * BLOCK_BYTES + starts.trailing_zeros() as usize;
                starts &= starts - 1;
                let (cell, bits) = self.place_of(&text[at..]);
                if self.0[cell] & bits == bits
                    && let Some(found) = each(at)
                {
                    return Some(found);
                }
            }
        }
        None
    }

    #[inline]
    fn place_of(&self, text: &[u8]) -> (usize, u64) {
        let product = u128::from(opening(first_eight(text))) * 0x9e37_79b9_7f4a_7c15;
        let hash = (product >> 64) as u64 ^ product as u64;
        let bit = |from: u32| 1 << (hash >> from & 63);
        ((hash >> 20) as usize & (self.0.len() - 1), bit(58) | bit(52) | bit(46))
    }
}

/// The ASCII letters and digits that the bytes start with, or else their first character.
fn opening(bytes: u64) -> u64 {
    let others = !word_marks(bytes) & each(0x80);
    let word = ((others & others.wrapping_neg()) >> 7).wrapping_sub(1);
    let character = !(u64::MAX << (8 * (bytes as u8).leading_ones().clamp(1, 4)));
    bytes & (word | character)
}

#[inline]
fn first_eight(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&eight) => u64::from_le_bytes(eight),
        None => bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)),
    }
}

/// Sets the top bit of each digit and small ASCII letter. Marks leave the other bits in any state.
fn word_marks(bytes: u64) -> u64 {
    within(bytes, b'a', b'z') | within(bytes, b'0', b'9')
}

/// The same for the first byte of each character but the space.
fn character_marks(bytes: u64) -> u64 {
    within(bytes, b'!', b'~') | bytes & bytes << 1
}

fn within(bytes: u64, first: u8, last: u8) -> u64 {
    let low = bytes & each(0x7f);
    (low + each(0x80 - first)) & !(low + each(0x7f - last)) & !bytes
}

/// One bit for each byte's mark.
fn gathered(marks: u64) -> u64 {
    ((marks & each(0x80)) >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
}

const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(openings: &Openings, text: &str) -> Vec<usize> {
        let mut places = Vec::new();
        openings.find_map(text, |at| {
            places.push(at);
            None::<()>
        });
        places
    }

    #[test]
    fn a_pattern_is_met_at_every_offset_and_before_every_ending() {
        let patterns =
            ["a", "z9", "0bcdefg", "abcdefgh", "abcdefghi", "café", "é", "!a", "~", "买", "🧧"];
        for pattern in patterns {
            let mut openings = Openings::with_room_for(1);
            openings.add(pattern);
            for (length, gap) in (0..140).flat_map(|it| [" ", "-", "订"].map(|gap| (it, gap))) {
                let before = "x".repeat(length) + gap;
                for after in ["", " ", ".", "订", " and many more"] {
                    let text = format!("{before}{pattern}{after}");
                    let places = places(&openings, &text);
                    assert!(places.contains(&before.len()), "{text}");
                    assert!(places.iter().all(|&at| text.is_char_boundary(at)), "{text}");
                }
            }
        }
    }

    #[test]
    fn few_other_words_pass() {
        let mut openings = Openings::with_room_for(4096);
        (0..4096).for_each(|number| openings.add(&format!("w{number}")));
        let text = String::from_iter((5000..15_000).map(|number| format!("w{number} ")));
        assert!(places(&openings, &text).len() < 200);
    }
}
