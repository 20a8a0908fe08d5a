//! The faults and rare paths that runs are meant to reach. A check proves nothing of a path that none does.

use std::cell::RefCell;

macro_rules! sights {
    ($($name:ident)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Sight { $($name),+ }

        const ALL: &[Sight] = &[$(Sight::$name),+];
    };
}

sights! {
    // Faults.
    Crash ShortFreeze FreezePastSession Restart Rebalance StoreOutage LogOutage CutFromStore CutFromLog
    ProviderOutage Congestion CallRefused ReplyLost CallStalled CallUnanswered WriteLandedLate WriteTorn
    ForwardRepeated MoneyRequestLost MoneyReplyLost AttemptUnanswered LongOutage OutageOverHalfAnHour

    // Ownership.
    Claim Handover CleanRelease SlowWindDown SessionLost OrphanAssignedAnew CommitFenced BookFenced
    ConfirmationFenced ClaimedAgain BookClaimedAgain ClaimInHole OwnEntryFound
    Compaction StraySegmentSwept SegmentGone SendByDeposed RequestPastLease

    // Messages.
    Accepted Attempt Forwarded ParkedBehindUser ParkedBehindRoute ParkedUntilDue RetryStored ReservationGivenBack
    Deferred CapWindowRolled SendRepeatedAfterFault BacklogPastMemory LatencyChecked RecoveryChecked Retraction
    Delivered Capped Duplicate Expired Refused NoDevice DeadToken Dead Recalled

    // Campaigns.
    SentByTags SentToList SentAtLocalTime RateChecked DeferredByQuietHours PausedInStore Withdrawn
    WithdrawnFromStore RetryInNewVersion OldVersionKept RecipientRepeated RecipientDropped LeftOutOfStore
    RecipientRecovered WalkInSnapshot WalkClosed ListClosed CampaignLatencyChecked CrashAfterLateSend

    // Money.
    Transfer TooLittleMoney Opened SoldOut Refunded RequestRepeated CreditRepeated Checkpoint
    EnvelopeLookedUp LedgerBusy
}

#[derive(smart_default::SmartDefault)]
pub struct Sights(#[default([0; ALL.len()])] [u64; ALL.len()]);

impl Sights {
    pub fn add(&mut self, other: &Sights) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more);
    }

    pub fn get(&self, sight: Sight) -> u64 {
        self.0[sight as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = (Sight, u64)> {
        ALL.iter().copied().zip(self.0)
    }
}

thread_local! {
    /// Of the run under way.
    pub static SIGHTS: RefCell<Sights> = RefCell::default();
}

pub fn see(sight: Sight) {
    see_if(true, sight);
}

pub fn see_if(is_so: bool, sight: Sight) {
    SIGHTS.with_borrow_mut(|sights| sights.0[sight as usize] += u64::from(is_so));
}
