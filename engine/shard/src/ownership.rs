//! Which partitions a shard owns. It has one of these for their messages, and one for their books.
//!
//! ```text
//!         acquire             claimed            release
//! Unowned ───────► Claiming ──────────► Serving ─────────► Releasing ──► Unowned
//!                     ▲                  │ │ ▲                 ▲
//!       fresh session │           fenced │ │ │ acquire         │ release
//!                   Fenced ◄─────────────┘ ▼ │                 │
//!                                  orphan: Orphaned ───────────┘
//! ```
//! An orphaned or releasing partition that is fenced is unowned at once.

use std::collections::VecDeque;

use corelane_core::dispatch::Claim;
use corelane_storage::requests::{Interest, PendingClaim, RecoveryId};

/// Keeps two nodes that both think they own a partition from trading it at full speed.
const RECLAIM_PAUSE_US: u64 = 500_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Unowned,
    /// The store recovers the partition, and then writes a claim.
    Claiming(RecoveryId),
    Serving(Claim),
    /// Still assigned, but the node may be deposed, and must then leave the next owner alone.
    Fenced,
    /// Served although the node is out of its group.
    Orphaned(Claim),
    /// What is under way is being finished and committed.
    Releasing(Claim),
}

/// What follows when a claim is found to hold no longer.
#[derive(Debug, PartialEq)]
pub enum AfterFence {
    /// The claim was given up or replaced already.
    Nothing,
    Drop,
    DropAndClaimAgain,
}

pub struct Ownership {
    states: Vec<State>,
    /// In the claim of each partition that is `Claiming`.
    interests: Vec<Option<Interest>>,
    last_recovery: RecoveryId,
    /// The fenced partitions, each with the time of its next look at the session, earliest first.
    fenced: VecDeque<(u64, u32)>,
}

impl Ownership {
    pub fn new(partitions: u32) -> Ownership {
        Ownership {
            states: vec![State::Unowned; partitions as usize],
            interests: (0..partitions).map(|_| None).collect(),
            last_recovery: RecoveryId::default(),
            fenced: VecDeque::new(),
        }
    }

    pub fn partitions(&self) -> u32 {
        self.states.len() as u32
    }

    pub fn claim_on(&self, partition: u32) -> Option<Claim> {
        match self.states[partition as usize] {
            State::Unowned | State::Claiming(_) | State::Fenced => None,
            State::Serving(claim) | State::Orphaned(claim) | State::Releasing(claim) => Some(claim),
        }
    }

    pub fn is_serving(&self, partition: u32) -> bool {
        matches!(self.states[partition as usize], State::Serving(_))
    }

    /// Returns the claim to make. An orphan needs none, and is served on under its old one.
    pub fn acquire(&mut self, partition: u32) -> Option<PendingClaim> {
        if let State::Orphaned(claim) = self.states[partition as usize] {
            self.enter(partition, State::Serving(claim));
            return None;
        }
        self.last_recovery.0 += 1;
        let (interest, pending_claim) = PendingClaim::new(partition, self.last_recovery);
        self.enter(partition, State::Claiming(pending_claim.id));
        self.interests[partition as usize] = Some(interest);
        Some(pending_claim)
    }

    /// Returns whether to serve what was recovered with the claim. If the partition has left and come
    /// back since that was asked for, another node may have served it in between.
    pub fn claimed(&mut self, id: RecoveryId, claim: Claim) -> bool {
        let is_wanted = self.states[claim.partition as usize] == State::Claiming(id);
        if is_wanted {
            self.enter(claim.partition, State::Serving(claim));
        }
        is_wanted
    }

    pub fn orphan(&mut self, partition: u32) {
        self.enter(partition, self.claim_on(partition).map_or(State::Unowned, State::Orphaned));
    }

    /// Returns whether there is a claim, and so work to finish before [`Ownership::forget`].
    pub fn release(&mut self, partition: u32) -> bool {
        let claim = self.claim_on(partition);
        self.enter(partition, claim.map_or(State::Unowned, State::Releasing));
        claim.is_some()
    }

    pub fn forget(&mut self, partition: u32) {
        self.enter(partition, State::Unowned);
    }

    pub fn fenced(&mut self, claim: Claim, now_us: u64) -> AfterFence {
        let partition = claim.partition;
        if self.claim_on(partition) != Some(claim) {
            AfterFence::Nothing
        } else if self.is_serving(partition) {
            self.enter(partition, State::Fenced);
            self.fenced.push_back((now_us + RECLAIM_PAUSE_US, partition));
            AfterFence::DropAndClaimAgain
        } else {
            self.forget(partition);
            AfterFence::Drop
        }
    }

    /// A fenced partition is claimed again after a pause, and only while the session is fresh.
    pub fn poll_claim(&mut self, now_us: u64, session_until_us: u64) -> Option<PendingClaim> {
        while let Some((_, partition)) = self.fenced.pop_front_if(|(due_us, _)| *due_us <= now_us) {
            if now_us < session_until_us {
                return self.acquire(partition);
            }
            self.fenced.push_back((now_us + RECLAIM_PAUSE_US, partition));
        }
        None
    }

    pub fn next_deadline_us(&self) -> Option<u64> {
        self.fenced.front().map(|&(due_us, _)| due_us)
    }

    fn enter(&mut self, partition: u32, state: State) {
        self.states[partition as usize] = state;
        self.interests[partition as usize] = None;
        self.fenced.retain(|&(_, other)| other != partition);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const FRESH: u64 = u64::MAX;

    fn claim(sequence: u64) -> Claim {
        Claim { partition: 1, sequence }
    }

    fn serving(sequence: u64) -> Ownership {
        let mut ownership = Ownership::new(2);
        let id = ownership.acquire(1).unwrap().id;
        assert!(ownership.claimed(id, claim(sequence)));
        ownership
    }

    fn is_called_off(pending_claim: PendingClaim) -> bool {
        pending_claim.unless_called_off(async {}).now_or_never() == Some(None)
    }

    #[test]
    fn a_partition_keeps_its_claim_from_its_recovery_to_the_end_of_its_release() {
        let mut ownership = serving(4);
        assert!(ownership.is_serving(1) && !ownership.is_serving(0));
        assert!(ownership.release(1) && !ownership.is_serving(1));
        assert!(!ownership.claimed(ownership.last_recovery, claim(5)));
        assert_eq!(ownership.claim_on(1), Some(claim(4)));
        ownership.forget(1);
        assert_eq!(ownership.claim_on(1), None);
    }

    #[test]
    fn a_partition_that_leaves_during_its_recovery_calls_it_off_and_is_not_served() {
        let ways: [fn(&mut Ownership); 2] = [|it| assert!(!it.release(1)), |it| it.orphan(1)];
        for leave in ways {
            let mut ownership = Ownership::new(2);
            let pending_claim = ownership.acquire(1).unwrap();
            leave(&mut ownership);
            assert!(is_called_off(pending_claim));
            assert!(!ownership.claimed(ownership.last_recovery, claim(0)));
        }
    }

    #[test]
    fn of_two_claims_under_way_only_the_later_is_served_whichever_comes_first() {
        let ways: [fn(&mut Ownership); 2] = [|it| _ = it.release(1), |it| it.orphan(1)];
        for leave in ways {
            let mut ownership = Ownership::new(2);
            let first = ownership.acquire(1).unwrap().id;
            leave(&mut ownership);
            let second @ PendingClaim { id, .. } = ownership.acquire(1).unwrap();
            assert!(!ownership.claimed(first, claim(3)) && !is_called_off(second));
            assert!(ownership.claimed(id, claim(4)) && !ownership.claimed(first, claim(3)));
            assert_eq!(ownership.fenced(claim(3), 0), AfterFence::Nothing);
            assert!(ownership.is_serving(1) && ownership.claim_on(1) == Some(claim(4)));
        }
    }

    #[test]
    fn an_orphan_that_is_assigned_again_keeps_its_claim() {
        let mut ownership = serving(4);
        ownership.orphan(1);
        assert!(!ownership.is_serving(1) && ownership.acquire(1).is_none());
        assert!(ownership.is_serving(1) && ownership.claim_on(1) == Some(claim(4)));
    }

    #[test]
    fn a_fenced_partition_is_claimed_again_only_after_a_pause_and_on_a_fresh_session() {
        let mut ownership = serving(4);
        assert_eq!(ownership.fenced(claim(4), 100), AfterFence::DropAndClaimAgain);
        assert!(ownership.poll_claim(500_099, FRESH).is_none());
        assert!(ownership.poll_claim(500_100, 500_100).is_none());
        assert_eq!(ownership.next_deadline_us(), Some(1_000_100));
        assert!(!is_called_off(ownership.poll_claim(1_000_100, FRESH).unwrap()));
        assert_eq!(ownership.next_deadline_us(), None);
        assert!(ownership.claimed(ownership.last_recovery, claim(9)));
    }

    #[test]
    fn a_partition_that_is_no_longer_assigned_is_not_claimed_again() {
        let ways: [fn(&mut Ownership); 2] = [|it| _ = it.release(1), |it| it.orphan(1)];
        for leave in ways {
            let (mut left_first, mut fenced_first) = (serving(4), serving(4));
            leave(&mut left_first);
            assert_eq!(left_first.fenced(claim(4), 0), AfterFence::Drop);
            fenced_first.fenced(claim(4), 0);
            leave(&mut fenced_first);
            for mut ownership in [left_first, fenced_first] {
                assert_eq!(ownership.claim_on(1), None);
                assert!(ownership.poll_claim(9_000_000, FRESH).is_none());
            }
        }
    }
}
