//! One shard's consumer of one lane.
//!
//! Lanes share no consumer, so a backlog in one fills neither the other's queue nor its socket.
//! A shard pushes back by not polling, which keeps what is fetched; `pause` would discard it.

use anyhow::Result;
use corelane_core::Lane;
use corelane_core::dispatch::{Provenance, Record};
use corelane_kafka::{after_schema_id, fetch_settings};
use corelane_runtime::fatal;
use corelane_runtime::ring::Doorbell;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::BorrowedMessage;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::MARKS;
use crate::config::KafkaConfig;
use crate::log::LogReader;
use crate::metrics::{TopicFault, TopicMetrics};
use crate::status::PartitionMap;

/// A fetch costs the broker and the node as much as many records do, so the broker gathers `bulk`.
const BULK_FETCHES: [(&str, &str); 2] = [("fetch.min.bytes", "32768"), ("fetch.wait.max.ms", "50")];

pub struct Reader {
    lane: Lane,
    topic: String,
    consumer: BaseConsumer<Context>,
    /// By partition, for those that are assigned.
    cursors: Vec<Option<Cursor>>,
    /// Whether the last poll found nothing.
    is_drained: bool,
}

#[derive(Clone, Copy)]
struct Cursor {
    /// Where the next record is, unless a transaction's marker or aborted records come first.
    next: u64,
    at_last_look: u64,
}

/// A poll that serves one of these events returns nothing, though records may be queued behind
/// it, and the queue's own callback fires only when it goes from empty to full. So each rings.
pub struct Context(pub Doorbell, pub &'static TopicMetrics);

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "OFFSET" {
            let what = format!("unread records are gone; check the retention: {message}");
            self.1.report(TopicFault::RecordsLost, what);
        } else {
            corelane_kafka::log(facility, message);
        }
        self.0.ring();
    }

    fn stats_raw(&self, _: &[u8]) {
        self.0.ring();
    }

    fn error(&self, _: KafkaError, _: &str) {
        self.0.ring();
    }
}

impl ConsumerContext for Context {}

impl Reader {
    pub fn new(config: &KafkaConfig, lane: Lane, shards: usize, context: Context) -> Result<Self> {
        let fetching = fetch_settings(shards);
        let mut settings = Vec::from_iter(fetching.iter().map(|(key, it)| (*key, it.as_str())));
        // Half of the pair, with a user's value for the other half, could wait far longer.
        let is_set = |(key, _): &(&str, _)| config.properties.contains_key(*key);
        if lane == Lane::Bulk && !BULK_FETCHES.iter().any(is_set) {
            settings.extend(BULK_FETCHES);
        }
        let client = config.assigned_consumer(lane.name(), &settings);
        let bell = context.0.clone();
        let mut consumer: BaseConsumer<_> = client.create_with_context(context)?;
        consumer.set_nonempty_callback(move || bell.ring());
        let topic = config.topic(lane.name());
        // Left to the first assignment, finding the leaders can take up to a second.
        consumer.fetch_metadata(Some(&topic), super::topics::TIMEOUT)?;
        Ok(Reader { lane, topic, consumer, cursors: Vec::new(), is_drained: false })
    }

    fn record<'a>(&self, message: &'a BorrowedMessage<'_>) -> Record<'a> {
        let payload = message.payload().unwrap_or_default();
        let payload = after_schema_id(payload).filter(|it| it.starts_with(b"{")).unwrap_or(payload);
        let mark = MARKS.iter().find(|(_, mark)| payload.ends_with(mark));
        Record {
            lane: self.lane,
            partition: message.partition() as u32,
            offset: message.offset() as u64,
            time_ms: message.timestamp().to_millis().unwrap_or(0),
            provenance: mark.map_or(Provenance::Producer, |&(provenance, _)| provenance),
            payload,
        }
    }

    fn or_exit(&self, result: KafkaResult<()>) {
        result.unwrap_or_else(|error| fatal::exit(format!("cannot read {}: {error}", self.topic)));
    }
}

impl LogReader for Reader {
    fn seek(&mut self, partition: u32, offset: Option<u64>) {
        self.cursors.resize(self.cursors.len().max(partition as usize + 1), None);
        let cursor = offset.map(|next| Cursor { next, at_last_look: u64::MAX });
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic, partition as i32);
        if std::mem::replace(&mut self.cursors[partition as usize], cursor).is_some() {
            self.or_exit(self.consumer.incremental_unassign(&list));
        }
        if let Some(offset) = offset {
            self.or_exit(list.set_all_offsets(Offset::Offset(offset as i64)));
            self.or_exit(self.consumer.incremental_assign(&list));
        }
    }

    fn read(&mut self, take: &mut dyn FnMut(Record<'_>)) -> bool {
        let polled = self.consumer.poll(std::time::Duration::ZERO);
        self.is_drained = polled.is_none();
        match polled {
            Some(Ok(message)) => {
                if let Some(Some(cursor)) = self.cursors.get_mut(message.partition() as usize) {
                    cursor.next = message.offset() as u64 + 1;
                }
                take(self.record(&message));
                return true;
            }
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => self.or_exit(Err(error)),
            Some(Err(error)) => {
                tracing::warn!("reading {}: {error}", self.topic);
                self.consumer.context().0.ring();
            }
            None => {}
        }
        false
    }

    fn skips(&mut self, partition_map: &PartitionMap) -> Vec<(u32, u64)> {
        let mut is_any_stuck = false;
        for (partition, cursor) in (0..).zip(&mut self.cursors) {
            let Some(Cursor { next, at_last_look }) = cursor else { continue };
            is_any_stuck |= std::mem::replace(at_last_look, *next) == *next
                && partition_map.ends(partition).is_some_and(|ends| *next < ends[self.lane]);
        }
        // Asking waits for one of librdkafka's threads, so a lane that is busy or at its end does not.
        if !(is_any_stuck && self.is_drained) {
            return Vec::new();
        }
        // That thread has by then forgotten the positions from before a partition was revoked.
        let positions = self.consumer.position().unwrap_or_default();
        let skip = |position: &TopicPartitionListElem| {
            let Offset::Offset(offset) = position.offset() else { return None };
            let cursor = self.cursors.get_mut(position.partition() as usize)?.as_mut();
            cursor.filter(|cursor| cursor.next < offset as u64)?.next = offset as u64;
            Some((position.partition() as u32, offset as u64))
        };
        positions.elements().iter().filter_map(skip).collect()
    }
}
