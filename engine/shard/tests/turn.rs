//! A shard on scripted I/O. The simulator runs it through faults.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use corelane_core::control::Controls;
use corelane_core::dispatch::{
    self, Answer, Attempt, Claim, Dispatcher, Lease, Provenance, Record, ShardId,
};
use corelane_core::identity::UserKey;
use corelane_core::policy::{ChannelPolicy, Policy};
use corelane_core::state::State;
use corelane_core::{Lane, Now, PerLane};
use corelane_ledger::ledger::{Ledger, Rules};
use corelane_ledger::posting::Notice;
use corelane_ledger::request::{self, News};
use corelane_shard::io::*;
use corelane_shard::{Command, Event, Shard};
use corelane_storage::requests::{Done, Job, RecoveryId, Reply, Request};
use futures_util::FutureExt;

const NOW: Now = Now { wall_ms: 1_800_000_000_000, steady_us: 0 };
const CLAIM: Claim = Claim { partition: 0, sequence: 0 };

/// What the shard did, in its order.
#[derive(Debug, PartialEq)]
enum Step {
    Sent(Lane),
    Flushed,
    TookAnswer,
    TookStoreReply,
    Reported(Event),
}

#[derive(Default)]
struct Script {
    is_fenced: bool,
    recoveries: VecDeque<RecoveryId>,
    commands: VecDeque<Command>,
    store_replies: VecDeque<Reply>,
    answers: VecDeque<Finished>,
    in_flight: Vec<Finished>,
    ends: PerLane<u64>,
    positions: PerLane<Option<u64>>,
    steps: Vec<Step>,
}

/// The store takes every commit at once. A recovery ends when the test says so.
#[derive(Clone, Default)]
struct Scripted(Rc<RefCell<Script>>);

impl Io for Scripted {
    type Asker = ();

    fn now(&self) -> Now {
        NOW
    }

    fn session_until_us(&self) -> u64 {
        u64::MAX
    }

    fn too_full_to_store(&self) -> PerLane<bool> {
        PerLane::default()
    }

    fn next_control(&mut self) -> Option<Control> {
        self.0.borrow_mut().commands.pop_front().map(Control::Command)
    }

    fn report(&mut self, event: Event) {
        self.0.borrow_mut().steps.push(Step::Reported(event));
    }

    fn start_attempt(&mut self, Attempt { id, channel, lane, .. }: Attempt, _: Now) {
        let (mut script, verdict) = (self.0.borrow_mut(), Answer::Delivered.into());
        script.steps.push(Step::Sent(lane));
        script.in_flight.push(Finished::Attempt { id, channel, lane, messages: 1, verdict });
    }

    async fn flush_attempts(&mut self) {
        self.0.borrow_mut().steps.push(Step::Flushed);
    }

    fn next_finished(&mut self, _: Now) -> Option<Finished> {
        let mut script = self.0.borrow_mut();
        script.answers.pop_front().inspect(|_| script.steps.push(Step::TookAnswer))
    }

    fn start_leases(&mut self, _: impl Iterator<Item = Lease>) {}

    fn store_room(&self) -> usize {
        usize::MAX
    }

    fn ask_store(&mut self, request: Request) {
        let Script { store_replies: replies, recoveries, is_fenced, .. } =
            &mut *self.0.borrow_mut();
        match request {
            Request::Claim(pending_claim) => recoveries.push_back(pending_claim.id),
            Request::Commit(commit) if *is_fenced => replies.push_back(Reply::Fenced(commit.claim)),
            Request::Commit(commit) => {
                replies.push_back(Reply::Committed(commit.claim));
                replies.extend(commit.flush.map(|_| Reply::Flushed(commit.claim)));
            }
            Request::Fetch(_) | Request::Scan(_) => {}
        }
    }

    fn store_replies(&self) -> usize {
        self.0.borrow().store_replies.len()
    }

    fn next_store_reply(&mut self) -> Option<Reply> {
        let mut script = self.0.borrow_mut();
        script.store_replies.pop_front().inspect(|_| script.steps.push(Step::TookStoreReply))
    }

    fn take_asks(&mut self, _: usize, _: impl FnMut((), UserKey, dispatch::Request)) -> bool {
        false
    }

    fn reply(&mut self, (): (), _: dispatch::Reply) {}
}

impl Logs for Scripted {
    fn assign(&mut self, lane: Lane, _: u32, offset: u64) {
        self.0.borrow_mut().positions[lane] = Some(offset);
    }

    fn revoke(&mut self, lane: Lane, _: u32) {
        self.0.borrow_mut().positions[lane] = None;
    }

    fn read(&mut self, lane: Lane, mut take: impl FnMut(Record<'_>)) -> bool {
        let mut script = self.0.borrow_mut();
        let Some(offset) = script.positions[lane].filter(|&it| it < script.ends[lane]) else {
            return false;
        };
        script.positions[lane] = Some(offset + 1);
        let json = format!(r#"{{"user":"{lane}-{offset}","id":"1"}}"#);
        let (payload, provenance) = (json.as_bytes(), Provenance::Producer);
        take(Record { lane, partition: 0, offset, time_ms: 0, provenance, payload });
        true
    }

    fn skips(&mut self, _: Lane) -> Vec<(u32, u64)> {
        Vec::new()
    }

    fn ends(&self, _: u32) -> Option<PerLane<u64>> {
        None
    }

    fn start_reroutes(&mut self, batch: RerouteBatch) {
        panic!("{:?} is not fit to send", batch.records);
    }
}

impl Observer for Scripted {
    fn changed(&mut self, _: Change) {}
}

/// Its book is never recovered.
struct NoMoney;

impl LedgerIo for NoMoney {
    type Asker = ();

    fn is_alone(&self) -> bool {
        true
    }

    fn changed(&mut self, _: Change) {}

    fn start_job(&mut self, _: Job) {}

    fn next_done(&mut self) -> Option<Done> {
        None
    }

    fn take_asks(&mut self, _: usize, _: impl FnMut((), request::Request)) -> bool {
        false
    }

    fn reply(&mut self, (): (), _: request::Reply) {}

    fn spread(&mut self, _: impl Iterator<Item = News>) {}

    fn start_credits(&mut self, _: request::Request) {}

    fn start_notices(&mut self, _: Vec<Notice>) {}

    fn next_delivered(&mut self) -> Option<Delivered> {
        None
    }
}

struct Node {
    shard: Shard<Scripted, NoMoney>,
    script: Rc<RefCell<Script>>,
    policy: Arc<Policy>,
}

impl Node {
    /// Its one partition is being recovered.
    fn start() -> Node {
        let policy = Arc::new(Policy::new(1, vec![ChannelPolicy::new("hook", 1, 16)]));
        let (io, shard_id) = (Scripted::default(), ShardId { shard: 0, shards: 1 });
        let dispatcher = Dispatcher::new(
            policy.clone(),
            Controls::default(),
            Default::default(),
            shard_id,
            1,
            NOW,
        );
        let rules = Rules { partitions: 1, shards: 1, notices: [false; 3] };
        let ledger = Ledger::new(rules, Default::default(), [0; 32], NOW);
        let shard = Shard::new(1, (io.clone(), dispatcher), (NoMoney, ledger));
        let mut node = Node { shard, script: io.0, policy };
        assert_eq!(node.command(Command::Acquire(0)), [Step::Reported(Event::Started)]);
        node
    }

    fn turn(&mut self) -> Vec<Step> {
        assert!(matches!(self.shard.turn().now_or_never(), Some(Ok(_))));
        std::mem::take(&mut self.script.borrow_mut().steps)
    }

    /// Takes enough turns for all that needs no answer, and leaves out the steps that take input.
    fn settle(&mut self) -> Vec<Step> {
        let steps = (0..10).flat_map(|_| self.turn());
        steps.filter(|step| matches!(step, Step::Sent(_) | Step::Reported(_))).collect()
    }

    fn command(&mut self, command: Command) -> Vec<Step> {
        self.script.borrow_mut().commands.push_back(command);
        self.settle()
    }

    /// The oldest that is under way.
    fn end_recovery(&self) {
        let Script { recoveries, store_replies, .. } = &mut *self.script.borrow_mut();
        let id = recoveries.pop_front().expect("a recovery was asked for");
        store_replies.push_back(Reply::Claimed(id, CLAIM, State::new(&self.policy).into()));
    }

    fn append(&self, lane: Lane) {
        self.script.borrow_mut().ends[lane] += 1;
    }

    fn answer_all(&self) {
        let script = &mut *self.script.borrow_mut();
        script.answers.extend(script.in_flight.drain(..));
    }
}

#[test]
fn a_critical_message_is_on_the_wire_before_its_turn_takes_an_answer_or_a_commit() {
    let mut node = Node::start();
    node.end_recovery();
    node.append(Lane::Bulk);
    assert_eq!(node.settle(), [Step::Sent(Lane::Bulk)]);

    node.answer_all();
    node.script
        .borrow_mut()
        .store_replies
        .push_back(Reply::Flushed(Claim { sequence: 9, ..CLAIM }));
    node.append(Lane::Bulk);
    node.append(Lane::Critical);
    let (critical, bulk) = (Step::Sent(Lane::Critical), Step::Sent(Lane::Bulk));
    assert_eq!(
        node.turn(),
        [critical, Step::Flushed, Step::TookStoreReply, Step::TookAnswer, bulk]
    );
}

#[test]
fn turns_are_shorter_once_a_critical_message_has_come() {
    let bulk_read_in_a_turn = |has_critical: bool| {
        let mut node = Node::start();
        node.end_recovery();
        node.settle();
        has_critical.then(|| node.append(Lane::Critical));
        node.settle();
        (0..100).for_each(|_| node.append(Lane::Bulk));
        node.turn();
        node.script.borrow().positions[Lane::Bulk]
    };
    assert_eq!([false, true].map(bulk_read_in_a_turn), [Some(32), Some(8)]);
}

#[test]
fn each_step_of_a_handover_waits_for_the_requests_that_are_out() {
    let mut node = Node::start();
    node.end_recovery();
    node.append(Lane::Bulk);
    assert_eq!(node.settle(), [Step::Sent(Lane::Bulk)]);

    assert_eq!(node.command(Command::WindDown(0)), []);
    node.answer_all();
    Lane::ALL.into_iter().for_each(|lane| node.append(lane));
    assert_eq!(node.settle(), [Step::Sent(Lane::Critical), Step::Reported(Event::WoundDown(0))]);

    node.append(Lane::Critical);
    assert_eq!(node.command(Command::Release(0)), []);
    node.answer_all();
    assert_eq!(node.settle(), [Step::Reported(Event::Released(0))]);
}

#[test]
fn a_partition_whose_recovery_ends_during_a_handover_sends_only_critical_messages() {
    let mut node = Node::start();
    Lane::ALL.into_iter().for_each(|lane| node.append(lane));
    assert_eq!(node.command(Command::WindDown(0)), [Step::Reported(Event::WoundDown(0))]);
    node.end_recovery();
    assert_eq!(node.settle(), [Step::Sent(Lane::Critical)]);
}

#[test]
fn a_recovery_from_before_its_partition_left_and_came_back_sends_nothing() {
    for is_fenced in [true, false] {
        let mut node = Node::start();
        assert_eq!(node.command(Command::Release(0)), [Step::Reported(Event::Released(0))]);
        assert_eq!(node.command(Command::Acquire(0)), []);
        node.script.borrow_mut().is_fenced = is_fenced;
        node.append(Lane::Critical);
        node.end_recovery();
        assert_eq!(node.settle(), []);
        // The later one waits for no commit, so it sends even if none succeeds.
        node.end_recovery();
        assert_eq!(node.settle(), [Step::Sent(Lane::Critical)]);
    }
}
