//! One run of a node, from its start to its end, as its other threads and the world see it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use corelane_core::Now;
use corelane_core::control::{Controls, Directive};
use corelane_core::dispatch::{self, Dispatcher, ShardId};
use corelane_core::identity::UserKey;
use corelane_ledger::ledger::{Ledger, Rules};
use corelane_ledger::request;
use corelane_shard::io::{Control, Delivered, Finished};
use corelane_shard::{Coordinator, Shard};
use corelane_storage::{Host, requests};
use futures_channel::oneshot::{self, Sender};

use super::connection::Connection;
use super::io::NodeIo;
use super::ledger_io::MoneyIo;
use super::{Cluster, member};
use crate::dice;
use crate::model::{Series, check_memory};
use crate::promise::{Promise, fail};
use crate::sight::{Sight, see_if};
use crate::timeline::{self, EPOCH_MS, now_ms, pause, poll_until, receive, sleep};
use crate::weather::Spell;

const MEMORY_CHECK_INTERVAL_US: u64 = 1_000_000;
/// A campaign closes a week after its start. Nothing else in a run is due in more than a day.
const CLOSING_US: u64 = 6 * 24 * 3600 * 1_000_000;

/// What waits for the shard's next turn, in the place of the server's rings.
#[derive(Default)]
pub struct Inbox {
    pub controls: VecDeque<Control>,
    /// The whole control log, as far as the node has read it.
    pub directives: Vec<Directive>,
    pub store_replies: VecDeque<requests::Reply>,
    pub finished: VecDeque<Finished>,
    pub asks: VecDeque<(Sender<dispatch::Reply>, UserKey, dispatch::Request)>,
    pub money_asks: VecDeque<(request::Request, Sender<request::Reply>)>,
    pub done: VecDeque<requests::Done>,
    pub delivered: VecDeque<Delivered>,
}

#[derive(Default, derive_more::Display)]
#[display("node{number}")]
pub struct Process {
    pub cluster: Rc<Cluster>,
    pub number: usize,
    pub is_stopping: Cell<bool>,
    pub is_over: Cell<bool>,
    pub frozen: Spell,
    pub cut_from_store: Spell,
    pub cut_from_log: Spell,
    pub(super) session_until_us: Cell<u64>,
    pub(super) coordinator: RefCell<Coordinator>,
    pub(super) books: RefCell<BTreeSet<u32>>,
    pub(super) inbox: RefCell<Inbox>,
    started_ms: i64,
    /// Ends the shard's sleep after this turn.
    bell: Cell<Option<Sender<()>>>,
    /// Work that the shard has started, and that has not finished.
    jobs: Cell<usize>,
    is_idle: Cell<bool>,
}

impl Process {
    pub(super) fn start(cluster: &Rc<Cluster>, number: usize) -> Rc<Process> {
        let process = Rc::new(Process {
            cluster: cluster.clone(),
            number,
            coordinator: Coordinator::new(cluster.plan.partitions, 1).into(),
            started_ms: now_ms(),
            ..Process::default()
        });
        note!("{process} starts");
        process.spawn(Process::run);
        process
    }

    /// Another takes its place after a while.
    pub fn end(&self) {
        self.is_over.set(true);
        self.inbox.take();
        self.books.take();
        self.cluster.see_through(async |cluster| {
            pause(1..3000).await;
            cluster.start_node();
        });
    }

    pub fn holds(&self, partition: u32) -> bool {
        self.coordinator.borrow().holds(partition)
    }

    pub fn serves_book(&self, partition: u32) -> bool {
        self.books.borrow().contains(&partition)
    }

    pub fn is_at_rest(&self) -> bool {
        self.is_idle.get() && self.jobs.get() == 0 && !self.is_stopping.get()
    }

    pub fn post(&self, put: impl FnOnce(&mut Inbox)) {
        if !self.is_over.get() {
            put(&mut self.inbox.borrow_mut());
            self.is_idle.set(false);
            self.wake();
        }
    }

    pub(super) fn wake(&self) {
        self.bell.take().into_iter().for_each(|bell| _ = bell.send(()));
    }

    /// Has the shard catch up with the control log.
    pub fn look_for_directives(self: &Rc<Self>) {
        let given = self.cluster.records.borrow().directives.len();
        self.start_job(async move |process| {
            let is_slow = process.cluster.plan.has_slow_orders && process.number % 2 == 1;
            pause(if is_slow { 2000..10_000 } else { 1..200 }).await;
            let mut all = process.read_directives().await;
            if is_slow {
                all.truncate(given);
            }
            process.post(|it| it.directives.extend(all.into_iter().skip(it.directives.len())));
        });
    }

    async fn read_directives(self: &Rc<Self>) -> Vec<Directive> {
        let store = Connection::new(self.clone(), Series::Journal);
        self.check(store.persist(|| store.call(|it| it.directives.clone())).await)
            .unwrap_or_default()
    }

    async fn run(self: &Rc<Self>) {
        let mut shard = self.new_shard(self.read_directives().await);
        self.spawn(member::follow_group);
        let (cluster, mut next_check_us) = (&self.cluster, 0);
        loop {
            // Input that comes in the middle of a turn takes this back, and rings the bell.
            self.is_idle.set(true);
            let (bell, ring) = oneshot::channel();
            self.bell.set(Some(bell));
            let Some(turn) = self.check(shard.turn().await) else { return };
            if turn.is_last {
                note!("{self} has stopped");
                return self.end();
            }
            let stats = || shard.dispatcher().stats(turn.now);
            if turn.worked_on.0.contains(&true) || turn.now.steady_us >= next_check_us {
                next_check_us = turn.now.steady_us + MEMORY_CHECK_INTERVAL_US;
                check_memory(&cluster.model(), stats().held_messages);
            }
            let sleep_us = turn.sleep_us(self.now().steady_us);
            let has_asks = !self.inbox.borrow().money_asks.is_empty();
            see_if(has_asks && sleep_us > 0, Sight::RequestPastLease);
            let has_nothing_left = || {
                let money = shard.ledger().stats();
                (stats().segments, money.open_envelopes, money.credits) == (0, 0, 0)
            };
            let is_closing = |deadline_us: u64| {
                deadline_us > turn.now.steady_us + CLOSING_US && cluster.model().has_open_campaign()
            };
            let is_calm =
                cluster.weather.has_cleared.get() && turn.deadline_us.is_none_or(is_closing);
            self.is_idle.update(|is_idle| is_idle && is_calm && has_nothing_left());
            receive(ring, sleep_us.div_ceil(1000).max(1) as i64).await;
        }
    }

    fn new_shard(self: &Rc<Self>, directives: Vec<Directive>) -> Shard<NodeIo, MoneyIo> {
        let (plan, now) = (&self.cluster.plan, self.now());
        let (policy, known) = (Arc::new(plan.policy()), directives.len());
        let mut controls = Controls::default();
        directives.into_iter().for_each(|directive| controls.apply(directive));
        let io = NodeIo::new(self.clone(), policy.clone(), known);
        let shard_id = ShardId { shard: 0, shards: 1 };
        let dispatcher =
            Dispatcher::new(policy, controls, plan.bounds, shard_id, dice::token(), now);
        let rules = Rules { partitions: plan.partitions, shards: 1, notices: [true; 3] };
        let seed = std::array::from_fn(|_| dice::token() as u8);
        let ledger = Ledger::new(rules, plan.ledger_bounds, seed, now);
        Shard::new(plan.partitions, (io, dispatcher), (MoneyIo::new(self.clone()), ledger))
    }

    pub(super) fn now(&self) -> Now {
        Now { wall_ms: EPOCH_MS + now_ms(), steady_us: (now_ms() - self.started_ms) as u64 * 1000 }
    }

    pub(super) fn reaches_log(&self) -> bool {
        !self.cluster.weather.log_outage.is_on() && !self.cut_from_log.is_on()
    }

    /// Starts a task that freezes and ends with the process.
    pub(super) fn spawn(self: &Rc<Self>, task: impl AsyncFnOnce(&Rc<Process>) + 'static) {
        let process = self.clone();
        timeline::spawn(async move {
            let mut task = pin!(task(&process));
            let run = poll_fn(|context| match process.frozen.left_ms() {
                _ if process.is_over.get() => Poll::Ready(()),
                0 => task.as_mut().poll(context),
                // Threads thaw in no particular order.
                left_ms => poll_until(now_ms() + left_ms + dice::roll(0..8), context),
            });
            run.await;
        });
    }

    /// Does work beside the shard, which is not at rest meanwhile.
    pub(super) fn start_job(self: &Rc<Self>, work: impl AsyncFnOnce(&Rc<Process>) + 'static) {
        self.jobs.update(|jobs| jobs + 1);
        self.spawn(async |process| {
            work(process).await;
            process.jobs.update(|jobs| jobs - 1);
        });
    }

    pub(super) fn post_after(self: &Rc<Self>, ms: i64, put: impl FnOnce(&mut Inbox) + 'static) {
        self.start_job(async move |process| {
            sleep(ms).await;
            process.post(put);
        });
    }

    /// After an error a real node would exit, and so would each that took its place.
    pub(super) fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| fail(Promise::NothingLost, format!("{self}: {error}"))).ok()
    }
}
