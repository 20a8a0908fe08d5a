//! Kafka, MongoDB and Redis on loopback, for benchmarks and tests.
//!
//! A cache folder holds at most one stack, which outlives the command that started it. Every
//! function here blocks, and may be called inside or outside a tokio runtime.

mod cache;
mod cluster;
mod command;
mod compose;
mod daemon;
mod endpoints;
mod install;
mod kafka;
mod lifecycle;
mod mongo;
mod namespace;
mod record;
mod redis;
mod server;
mod warm_up;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use cache::Cache;
pub use cluster::Cluster;
pub use command::StackCommand;
pub use endpoints::Endpoints;
pub use kafka::VERSION as KAFKA_VERSION;
pub use lifecycle::{down, up};
pub use namespace::Namespace;
use record::{Record, Runner};
use server::Server;
pub use warm_up::warm_up;

use crate::usage::{ProcessSet, Processes};

/// Which servers a command's runs take place on.
pub struct Stack {
    pub kind: StackKind,
    /// Those of a user's own servers.
    pub endpoints: Option<Endpoints>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StackKind {
    Embedded,
    Local,
    /// Each run starts servers of its own.
    Private,
    Own,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    /// `unknown` for any broker but the local stack's: Kafka's protocol does not tell the release.
    pub kafka: String,
    pub mongodb: String,
    pub redis: Option<String>,
}

/// The local stack's endpoints, if all three of its servers answer.
pub fn running() -> Result<Option<Endpoints>> {
    let record = Record::load(&Cache::locate()?)?;
    let answering = |record: &Record| Server::ALL.iter().all(|server| server.probe(record).is_ok());
    Ok(record.filter(answering).map(|record| record.endpoints()))
}

/// The programs that the local stack runs, which are installed if they are missing.
pub fn programs() -> Result<install::Programs> {
    let cache = Cache::locate()?;
    cache.lock().and_then(|_lock| install::Programs::find_or_install(&cache))
}

/// The local stack's servers. Those in containers are left out.
pub fn processes() -> Result<Processes> {
    let runner = Record::load(&Cache::locate()?)?.map(|record| record.runner);
    let Some(Runner::Processes(all)) = runner else { return Ok(Vec::new()) };
    Ok(all.iter().map(|(server, process)| (server.into(), ProcessSet::of(process.id()))).collect())
}

/// Fails unless every server answers.
pub fn versions(endpoints: &Endpoints) -> Result<Versions> {
    let brokers = &endpoints.kafka_brokers;
    kafka::connect(endpoints.kafka_client())
        .with_context(|| format!("cannot reach Kafka at {brokers}"))?;
    let kafka = Record::load(&Cache::locate()?)?
        .filter(|record| record.endpoints().kafka_brokers == endpoints.kafka_brokers)
        .map_or_else(|| "unknown".to_owned(), |record| record.kafka_version);
    let mongodb = mongo::version(&endpoints.mongodb_uri).context("cannot use MongoDB")?;
    let redis = endpoints.redis_url.as_deref().map(redis::version).transpose();
    Ok(Versions { kafka, mongodb, redis: redis.context("cannot use Redis")? })
}
