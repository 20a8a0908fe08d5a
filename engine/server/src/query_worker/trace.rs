//! Reads a user's traces, or a campaign's, from the blocks of a bucket, newest first.

use corelane_core::identity::{Digest, partition_of};
use corelane_core::journal::FormatError;
use corelane_core::trace::{
    CampaignQuery, CampaignReader, MessageTrace, Newest, Position, Query, Reader, bucket_of,
};
use corelane_storage::trace::Block;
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
    let count = if query.ends_at_arrival { FIRST_READ_BLOCKS } else { MOST_READ_BLOCKS };
    let mut reader = Reader::new(query, newest).map_err(corrupt(partition))?;
    read_blocks(store, (partition, bucket), count, |block| match reader.needs(block.flushed_ms) {
        true => reader.add_block(&block.bytes).map(|()| true),
        false => Ok(false),
    })
    .await?;
    let (traces, next) = reader.finish();
    let with_recall = |trace: MessageTrace| {
        let recalled_ms = directives.recalled_ms(trace.label().tenant, trace.label().campaign);
        (trace, recalled_ms)
    };
    Ok(TracePage { traces: traces.into_iter().map(with_recall).collect(), next })
}

pub(super) async fn of_campaign(
    store: &impl TraceStore,
    query: &CampaignQuery,
    bucket @ (partition, _): (u32, u8),
    newest: &Newest,
) -> StoreResult<Vec<MessageTrace>> {
    let mut reader = CampaignReader::new(query);
    reader.add_block(&newest.block).map_err(corrupt(partition))?;
    if newest.flushed_ms >= query.since_ms {
        let add = |block: &Block| match block.flushed_ms >= query.since_ms {
            true => reader.add_block(&block.bytes).map(|()| true),
            false => Ok(false),
        };
        read_blocks(store, bucket, FIRST_READ_BLOCKS, add).await?;
    }
    Ok(reader.finish())
}

/// Goes on for as long as `take` returns true. The first read is of `count` blocks.
async fn read_blocks(
    store: &impl TraceStore,
    (partition, bucket): (u32, u8),
    mut count: usize,
    mut take: impl FnMut(&Block) -> Result<bool, FormatError>,
) -> StoreResult<()> {
    let mut before = u64::MAX;
    loop {
        let blocks = store.blocks((partition, bucket, before), count).await?;
        // The embedded store never waits, and a long trace must not hold up a pause.
        tokio::task::yield_now().await;
        for block in &blocks {
            if !take(block).map_err(corrupt(partition))? {
                return Ok(());
            }
        }
        let Some(last) = blocks.get(count - 1) else { return Ok(()) };
        (before, count) = (last.sequence, MOST_READ_BLOCKS.min(4 * count));
    }
}

fn corrupt(partition: u32) -> impl Fn(FormatError) -> StoreError {
    move |error| StoreError::Broken(format!("a trace block of partition {partition}: {error}"))
}
