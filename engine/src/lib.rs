//! The runtime around `corelane-core`: shards, logs, stores, channels and the HTTP API.

mod api;
mod channel;
mod cli;
mod clock;
mod config;
mod fatal;
mod log;
mod metrics;
mod node;
mod ring;
mod runtime;
mod shard;
mod store;
#[cfg(test)]
mod testing;
mod tls;

pub use cli::EngineCommand;
