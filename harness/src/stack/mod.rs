//! Kafka, MongoDB and Redis on loopback, for benchmarks and tests.
//!
//! A cache folder holds at most one stack, which outlives the command that started it. Every
//! function here blocks, and may be called inside or outside a tokio runtime.

mod cache;
mod command;
mod compose;
mod install;
mod kafka;
mod lifecycle;
mod log;
mod mongo;
mod native;
mod process;
mod record;
mod redis;
mod server;
mod warm_up;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use cache::Cache;
pub use command::StackCommand;
use record::Record;
use server::Server;
pub use warm_up::warm_up;

/// Where a stack's servers listen, in the forms that the engine's config takes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoints {
    pub kafka_brokers: String,
    pub mongodb_uri: String,
    pub redis_url: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    /// `unknown` for any broker but the local stack's: Kafka's protocol does not tell the release.
    pub kafka: String,
    pub mongodb: String,
    pub redis: String,
}

/// The local stack's endpoints, if all three of its servers answer.
pub fn running() -> Result<Option<Endpoints>> {
    let record = Record::load(&Cache::locate()?)?;
    let answering = |record: &Record| Server::ALL.iter().all(|server| server.probe(record).is_ok());
    Ok(record.filter(answering).map(|record| record.endpoints()))
}

/// Starts the local stack unless it is up, and returns once every server answers.
pub fn up() -> Result<Endpoints> {
    Ok(lifecycle::up(&Cache::locate()?)?.endpoints())
}

/// Stops what [`up`] started and removes its data.
pub fn down() -> Result<()> {
    lifecycle::down(&Cache::locate()?)
}

pub fn versions(endpoints: &Endpoints) -> Result<Versions> {
    let kafka = Record::load(&Cache::locate()?)?
        .filter(|record| record.endpoints().kafka_brokers == endpoints.kafka_brokers)
        .map_or_else(|| "unknown".to_owned(), |record| record.kafka_version);
    Ok(Versions {
        kafka,
        mongodb: mongo::version(&endpoints.mongodb_uri).context("cannot ask MongoDB's version")?,
        redis: redis::version(&endpoints.redis_url).context("cannot ask Redis's version")?,
    })
}
