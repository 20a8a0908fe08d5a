//! The runtime of accounts and red envelopes, around `corelane-ledger`.
//!
//! ```text
//! API ─► bank ─┬─► the owner's shard: branch ─► teller ─► vault thread ─► books, rows
//!   grab       ├─► courier thread ─► other nodes, Redis                     ▲
//!   counters   └─► auditor thread: statements, reconciliation ──────────────┘
//! ```
//! None of it shares a ring, a thread, a connection or a file with the sending of messages.

mod auditor;
mod bank;
mod branch;
mod grabs;
mod notices;
mod pool;
mod recovery;
mod seats;
mod tenure;
mod vault;

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Context;
use corelane_ledger::request::{News, Reply, Request};
use futures_channel::oneshot;
use itertools::izip;

use self::auditor::AuditorLink;
pub use self::bank::Bank;
pub use self::branch::Branch;
pub use self::notices::check_notice;
pub use self::pool::Pool;
pub use self::recovery::pair;
pub use self::seats::Seats;
use self::vault::VaultLink;
use crate::config::RedisConfig;
use crate::node::Status;
use crate::peers::{self, Courier};
use crate::ring::{Doorbell, Mesh, mesh};
use crate::store::{Journal, Rows, StoreResult, tokio_runtime};

/// That one shard may have waiting for another, or for a thread.
const RING_CAPACITY: usize = 4096;

pub struct Ask {
    pub request: Request,
    pub reply: oneshot::Sender<Reply>,
}

/// A shard's ends of all its rings about money.
pub struct Links {
    asks: Mesh<Box<Ask>>,
    news: Mesh<Box<News>>,
    vault: VaultLink,
    auditor: AuditorLink,
    courier: Option<Courier>,
}

pub struct Cluster {
    pub advertised: String,
    pub redis: Option<RedisConfig>,
}

/// Starts the threads. Those returned end, and close the store, once the shards have ended.
pub fn spawn<S: Journal + Rows + Send + 'static>(
    connect: impl AsyncFn() -> StoreResult<S>,
    cluster: Option<Cluster>,
    partitions: u32,
    status: &Arc<Status>,
    bells: &[Doorbell],
) -> anyhow::Result<(Vec<Links>, [JoinHandle<()>; 2])> {
    // A client's connections belong to the runtime that made it, so each thread has its own.
    let open = || {
        let runtime = tokio_runtime()?;
        let store = runtime.block_on(connect()).context("cannot use the ledger's store")?;
        anyhow::Ok((runtime, store))
    };
    let advertised = cluster.as_ref().map(|cluster| cluster.advertised.clone()).unwrap_or_default();
    let (vaults, vault) = vault::spawn(open()?, partitions, advertised, bells)?;
    let (auditors, auditor) = auditor::spawn(open()?, partitions, status.clone(), bells.len())?;
    let couriers = cluster.map(|it| peers::spawn(open()?, it.redis, partitions, bells.len()));
    let mut couriers = couriers.transpose()?.into_iter().flatten();
    let links = izip!(mesh(RING_CAPACITY, bells), mesh(RING_CAPACITY, bells), vaults, auditors)
        .map(|(asks, news, vault, auditor)| Links {
            asks,
            news,
            vault,
            auditor,
            courier: couriers.next(),
        });
    Ok((links.collect(), [vault, auditor]))
}
