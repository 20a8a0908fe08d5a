//! Makes and writes many records in steps, with chances for a shard's other work between them.

use std::cell::RefCell;

use bytes::Bytes;
use corelane_core::dispatch::Provenance;
use corelane_core::identity::partition_of;
use corelane_core::limits::{EXPANDED_BYTES, MESSAGE_BYTES};
use corelane_core::message::{self, FieldError, Message};
use corelane_core::{Lane, PerLane};

use super::{LogError, LogWriter, NewRecord, Receipt};
use crate::runtime;

const STEP_BYTES: usize = 64 * 1024;
/// What a message weighs in a step beyond its bytes.
const MESSAGE_WEIGHT_BYTES: usize = 768;

/// Turns the messages of one request, or one record's `users`, into records.
pub struct RecordMaker {
    partitions: u32,
    time_ms: i64,
    bytes: usize,
    step_bytes: usize,
    scratch: Vec<u8>,
}

impl RecordMaker {
    pub fn new(partitions: u32, time_ms: i64) -> RecordMaker {
        RecordMaker { partitions, time_ms, bytes: 0, step_bytes: 0, scratch: Vec::new() }
    }

    /// Of all the records so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub async fn make(
        &mut self,
        message: &Message<'_>,
        provenance: Provenance,
    ) -> Result<NewRecord, FieldError> {
        if self.step_bytes >= STEP_BYTES {
            self.step_bytes = 0;
            runtime::rest().await;
        }
        self.scratch.clear();
        self.scratch.extend_from_slice(message.user.as_bytes());
        message.encode(&mut self.scratch);
        if self.scratch.len() > MESSAGE_BYTES {
            return Err(message::too_large());
        }
        self.bytes += self.scratch.len();
        self.step_bytes += self.scratch.len() + MESSAGE_WEIGHT_BYTES;
        if self.bytes > EXPANDED_BYTES {
            let problem = format!(
                "with a copy for each recipient, it all comes to over {EXPANDED_BYTES} bytes"
            );
            return Err(FieldError { field: None, problem, too_large: true });
        }
        let mut payload = Bytes::copy_from_slice(&self.scratch);
        Ok(NewRecord {
            partition: partition_of(&message.user, self.partitions),
            key: payload.split_to(message.user.len()),
            time_ms: self.time_ms,
            provenance,
            payload,
        })
    }
}

/// Returns once all are durable. After an error, any of them may be.
pub async fn append_to_lanes(
    writers: &PerLane<RefCell<Box<dyn LogWriter>>>,
    records: PerLane<Vec<NewRecord>>,
) -> Result<(), LogError> {
    let mut receipts = Vec::new();
    for (lane, records) in Lane::ALL.into_iter().zip(records.0) {
        append_in_steps(&writers[lane], records, &mut receipts).await;
    }
    for receipt in receipts {
        runtime::remote(receipt.durable()).await?;
    }
    Ok(())
}

pub async fn append_in_steps(
    writer: &RefCell<Box<dyn LogWriter>>,
    records: Vec<NewRecord>,
    receipts: &mut Vec<Receipt>,
) {
    let mut records = records.into_iter();
    while records.len() > 0 {
        let (mut some, mut step_bytes) = (Vec::new(), 0);
        while step_bytes < STEP_BYTES
            && let Some(record) = records.next()
        {
            step_bytes += record.payload.len() + MESSAGE_WEIGHT_BYTES;
            some.push(record);
        }
        receipts.push(writer.borrow_mut().append(some));
        if records.len() > 0 {
            runtime::rest().await;
        }
    }
}
