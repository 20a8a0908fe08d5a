//! Finds listed words in a folded text.

use aho_corasick::AhoCorasick;

use super::FilterError;
use super::fold::{DOTLESS_I, Purpose, fold};
use super::script::is_word_part;

#[derive(Debug)]
pub struct BlockedWords {
    automaton: AhoCorasick,
    /// For each pattern, the word as it was listed.
    listed: Vec<String>,
}

impl BlockedWords {
    pub fn new(words: &[String]) -> Result<Self, FilterError> {
        let (mut patterns, mut listed) = (Vec::new(), Vec::new());
        for word in words {
            let pattern = pattern_of(word).ok_or_else(|| FilterError::EmptyWord(word.clone()))?;
            // In capitals a Turkish word has a plain I, which folds to a plain i.
            let from_capitals =
                pattern.contains(DOTLESS_I).then(|| pattern.replace(DOTLESS_I, "i"));
            for pattern in from_capitals.into_iter().chain([pattern]) {
                patterns.push(pattern);
                listed.push(word.clone());
            }
        }
        let automaton = AhoCorasick::new(patterns)
            .map_err(|error| FilterError::TooManyWords(error.to_string()))?;
        Ok(Self { automaton, listed })
    }

    pub fn find(&self, folded: &str) -> Option<&str> {
        // Overlapping, so that a match inside a longer word cannot use up a real one.
        self.automaton
            .find_overlapping_iter(folded)
            .find(|found| is_word_edge(folded, found.start()) && is_word_edge(folded, found.end()))
            .map(|found| self.listed[found.pattern().as_usize()].as_str())
    }
}

/// What to search for, unless the word folds to nothing.
pub fn pattern_of(word: &str) -> Option<String> {
    let mut folded = String::new();
    fold(word, Purpose::Words, &mut folded);
    let pattern = folded.trim();
    (!pattern.is_empty()).then(|| pattern.to_owned())
}

fn is_word_edge(text: &str, at: usize) -> bool {
    let (before, after) = text.split_at(at);
    !(before.ends_with(is_word_part) && after.starts_with(is_word_part))
}
