//! Finds the few places in a folded text where a listed word might start.
//!
//! It works on a block of bytes at a time, and has no branch for each word: a mispredicted one would
//! cost more than all the rest.

const BLOCK_BYTES: usize = 64;
/// Blocks overlap, so that the eight bytes of each opening are within one.
const STEP_BYTES: usize = BLOCK_BYTES - 8;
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
        if let Some(opening) = find_opening(pattern, |_, opening| Some(opening)) {
            let (cell, bits) = self.place_of(opening);
            self.0[cell] |= bits;
        }
    }

    /// Calls `each` with at least every offset at which a pattern stands as a whole word.
    pub fn find_map<T>(&self, text: &str, mut each: impl FnMut(usize) -> Option<T>) -> Option<T> {
        find_opening(text, |at, opening| {
            let (cell, bits) = self.place_of(opening);
            if self.0[cell] & bits == bits { each(at) } else { None }
        })
    }

    #[inline]
    fn place_of(&self, opening: u64) -> (usize, u64) {
        let product = u128::from(opening) * 0x9e37_79b9_7f4a_7c15;
        let hash = (product >> 64) as u64 ^ product as u64;
        let bit = |from: u32| 1 << (hash >> from & 63);
        ((hash >> 20) as usize & (self.0.len() - 1), bit(58) | bit(52) | bit(46))
    }
}

/// Calls `each` with the offset and up to eight bytes of each run of ASCII letters and digits, and of
/// each other character but the space.
#[inline]
fn find_opening<T>(text: &str, mut each: impl FnMut(usize, u64) -> Option<T>) -> Option<T> {
    let (mut padded, mut follows_word) = ([b' '; BLOCK_BYTES], 0);
    for from in (0..text.len()).step_by(STEP_BYTES) {
        let rest = &text.as_bytes()[from..];
        let block = rest.first_chunk().unwrap_or_else(|| {
            padded.fill(b' ');
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let words = marks(block, |byte| byte.is_ascii_lowercase() | byte.is_ascii_digit());
        let inside_characters = marks(block, |byte| byte & 0xc0 == 0x80);
        let inside = words & (words << 1 | follows_word) | inside_characters;
        follows_word = words >> (STEP_BYTES - 1) & 1;
        let mut starts = !inside & marks(block, |byte| byte != b' ') & ((1 << STEP_BYTES) - 1);
        while starts != 0 {
            let at = starts.trailing_zeros() as usize;
            starts &= starts - 1;
            let ends_after = (!inside >> at) >> 1;
            let further_bytes = ends_after.trailing_zeros().min(7);
            let eight = block[at..].first_chunk().expect("a block is 8 bytes longer than a step");
            let opening = u64::from_le_bytes(*eight) & (u64::MAX >> (56 - 8 * further_bytes));
            if let Some(found) = each(from + at, opening) {
                return Some(found);
            }
        }
    }
    None
}

/// One bit for each byte. In these two steps, the compiler tests many bytes at a time.
#[inline]
fn marks(block: &[u8; BLOCK_BYTES], is_marked: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0; BLOCK_BYTES];
    flags.iter_mut().zip(block).for_each(|(flag, &byte)| *flag = u8::from(is_marked(byte)));
    let gathered = |eight| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |all, &eight| all << 8 | gathered(eight))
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
