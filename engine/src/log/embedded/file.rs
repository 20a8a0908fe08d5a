//! One lane's log in a redb file, as chunks of consecutive records.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use corelane_core::Lane;
use corelane_core::dispatch::{Provenance, Record};
use redb::{
    CompactionMode, Database, Durability, Error, ReadableDatabase, ReadableTable, TableDefinition,
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::log::NewRecord;

/// A log is written once and read once, so the kernel's cache serves as well as redb's would.
const CACHE_BYTES: usize = 4 << 20;
/// With its key, a full chunk just fits a 32 KiB page.
const CHUNK_BYTES: usize = 31 * 1024;
/// Trimming holds up appends, so it goes in small steps.
const TRIM_STEP_CHUNKS: usize = 128;
/// An empty log that is larger than this gives its space back. Less is reused in place.
const SHRINK_ABOVE_BYTES: u64 = 8 << 20;

/// (partition, last offset) → (first offset, records)
const CHUNKS: TableDefinition<(u32, u64), (u64, &[u8])> = TableDefinition::new("chunks");
/// partition → the offset below which chunks are deleted. It outlives the last of them.
const STARTS: TableDefinition<u32, u64> = TableDefinition::new("starts");

/// Set in a chunk's first offset if its records are followed by a checksum, as since layout 2.
const HAS_CHECKSUM: u64 = 1 << 63;

/// How a record is packed, by postcard.
type Packed<'a> = (i64, Provenance, &'a [u8]);

pub struct Chunk {
    pub partition: u32,
    pub first: u64,
    pub end: u64,
    packed: Bytes,
    read_bytes: usize,
}

impl Chunk {
    pub fn next_record(&mut self, lane: Lane) -> Option<postcard::Result<Record<'_>>> {
        if self.first == self.end {
            return None;
        }
        let unpacked = postcard::take_from_bytes::<Packed>(&self.packed[self.read_bytes..]);
        Some(unpacked.map(|((time_ms, provenance, payload), rest)| {
            let offset = self.first;
            (self.first, self.read_bytes) = (offset + 1, self.packed.len() - rest.len());
            Record { lane, partition: self.partition, offset, time_ms, provenance, payload }
        }))
    }
}

fn checksum(records: &[u8], partition: u32, offsets: Range<u64>) -> [u8; 8] {
    let place = offsets.start ^ offsets.end.rotate_left(24) ^ u64::from(partition) << 52;
    xxh3_64_with_seed(records, place).to_le_bytes()
}

pub struct LogFile {
    path: PathBuf,
    database: Database,
    /// Each partition's next offset.
    pub ends: Vec<u64>,
    /// Each partition's lowest offset that may still be stored.
    starts: Vec<u64>,
}

impl LogFile {
    pub fn open(path: &Path, partitions: u32) -> Result<LogFile, Error> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
        let (mut starts, mut ends) = (Vec::new(), Vec::new());
        let transaction = database.begin_write()?;
        {
            let (chunks, stored_starts) =
                (transaction.open_table(CHUNKS)?, transaction.open_table(STARTS)?);
            for partition in 0..partitions {
                let start = stored_starts.get(partition)?.map_or(0, |start| start.value());
                let last = chunks
                    .range((partition, 0)..=(partition, u64::MAX))?
                    .next_back()
                    .transpose()?;
                starts.push(start);
                ends.push(last.map_or(start, |(key, _)| key.value().1 + 1));
            }
        }
        transaction.commit()?;
        Ok(LogFile { path: path.to_owned(), database, ends, starts })
    }

    /// Writes and syncs the records, and returns them as they will be read.
    pub fn append(&mut self, mut records: Vec<NewRecord>) -> Result<Vec<Chunk>, Error> {
        records.sort_by_key(|record| record.partition);
        let mut chunks = Vec::new();
        let mut rest = &records[..];
        while !rest.is_empty() {
            chunks.push(self.pack(&mut rest));
        }
        let transaction = self.database.begin_write()?;
        let mut table = transaction.open_table(CHUNKS)?;
        for chunk in &chunks {
            table.insert(
                (chunk.partition, chunk.end - 1),
                (chunk.first | HAS_CHECKSUM, &*chunk.packed),
            )?;
        }
        drop(table);
        transaction.commit()?;
        Ok(chunks)
    }

    fn pack(&mut self, records: &mut &[NewRecord]) -> Chunk {
        let partition = records[0].partition;
        let end = &mut self.ends[partition as usize];
        let (first, mut bytes) = (*end, Vec::new());
        while let [record, rest @ ..] = records
            && record.partition == partition
            && (bytes.is_empty() || bytes.len() + record.payload.len() <= CHUNK_BYTES)
        {
            let packed = (record.time_ms, record.provenance, &record.payload);
            bytes = postcard::to_extend(&packed, bytes).expect("a record has a known length");
            (*records, *end) = (rest, *end + 1);
        }
        bytes.extend(checksum(&bytes, partition, first..*end));
        Chunk { partition, first, end: *end, packed: bytes.into(), read_bytes: 0 }
    }

    /// The chunk that holds an offset.
    pub fn read(&self, partition: u32, offset: u64) -> Result<Chunk, Error> {
        let chunks = self.database.begin_read()?.open_table(CHUNKS)?;
        let row = chunks.range((partition, offset)..=(partition, u64::MAX))?.next().transpose()?;
        let missing =
            || Error::Corrupted(format!("offset {offset} of partition {partition} is missing"));
        let (key, value) = row.ok_or_else(missing)?;
        let ((marked, bytes), end) = (value.value(), key.value().1 + 1);
        let first = marked & !HAS_CHECKSUM;
        let is_whole = |(records, sum): (_, &_)| checksum(records, partition, first..end) == *sum;
        if marked != first && !bytes.split_last_chunk().is_some_and(is_whole) {
            let problem =
                format!("the records of partition {partition} below offset {end} are corrupt");
            return Err(Error::Corrupted(problem));
        }
        if first > offset {
            return Err(missing());
        }
        let packed = Bytes::copy_from_slice(bytes);
        Ok(Chunk { partition, first, end, packed, read_bytes: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.starts == self.ends
    }

    /// Deletes some of the chunks that lie wholly below each partition's `done` offset. Returns
    /// whether there may be more.
    pub fn trim(&mut self, done: impl Fn(u32) -> u64) -> Result<bool, Error> {
        if (0..).zip(&self.starts).all(|(partition, &start)| done(partition) <= start) {
            return Ok(false);
        }
        let mut budget = TRIM_STEP_CHUNKS;
        let mut transaction = self.database.begin_write()?;
        // No sync for an append to wait behind: after a crash, the chunks are just deleted again.
        transaction.set_durability(Durability::None)?;
        {
            let (mut chunks, mut starts) =
                (transaction.open_table(CHUNKS)?, transaction.open_table(STARTS)?);
            for (partition, start) in (0..).zip(&mut self.starts) {
                let range = (partition, 0)..(partition, done(partition));
                for row in chunks.extract_if(range, |_, _| true)?.take(budget) {
                    (*start, budget) = (row?.0.value().1 + 1, budget - 1);
                }
                starts.insert(partition, *start)?;
            }
        }
        if budget == TRIM_STEP_CHUNKS {
            transaction.abort()?;
        } else {
            transaction.commit()?;
        }
        if self.is_empty() && self.path.metadata()?.len() > SHRINK_ABOVE_BYTES {
            self.database.compact(CompactionMode::Balanced)?;
        }
        Ok(budget == 0)
    }
}
