//! Consecutive records of one partition: what a log stores, and hands to a shard, at a time.

use bytes::Bytes;
use corelane_core::Lane;
use corelane_core::dispatch::{Provenance, Record};

use crate::log::NewRecord;

const CHUNK_BYTES: usize = 31 * 1024;

/// About what a record takes beside its payload.
const PACKING_BYTES: usize = 12;

/// How a record is packed, by postcard.
type Packed<'a> = (i64, Provenance, &'a [u8]);

pub struct Chunk {
    pub partition: u32,
    /// The offset of the next record to be read.
    pub first: u64,
    pub end: u64,
    packed: Bytes,
    read_bytes: usize,
}

impl Chunk {
    pub fn new(partition: u32, first: u64, end: u64, packed: Bytes) -> Chunk {
        Chunk { partition, first, end, packed, read_bytes: 0 }
    }

    /// Gives the records the offsets that follow each partition's end.
    pub fn pack(mut records: Vec<NewRecord>, ends: &[u64]) -> Vec<Chunk> {
        records.sort_by_key(|record| record.partition);
        let mut chunks = Vec::new();
        for mut records in records.chunk_by(|one, other| one.partition == other.partition) {
            let partition = records[0].partition;
            let mut end = ends[partition as usize];
            while !records.is_empty() {
                // A partition's records are mostly of like size.
                let room =
                    CHUNK_BYTES.min(records.len() * (records[0].payload.len() + PACKING_BYTES));
                let (first, mut bytes) = (end, Vec::with_capacity(room));
                while let [record, rest @ ..] = records
                    && (bytes.is_empty() || bytes.len() + record.payload.len() <= CHUNK_BYTES)
                {
                    let packed = (record.time_ms, record.provenance, &record.payload);
                    bytes = postcard::to_extend(&packed, bytes).expect("it has a known length");
                    (records, end) = (rest, end + 1);
                }
                chunks.push(Chunk::new(partition, first, end, bytes.into()));
            }
        }
        chunks
    }

    pub fn packed(&self) -> &[u8] {
        &self.packed
    }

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
