//! The records that outlive a partition's journal: trace blocks, and the funnel's rows.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use corelane_core::dispatch::{Claim, Commit};
use corelane_core::funnel::Counts;

use crate::error::StoreResult;
use crate::funnel_key::{RowName, slice_key};
use crate::host::Host;

/// A partition, a bucket and a sequence.
pub type BlockKey = (u32, u8, u64);

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub partition: u32,
    pub bucket: u8,
    /// Of the commit after which it was flushed.
    pub sequence: u64,
    /// No event in it is later.
    pub flushed_ms: i64,
    pub bytes: Bytes,
}

/// What one generation of one partition adds to a row.
pub struct Addition {
    pub key: String,
    pub generation: u64,
    pub counts: Counts,
}

/// A write is durable no later than the next journal entry.
pub trait TraceStore: Host {
    async fn insert_blocks(&self, blocks: &[Block]) -> StoreResult<()>;

    /// Up to `limit` blocks below a key and in its bucket, newest first.
    async fn blocks(&self, before: BlockKey, limit: usize) -> StoreResult<Vec<Block>>;

    /// Deletes the blocks that were flushed before a time.
    async fn delete_blocks(&self, before_ms: i64) -> StoreResult<()>;

    /// A row that has had this generation, or a later one, is left as it is.
    async fn add_counts(&self, additions: &[Addition]) -> StoreResult<()>;

    /// Up to `limit` rows, in the order of their keys.
    async fn counts(&self, keys: Range<&str>, limit: usize) -> StoreResult<Vec<(String, Counts)>>;
}

/// Writes the flushes of durable commits together.
pub async fn flush(store: &impl TraceStore, commits: &[Commit]) -> StoreResult<()> {
    let (mut blocks, mut additions) = (Vec::new(), Vec::new());
    for &Commit { claim: Claim { partition, .. }, sequence, ref flush, .. } in commits {
        let Some(flush) = flush else { continue };
        for (bucket, bytes) in flush.blocks.iter().cloned() {
            blocks.push(Block { partition, bucket, sequence, flushed_ms: flush.at_ms, bytes });
        }
        let Some(posting) = &flush.counts else { continue };
        let (mut rows, generation) = (BTreeMap::<String, Counts>::new(), posting.generation);
        for row in &posting.rows {
            // The totals have rows of their own, so that they need no scan of all campaigns.
            for campaign in [Some(row.campaign.clone()), None] {
                let name = RowName { tenant: row.tenant.clone(), campaign, lane: row.lane };
                *rows.entry(name.key(partition)).or_default() += row.counts;
            }
            if let Some(slice) = &row.slice {
                let key = slice_key(&row.tenant, &row.campaign, slice, partition);
                *rows.entry(key).or_default() += row.counts;
            }
        }
        let addition = |(key, counts)| Addition { key, generation, counts };
        additions.extend(rows.into_iter().map(addition));
    }
    if !blocks.is_empty() {
        store.persist(|| store.insert_blocks(&blocks)).await?;
    }
    if !additions.is_empty() {
        store.persist(|| store.add_counts(&additions)).await?;
    }
    Ok(())
}
