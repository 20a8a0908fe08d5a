//! Finds listed words in a folded text.
//!
//! A match starts and ends at the edge of a word. So from each place where one might start, the search
//! goes on by tokens, for as long as some listed word starts so.

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::FilterError;
use super::fold::{DOTLESS_I, Purpose, fold};
use super::openings::Openings;
use super::script::is_word_part;

/// Stands for a run of tokens.
type Hash = u64;

#[derive(Debug)]
pub struct BlockedWords {
    openings: Openings,
    /// The first token of each pattern, the first two, and so on up to all of it.
    beginnings: HashTable<Hash>,
    patterns: HashTable<Pattern>,
}

#[derive(Debug)]
struct Pattern {
    hash: Hash,
    folded: String,
    listed: String,
}

impl BlockedWords {
    pub fn new(words: &[String]) -> Result<Self, FilterError> {
        let openings = Openings::with_room_for(words.len());
        let mut blocked =
            Self { openings, beginnings: HashTable::new(), patterns: HashTable::new() };
        for word in words {
            let pattern = pattern_of(word).ok_or_else(|| FilterError::EmptyWord(word.clone()))?;
            // In capitals a Turkish word has a plain I, which folds to a plain i.
            if pattern.contains(DOTLESS_I) {
                blocked.add(pattern.replace(DOTLESS_I, "i"), word);
            }
            blocked.add(pattern, word);
        }
        Ok(blocked)
    }

    fn add(&mut self, folded: String, listed: &str) {
        self.openings.add(&folded);
        let (mut hash, mut rest) = (0, &*folded);
        while let Some(token) = take_token(&mut rest) {
            hash = extended(hash, token);
            self.beginnings.entry(hash, |&other| other == hash, |&other| other).or_insert(hash);
        }
        self.patterns
            .entry(hash, |other| other.folded == folded, |other| other.hash)
            .or_insert_with(|| Pattern { hash, folded, listed: listed.into() });
    }

    pub fn find(&self, folded: &str) -> Option<&str> {
        self.openings.find_map(folded, |at| {
            let (before, text) = folded.split_at(at);
            let is_inside_word = before.ends_with(is_word_part) && text.starts_with(is_word_part);
            if is_inside_word { None } else { self.follow(text) }
        })
    }

    /// The shortest word that the text starts with.
    fn follow(&self, text: &str) -> Option<&str> {
        let (mut hash, mut rest) = (0, text);
        loop {
            hash = extended(hash, take_token(&mut rest)?);
            self.beginnings.find(hash, |&other| other == hash)?;
            let so_far = &text[..text.len() - rest.len()];
            let is_same = |pattern: &Pattern| pattern.hash == hash && pattern.folded == so_far;
            if let Some(pattern) = self.patterns.find(hash, is_same) {
                return Some(&pattern.listed);
            }
        }
    }
}

/// What to search for, unless the word folds to nothing.
pub fn pattern_of(word: &str) -> Option<String> {
    let mut folded = String::new();
    fold(word, Purpose::Words, &mut folded);
    let pattern = folded.trim();
    (!pattern.is_empty()).then(|| pattern.to_owned())
}

fn extended(hash: Hash, token: &str) -> Hash {
    xxh3_64_with_seed(token.as_bytes(), hash)
}

/// A whole word of a script that sets its words apart, or else one character.
fn take_token<'a>(text: &mut &'a str) -> Option<&'a str> {
    let end = match text.find(|c| !is_word_part(c)).unwrap_or(text.len()) {
        0 => text.chars().next()?.len_utf8(),
        end => end,
    };
    let token;
    (token, *text) = text.split_at(end);
    Some(token)
}
