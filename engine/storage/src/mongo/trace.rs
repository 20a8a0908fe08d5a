//! The trace and the funnel on MongoDB.

use std::ops::Range;

use bytes::Bytes;
use corelane_core::funnel::{Counts, Stage};
use mongodb::IndexModel;
use mongodb::bson::{Bson, Document, doc};
use serde::{Deserialize, Serialize};

use super::MongoStore;
use super::database::first;
use super::parts::Parts;
use crate::error::{StoreError, StoreResult};
use crate::trace::{Addition, Block, BlockKey, TraceStore};

const TRACE: &str = "trace";
const FUNNEL: &str = "funnel";
const SEQUENCE_BITS: u32 = 44;
/// Buckets tend to fill at the same time, and the driver holds two copies of what it sends.
const BLOCKS_PER_COMMAND: usize = 256;
const UPDATES_PER_COMMAND: usize = 1000;

#[derive(Serialize, Deserialize)]
struct BlockDocument {
    /// The partition, the bucket, then the sequence.
    _id: i64,
    #[serde(rename = "filed_ms")]
    flushed_ms: i64,
    bytes: Bytes,
    /// How many further [parts](super::parts) it has, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parts: Option<u32>,
}

fn block_id((partition, bucket, sequence): BlockKey) -> i64 {
    let sequence = sequence.min((1 << SEQUENCE_BITS) - 1) as i64;
    (i64::from(partition) << 8 | i64::from(bucket)) << SEQUENCE_BITS | sequence
}

fn update_for(Addition { key, generation, counts }: &Addition) -> (Document, Document) {
    let stages = Stage::NAMES.into_iter().zip(counts.stages);
    let more: Document =
        stages.map(|(name, count)| (name.to_owned(), (count as i64).into())).collect();
    let generation = *generation as i64;
    let (first, newest) = (doc! { "first_ms": counts.first_ms }, doc! { "generation": generation });
    let older = doc! { "_id": key, "generation": { "$lt": generation } };
    (older, doc! { "$inc": more, "$min": first, "$set": newest })
}

fn read_row(row: Document) -> Option<(String, Counts)> {
    let mut counts = Counts { first_ms: row.get_i64("first_ms").ok()?, ..Counts::default() };
    for (count, name) in counts.stages.iter_mut().zip(Stage::NAMES) {
        *count = row.get_i64(name).ok()? as u64;
    }
    Some((row.get_str("_id").ok()?.to_owned(), counts))
}

impl MongoStore {
    pub async fn create_indexes(&self) -> StoreResult<()> {
        let by_time = IndexModel::builder().keys(doc! { "filed_ms": 1 }).build();
        Ok(self.database.collection(TRACE).create_index(by_time).await.map(drop)?)
    }
}

impl TraceStore for MongoStore {
    async fn insert_blocks(&self, blocks: &[Block]) -> StoreResult<()> {
        let (mut documents, further) = (Vec::new(), Parts::of(&self.database, TRACE));
        for &Block { partition, bucket, sequence, flushed_ms, ref bytes } in blocks {
            let _id = block_id((partition, bucket, sequence));
            let (bytes, parts) = further.split((_id, 0), bytes).await?;
            documents.push(BlockDocument { _id, flushed_ms, bytes, parts });
        }
        for some in documents.chunks(BLOCKS_PER_COMMAND) {
            self.database.insert(TRACE, some).await?;
        }
        Ok(())
    }

    async fn blocks(&self, before: BlockKey, limit: usize) -> StoreResult<Vec<Block>> {
        let (partition, bucket, _) = before;
        let start = block_id((partition, bucket, 0));
        let ids = doc! { "$gte": start, "$lt": block_id(before) };
        let newest = self.database.query(TRACE, ids, |it| first(it, -1, limit));
        let (mut blocks, further) = (Vec::new(), Parts::of(&self.database, TRACE));
        for BlockDocument { _id, flushed_ms, bytes, parts } in newest.await? {
            let bytes = further.join((_id, 0), bytes, parts).await?;
            // It may be on its way out, past the retention.
            let lacking = || StoreError::Unavailable("a trace block lacks a part".into());
            let (sequence, bytes) = ((_id - start) as u64, bytes.ok_or_else(lacking)?);
            blocks.push(Block { partition, bucket, sequence, flushed_ms, bytes });
        }
        Ok(blocks)
    }

    async fn delete_blocks(&self, before_ms: i64) -> StoreResult<()> {
        // The parts go first, since only their block leads to them.
        let old = doc! { "$lt": before_ms };
        let large = doc! { "filed_ms": &old, "parts": { "$exists": true } };
        let large = self.database.collection(TRACE).distinct("_id", large).await?;
        for id in large.iter().filter_map(Bson::as_i64) {
            Parts::of(&self.database, TRACE).delete(id..id + 1).await?;
        }
        self.database.delete(TRACE, doc! { "filed_ms": old }).await
    }

    async fn add_counts(&self, additions: &[Addition]) -> StoreResult<()> {
        for some in additions.chunks(UPDATES_PER_COMMAND) {
            self.database.upsert(FUNNEL, some.iter().map(update_for)).await?;
        }
        Ok(())
    }

    async fn counts(&self, keys: Range<&str>, limit: usize) -> StoreResult<Vec<(String, Counts)>> {
        let rows =
            self.database.find(FUNNEL, doc! { "$gte": keys.start, "$lt": keys.end }, limit).await?;
        let rows = rows.into_iter().map(read_row).collect::<Option<_>>();
        rows.ok_or_else(|| StoreError::Broken("a row of the funnel is corrupt".into()))
    }
}
