//! A two-tier timing wheel.
//!
//! Time is cut into blocks of 1,024 ms. The fine tier has a slot for each millisecond of the
//! current block and the 15 after it. The coarse tier has a slot for each of 2,048 blocks (35
//! minutes); an item further away than that shares a slot and is put back when its turn has not
//! come.
//!
//! At time 0, an item due at 20,000 ms (block 19) goes to coarse slot 19. When the clock enters
//! block 4, block 19 comes within the fine tier's reach, and the item moves to fine slot
//! 20,000 % 16,384. So an insert is O(1), an item moves at most once in 35 minutes, and a bitmap
//! finds the next deadline in at most 17 words.

use std::collections::VecDeque;

const BLOCK_MS: u64 = 1024;
const FINE_BLOCKS: u64 = 16;
const FINE_SLOTS: u64 = FINE_BLOCKS * BLOCK_MS;
const COARSE_SLOTS: u64 = 2048;

pub struct Wheel<T> {
    /// Every item due before this time has been popped.
    cursor_ms: u64,
    fine: Vec<VecDeque<T>>,
    fine_occupied: Vec<u64>,
    coarse: Vec<Vec<(u64, T)>>,
    len: usize,
}

impl<T> Wheel<T> {
    pub fn new(now_ms: u64) -> Self {
        Wheel {
            cursor_ms: now_ms,
            fine: (0..FINE_SLOTS).map(|_| VecDeque::new()).collect(),
            fine_occupied: vec![0; FINE_SLOTS as usize / 64],
            coarse: (0..COARSE_SLOTS).map(|_| Vec::new()).collect(),
            len: 0,
        }
    }

    pub fn insert(&mut self, due_ms: u64, item: T) {
        self.len += 1;
        self.place(due_ms.max(self.cursor_ms), item);
    }

    /// Takes one item that is due: earliest first, and within a millisecond as they were inserted.
    pub fn pop(&mut self, now_ms: u64) -> Option<T> {
        loop {
            let Some(next_ms) = self.next_deadline_ms() else {
                self.cursor_ms = self.cursor_ms.max(now_ms);
                return None;
            };
            if next_ms > now_ms {
                return None;
            }
            self.advance(next_ms);
            let slot = (next_ms % FINE_SLOTS) as usize;
            if let Some(item) = self.fine[slot].pop_front() {
                if self.fine[slot].is_empty() {
                    // Slots fill in bursts; kept buffers would add up to far more than is ever due.
                    self.fine[slot] = VecDeque::new();
                    self.fine_occupied[slot / 64] &= !(1 << (slot % 64));
                }
                self.len -= 1;
                return Some(item);
            }
        }
    }

    /// When to call `pop` next: the first deadline in the current block, or else the block's end.
    pub fn next_deadline_ms(&self) -> Option<u64> {
        if self.len == 0 {
            return None;
        }
        let block_end_ms = (self.cursor_ms / BLOCK_MS + 1) * BLOCK_MS;
        let mut time_ms = self.cursor_ms;
        while time_ms < block_end_ms {
            let ahead = self.fine_occupied[(time_ms % FINE_SLOTS / 64) as usize] >> (time_ms % 64);
            if ahead != 0 {
                return Some(time_ms + u64::from(ahead.trailing_zeros()));
            }
            time_ms = (time_ms / 64 + 1) * 64;
        }
        Some(block_end_ms)
    }

    /// Moves the cursor by at most one block.
    fn advance(&mut self, to_ms: u64) {
        let enters_block = to_ms / BLOCK_MS > self.cursor_ms / BLOCK_MS;
        self.cursor_ms = to_ms;
        if enters_block {
            let reached = to_ms / BLOCK_MS + FINE_BLOCKS - 1;
            let items = std::mem::take(&mut self.coarse[(reached % COARSE_SLOTS) as usize]);
            for (due_ms, item) in items {
                self.place(due_ms, item);
            }
        }
    }

    fn place(&mut self, due_ms: u64, item: T) {
        let block = due_ms / BLOCK_MS;
        if block < self.cursor_ms / BLOCK_MS + FINE_BLOCKS {
            let slot = (due_ms % FINE_SLOTS) as usize;
            self.fine[slot].push_back(item);
            self.fine_occupied[slot / 64] |= 1 << (slot % 64);
        } else {
            self.coarse[(block % COARSE_SLOTS) as usize].push((due_ms, item));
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
    fn agrees_with_a_sorted_set() {
        for seed in 0..20 {
            let mut rng = SmallRng::seed_from_u64(seed);
            let mut now_ms = rng.random_range(0..1_000_000);
            let mut wheel = Wheel::new(now_ms);
            let mut model = BTreeSet::new();
            for item in 0..2000 {
                let horizon_ms = [5, 2000, 20_000, 5_000_000][rng.random_range(0..4)];
                let due_ms = now_ms + rng.random_range(0..horizon_ms);
                wheel.insert(due_ms, (due_ms, item));
                model.insert((due_ms, item));
                now_ms += rng.random_range(0..horizon_ms) / 50;

                let later = model.split_off(&(now_ms + 1, 0));
                let due = std::mem::replace(&mut model, later);
                let popped: Vec<_> = std::iter::from_fn(|| wheel.pop(now_ms)).collect();
                assert!(popped.is_sorted_by_key(|&(due_ms, _)| due_ms), "seed {seed}");
                assert_eq!(BTreeSet::from_iter(popped), due, "seed {seed}");
                if let Some(&(first_ms, _)) = model.first() {
                    assert!((now_ms + 1..=first_ms).contains(&wheel.next_deadline_ms().unwrap()));
                }
            }
        }
    }

    #[test]
    fn an_empty_wheel_has_no_deadline() {
        let mut wheel = Wheel::new(0);
        wheel.insert(3, ());
        assert_eq!((wheel.pop(2), wheel.pop(3)), (None, Some(())));
        assert_eq!(wheel.next_deadline_ms(), None);
    }
}
