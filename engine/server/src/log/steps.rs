//! Makes and writes many records in steps, with chances for a shard's other work between them.

use std::cell::RefCell;

use bytes::Bytes;
use corelane_core::dispatch::Provenance;
use corelane_core::identity::partition_of;
use corelane_core::limits::{EXPANDED_BYTES, MESSAGE_BYTES};
use corelane_core::message::{self, FieldError, Message};
use corelane_core::{Lane, PerLane};
use corelane_runtime as runtime;

use super::{LogResult, LogWriter, NewRecord, Receipt, Writers};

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

    /// Goes on to another record's `users`, within the same step.
    pub fn begin_anew(&mut self, time_ms: i64) {
        (self.time_ms, self.bytes) = (time_ms, 0);
    }

    /// Counts these bytes and what templates have just done, and waits if that ends a step.
    pub async fn count_work(&mut self, lane: Lane, bytes: usize) {
        self.step_bytes += bytes + corelane_content::take_work();
        if self.step_bytes >= STEP_BYTES {
            let steps = std::mem::take(&mut self.step_bytes) / STEP_BYTES;
            Box::pin(runtime::rest_after_steps(lane, steps)).await;
        }
    }

    /// Of all the records so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub async fn make(
        &mut self,
        message: &Message<'_>,
        lane: Lane,
        provenance: Provenance,
    ) -> Result<NewRecord, FieldError> {
        self.count_work(lane, 0).await;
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
pub async fn append_to_lanes(writers: &Writers, records: PerLane<Vec<NewRecord>>) -> LogResult {
    let mut receipts = Vec::new();
    for (lane, records) in Lane::ALL.into_iter().zip(records.0) {
        append_in_steps(&writers[lane], lane, records, &mut receipts).await;
    }
    all_durable(receipts).await
}

pub async fn all_durable(receipts: Vec<Receipt>) -> LogResult {
    for receipt in receipts {
        runtime::remote(receipt.durable()).await?;
    }
    Ok(())
}

pub async fn append_in_steps(
    writer: &RefCell<Box<dyn LogWriter>>,
    lane: Lane,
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
            Box::pin(runtime::rest_after_steps(lane, 1)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use corelane_content::Templates;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_round_renders_one_costly_template_however_little_it_prints() {
        let shard = runtime::spawn_shard("test".into(), None, || async {
            let mut templates = Templates::default();
            let title = "{% for _ in items %}{% if text|lower == '' %}{% endif %}{% endfor %}";
            let source = corelane_content::Source { title: Some(title), ..Default::default() };
            templates.add("costly", source).unwrap();
            let made = Rc::new(Cell::new(0));
            let counter = made.clone();
            runtime::spawn(async move {
                let params = json!({ "items": vec![1; 50], "text": "X".repeat(6000) });
                let json =
                    json!({ "users": vec!["u"; 20], "template": "costly", "params": params });
                let (json, mut maker) = (json.to_string(), RecordMaker::new(1, 0));
                for copy in Message::decode(json.as_bytes()).unwrap().copies(&templates).unwrap() {
                    maker.make(&copy.unwrap(), Lane::Bulk, Provenance::Node).await.unwrap();
                    counter.update(|made| made + 1);
                }
            });
            let mut seen = 0;
            while seen < 20 {
                assert!(made.get() <= seen + 1, "{} after {seen}", made.get());
                seen = made.get();
                runtime::next_round().await;
            }
        });
        shard.unwrap().join().unwrap();
    }
}
