//! Finds the users that a file names more than once, without holding them all.
//!
//! The node would take such rows without a word, even if they disagree. Fingerprints are dealt out to
//! temporary files, so that all of one user's meet in one, and the files are searched one at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result};
use corelane_core::identity::hash_parts;
use fixedbitset::FixedBitSet;

use super::TEMPORARY_FILES;

const PILES: u128 = 64;

pub struct Repeats(Vec<BufWriter<File>>);

/// Two lines that give one key different values.
pub struct Disagreement {
    pub first: u32,
    pub line: u32,
}

impl Repeats {
    pub fn new() -> Result<Repeats> {
        let piles = (0..PILES).map(|_| tempfile::tempfile().map(BufWriter::new));
        Ok(Repeats(piles.collect::<io::Result<_>>().context(TEMPORARY_FILES)?))
    }

    pub fn add(&mut self, line: u32, key: &[&str], value: &str) -> Result<()> {
        let (key, value) = (hash_parts(key), hash_parts(&[value]) as u64);
        let pile = &mut self.0[(key % PILES) as usize];
        let parts: [&[u8]; 3] = [&key.to_le_bytes(), &value.to_le_bytes(), &line.to_le_bytes()];
        parts.iter().try_for_each(|part| pile.write_all(part)).context(TEMPORARY_FILES)
    }

    /// The lines that repeat an earlier one, or two that disagree.
    pub fn find(self) -> Result<Result<FixedBitSet, Disagreement>> {
        self.search().context(TEMPORARY_FILES)
    }

    fn search(self) -> io::Result<Result<FixedBitSet, Disagreement>> {
        let mut repeats = FixedBitSet::new();
        let mut firsts: HashMap<[u8; 16], ([u8; 8], u32)> = HashMap::new();
        for pile in self.0 {
            let mut pile = BufReader::new(pile.into_inner()?);
            pile.rewind()?;
            firsts.clear();
            while !pile.fill_buf()?.is_empty() {
                let (user, entry) = (take(&mut pile)?, take(&mut pile)?);
                let line = u32::from_le_bytes(take(&mut pile)?);
                let (first_entry, first) = *firsts.entry(user).or_insert((entry, line));
                if first_entry != entry {
                    return Ok(Err(Disagreement { first, line }));
                } else if first != line {
                    repeats.grow_and_insert(line as usize);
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
