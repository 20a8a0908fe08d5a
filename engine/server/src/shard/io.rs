//! A shard's I/O for messages: its rings, logs and channels.

use std::rc::Rc;

use corelane_channels::{Answered, Opener, Start};
use corelane_core::control::Directive;
use corelane_core::dispatch::{
    Answer, Attempt, Commit, Ending, Lease, Progress, Record, Reply, Request, Verdict,
};
use corelane_core::identity::UserKey;
use corelane_core::{Lane, Now, PerLane};
use corelane_runtime as runtime;
use corelane_runtime::ring::Receiver;
use corelane_shard::io::{Change, Control, Finished, Io, Logs, Observer, RerouteBatch};
use corelane_shard::{Command, Event};
use corelane_storage::requests;
use futures_channel::oneshot;

use super::{endings, reroutes};
use crate::config::Live;
use crate::local::Local;
use crate::log::LogReader;
use crate::peers::{Ask, UserRequest};
use crate::quota::QuotaLink;
use crate::status::Node;
use crate::task_results::TaskResults;
use crate::threads::Link;

pub struct Reload {
    pub live: Live,
    /// Those that replace a channel, each with its place.
    pub channels: Vec<(usize, Opener)>,
}

pub type CoordinatorLink = Link<Event, Command>;
pub type StoreLink = Link<requests::Request, requests::Reply>;

/// At most one for each slot of each channel, and one for each queue of reroutes.
pub(super) enum TaskResult {
    Attempt(Answered),
    Reroutes(RerouteBatch),
}

pub(super) struct ShardIo {
    pub node: &'static Node,
    pub local: Rc<Local>,
    pub coordinator: CoordinatorLink,
    pub reloads: Receiver<Reload>,
    pub store: StoreLink,
    pub quota: QuotaLink,
    pub directives: Receiver<Directive>,
    pub asks: Vec<Receiver<Box<Ask<UserRequest>>>>,
    pub readers: PerLane<Box<dyn LogReader>>,
    pub channels: Vec<Start>,
    pub results: Rc<TaskResults<TaskResult>>,
}

pub(super) fn open(opener: Opener, results: &Rc<TaskResults<TaskResult>>) -> Start {
    let results = results.clone();
    opener(Rc::new(move |answered| results.push(TaskResult::Attempt(answered))))
}

impl Io for ShardIo {
    type Asker = oneshot::Sender<Reply>;

    fn now(&self) -> Now {
        self.node.clock.now()
    }

    fn session_until_us(&self) -> u64 {
        self.node.session_until_us()
    }

    fn too_full_to_store(&self) -> PerLane<bool> {
        self.node.disk.too_full_to_store()
    }

    fn next_control(&mut self) -> Option<Control> {
        if let Ok(directive) = self.directives.pop() {
            return Some(Control::Directive(directive));
        }
        if let Ok(Reload { live, channels }) = self.reloads.pop() {
            for (channel, opener) in channels {
                self.channels[channel] = open(opener, &self.results);
            }
            self.local.live.replace(Rc::new(live));
            return Some(Control::Policy(self.local.live().policy.clone()));
        }
        let leased = self.quota.replies.pop().map(Control::Leased);
        leased.or_else(|_| self.coordinator.replies.pop().map(Control::Command)).ok()
    }

    fn report(&mut self, event: Event) {
        self.coordinator.requests.send(event);
    }

    fn start_attempt(&mut self, attempt: Attempt, now: Now) {
        let metrics = self.local.metrics;
        let waits = attempt.deliveries.iter().filter_map(|delivery| delivery.waited_us);
        waits.for_each(|waited_us| metrics.lanes[attempt.lane].dispatch.observe(waited_us));
        metrics.channels[attempt.channel].in_flight.add(1);
        self.channels[attempt.channel](attempt, now.steady_us);
    }

    /// The request is made, and then its connection writes it.
    async fn flush_attempts(&mut self) {
        runtime::yield_now().await;
        runtime::yield_now().await;
    }

    fn next_finished(&mut self, now: Now) -> Option<Finished> {
        let Answered { id, channel, lane, messages, verdict, started_us } =
            match self.results.pop()? {
                TaskResult::Attempt(answered) => answered,
                TaskResult::Reroutes(batch) => return Some(Finished::Reroutes(batch)),
            };
        let metrics = &self.local.metrics.lanes[lane];
        metrics.request.observe(now.steady_us - started_us);
        if matches!(verdict.answer, Answer::Failed { .. } | Answer::Unknown { .. }) {
            metrics.failed_attempts.add(1);
        }
        Some(Finished::Attempt { id, channel, lane, messages, verdict })
    }

    fn start_leases(&mut self, leases: impl Iterator<Item = Lease>) {
        let requests = &mut self.quota.requests;
        for lease in leases.take(requests.room()) {
            requests.send((lease, self.local.live().policy.clone()));
        }
    }

    fn store_room(&self) -> usize {
        self.store.requests.room()
    }

    fn start_commits(&mut self, wave: impl Iterator<Item = Commit>) {
        let wave = wave.inspect(|it| self.local.metrics.snapshots.add(it.floor.is_some().into()));
        self.store.requests.send_together(wave.map(requests::Request::Commit));
    }

    fn ask_store(&mut self, request: requests::Request) {
        self.store.requests.send(request);
    }

    fn store_replies(&self) -> usize {
        self.store.replies.slots()
    }

    fn next_store_reply(&mut self) -> Option<requests::Reply> {
        self.store.replies.pop().ok()
    }

    fn take_asks(
        &mut self,
        most: usize,
        mut take: impl FnMut(Self::Asker, UserKey, Request),
    ) -> bool {
        for asks in &mut self.asks {
            for ask in std::iter::from_fn(|| asks.pop().ok()).take(most) {
                let Ask { request: (user, mut request), reply } = *ask;
                if let Request::Erase(log_ends) = &mut request {
                    *log_ends = self.node.partition_map.ends(user.partition).unwrap_or_default();
                }
                take(reply, user, request);
            }
        }
        self.asks.iter().any(|asks| !asks.is_empty())
    }

    fn reply(&mut self, asker: Self::Asker, reply: Reply) {
        _ = asker.send(reply);
    }
}

impl Logs for ShardIo {
    fn assign(&mut self, lane: Lane, partition: u32, offset: u64) {
        self.readers[lane].seek(partition, Some(offset));
    }

    fn revoke(&mut self, lane: Lane, partition: u32) {
        self.readers[lane].seek(partition, None);
    }

    fn read(&mut self, lane: Lane, mut take: impl FnMut(Record<'_>)) -> bool {
        self.readers[lane].read(&mut take)
    }

    fn skips(&mut self, lane: Lane) -> Vec<(u32, u64)> {
        self.readers[lane].skips(&self.node.partition_map)
    }

    fn ends(&self, partition: u32) -> Option<PerLane<u64>> {
        self.node.partition_map.ends(partition)
    }

    fn start_reroutes(&mut self, mut batch: RerouteBatch) {
        let local = self.local.clone();
        self.results.spawn(async move {
            reroutes::write(&local.writers, &local.live().policy, &mut batch.records).await;
            TaskResult::Reroutes(batch)
        });
    }
}

impl Observer for ShardIo {
    fn changed(&mut self, change: Change) {
        let Local { node, index, metrics, .. } = *self.local;
        match change {
            Change::Adopted(claim) => node.partition_map.set_shard(claim.partition, index),
            Change::Fenced(_) => metrics.fenced.add(1),
            Change::Released(_) => {}
            Change::Withdrawn(partition) => node.partition_map.withdraw(partition),
        }
    }

    fn progressed(&mut self, partition: u32, progress: &PerLane<Progress>) {
        self.node.partition_map.publish(partition, progress);
    }

    fn answered(&mut self, channel: usize, verdict: &Verdict, is_backing_off: bool) {
        self.local.metrics.channels[channel].count(verdict, is_backing_off);
    }

    fn ended(&mut self, ending: Ending, now: Now) {
        endings::count(self.local.metrics, ending, now);
    }
}
