//! A shard's part in money: it drives the [`Ledger`], and claims and releases its books.

use corelane_core::Now;
use corelane_core::dispatch::Claim;
use corelane_ledger::book::Book;
use corelane_ledger::ledger::Ledger;
use corelane_storage::requests::{Done, Job, RecoveryId};
use slab::Slab;

use crate::io::{Change, Delivered, LedgerIo};
use crate::lease::Lease;
use crate::ownership::{AfterFence, Ownership};

/// The weight of requests taken from each shard in a turn, and of the credits sent.
const WEIGHT_PER_TURN: usize = 128;
/// Replies that leave together share their connections' writes, which cost more than they do.
const REPLIES_PER_TURN: usize = 256;

pub struct LedgerDriver<L: LedgerIo> {
    io: L,
    pub ledger: Ledger,
    ownership: Ownership,
    lease: Lease,
    askers: Slab<L::Asker>,
}

impl<L: LedgerIo> LedgerDriver<L> {
    pub fn new(io: L, ledger: Ledger, partitions: u32) -> Self {
        let ownership = Ownership::new(partitions);
        LedgerDriver { io, ledger, ownership, lease: Lease::default(), askers: Slab::new() }
    }

    pub fn acquire(&mut self, partition: u32) {
        if let Some(pending_claim) = self.ownership.acquire(partition) {
            self.io.start_job(Job::Claim(pending_claim));
        }
    }

    pub fn release(&mut self, partition: u32) {
        self.ownership.release(partition);
        self.io.changed(Change::Withdrawn(partition));
        self.ledger.release(partition);
    }

    /// A book is held until what was posted to it is committed.
    pub fn poll_released(&mut self, partition: u32) -> bool {
        let is_released = self.ledger.claim_on(partition).is_none();
        if is_released {
            self.ownership.forget(partition);
        }
        is_released
    }

    /// A book is never an orphan: its refusals wait for no commit, and must not come from a deposed
    /// owner.
    pub fn abandon(&mut self, partition: u32) {
        self.ownership.forget(partition);
        self.drop_book(partition);
    }

    pub fn next_deadline_us(&self) -> Option<u64> {
        self.ledger.next_deadline_us().into_iter().chain(self.ownership.next_deadline_us()).min()
    }

    /// Returns whether work was left for the next turn.
    pub fn turn(&mut self, session_until_us: u64, now: Now) -> bool {
        self.ledger.handle_session(session_until_us);
        self.take_results(now);
        while let Some(pending_claim) = self.ownership.poll_claim(now.steady_us, session_until_us) {
            self.io.start_job(Job::Claim(pending_claim));
        }
        let has_more_asks = self.keep_lease(now) && self.take_asks(WEIGHT_PER_TURN, now);
        self.ledger.handle_timeout(now);
        let jobs = [
            self.ledger.poll_commits(now).map(Job::Commit),
            self.ledger.poll_lookups().map(Job::LookUp),
            self.ledger.poll_rows().map(Job::Save),
        ];
        jobs.into_iter().flatten().for_each(|job| self.io.start_job(job));
        self.io.spread(std::iter::from_fn(|| self.ledger.poll_news()));
        let sent = self.send_replies(REPLIES_PER_TURN);
        let mut weight = 0;
        while weight < WEIGHT_PER_TURN
            && let Some(request) = self.ledger.poll_credits(now)
        {
            weight += request.weight();
            self.io.start_credits(request);
        }
        if let Some(notices) = self.ledger.poll_notices(now) {
            self.io.start_notices(notices);
        }
        self.io.observe(&self.ledger, now);
        sent == REPLIES_PER_TURN || has_more_asks
    }

    /// For a shard that has let go of all its books.
    pub fn answer_the_rest(&mut self, now: Now) {
        self.take_asks(usize::MAX, now);
        self.send_replies(usize::MAX);
    }

    fn take_asks(&mut self, most_weight: usize, now: Now) -> bool {
        self.io.take_asks(most_weight, |asker, request| {
            self.ledger.handle_request(self.askers.insert(asker), request, now);
        })
    }

    fn send_replies(&mut self, most: usize) -> usize {
        let replies = std::iter::from_fn(|| self.ledger.poll_reply()).take(most);
        replies.map(|(asker, reply)| self.io.reply(self.askers.remove(asker), reply)).count()
    }

    fn take_results(&mut self, now: Now) {
        while let Some(done) = self.io.next_done() {
            match done {
                Done::Claimed(id, claim, book) => self.serve(id, claim, *book, now),
                Done::Committed(claims) => {
                    self.drop_fenced(&claims, now);
                    self.ledger.handle_committed(&claims, now);
                }
                Done::Confirmed(claims) => {
                    self.drop_fenced(&claims, now);
                    self.lease.handle_confirmed();
                }
                Done::Found(found) => self.ledger.handle_found(found, now),
                Done::Saved => self.ledger.handle_saved(),
            }
        }
        while let Some(delivered) = self.io.next_delivered() {
            match delivered {
                Delivered::Credits { to, have_arrived } => {
                    self.ledger.handle_credited(to, have_arrived, now)
                }
                Delivered::Notices { are_durable } => self.ledger.handle_noticed(are_durable, now),
            }
        }
    }

    fn serve(&mut self, id: RecoveryId, claim: Claim, book: Book, now: Now) {
        if self.ownership.claimed(id, claim) {
            self.ledger.adopt(claim, book, now);
            self.io.changed(Change::Adopted(claim));
            // Confirming is also what tells the other nodes.
            self.lease.confirm_soon();
        }
    }

    fn drop_fenced(&mut self, claims: &[(Claim, bool)], now: Now) {
        for &(claim @ Claim { partition, .. }, _) in claims.iter().filter(|(_, held)| !held) {
            match self.ownership.fenced(claim, now.steady_us) {
                AfterFence::Nothing => continue,
                AfterFence::Drop => {}
                AfterFence::DropAndClaimAgain => {
                    tracing::warn!(
                        partition,
                        "another node has claimed a book of ours; claiming it again"
                    );
                    self.io.changed(Change::Fenced(claim));
                }
            }
            self.drop_book(partition);
        }
    }

    fn drop_book(&mut self, partition: u32) {
        self.io.changed(Change::Withdrawn(partition));
        self.ledger.abandon(partition);
    }

    /// Returns whether requests may be taken.
    fn keep_lease(&mut self, now: Now) -> bool {
        if self.io.is_alone() {
            return true;
        }
        if self.lease.poll_confirmation(now.steady_us) {
            let claims = (0..self.ownership.partitions()).filter_map(|it| self.ledger.claim_on(it));
            self.io.start_job(Job::Confirm(claims.collect()));
        }
        self.lease.holds(now.steady_us)
    }
}
