//! The query worker: a thread that does the store's slow work for the API, apart from the commits.
//!
//! It answers inquiries, follows the control log for the shards, and deletes what is past the
//! retention.

mod campaigns;
mod directives;
mod failures;
mod funnel;
mod holders;
mod trace;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelane_core::control::{Controls, Directive, Limits};
use corelane_core::policy::Policy;
use corelane_core::trace::{CampaignQuery, MessageTrace, Newest, Query};
use corelane_runtime::ring::{Receiver, Sender, funnel, ring};
use corelane_runtime::{clock, fatal};
use corelane_storage::{
    Journal, Kv, StoreError, StoreResult, Table, TraceStore, control_log, within,
};
use futures_channel::oneshot;
use itertools::izip;
use tokio::runtime::Runtime;
use tokio::task::spawn_local;
use tokio::time::sleep;

pub use self::campaigns::{CampaignFilter, CampaignName, Standing};
use self::directives::Directives;
pub use self::failures::{FailurePage, FailureQuery, KeptFailure};
pub use self::funnel::{Breakdown, FunnelCursor, FunnelOrder, FunnelPage, FunnelQuery, FunnelRow};
pub use self::holders::{Holder, HolderChange, HolderInquiry, TOKENS_PER_BATCH};
pub use self::trace::TracePage;
use crate::status::Node;
use crate::threads;

/// Inquiries that one shard may have waiting, and the query worker under way.
const INQUIRIES: usize = 4096;
const CONCURRENT_INQUIRIES: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Well within the second in which another node's directive must be in force.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
/// Old blocks are looked for this many times in a retention, and at least this often.
const PURGES_PER_RETENTION: u32 = 16;
const LONGEST_PURGE_INTERVAL: Duration = Duration::from_secs(60);

pub type Answer<T> = oneshot::Sender<StoreResult<T>>;

pub enum Inquiry {
    Trace(Query, Box<Newest>, Answer<TracePage>),
    /// In one bucket of a partition, with the events that the store does not have.
    CampaignTraces(CampaignQuery, (u32, u8), Box<Newest>, Answer<Vec<MessageTrace>>),
    Funnel(FunnelQuery, Answer<FunnelPage>),
    Breakdown(CampaignName, Answer<Breakdown>),
    Campaign(CampaignName, Answer<Standing>),
    Campaigns(CampaignFilter, Answer<Vec<Standing>>),
    Failures(FailureQuery, Answer<FailurePage>),
    DropFailures(Vec<String>, Answer<()>),
    /// Answered once it is durable, or with why it is refused.
    Direct(Directive, Answer<Result<(), String>>),
    /// For each of the policy's `limited_tenants`.
    Limits(Arc<Policy>, Answer<Vec<Limits>>),
}

/// A shard's rings. Controls have their own, so that no tenant's reads can hold up its own pause.
pub struct InquirySender {
    reads: RefCell<Sender<Box<Inquiry>>>,
    controls: RefCell<Sender<Box<Inquiry>>>,
    holders: RefCell<Sender<Box<HolderInquiry>>>,
}

/// Each fails if its ring is full.
impl InquirySender {
    pub fn try_send(&self, inquiry: Inquiry) -> Option<()> {
        let is_control =
            matches!(inquiry, Inquiry::Direct(..) | Inquiry::Limits(..) | Inquiry::Campaign(..));
        let ring = if is_control { &self.controls } else { &self.reads };
        ring.borrow_mut().try_send(inquiry.into()).ok()
    }

    pub fn try_send_about_holders(&self, inquiry: HolderInquiry) -> Option<()> {
        self.holders.borrow_mut().try_send(inquiry.into()).ok()
    }
}

/// A shard's end of its rings to the query worker.
pub struct QueryWorkerLink {
    pub inquiries: InquirySender,
    /// The directives up to the start, and those since.
    pub controls: Controls,
    pub directives: Receiver<Directive>,
}

/// Reads the control log to its end, and starts the thread. It ends when the shards have.
pub fn spawn(
    node: &'static Node,
    (runtime, store): (Runtime, impl Journal + TraceStore + Kv + Send + 'static),
) -> threads::Spawned<QueryWorkerLink> {
    let mut controls = Controls::default();
    runtime.block_on(control_log::read(&store, 0))?.into_iter().for_each(|old| controls.apply(old));
    if controls.is_held() {
        tracing::error!(
            "the database was restored from a backup, so nothing is sent; repeat the recalls, \
             opt-outs, erasures and campaigns' orders since the backup, and then call DELETE /v1/hold"
        );
    }
    let [(reads, read_inbox), (changes, control_inbox)] =
        [(); 2].map(|()| funnel(node.bells.len(), INQUIRIES));
    let (holders, holder_inbox) = funnel(node.bells.len(), INQUIRIES);
    let link = |(reads, changes, holders, bell)| {
        let [reads, changes] = [reads, changes].map(RefCell::new);
        let inquiries = InquirySender { reads, controls: changes, holders: RefCell::new(holders) };
        let (outbox, directives) = ring(INQUIRIES, bell);
        (QueryWorkerLink { inquiries, controls: controls.clone(), directives }, outbox)
    };
    let (links, outboxes) = izip!(reads, changes, holders, &node.bells).map(link).unzip();
    let thread = threads::spawn_async("query-worker", runtime, async move || {
        let directives = Directives::new(controls, outboxes);
        let worker = Rc::new(QueryWorker { store, policy: &node.config.policy, directives });
        for inbox in [read_inbox, control_inbox] {
            let worker = worker.clone();
            let answer = async move |inquiry: Box<_>| worker.answer(*inquiry).await;
            spawn_local(threads::serve(inbox, CONCURRENT_INQUIRIES, answer));
        }
        let owner = worker.clone();
        spawn_local(async move { holders::serve(&owner.store, holder_inbox, TIMEOUT).await });
        spawn_local(worker.clone().purge());
        // Only in a cluster do others write to the control log.
        if node.config.backend.kafka().is_some() {
            spawn_local(worker.clone().follow());
        }
        while !worker.directives.have_shards_ended() {
            sleep(FOLLOW_INTERVAL).await;
        }
    })?;
    Ok((links, thread))
}

struct QueryWorker<S> {
    store: S,
    policy: &'static Policy,
    directives: Directives,
}

async fn reply<T>(answer: Answer<T>, work: impl Future<Output = StoreResult<T>>) {
    _ = answer.send(within(TIMEOUT, work).await);
}

impl<S: Journal + TraceStore + Kv + 'static> QueryWorker<S> {
    async fn answer(&self, inquiry: Inquiry) {
        let QueryWorker { store, directives, policy } = self;
        match inquiry {
            Inquiry::Trace(query, newest, to) => {
                reply(to, trace::page(store, directives, policy.partitions, query, &newest)).await;
            }
            Inquiry::Funnel(query, to) => reply(to, funnel::page(store, directives, query)).await,
            Inquiry::CampaignTraces(query, bucket, newest, to) => {
                reply(to, trace::of_campaign(store, &query, bucket, &newest)).await;
            }
            Inquiry::Breakdown(name, to) => {
                reply(to, funnel::breakdown(store, directives, name)).await
            }
            Inquiry::Campaign(name, to) => reply(to, campaigns::one(store, directives, name)).await,
            Inquiry::Campaigns(filter, to) => {
                reply(to, campaigns::page(store, directives, filter)).await;
            }
            Inquiry::Failures(query, to) => {
                reply(to, failures::page(store, query, self.retained_since_ms())).await;
            }
            Inquiry::DropFailures(it, to) => reply(to, store.delete(Table::Failures, &it)).await,
            Inquiry::Direct(directive, to) => reply(to, directives.append(store, directive)).await,
            Inquiry::Limits(policy, to) => {
                let (controls, tenants) = (directives.controls(), 0..policy.limited_tenants());
                _ = to.send(Ok(tenants.map(|at| controls.limits(&policy, at)).collect()));
            }
        }
    }

    /// The commit worker already reports an outage.
    async fn follow(self: Rc<Self>) {
        loop {
            sleep(FOLLOW_INTERVAL).await;
            let caught_up = within(TIMEOUT, self.directives.catch_up(&self.store)).await;
            if let Err(error @ StoreError::Broken(_)) = caught_up {
                fatal::exit(error);
            }
        }
    }

    async fn purge(self: Rc<Self>) {
        let retention_ms = self.policy.trace_retention_ms;
        let interval = Duration::from_millis(retention_ms as u64) / PURGES_PER_RETENTION;
        loop {
            sleep(interval.clamp(Duration::from_secs(1), LONGEST_PURGE_INTERVAL)).await;
            let before_ms = self.retained_since_ms();
            let blocks = self.store.delete_blocks(before_ms).await;
            if let Err(error) = blocks.and(failures::purge(&self.store, before_ms).await) {
                tracing::warn!("cannot delete what is past the retention: {error}");
            }
        }
    }

    fn retained_since_ms(&self) -> i64 {
        clock::wall_ms() - self.policy.trace_retention_ms
    }
}
