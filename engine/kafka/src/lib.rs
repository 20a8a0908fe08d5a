//! What all of Corelane's Kafka clients share: those of the lane logs, of sources and of channels.

mod config;
mod offsets;
mod properties;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};

pub use self::config::{Kafka, KafkaConfig, StartAt};
pub use self::offsets::find_offsets;
pub use self::properties::{
    BATCH_BYTES, PRODUCER_SETTINGS, client, fetch_settings, with_properties,
};

/// A schema registry's serializers put a zero and the schema's id in four bytes before the value.
pub fn after_schema_id(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_prefix(&[0])?.get(4..)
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
        corelane_runtime::fatal::exit(format!("a Kafka producer has failed for good: {reason}"));
    }
}
