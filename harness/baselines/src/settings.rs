//! What the harness tells a baseline.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Design {
    Relay,
    SharedQueue,
}

/// It holds credentials, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub design: Design,
    /// For librdkafka: `bootstrap.servers`, and any credentials.
    pub kafka: BTreeMap<String, String>,
    pub mongodb_uri: String,
    /// Of the database, and of the topics `NAME.critical`, `NAME.normal` and `NAME.bulk`, which exist.
    pub name: String,
    pub partitions: u32,
    pub threads: u32,
    pub sink: SocketAddr,
    pub is_http2: bool,
    /// The most messages in a request. Above 1, the body is an array.
    pub batch: u32,
    /// Requests, for the process.
    pub max_in_flight: u32,
    pub caps: Vec<Cap>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cap {
    pub lane: String,
    pub limit: u32,
    pub window: Duration,
}
