//! Kafka, MongoDB and Redis on loopback.
