//! The store: each partition's journal, and the parcels that wait beside it.
//!
//! A [`Store`] only keeps records. Claims, fencing and compaction are built on it once, in
//! [`protocol`], and run on a thread of their own, in [`worker`].

mod archive;
mod cabinet;
pub mod control_log;
mod embedded;
pub mod failures;
mod mongo;
mod notes;
pub mod protocol;
mod rows;
mod worker;

use bytes::Bytes;
use corelane_core::PerLane;
use corelane_core::journal::ParcelId;
use serde::{Deserialize, Serialize};

pub use self::archive::{Archive, RowName};
pub use self::cabinet::{Cabinet, Drawer};
pub use self::embedded::EmbeddedStore;
pub use self::mongo::MongoStore;
pub use self::notes::Notes;
pub use self::protocol::within;
pub use self::rows::Rows;
pub use self::worker::{RECLAIM_PAUSE, Reply, Request, StoreLink, or_exit, spawn, tokio_runtime};

/// The version of the layout of the stores and the embedded logs.
const LAYOUT_VERSION: u32 = 1;

/// What is fixed at a deployment's first start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Genesis {
    pub version: u32,
    pub partitions: u32,
    /// Which logs the journals' offsets refer to: the topic prefix, or nothing if embedded.
    pub logs: String,
    /// For each partition, the first offsets that are this deployment's to send.
    pub start_offsets: Vec<PerLane<u64>>,
}

impl Genesis {
    pub fn new(logs: &str, start_offsets: Vec<PerLane<u64>>) -> Genesis {
        let partitions = start_offsets.len() as u32;
        Genesis { version: LAYOUT_VERSION, partitions, logs: logs.to_owned(), start_offsets }
    }

    fn from_json(json: &str) -> Result<Genesis, StoreError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let corrupt = |error| StoreError::Broken(format!("its description is corrupt: {error}"));
        match serde_json::from_str::<Versioned>(json).map_err(corrupt)?.version {
            LAYOUT_VERSION => serde_json::from_str(json).map_err(corrupt),
            other => Err(StoreError::Broken(format!(
                "it has format version {other}, and this build reads version {LAYOUT_VERSION}"
            ))),
        }
    }

    fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn check(&self, partitions: u32, logs: &str) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.partitions == partitions,
            "the stored data has {} partitions, and the config asks for {partitions}; \
             `partitions` is fixed once there is data",
            self.partitions
        );
        anyhow::ensure!(
            self.logs == logs,
            "the database belongs to the topic prefix {:?}, not {logs:?}; give each prefix its own",
            self.logs
        );
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub partition: u32,
    pub sequence: u64,
    pub author: Author,
    pub bytes: Bytes,
}

/// Tells a writer whether the entry that it collided with is its own earlier try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The entry is a claim, with a random token.
    Claimant(u64),
    /// The entry is by the holder of the claim at this sequence.
    Owner(u64),
}

impl Author {
    fn from_parts(is_claim: bool, token: u64) -> Author {
        if is_claim { Author::Claimant(token) } else { Author::Owner(token) }
    }

    fn parts(self) -> (bool, u64) {
        match self {
            Author::Claimant(token) => (true, token),
            Author::Owner(claim) => (false, claim),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Worth trying again. A write may or may not have happened.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the store cannot be used: {0}")]
    Broken(String),
}

pub type StoreResult<T> = Result<T, StoreError>;

/// Numbered entries that can only be added to. An insert is durable when it returns.
pub trait Journal {
    /// For each entry, whether its place was free. An entry is never replaced.
    async fn insert_entries(&self, entries: &[Entry]) -> StoreResult<Vec<bool>>;

    /// Up to `limit` entries from a sequence on, in order.
    async fn entries(&self, partition: u32, from: u64, limit: usize) -> StoreResult<Vec<Entry>>;
}

/// Inserts and `raise_floor` are durable when they return. A deletion may be undone by a crash.
pub trait Store: Journal {
    async fn genesis(&self) -> StoreResult<Option<Genesis>>;

    /// Returns the one that stands, which is an earlier one if there is any.
    async fn insert_genesis(&self, genesis: &Genesis) -> StoreResult<Genesis>;

    /// Deletes the entries below a sequence, except claims.
    async fn delete_entries(&self, partition: u32, below: u64) -> StoreResult<()>;

    async fn floor(&self, partition: u32) -> StoreResult<u64>;

    /// Never lowers it.
    async fn raise_floor(&self, partition: u32, floor: u64) -> StoreResult<()>;

    /// A parcel never changes, so inserting it again is harmless.
    async fn insert_parcels(&self, parcels: &[(u32, ParcelId, Bytes)]) -> StoreResult<()>;

    async fn parcel(&self, partition: u32, id: ParcelId) -> StoreResult<Option<Bytes>>;

    async fn parcel_ids(&self, partition: u32) -> StoreResult<Vec<ParcelId>>;

    async fn delete_parcels(&self, parcels: &[(u32, ParcelId)]) -> StoreResult<()>;
}

#[cfg(test)]
mod conformance;
