//! Finds the users that a file names more than once, without holding them all.
//!
//! Dedup would drop the repeats too, but only within its window, and without a word if their
//! parameters differ. Fingerprints are dealt out to temporary files, so that all of one user's meet in
//! one, and the files are searched one at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use corelane_core::identity::hash_parts;

const PILES: u128 = 64;

pub struct Repeats {
    piles: Vec<BufWriter<File>>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "line {second}: the user is also on line {first}, with other parameters; a user gets one \
     message, so remove one of the rows"
)]
pub struct Clash {
    first: u32,
    second: u32,
}

impl Repeats {
    pub fn new() -> io::Result<Repeats> {
        let piles = (0..PILES).map(|_| tempfile::tempfile().map(BufWriter::new));
        Ok(Repeats { piles: piles.collect::<io::Result<_>>()? })
    }

    pub fn add(&mut self, line: u32, user: &str, entry: &str) -> io::Result<()> {
        let user = hash_parts(&[user]);
        let pile = &mut self.piles[(user % PILES) as usize];
        pile.write_all(&user.to_le_bytes())?;
        pile.write_all(&(hash_parts(&[entry]) as u64).to_le_bytes())?;
        pile.write_all(&line.to_le_bytes())
    }

    /// The lines that repeat an earlier one.
    pub fn find(self) -> io::Result<Result<LineSet, Clash>> {
        let mut repeats = LineSet::default();
        let mut firsts: HashMap<[u8; 16], ([u8; 8], u32)> = HashMap::new();
        for pile in self.piles {
            let mut pile = BufReader::new(pile.into_inner()?);
            pile.rewind()?;
            firsts.clear();
            while !pile.fill_buf()?.is_empty() {
                let (user, entry) = (take(&mut pile)?, take(&mut pile)?);
                let line = u32::from_le_bytes(take(&mut pile)?);
                let (first_entry, first) = *firsts.entry(user).or_insert((entry, line));
                if first_entry != entry {
                    return Ok(Err(Clash { first, second: line }));
                } else if first != line {
                    repeats.insert(line);
                }
            }
        }
        Ok(Ok(repeats))
    }
}

fn take<const N: usize>(pile: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    pile.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// A bit for each line.
#[derive(Default)]
pub struct LineSet(Vec<u64>);

impl LineSet {
    fn insert(&mut self, line: u32) {
        let word = line as usize / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (line % 64);
    }

    pub fn contains(&self, line: u32) -> bool {
        self.0.get(line as usize / 64).is_some_and(|word| word >> (line % 64) & 1 == 1)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }
}
