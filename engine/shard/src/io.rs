//! All that a shard needs from outside. Only [`Io::flush_attempts`] may wait.

use std::sync::Arc;

use corelane_core::control::Directive;
use corelane_core::dispatch::{
    self, Attempt, AttemptId, Claim, Commit, Ending, Lease, Progress, Record, Verdict,
};
use corelane_core::identity::UserKey;
use corelane_core::policy::Policy;
use corelane_core::{Lane, Now, PerLane};
use corelane_ledger::ledger::Ledger;
use corelane_ledger::posting::Notice;
use corelane_ledger::request::{self, News};
use corelane_storage::requests;

use crate::coordinator::{Command, Event};
pub use crate::reroutes::RerouteBatch;

/// What steers a shard. A turn takes all of these first.
pub enum Control {
    Directive(Directive),
    Policy(Arc<Policy>),
    Leased(Lease),
    Command(Command),
}

/// Work that an earlier turn started.
pub enum Finished {
    Attempt { id: AttemptId, channel: usize, lane: Lane, messages: usize, verdict: Verdict },
    Reroutes(RerouteBatch),
}

/// A change in what a shard serves: a partition's messages, or its book.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Adopted(Claim),
    /// Another node has claimed a partition that is still assigned to this one.
    Fenced(Claim),
    /// All is committed, so the next owner repeats nothing. Only for messages.
    Released(Claim),
    /// Requests for the partition must go elsewhere from now on.
    Withdrawn(u32),
}

/// The node around a shard: its clock, its other threads and its channels.
pub trait Io: Logs + Observer {
    /// Where the reply to a request goes.
    type Asker;

    fn now(&self) -> Now;

    /// Until when, on the steady clock, the group gives no other node our partitions.
    fn session_until_us(&self) -> u64;

    fn too_full_to_store(&self) -> PerLane<bool>;

    fn next_control(&mut self) -> Option<Control>;

    fn report(&mut self, event: Event);

    fn start_attempt(&mut self, attempt: Attempt, now: Now);

    /// Lets the attempts that were started reach the wire.
    async fn flush_attempts(&mut self);

    fn next_finished(&mut self, now: Now) -> Option<Finished>;

    /// Takes as many as there is room for.
    fn start_leases(&mut self, leases: impl Iterator<Item = Lease>);

    /// How many more requests the store takes now.
    fn store_room(&self) -> usize;

    /// The store is to find them all at once, so that they share a write.
    fn start_commits(&mut self, wave: impl Iterator<Item = Commit>) {
        wave.for_each(|commit| self.ask_store(requests::Request::Commit(commit)));
    }

    fn ask_store(&mut self, request: requests::Request);

    /// How many replies wait.
    fn store_replies(&self) -> usize;

    fn next_store_reply(&mut self) -> Option<requests::Reply>;

    /// Hands over at most `most` requests from each shard. Returns whether any were left.
    fn take_asks(
        &mut self,
        most: usize,
        take: impl FnMut(Self::Asker, UserKey, dispatch::Request),
    ) -> bool;

    fn reply(&mut self, asker: Self::Asker, reply: dispatch::Reply);
}

/// The lanes' logs.
pub trait Logs {
    /// Reads a partition from an offset on, forgetting whatever was fetched for it before.
    fn assign(&mut self, lane: Lane, partition: u32, offset: u64);

    fn revoke(&mut self, lane: Lane, partition: u32);

    /// Hands over the next record, if there is one. If not, the shard is woken for the next.
    fn read(&mut self, lane: Lane, take: impl FnMut(Record<'_>)) -> bool;

    /// The partitions in which the reader has passed offsets that hold no record, each with the
    /// offset that it has reached.
    fn skips(&mut self, lane: Lane) -> Vec<(u32, u64)>;

    fn ends(&self, partition: u32) -> Option<PerLane<u64>>;

    /// The batch comes back as [`Finished`] once all of it is durable.
    fn start_reroutes(&mut self, batch: RerouteBatch);
}

/// Hears what a shard has done, for the node's status and metrics.
pub trait Observer {
    fn changed(&mut self, change: Change);

    /// With the progress that the partition's journal now holds.
    fn progressed(&mut self, _partition: u32, _progress: &PerLane<Progress>) {}

    fn answered(&mut self, _channel: usize, _verdict: &Verdict, _is_backing_off: bool) {}

    fn ended(&mut self, _ending: Ending, _now: Now) {}
}

/// Work for the ledger that an earlier turn started, other than its store's.
pub enum Delivered {
    Credits { to: u32, have_arrived: bool },
    Notices { are_durable: bool },
}

/// The same for money, which shares no ring, thread or file with the sending of messages.
pub trait LedgerIo {
    type Asker;

    /// Whether no other node can ever claim a book.
    fn is_alone(&self) -> bool;

    fn changed(&mut self, change: Change);

    fn start_job(&mut self, job: requests::Job);

    fn next_done(&mut self) -> Option<requests::Done>;

    /// Hands over requests of about `most_weight` from each shard. Returns whether any were left.
    fn take_asks(
        &mut self,
        most_weight: usize,
        take: impl FnMut(Self::Asker, request::Request),
    ) -> bool;

    fn reply(&mut self, asker: Self::Asker, reply: request::Reply);

    /// Takes all of this turn's news, which may be none, before the turn's replies.
    fn spread(&mut self, news: impl Iterator<Item = News>);

    fn start_credits(&mut self, request: request::Request);

    fn start_notices(&mut self, notices: Vec<Notice>);

    fn next_delivered(&mut self) -> Option<Delivered>;

    /// At the end of each turn.
    fn observe(&mut self, _ledger: &Ledger, _now: Now) {}
}
