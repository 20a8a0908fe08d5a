//! The lane logs as Kafka topics.

mod monitor;
pub mod probe;
mod reader;
mod topics;
mod watch;
pub mod witness;
mod writer;

use std::collections::BTreeMap;

use corelane_core::Lane;
use corelane_core::dispatch::Provenance;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

pub use self::monitor::spawn_monitor;
pub use self::probe::{Place, Probe};
use self::reader::Reader;
pub use self::reader::fetch_settings;
pub use self::topics::{create_topics, start_offsets};
pub use self::watch::spawn_watch;
pub use self::witness::Witness;
pub use self::writer::Writer;
use super::LaneLog;
use crate::config::KafkaConfig;
use crate::metrics::TopicFaults;
use crate::ring::Doorbell;

/// A node marks the records that it writes with white space after the JSON, which other readers
/// ignore. A header will not do: rdkafka panics on looking at any whose name is not UTF-8.
const MARKS: [(Provenance, &[u8]); 2] =
    [(Provenance::Node, b"\t \r\t"), (Provenance::NodeWithRandomId, b"\t \r ")];

/// Properties on which the promises rest, or that have a key of their own in the config.
const OWN_PROPERTIES: [&str; 14] = [
    "acks",
    "request.required.acks",
    "enable.idempotence",
    "transactional.id",
    "delivery.report.only.error",
    "bootstrap.servers",
    "metadata.broker.list",
    "group.id",
    "group.protocol",
    "partition.assignment.strategy",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "auto.offset.reset",
    "enable.partition.eof",
];

pub fn check_property(key: &str, value: &str) -> Result<(), String> {
    if OWN_PROPERTIES.contains(&key) {
        return Err("is set by Corelane itself".into());
    }
    match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => Ok(()),
        // The error's own text would show the value.
        Err(KafkaError::ClientConfig(_, problem, ..)) => Err(problem),
        Err(error) => Err(error.to_string()),
    }
}

/// A client's settings: the given ones, under the user's own properties.
pub fn client(
    brokers: &str,
    properties: &BTreeMap<String, String>,
    role: &str,
    settings: &[(&str, &str)],
) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Warning);
    config.set("bootstrap.servers", brokers).set("client.id", format!("corelane-{role}"));
    config.set("socket.nagle.disable", "true").set("allow.auto.create.topics", "false");
    config.set("reconnect.backoff.max.ms", "1000");
    let users = properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    for (key, value) in settings.iter().copied().chain(users) {
        config.set(key, value);
    }
    config
}

impl KafkaConfig {
    pub fn topic(&self, name: &str) -> String {
        format!("{}.{name}", self.topic_prefix)
    }

    pub fn owners_topic(&self) -> String {
        self.topic("owners")
    }

    pub fn client(&self, role: &str, settings: &[(&str, &str)]) -> ClientConfig {
        client(&self.brokers, &self.properties, role, settings)
    }

    /// For consumers that are assigned their partitions. The journal holds the offsets; this group
    /// has a copy only for lag monitors.
    fn assigned_consumer(&self, role: &str, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.client(role, settings);
        config.set("group.id", format!("{}.progress", self.group));
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        config
    }
}

/// Opens a lane's log, with a consumer for each shard and one producer for the node.
///
/// Must be called on a thread that is not pinned, since librdkafka's threads inherit its CPUs.
pub fn open(
    config: &KafkaConfig,
    lane: Lane,
    faults: &TopicFaults,
    shard_bells: &[Doorbell],
) -> anyhow::Result<Vec<LaneLog>> {
    let writer = Writer::new(config, lane)?;
    let open = |bell| {
        let reader = Reader::new(config, lane, shard_bells.len(), faults, bell)?;
        Ok(LaneLog { reader: Box::new(reader), writer: Box::new(writer.clone()) })
    };
    shard_bells.iter().map(open).collect()
}

/// Passes on what librdkafka logs.
pub fn log(facility: &str, message: &str) {
    match facility {
        // The user's properties go to all our clients, and some suit only producers or consumers.
        "CONFWARN" => {}
        _ => tracing::warn!("Kafka: {message}"),
    }
}

/// For a producer's errors. It recovers from all others by itself.
pub fn exit_if_fatal(error: &KafkaError, reason: &str) {
    if error.rdkafka_error_code() == Some(RDKafkaErrorCode::Fatal) {
        crate::fatal::exit(format!("a Kafka producer has failed for good: {reason}"));
    }
}
