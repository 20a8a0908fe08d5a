//! Who first filled each place of each journal and book, which compaction does not make it forget.

use std::collections::BTreeMap;

use corelane_core::dispatch::Claim;
use corelane_storage::{Author, Entry};
use xxhash_rust::xxh3::xxh3_64;

use crate::sight::{Sight, see_if};
use crate::timeline::now_ms;

/// A partition has a journal of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    Journal,
    Book,
}

#[derive(Default)]
struct History {
    authors: Vec<Author>,
    /// Their sequences, and when they landed.
    claims: Vec<(u64, i64)>,
}

#[derive(Default)]
pub struct Histories(BTreeMap<(Series, u32), History>);

impl Histories {
    /// Takes an entry that has found its place free. Returns whether it is a commit that counts.
    pub fn note_stored(&mut self, series: Series, entry: &Entry) -> bool {
        let Entry { partition, sequence, author, ref bytes } = *entry;
        note!(
            "{series:?} {partition}#{sequence} by {author:?}: {} bytes, {:016x}",
            bytes.len(),
            xxh3_64(bytes)
        );
        let history = self.0.entry((series, partition)).or_default();
        let end = history.authors.len() as u64;
        if sequence < end {
            see_if(matches!(author, Author::Claimant(_)), Sight::ClaimInHole);
            return false;
        }
        ensure!(sequence == end, NothingLost, "{series:?} {partition} has a gap at {end}");
        history.authors.push(author);
        let Author::Owner(claim) = author else {
            history.claims.push((sequence, now_ms()));
            return false;
        };
        let is_latest = history.claims.last().is_some_and(|latest| latest.0 == claim);
        ensure!(
            is_latest,
            Fencing,
            "deposed claim {claim} wrote {series:?} {partition}#{sequence}"
        );
        true
    }

    /// An owner is told that its commit at a sequence holds.
    pub(super) fn check_author(&self, series: Series, (claim, sequence): (Claim, u64)) {
        let author = self.0[&(series, claim.partition)].authors.get(sequence as usize);
        let is_own = author == Some(&Author::Owner(claim.sequence));
        ensure!(
            is_own,
            Fencing,
            "{claim:?} counts {series:?} entry {sequence} as its own, which is by {author:?}"
        );
    }

    pub(super) fn claims_before(&self, claim: Claim) -> impl Iterator<Item = Claim> {
        let claims = self.0[&(Series::Journal, claim.partition)].claims.iter();
        let claims = claims.map(move |&(sequence, _)| Claim { sequence, ..claim });
        claims.take_while(move |earlier| earlier.sequence < claim.sequence)
    }

    /// When a later claim landed, if one has.
    pub(super) fn deposed_ms(&self, claim: Claim) -> Option<i64> {
        let claims = &self.0[&(Series::Journal, claim.partition)].claims;
        claims.iter().find(|later| later.0 > claim.sequence).map(|later| later.1)
    }
}
