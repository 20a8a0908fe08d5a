//! Keeps the texts of a route's fresh messages side by side, so that each needs no allocation.
//!
//! A full block is freed with the last of its texts. A route's messages leave at about the same time, and
//! one that goes to wait on the wheel takes a copy.

use bytes::{Bytes, BytesMut};

/// The most that a message which outlasts its neighbours can hold on to.
pub const BLOCK_BYTES: usize = 4096;
/// A larger text would leave too much of a block unused.
pub const LARGEST_SHARING_BYTES: usize = BLOCK_BYTES / 4;

/// What is left of the block that is being filled.
#[derive(Default)]
pub struct TextBlock(BytesMut);

impl TextBlock {
    pub fn keep(&mut self, text: &[u8]) -> Bytes {
        if text.len() > LARGEST_SHARING_BYTES {
            return Bytes::copy_from_slice(text);
        }
        if !self.0.try_reclaim(text.len()) {
            self.0 = BytesMut::with_capacity(BLOCK_BYTES);
        }
        self.0.extend_from_slice(text);
        self.0.split().freeze()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_of_any_size_stay_as_they_were_while_others_come_and_go() {
        let (mut block, mut kept) = (TextBlock::default(), Vec::new());
        let text = |length: usize| vec![length as u8; length];
        for length in (0..2 * BLOCK_BYTES).step_by(7) {
            let bytes = block.keep(&text(length));
            kept.extend(length.is_multiple_of(5).then_some((length, bytes)));
        }
        assert!(kept.iter().all(|(length, bytes)| *bytes == text(*length)));
    }

    #[test]
    fn only_small_texts_share_a_block() {
        let mut block = TextBlock::default();
        let [first, large, second] = [300, 2000, 300].map(|length| block.keep(&vec![0; length]));
        assert_eq!(first.as_ptr_range().end, second.as_ptr());
        assert!(large.is_unique());
    }
}
