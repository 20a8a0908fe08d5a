//! The shard's I/O for messages.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use corelane_core::dispatch::{self, Attempt, Destination, Lease, Provenance, Record, Reroute};
use corelane_core::identity::UserKey;
use corelane_core::policy::Policy;
use corelane_core::{Lane, Now, PerLane};
use corelane_shard::Event;
use corelane_shard::io::{Change, Control, Finished, Io, Logs, Observer, RerouteBatch};
use corelane_storage::CommitWorker;
use corelane_storage::requests::{Batch, Reply, Request};
use futures_channel::oneshot;

use super::connection::Connection;
use super::{Cluster, Process, member};
use crate::model::{Sender, Series};
use crate::services::{LogRecord, providers};
use crate::sight::{Sight, see, see_if};
use crate::timeline::pause;

pub struct NodeIo {
    process: Rc<Process>,
    /// The server's, without its thread.
    worker: Rc<CommitWorker<Connection>>,
    /// Those of one turn are one batch.
    requests: Rc<RefCell<Batch<Request>>>,
    /// For each partition that is being read, the next offset.
    positions: PerLane<BTreeMap<u32, u64>>,
    /// How many the shard has taken.
    directives: usize,
}

impl NodeIo {
    pub fn new(process: Rc<Process>, policy: Arc<Policy>, directives: usize) -> NodeIo {
        let store = Connection::new(process.clone(), Series::Journal);
        let start_offsets = vec![PerLane::default(); policy.partitions as usize];
        let worker = CommitWorker::new(store, policy, start_offsets).into();
        let (requests, positions) = Default::default();
        NodeIo { process, worker, requests, positions, directives }
    }
}

impl Io for NodeIo {
    type Asker = oneshot::Sender<dispatch::Reply>;

    fn now(&self) -> Now {
        self.process.now()
    }

    fn session_until_us(&self) -> u64 {
        self.process.session_until_us.get()
    }

    fn too_full_to_store(&self) -> PerLane<bool> {
        PerLane::default()
    }

    fn next_control(&mut self) -> Option<Control> {
        let Process { cluster, number, inbox, .. } = &*self.process;
        if let Some(directive) = inbox.borrow().directives.get(self.directives) {
            note!("{} takes {directive:?}", self.process);
            self.directives += 1;
            return Some(Control::Directive(directive.clone()));
        }
        let control = inbox.borrow_mut().controls.pop_front();
        if let Some(Control::Command(command)) = control {
            cluster.model().handovers.note_obeyed(*number, command);
        }
        control
    }

    fn report(&mut self, event: Event) {
        self.process.cluster.model().handovers.note_event(self.process.number, event);
        member::report(&self.process, event);
    }

    fn start_attempt(&mut self, attempt: Attempt, _: Now) {
        let Process { cluster, number, .. } = &*self.process;
        let response = providers::respond(&cluster.weather, &attempt);
        let has_held =
            |partition, since_ms| cluster.group.borrow().has_held(*number, partition, since_ms);
        let sender = Sender { node: *number, directives: self.directives, has_held: &has_held };
        let late = cluster.model().note_attempt(&sender, &attempt, &response);
        if let Some(hook) = cluster.after_late_send.get() {
            late.into_iter().for_each(|campaign| hook(&self.process, campaign));
        }
        let Attempt { id, channel, lane, deliveries, .. } = attempt;
        let (messages, verdict) = (deliveries.len(), response.verdict);
        let finished = Finished::Attempt { id, channel, lane, messages, verdict };
        self.process.post_after(response.takes_ms, |inbox| inbox.finished.push_back(finished));
    }

    /// Time passes in some turns, and a fault may strike in the middle of one.
    async fn flush_attempts(&mut self) {
        pause(0..2).await;
    }

    fn next_finished(&mut self, _: Now) -> Option<Finished> {
        self.process.inbox.borrow_mut().finished.pop_front()
    }

    fn start_leases(&mut self, leases: impl Iterator<Item = Lease>) {
        for lease in leases {
            let takes_ms = (lease.tokens * 1000).div_ceil(lease.rate).into();
            self.process
                .post_after(takes_ms, move |it| it.controls.push_back(Control::Leased(lease)));
        }
    }

    fn store_room(&self) -> usize {
        usize::MAX
    }

    fn ask_store(&mut self, request: Request) {
        let (worker, requests) = (self.worker.clone(), self.requests.clone());
        requests.borrow_mut().push((0, request));
        self.process.start_job(async move |process| serve(process, &worker, requests.take()).await);
    }

    fn store_replies(&self) -> usize {
        self.process.inbox.borrow().store_replies.len()
    }

    fn next_store_reply(&mut self) -> Option<Reply> {
        self.process.inbox.borrow_mut().store_replies.pop_front()
    }

    fn take_asks(
        &mut self,
        most: usize,
        mut take: impl FnMut(Self::Asker, UserKey, dispatch::Request),
    ) -> bool {
        let asks = &mut self.process.inbox.borrow_mut().asks;
        asks.drain(..most.min(asks.len()))
            .for_each(|(asker, user, request)| take(asker, user, request));
        !asks.is_empty()
    }

    fn reply(&mut self, asker: Self::Asker, reply: dispatch::Reply) {
        _ = asker.send(reply);
    }
}

impl Logs for NodeIo {
    fn assign(&mut self, lane: Lane, partition: u32, offset: u64) {
        self.positions[lane].insert(partition, offset);
    }

    fn revoke(&mut self, lane: Lane, partition: u32) {
        self.positions[lane].remove(&partition);
    }

    /// Of the partitions with a record, it takes the one that has been read least.
    fn read(&mut self, lane: Lane, mut take: impl FnMut(Record<'_>)) -> bool {
        let log = self.process.cluster.log.borrow();
        let unread = self.positions[lane].iter_mut().filter_map(|(&partition, offset)| {
            Some((partition, log.get(partition, lane, *offset)?, offset))
        });
        let next = unread.min_by_key(|it| *it.2).filter(|_| self.process.reaches_log());
        let Some((partition, record, offset)) = next else { return false };
        let LogRecord { time_ms, provenance, ref payload, .. } = *record;
        take(Record { lane, partition, offset: *offset, time_ms, provenance, payload });
        *offset += 1;
        true
    }

    fn skips(&mut self, _: Lane) -> Vec<(u32, u64)> {
        Vec::new()
    }

    fn ends(&self, partition: u32) -> Option<PerLane<u64>> {
        Some(self.process.cluster.log.borrow().ends(partition))
    }

    fn start_reroutes(&mut self, batch: RerouteBatch) {
        self.process.start_job(async |process| {
            loop {
                pause(1..10).await;
                if process.reaches_log() {
                    batch.records.iter().for_each(|reroute| forward(&process.cluster, reroute));
                    if !process.cluster.weather.has_mishap(4) {
                        break;
                    }
                    see(Sight::ForwardRepeated);
                }
                pause(100..1000).await;
            }
            pause(1..10).await;
            process.post(|inbox| inbox.finished.push_back(Finished::Reroutes(batch)));
        });
    }
}

impl Observer for NodeIo {
    fn changed(&mut self, change: Change) {
        self.process.cluster.model().handovers.note_change(self.process.number, change);
    }
}

async fn serve(process: &Process, worker: &CommitWorker<Connection>, batch: Batch<Request>) {
    let places = Vec::from_iter(batch.iter().filter_map(|(_, request)| match request {
        Request::Commit(commit) => Some((commit.claim, commit.sequence)),
        _ => None,
    }));
    let reply = |_, reply| {
        if let Reply::Committed(claim) | Reply::Fenced(claim) = reply {
            let place = *places.iter().find(|it| it.0 == claim).expect("it answers a commit");
            let has_held = matches!(reply, Reply::Committed(_));
            process.cluster.model().check_commit(Series::Journal, place, has_held);
        }
        see_if(matches!(reply, Reply::Fetched(_, None)), Sight::SegmentGone);
        process.post(|inbox| inbox.store_replies.push_back(reply));
    };
    process.check(worker.run(batch, &reply).await);
}

fn forward(cluster: &Cluster, reroute: &Reroute) {
    let &Reroute { claim, lane, offset, time_ms, ref payload, ref to, .. } = reroute;
    let source = cluster.log.borrow().get(claim.partition, lane, offset).map(|it| it.message);
    if let (&Destination::Partition { partition, .. }, Some(message)) = (to, source) {
        see(Sight::Forwarded);
        let (provenance, payload) = (Provenance::Node, payload.clone());
        cluster.append(partition, lane, LogRecord { message, time_ms, provenance, payload });
    }
}
