//! The trace events that the store has yet to get, by bucket.

use crate::format::{self, FORMAT_VERSION, FRAME_BYTES};
use crate::trace::{self, BLOCK_BYTES};

pub struct Buckets {
    events: Vec<Vec<u8>>,
    bytes: usize,
}

impl Buckets {
    pub(super) fn new(partitions: u32) -> Buckets {
        Buckets { events: vec![Vec::new(); trace::buckets(partitions)], bytes: 0 }
    }

    pub(crate) fn count(&self) -> usize {
        self.events.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn events(&self, bucket: u8) -> &[u8] {
        self.events.get(usize::from(bucket)).map_or(&[], Vec::as_slice)
    }

    /// A bucket's events, and any more, as a stored block.
    pub(crate) fn block(&self, bucket: u8, more: &[u8]) -> Vec<u8> {
        let mut block = Vec::with_capacity(self.events(bucket).len() + more.len() + FRAME_BYTES);
        block.push(FORMAT_VERSION);
        block.extend_from_slice(self.events(bucket));
        block.extend_from_slice(more);
        format::seal(block)
    }

    pub(super) fn append(&mut self, bucket: u8, event: &[u8]) {
        let Some(events) = self.events.get_mut(usize::from(bucket)) else { return };
        // Doubling would leave each bucket with twice the room that a block needs.
        if events.capacity() - events.len() < event.len() {
            events.reserve_exact(event.len() + events.len() / 4 + BLOCK_BYTES / 32);
        }
        events.extend_from_slice(event);
        self.bytes += event.len();
    }

    /// Early in a recovery the bucket may hold less, until its page of the snapshot comes.
    pub(super) fn drop_oldest(&mut self, bucket: u8, bytes: usize) {
        let Some(events) = self.events.get_mut(usize::from(bucket)) else { return };
        self.bytes -= events.drain(..bytes.min(events.len())).len();
        events.shrink_to(2 * BLOCK_BYTES);
    }
}
