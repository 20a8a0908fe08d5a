//! Numbers for the tags and locales that a partition's users share.

use hashbrown::HashMap;

/// A number is free again once nobody uses its word.
#[derive(Default)]
pub struct Words {
    numbers: HashMap<String, u32>,
    /// By number: each word, and how often it is used.
    words: Vec<(Box<str>, u32)>,
    free: Vec<u32>,
}

impl Words {
    pub fn number(&self, word: &str) -> Option<u32> {
        self.numbers.get(word).copied()
    }

    pub fn word(&self, number: u32) -> &str {
        &self.words[number as usize].0
    }

    pub fn add_use(&mut self, word: &str) -> u32 {
        let number = *self.numbers.entry_ref(word).or_insert_with(|| {
            let number = self.free.pop().unwrap_or(self.words.len() as u32);
            self.words.resize_with(self.words.len().max(number as usize + 1), Default::default);
            self.words[number as usize].0 = word.into();
            number
        });
        self.words[number as usize].1 += 1;
        number
    }

    pub fn remove_use(&mut self, number: u32) {
        let (word, uses) = &mut self.words[number as usize];
        *uses -= 1;
        if *uses == 0 {
            self.numbers.remove(&*std::mem::take(word));
            self.free.push(number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_goes_with_its_last_use_and_leaves_its_number_to_the_next() {
        let mut words = Words::default();
        assert_eq!(["vip", "de", "vip"].map(|word| words.add_use(word)), [0, 1, 0]);
        words.remove_use(0);
        assert_eq!(words.number("vip"), Some(0));
        words.remove_use(0);
        assert_eq!((words.number("vip"), words.add_use("new"), words.word(0)), (None, 0, "new"));
    }
}
