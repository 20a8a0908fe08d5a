//! Serves the shards' requests about messages: claims, commits, and reads of segments and blocks.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use corelane_core::PerLane;
use corelane_core::dispatch::{Claim, Commit, Fetch, Scan};
use corelane_core::journal::decode_segment;
use corelane_core::policy::Policy;
use corelane_core::state::State;
use futures_util::future::{FutureExt, TryFutureExt, try_join_all};
use tokio::sync::Semaphore;

use crate::error::StoreResult;
use crate::journal::{Journal, Segments};
use crate::kv::Kv;
use crate::requests::{Batch, PendingClaim, Reply, ReplyTo, Request};
use crate::trace::{self, TraceStore};
use crate::{failures, protocol};

/// Each holds a stretch of its journal in memory.
const CONCURRENT_RECOVERIES: usize = 4;
/// No send waits for what follows a commit, so that is gathered into fewer, larger writes.
const TIDY_PAUSE: Duration = Duration::from_millis(100);
/// A shard turns these into retractions in one turn.
const BLOCKS_PER_SCAN: usize = 8;

pub struct CommitWorker<S> {
    store: S,
    policy: Arc<Policy>,
    /// As in the genesis.
    start_offsets: Vec<PerLane<u64>>,
    recoveries: Semaphore,
    to_tidy: RefCell<Batch<Commit>>,
}

impl<S: Journal + Segments + TraceStore + Kv> CommitWorker<S> {
    pub fn new(store: S, policy: Arc<Policy>, start_offsets: Vec<PerLane<u64>>) -> Self {
        let recoveries = Semaphore::new(CONCURRENT_RECOVERIES);
        CommitWorker { store, policy, start_offsets, recoveries, to_tidy: RefCell::default() }
    }

    /// Writes the commits among the requests together. Any number of batches may be under way.
    /// Fails only if the store is broken.
    pub async fn run(&self, batch: Batch<Request>, reply: ReplyTo<'_, Reply>) -> StoreResult<()> {
        let (mut jobs, mut commits) = (Vec::new(), Vec::new());
        for (shard, request) in batch {
            let reply = move |it| reply(shard, it);
            match request {
                Request::Claim(pending) => jobs.push(self.claim(pending, reply).boxed_local()),
                Request::Fetch(fetch) => jobs.push(self.fetch(fetch).map_ok(reply).boxed_local()),
                Request::Scan(scan) => jobs.push(self.scan(scan).map_ok(reply).boxed_local()),
                Request::Commit(commit) => commits.push((shard, commit)),
            }
        }
        if !commits.is_empty() {
            jobs.push(self.commit(commits, reply).boxed_local());
        }
        try_join_all(jobs).await.map(drop)
    }

    async fn claim(&self, pending: PendingClaim, reply: impl Fn(Reply)) -> StoreResult<()> {
        let PendingClaim { partition, id, .. } = pending;
        let claim = pending.unless_called_off(async {
            let _turn = self.recoveries.acquire().await;
            protocol::claim(&self.store, partition, || State::new(&self.policy)).await
        });
        let Some((claim, mut state)) = claim.await.transpose()? else { return Ok(()) };
        failures::settle(&self.store, partition, claim.sequence).await?;
        for (lane, &offset) in self.start_offsets[partition as usize].iter() {
            state.start_at(lane, offset);
        }
        reply(Reply::Claimed(id, claim, Box::new(state)));
        Ok(())
    }

    async fn fetch(&self, fetch: Fetch) -> StoreResult<Reply> {
        let (partition, id) = (fetch.claim.partition, fetch.segment);
        let segment = self.store.persist(|| self.store.segment(partition, id)).await?;
        let corrupt = |error| protocol::broken(partition, &format!("{id:?}: {error}"));
        Ok(Reply::Fetched(
            fetch,
            segment.map(|it| decode_segment(&it)).transpose().map_err(corrupt)?,
        ))
    }

    async fn scan(&self, scan: Scan) -> StoreResult<Reply> {
        let Scan { claim: Claim { partition, .. }, bucket, before } = scan;
        let read = || self.store.blocks((partition, bucket, before), BLOCKS_PER_SCAN);
        let blocks = self.store.persist(read).await?.into_iter();
        Ok(Reply::Scanned(scan, blocks.map(|it| (it.sequence, it.bytes)).collect()))
    }

    async fn commit(&self, batch: Batch<Commit>, reply: ReplyTo<'_, Reply>) -> StoreResult<()> {
        let (shards, commits): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        failures::keep(&self.store, &commits).await?;
        let held = protocol::commit(&self.store, &commits).await?;
        for (commit, _) in commits.iter().zip(&held).filter(|(_, held)| !**held) {
            failures::settle(&self.store, commit.claim.partition, commit.sequence).await?;
        }
        let is_gathering = !self.to_tidy.borrow().is_empty();
        for ((shard, commit), held) in shards.into_iter().zip(commits).zip(held) {
            reply(shard, if held { Reply::Committed } else { Reply::Fenced }(commit.claim));
            let has_more = commit.flush.is_some()
                || commit.floor.is_some()
                || !commit.released.is_empty()
                || !commit.failures.is_empty();
            if held && has_more {
                let rest = Commit { segments: Vec::new(), entry: Bytes::new(), ..commit };
                self.to_tidy.borrow_mut().push((shard, rest));
            }
        }
        if is_gathering || self.to_tidy.borrow().is_empty() {
            return Ok(());
        }
        self.store.sleep(TIDY_PAUSE).await;
        self.tidy(reply).await
    }

    /// Does what follows durable commits: the flushes, and the deletions.
    async fn tidy(&self, reply: ReplyTo<'_, Reply>) -> StoreResult<()> {
        let (shards, commits): (Vec<_>, Vec<_>) = self.to_tidy.take().into_iter().unzip();
        trace::flush(&self.store, &commits).await?;
        for (shard, commit) in shards.into_iter().zip(&commits).filter(|it| it.1.flush.is_some()) {
            reply(shard, Reply::Flushed(commit.claim));
        }
        failures::confirm(&self.store, &commits).await?;
        protocol::clean_up(&self.store, &commits).await
    }
}
