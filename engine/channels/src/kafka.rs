//! Writes deliveries to a topic, keyed by their users, for a sender downstream.

use std::borrow::Cow;
use std::sync::Arc;

use corelane_core::Lane;
use corelane_core::dispatch::{Answer, Attempt, Delivery, Verdict};
use corelane_core::policy::ChannelPolicy;
use corelane_kafka::{self as kafka, KafkaConfig};
use corelane_runtime as runtime;
use corelane_settings::{Fault, is_made_of, key};
use futures_channel::oneshot;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use serde::Deserialize;

use crate::channel::{Channel, opener, unreachable};
use crate::config::{ChannelConfig, Target};
use crate::table::Table;
use crate::warnings::Warnings;

pub const KEYS: &[&str] = &["timeout", "topic", "brokers", "properties"];

/// The node's producers. Lanes share none, so none waits behind another's batches.
struct Shared {
    topic: String,
    /// In the order of the lanes.
    producers: Vec<ThreadedProducer<Context>>,
}

/// Closing a producer waits for its threads. After a reload, a shard is the one to drop them.
impl Drop for Shared {
    fn drop(&mut self) {
        let producers = std::mem::take(&mut self.producers);
        _ = std::thread::Builder::new().name("closing".into()).spawn(move || drop(producers));
    }
}

struct Kafka {
    shared: Arc<Shared>,
    warnings: Warnings,
}

struct Context;

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        kafka::log(facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        kafka::exit_if_fatal(&error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Box<oneshot::Sender<KafkaResult<()>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, written: Self::DeliveryOpaque) {
        _ = written.send(result.as_ref().map(drop).map_err(|(error, _)| error.clone()));
    }
}

/// The cluster is the node's own, if it has one.
pub fn configure(table: &Table, cluster: Option<&KafkaConfig>) -> Result<ChannelConfig, Fault> {
    let (timeout, at) = (table.timeout()?, table.key("topic"));
    let topic = table.topic.clone().filter(|topic| is_made_of(topic, "._-", 249));
    let topic = at.require(topic, "must be 1 to 249 letters, digits, `.`, `_` or `-`")?;
    let own = cluster.filter(|own| own.is_on(table.brokers.as_deref()));
    at.ensure(own.is_none_or(|it| !it.has_topic(&topic)), "is one of the node's own topics")?;
    let inherited = own.map(|own| own.properties.clone()).unwrap_or_default();
    let path = key("channels").at(&table.name);
    let properties = kafka::with_properties(&path, inherited, &table.properties)?;
    let brokers = table.brokers.as_ref().or(own.map(|own| &own.brokers));
    let brokers = brokers.filter(|brokers| !brokers.trim().is_empty()).cloned();
    let brokers = table.key("brokers").require(brokers, "is required where there is no [kafka]")?;
    let clients = Lane::ALL.map(|lane| {
        let settings = [
            ("enable.idempotence", "true"),
            ("acks", "all"),
            ("partitioner", "murmur2_random"),
            ("linger.ms", if lane == Lane::Bulk { "2" } else { "0" }),
            ("message.timeout.ms", &timeout.as_millis().to_string()),
            // The channel's slots bound it.
            ("queue.buffering.max.messages", "0"),
        ];
        kafka::client(&brokers, &properties, &format!("channel-{lane}"), &settings)
    });
    let target = Target::Topic { brokers, topic: topic.clone() };
    let prepare = move |policy: &ChannelPolicy, shards| {
        let producers = clients.iter().map(|client| client.create_with_context(Context));
        let producers = producers.collect::<KafkaResult<_>>()?;
        let shared = Arc::new(Shared { topic: topic.clone(), producers });
        let for_shard = |_| Kafka { shared: shared.clone(), warnings: Warnings::new(&policy.name) };
        Ok((0..shards).map(for_shard).map(|kafka| opener(|| kafka)).collect())
    };
    Ok(ChannelConfig { target, timeout, prepare: Box::new(prepare) })
}

#[derive(Default, Deserialize)]
struct Key<'a> {
    #[serde(borrow)]
    user: Cow<'a, str>,
}

impl Shared {
    fn write(&self, lane: Lane, delivery: &Delivery) -> oneshot::Receiver<KafkaResult<()>> {
        let (json, (written, result)) = (delivery.json(), oneshot::channel());
        let Key { user } = serde_json::from_slice(&json).unwrap_or_default();
        let record = BaseRecord::with_opaque_to(&self.topic, Box::new(written)).key(&*user);
        if let Err((error, record)) = self.producers[lane as usize].send(record.payload(&*json)) {
            _ = record.delivery_opaque.send(Err(error));
        }
        result
    }
}

impl Channel for Kafka {
    async fn send(&self, attempt: Attempt) -> Verdict {
        // An attempt has one delivery. The producer makes the batches.
        let written = self.shared.write(attempt.lane, &attempt.deliveries[0]);
        let Err(error) = runtime::remote(written).await.unwrap_or(Err(KafkaError::Canceled)) else {
            return Answer::Delivered.into();
        };
        self.warnings.warn(&error);
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::MessageSizeTooLarge) => Answer::Refused { status: 413 }.into(),
            Some(
                RDKafkaErrorCode::UnknownTopic
                | RDKafkaErrorCode::UnknownTopicOrPartition
                | RDKafkaErrorCode::TopicAuthorizationFailed
                | RDKafkaErrorCode::QueueFull,
            ) => unreachable(Answer::NOT_SENT),
            _ => unreachable(Answer::UNANSWERED),
        }
    }
}
