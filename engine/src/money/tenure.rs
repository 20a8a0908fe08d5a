//! A book's time on a shard: claim, serve, confirm, release.
//!
//! Only a commit tells an owner that it is deposed, and a balance or a refusal needs none. So in a
//! cluster a shard confirms its claims every second, and takes no request once that is overdue.

use corelane_core::Now;
use corelane_core::dispatch::Claim;
use corelane_ledger::book::Book;

use super::Branch;
use super::vault::Job;
use crate::store::{Bid, Interest};

const CONFIRM_INTERVAL_US: u64 = 1_000_000;
/// Shorter than the group's session, after which another node may take the books.
const LEASE_US: u64 = 5_000_000;

pub(super) struct Tenure {
    /// Present for each partition that this shard should serve.
    interests: Vec<Option<Interest>>,
    lease_ends_us: u64,
    next_confirmation_us: u64,
    /// When the confirmation under way was asked for.
    confirming_since_us: Option<u64>,
}

impl Tenure {
    pub fn new(partitions: u32) -> Tenure {
        let interests = (0..partitions).map(|_| None).collect();
        Tenure { interests, lease_ends_us: 0, next_confirmation_us: 0, confirming_since_us: None }
    }
}

impl Branch {
    pub fn acquire(&mut self, partition: u32) {
        self.claim(partition, false);
    }

    fn claim(&mut self, partition: u32, was_fenced: bool) {
        let (interest, bid) = Bid::new(partition, was_fenced.then(|| self.bank.status.clone()));
        self.tenure.interests[partition as usize] = Some(interest);
        self.vault.jobs.send(Job::Claim(bid));
    }

    /// It [`holds`](Branch::holds) the book until what it has posted is committed.
    pub fn release(&mut self, partition: u32) {
        self.tenure.interests[partition as usize] = None;
        self.bank.status.books.set(partition, None);
        self.teller.release(partition);
    }

    pub fn abandon(&mut self, partition: u32) {
        self.release(partition);
        self.teller.abandon(partition);
    }

    pub fn holds(&self, partition: u32) -> bool {
        self.teller.claim_on(partition).is_some()
    }

    pub(super) fn serve(&mut self, claim: Claim, book: Book, now: Now) {
        // A partition that left and came back during a recovery has two claims under way.
        let is_latest =
            self.teller.claim_on(claim.partition).is_none_or(|it| it.sequence < claim.sequence);
        if self.tenure.interests[claim.partition as usize].is_some() && is_latest {
            self.teller.adopt(claim, book, now);
            self.bank.status.books.set(claim.partition, Some(self.bank.shard));
            // Confirming is also what tells the other nodes.
            self.tenure.next_confirmation_us = 0;
        }
    }

    /// Drops the books whose claims no longer hold, and claims those again that are still assigned.
    pub(super) fn drop_fenced(&mut self, claims: &[(Claim, bool)]) {
        for &(claim @ Claim { partition, .. }, has_held) in claims {
            if has_held || self.teller.claim_on(partition) != Some(claim) {
                continue;
            }
            self.teller.abandon(partition);
            if self.tenure.interests[partition as usize].is_some() {
                tracing::warn!(
                    partition,
                    "another node has claimed a book of ours; claiming it again"
                );
                self.bank.status.metrics[self.bank.shard].fenced.add(1);
                self.bank.status.books.set(partition, None);
                self.claim(partition, true);
            }
        }
    }

    /// Returns whether requests may be taken.
    pub(super) fn keep_lease(&mut self, now: Now) -> bool {
        let (is_alone, tenure) = (self.bank.courier.is_none(), &mut self.tenure);
        if !is_alone
            && tenure.confirming_since_us.is_none()
            && now.steady_us >= tenure.next_confirmation_us
        {
            tenure.next_confirmation_us = now.steady_us + CONFIRM_INTERVAL_US;
            tenure.confirming_since_us = Some(now.steady_us);
            let claims = (0..self.bank.partitions).filter_map(|it| self.teller.claim_on(it));
            self.vault.jobs.send(Job::Confirm(claims.collect()));
        }
        is_alone || now.steady_us < tenure.lease_ends_us
    }

    pub(super) fn renew_lease(&mut self, claims: &[(Claim, bool)]) {
        self.drop_fenced(claims);
        self.tenure.lease_ends_us = self.tenure.confirming_since_us.take().unwrap_or(0) + LEASE_US;
    }
}
