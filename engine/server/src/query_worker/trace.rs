//! Reads a user's trace from the blocks of their bucket, newest first.

use corelane_core::identity::{Digest, partition_of};
use corelane_core::trace::{MessageTrace, Newest, Position, Query, Reader, bucket_of};
use corelane_storage::{StoreError, StoreResult, TraceStore};

use super::directives::Directives;

/// For a page that ends at an arrival, which is mostly in the newest blocks. Later reads grow.
const FIRST_READ_BLOCKS: usize = 4;
const MOST_READ_BLOCKS: usize = 256;

pub struct TracePage {
    /// Each with when its campaign was recalled, if it was.
    pub traces: Vec<(MessageTrace, Option<i64>)>,
    pub next: Option<Position>,
}

pub(super) async fn page(
    store: &impl TraceStore,
    directives: &Directives,
    partitions: u32,
    query: Query,
    newest: &Newest,
) -> StoreResult<TracePage> {
    let partition = partition_of(&query.user, partitions);
    let bucket = bucket_of(Digest::of_user(&query.user), partitions);
    let corrupt =
        |error| StoreError::Broken(format!("a trace block of partition {partition}: {error}"));
    let mut count = if query.ends_at_arrival { FIRST_READ_BLOCKS } else { MOST_READ_BLOCKS };
    let (mut reader, mut before) = (Reader::new(query, newest).map_err(corrupt)?, u64::MAX);
    'reading: loop {
        let blocks = store.blocks((partition, bucket, before), count).await?;
        // The embedded store never waits, and a long trace must not hold up a pause.
        tokio::task::yield_now().await;
        for block in &blocks {
            if !reader.needs(block.flushed_ms) {
                break 'reading;
            }
            reader.add_block(&block.bytes).map_err(corrupt)?;
        }
        let Some(last) = blocks.get(count - 1) else { break };
        (before, count) = (last.sequence, MOST_READ_BLOCKS.min(4 * count));
    }
    let (traces, next) = reader.finish();
    let with_recall = |trace: MessageTrace| {
        let recalled_ms = directives.recalled_ms(trace.label().tenant, trace.label().campaign);
        (trace, recalled_ms)
    };
    Ok(TracePage { traces: traces.into_iter().map(with_recall).collect(), next })
}
