//! Real shards with nothing around them, to show how they scale: the bulk log is in memory, and the
//! channels and the store say yes at once.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use corelane_channels::{self as channel, Channel};
use corelane_core::dispatch::{Answer, Attempt, Claim, Provenance, Record, Verdict};
use corelane_core::identity::partition_of;
use corelane_core::state::State;
use corelane_core::{Lane, Outcome};
use corelane_runtime::ring::ring;
use corelane_runtime::{self as runtime, fatal, tokio_runtime};
use corelane_storage::requests::{Reply, Request};

use super::{backend, start_shards};
use crate::config::{Config, Overrides};
use crate::log::LogReader;
use crate::shard::StoreLink;
use crate::status::Node;
use crate::threads;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const TIMEOUT: Duration = Duration::from_secs(10);

/// Each partition's records.
pub struct Backlog(Vec<Vec<Bytes>>);

impl Backlog {
    pub fn new(partitions: u32) -> Backlog {
        Backlog(vec![Vec::new(); partitions as usize])
    }

    pub fn push(&mut self, user: &str, message: &[u8]) {
        let partition = partition_of(user, self.0.len() as u32);
        self.0[partition as usize].push(Bytes::copy_from_slice(message));
    }
}

pub struct Drained {
    /// Until the last message had ended.
    pub time: Duration,
    pub delivered: u64,
}

/// The config must be of an embedded node, with the backlog's partitions and an empty data folder.
pub fn drain(config: &Path, backlog: &Arc<Backlog>) -> Result<Drained> {
    runtime::probe()?;
    fatal::abort_on_panic();
    let config = Config::load(Some(config), Overrides::default())?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let no_log = tracing_appender::non_blocking(std::io::sink()).0.error_counter();
    let node = Node::new(config, address, no_log);
    let mut opened = backend::open(node)?;
    let (stores, store_thread) = spawn_store(node)?;
    opened.threads.push(store_thread);
    for (backend, store) in opened.backends.iter_mut().zip(stores) {
        let reader = Reader { backlog: backlog.clone(), places: Vec::new() };
        (backend.store, backend.logs[Lane::Bulk].reader) = (store, Box::new(reader));
    }
    let openers = |_| node.config.channels.iter().map(|_| channel::opener(|| Receiver)).collect();
    let channels = node.bells.iter().map(openers).collect();
    let reloads = node.bells.iter().map(|bell| ring(1, bell).1).collect();
    let (mut coordinator, threads) = start_shards(node, opened, reloads, channels)?;

    let start = Instant::now();
    coordinator.own_everything();
    let drained = await_endings(node, backlog.0.iter().map(|records| records.len() as u64).sum())
        .map(|delivered| Drained { time: start.elapsed(), delivered });
    node.stop();
    coordinator.stop();
    threads.into_iter().for_each(|thread| _ = thread.join());
    drained
}

/// Returns how many were delivered.
fn await_endings(node: &Node, messages: u64) -> Result<u64> {
    let outcomes = || node.metrics.iter().map(|shard| &shard.lanes[Lane::Bulk].outcomes);
    let (mut seen, mut since) = (0, Instant::now());
    while seen < messages {
        std::thread::sleep(POLL_INTERVAL);
        let ended = outcomes().flatten().map(|count| count.get()).sum();
        if ended > seen {
            (seen, since) = (ended, Instant::now());
        }
        ensure!(since.elapsed() < TIMEOUT, "the shards stalled after {seen} messages");
    }
    Ok(outcomes().map(|counts| counts[Outcome::Delivered.index()].get()).sum())
}

struct Reader {
    backlog: Arc<Backlog>,
    /// The partitions that have records left, each with its next offset.
    places: Vec<(u32, u64)>,
}

impl LogReader for Reader {
    fn seek(&mut self, partition: u32, offset: Option<u64>) {
        self.places.retain(|&(other, _)| other != partition);
        self.places.extend(offset.map(|offset| (partition, offset)));
    }

    fn read(&mut self, take: &mut dyn FnMut(Record<'_>)) -> bool {
        // Like Kafka's fetches, it stays with a partition for a few hundred records.
        while let Some(place) = self.places.iter_mut().min_by_key(|(_, offset)| offset / 256) {
            let (partition, offset) = *place;
            let Some(payload) = self.backlog.0[partition as usize].get(offset as usize) else {
                self.seek(partition, None);
                continue;
            };
            place.1 += 1;
            let (lane, provenance) = (Lane::Bulk, Provenance::Producer);
            take(Record { lane, partition, offset, time_ms: 0, provenance, payload });
            return true;
        }
        false
    }
}

struct Receiver;

impl Channel for Receiver {
    async fn send(&self, _: Attempt) -> Verdict {
        Answer::Delivered.into()
    }
}

/// It keeps nothing, so a backlog that must be parked stalls.
fn spawn_store(node: &'static Node) -> threads::Spawned<StoreLink> {
    let run = async |batch: Vec<_>, reply: &dyn Fn(usize, Reply)| {
        for (shard, request) in batch {
            match request {
                Request::Claim(pending_claim) => {
                    let claim = Claim { partition: pending_claim.partition, sequence: 0 };
                    let state = Box::new(State::new(&node.config.policy));
                    reply(shard, Reply::Claimed(pending_claim.id, claim, state));
                }
                Request::Commit(commit) => {
                    reply(shard, Reply::Committed(commit.claim));
                    commit.flush.iter().for_each(|_| reply(shard, Reply::Flushed(commit.claim)));
                }
                Request::Fetch(_) | Request::Scan(_) => {}
            }
        }
        Ok(())
    };
    let capacity = 4 * node.partitions() as usize;
    threads::serve_batches("store", tokio_runtime()?, capacity, &node.bells, run)
}
