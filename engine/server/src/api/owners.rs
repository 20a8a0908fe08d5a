//! Asks a user's owner, or the query worker, and waits for the answer.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use corelane_core::Lane;
use corelane_core::control::Directive;
use corelane_core::device::DeviceKey;
use corelane_core::dispatch::{Reply, Request};
use corelane_core::identity::{Digest, UserKey};
use corelane_core::state::Erasure;
use corelane_runtime as runtime;
use futures_channel::oneshot;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;

use super::{Api, ApiResult, Problem};
use crate::peers::{Ask, Job, PeerClient};
use crate::query_worker::{Answer, Holder, HolderChange, HolderInquiry, Inquiry, TOKENS_PER_BATCH};
use crate::status::Figures;

const TIMEOUT: Duration = Duration::from_secs(15);
/// For a partition that is moving, or being recovered.
const OWNER_TIMEOUT: Duration = Duration::from_secs(8);
const OWNER_PAUSE: Duration = Duration::from_millis(50);
/// An owner takes up so many of a batch's items, or about so many bytes of them, in one step.
const STEP_ITEMS: usize = 128;
const STEP_BYTES: usize = 64 << 10;
/// Changes share their commits, so many are asked for at once.
const CONCURRENT_CHANGES: usize = 32;
const CONCURRENT_READS: usize = 4;

async fn answer<T>(answer: oneshot::Receiver<T>) -> ApiResult<T> {
    let answer = runtime::remote_until(Instant::now() + TIMEOUT, answer).await.and_then(Result::ok);
    answer.ok_or_else(|| {
        Problem::unavailable("the store does not answer; a change may or may not have been made")
    })
}

async fn ask_store<T>(send: impl FnOnce(Answer<T>) -> Option<()>) -> ApiResult<T> {
    let (reply, replied) = oneshot::channel();
    send(reply).ok_or_else(Problem::busy)?;
    answer(replied).await?.map_err(|error| Problem::unavailable(error.to_string()))
}

impl Api {
    pub(super) async fn ask_query_worker<T>(
        &self,
        inquiry: impl FnOnce(Answer<T>) -> Inquiry,
    ) -> ApiResult<T> {
        ask_store(|answer| self.query_worker.try_send(inquiry(answer))).await
    }

    /// Returns once it is durable.
    pub(super) async fn direct(&self, directive: Directive) -> ApiResult<()> {
        let verdict = self.ask_query_worker(|answer| Inquiry::Direct(directive, answer)).await?;
        verdict.map_err(Problem::conflict)
    }

    /// For each token, who may have it once its change is made.
    pub(super) async fn change_holders(
        &self,
        tokens: impl Iterator<Item = (DeviceKey, HolderChange)>,
    ) -> ApiResult<Vec<Vec<Holder>>> {
        let mut lists = Vec::new();
        for tokens in &tokens.chunks(TOKENS_PER_BATCH) {
            let inquiry = |answer| HolderInquiry { tokens: tokens.collect(), answer };
            lists.extend(
                ask_store(|it| self.query_worker.try_send_about_holders(inquiry(it))).await?,
            );
        }
        Ok(lists)
    }

    /// Gives each partition its items, in their order and a few at a time.
    pub(super) async fn ask_owners<T: Serialize>(
        &self,
        items: impl Iterator<Item = (u32, T)>,
        request: impl Fn(Vec<T>) -> Request,
    ) -> ApiResult<Vec<Reply>> {
        let ask = async |(partition, items): (u32, Vec<T>)| {
            let (mut items, mut replies) = (items.into_iter(), Vec::new());
            while items.len() > 0 {
                runtime::rest_after_steps(Lane::Bulk, 2).await;
                let mut bytes = 0;
                let step = items.by_ref().take(STEP_ITEMS).take_while_inclusive(|item| {
                    bytes += postcard::experimental::serialized_size(item).unwrap_or(0);
                    bytes < STEP_BYTES
                });
                let request = request(step.collect());
                replies.push(self.ask_owner(UserKey::of_partition(partition), request).await?);
            }
            Ok(replies)
        };
        let asks = stream::iter(items.into_group_map()).map(ask);
        asks.buffer_unordered(CONCURRENT_CHANGES).try_concat().await
    }

    /// Asks a few at a time. The answers are in the partitions' order.
    pub(super) async fn for_each_partition<T>(
        &self,
        ask: impl AsyncFn(u32) -> ApiResult<T>,
    ) -> ApiResult<Vec<T>> {
        let asks = stream::iter(0..self.node.partitions()).map(|partition| ask(partition));
        asks.buffered(CONCURRENT_READS).try_collect().await
    }

    /// Only a user's owner knows of an erasure. Each partition is asked once.
    pub(super) async fn erasures(
        &self,
        users: impl Iterator<Item = &str>,
    ) -> ApiResult<HashMap<Digest, Erasure>> {
        let (users, mut erasures) = (users.map(|user| self.key_of(user)), HashMap::new());
        for (partition, digests) in users.map(|it| (it.partition, it.digest)).into_group_map() {
            let request = Request::ReadErasures(digests.clone());
            match self.ask_owner(UserKey::of_partition(partition), request).await? {
                Reply::Erasures(found) => erasures.extend(digests.into_iter().zip(found)),
                _ => return Err(Problem::wrong_reply()),
            }
        }
        Ok(erasures)
    }

    pub(super) fn key_of(&self, user: &str) -> UserKey {
        UserKey::new(user, self.node.partitions())
    }

    /// On whichever node that is. While the partition moves it asks again, which no request minds.
    pub(super) async fn ask_owner(&self, user: UserKey, request: Request) -> ApiResult<Reply> {
        let (start, peer_client) = (Instant::now(), self.local.peer_client.as_ref());
        loop {
            match self.ask_once(user, request.clone(), peer_client).await? {
                Reply::Busy => return Err(Problem::busy()),
                Reply::Refused(why) => return Err(Problem::conflict(why)),
                Reply::NotOwner => {}
                reply => return Ok(reply),
            }
            if start.elapsed() >= OWNER_TIMEOUT || self.node.is_stopping() {
                return Err(Problem::unavailable(format!(
                    "no node serves the user's partition, {}, just now; a change may or may not \
                     have been made",
                    user.partition
                )));
            }
            runtime::sleep(OWNER_PAUSE).await;
        }
    }

    /// Without a peer client it asks only this node's shards, as for another node's request.
    pub(super) async fn ask_once(
        &self,
        user: UserKey,
        request: Request,
        peer_client: Option<&PeerClient>,
    ) -> ApiResult<Reply> {
        let (reply, replied) = oneshot::channel();
        let ask = Ask { request: (user, request), reply };
        let is_sent = match (self.node.partition_map.shard_of(user.partition), peer_client) {
            (Some(shard), _) => self.owners.borrow_mut()[shard].try_send(ask.into()).is_ok(),
            (None, Some(peer_client)) => peer_client.try_send(Job::User(ask)),
            (None, None) => return Ok(Reply::NotOwner),
        };
        if is_sent { answer(replied).await } else { Ok(Reply::Busy) }
    }

    /// The figures of this node, and then of the others that serve any of the partitions and answer.
    pub(super) async fn figures(
        &self,
        partitions: impl Iterator<Item = u32>,
    ) -> ApiResult<(Figures, Vec<(String, Figures)>)> {
        let is_foreign = |&it: &u32| self.node.partition_map.shard_of(it).is_none();
        let foreign = Vec::from_iter(partitions.filter(is_foreign));
        let (reply, replied) = oneshot::channel();
        let peer_client = self.local.peer_client.as_ref().filter(|_| !foreign.is_empty());
        let mut others = match peer_client.map(|it| it.try_send(Job::Figures(foreign, reply))) {
            Some(true) => answer(replied).await?,
            Some(false) => return Err(Problem::busy()),
            None => Vec::new(),
        };
        let own = self.node.figures();
        // The address of a partition that has just left may still be ours.
        others.retain(|(_, other)| other.node != own.node);
        Ok((own, others))
    }
}
