//! Gathers postings into entries, and lets go of what waited for them.
//!
//! An entry is closed only when the store can take it, so the slower the store, the more opens
//! share a commit.

use bytes::Bytes;
use corelane_core::dispatch::Claim;

use super::Teller;
use crate::book::ENTRY_OVERHEAD_BYTES;
use crate::format;
use crate::posting::Record;

#[derive(Clone, Debug)]
pub struct Commit {
    pub claim: Claim,
    pub sequence: u64,
    pub entry: Bytes,
}

impl Teller {
    /// Applies a record, and adds it to the partition's open entry.
    pub(super) fn post(&mut self, number: u32, record: Record) {
        let till = &mut self.tills[number];
        let (entry_bytes, envelope_bytes) = (till.open.bytes.len(), till.book.envelope_bytes);
        if entry_bytes == 0 {
            self.dirty.push(number);
        }
        format::append(&mut till.open.bytes, &record);
        till.book.grown_bytes += till.open.bytes.len() - entry_bytes;
        self.totals.postings += matches!(record, Record::Moved(_) | Record::Claimed { .. }) as u64;
        till.book.apply(till.sequence, record).expect("a teller posts only what its book allows");
        self.cache.bytes += till.book.envelope_bytes - envelope_bytes;
    }

    /// The runtime must keep trying each until it is durable or fenced, and then answer them all.
    pub fn poll_commits(&mut self) -> Option<Vec<Commit>> {
        if self.is_committing || self.dirty.is_empty() {
            return None;
        }
        self.is_committing = true;
        self.totals.commits += self.dirty.len() as u64;
        let close = |number| {
            let till = &mut self.tills[number];
            let mut entry = std::mem::take(&mut till.open);
            let bytes = format::seal(std::mem::take(&mut entry.bytes));
            till.book.grown_bytes += ENTRY_OVERHEAD_BYTES;
            till.writing = Some(entry);
            till.sequence += 1;
            Commit { claim: till.claim, sequence: till.sequence - 1, entry: bytes }
        };
        Some(self.dirty.drain(..).map(close).collect())
    }

    /// Takes the wave's claims, each with whether it still held. One that did not is abandoned.
    pub fn handle_committed(&mut self, claims: &[(Claim, bool)]) {
        self.is_committing = false;
        for &(claim, has_held) in claims {
            let (number, Some(till)) = (claim.partition, self.tills.held_by(claim)) else {
                continue;
            };
            let Some(entry) = till.writing.take_if(|_| has_held) else {
                self.abandon(number);
                continue;
            };
            self.replies.extend(entry.replies);
            self.news.extend(entry.news);
            for (to, credit_number, amount) in entry.credits {
                self.lines.push(to, number, credit_number, amount);
            }
            till.due_notices += entry.notices;
            self.crier.has_news |= entry.notices > 0;
            if till.is_releasing {
                self.release(number);
            } else {
                self.consider_checkpoint(number);
            }
        }
    }
}
