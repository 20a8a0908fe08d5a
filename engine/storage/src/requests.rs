//! What a shard asks of the stores' threads, and what they answer.

use std::pin::pin;

use bytes::Bytes;
use corelane_core::dispatch::{Claim, Commit, Fetch, Scan};
use corelane_core::journal::StoredMessage;
use corelane_core::state::State;
use corelane_ledger::book::Book;
use corelane_ledger::ledger::{self, Found, Lookup};
use corelane_ledger::rows::Row;
use futures_channel::oneshot;
use futures_util::future::{Either, select};

/// Requests, each after the number of its shard.
pub type Batch<T> = Vec<(usize, T)>;
/// Gives a reply to the shard of a number.
pub type ReplyTo<'a, T> = &'a dyn Fn(usize, T);

pub enum Request {
    Claim(PendingClaim),
    Commit(Commit),
    Fetch(Fetch),
    Scan(Scan),
}

pub enum Reply {
    Claimed(RecoveryId, Claim, Box<State>),
    Committed(Claim),
    Flushed(Claim),
    Fenced(Claim),
    Scanned(Scan, Vec<(u64, Bytes)>),
    /// The segment is missing if a later owner has finished with it.
    Fetched(Fetch, Option<Vec<StoredMessage>>),
}

/// For the ledger's store.
pub enum Job {
    Claim(PendingClaim),
    /// Tells other nodes that this one serves the books, unless a later claim has.
    Confirm(Vec<Claim>),
    Commit(Vec<ledger::Commit>),
    LookUp(Vec<Lookup>),
    Save(Vec<Row>),
}

pub enum Done {
    Claimed(RecoveryId, Claim, Box<Book>),
    /// Each with whether it still held.
    Committed(Vec<(Claim, bool)>),
    Confirmed(Vec<(Claim, bool)>),
    Found(Vec<(Lookup, Found)>),
    Saved,
}

/// Tells which [`PendingClaim`] a reply is for. One that was called off may have been answered already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecoveryId(pub u64);

/// A claim that is called off if its partition leaves first. Left to run, it would fence the next owner.
pub struct PendingClaim {
    pub partition: u32,
    pub id: RecoveryId,
    called_off: oneshot::Receiver<()>,
}

/// The shard's end of a [`PendingClaim`]. Dropping it calls the claim off.
pub struct Interest(#[expect(dead_code, reason = "only its drop counts")] oneshot::Sender<()>);

impl PendingClaim {
    pub fn new(partition: u32, id: RecoveryId) -> (Interest, PendingClaim) {
        let (interest, called_off) = oneshot::channel();
        (Interest(interest), PendingClaim { partition, id, called_off })
    }

    pub async fn unless_called_off<T>(self, claim: impl Future<Output = T>) -> Option<T> {
        match select(self.called_off, pin!(claim)).await {
            Either::Left(_) => None,
            Either::Right((claimed, _)) => Some(claimed),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_claim_makes_no_further_step_once_the_interest_is_gone() {
        let (_interest, pending_claim) = PendingClaim::new(0, RecoveryId(0));
        assert_eq!(pending_claim.unless_called_off(async { 7 }).now_or_never(), Some(Some(7)));

        let ((interest, pending_claim), (read, reading)) =
            (PendingClaim::new(0, RecoveryId(1)), oneshot::channel());
        let mut claim = pin!(pending_claim.unless_called_off(reading));
        assert_eq!(claim.as_mut().now_or_never(), None);
        drop(interest);
        read.send(7).unwrap();
        assert_eq!(claim.now_or_never(), Some(None));
    }
}
