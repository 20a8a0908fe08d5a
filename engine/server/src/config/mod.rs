//! The node's configuration, read from TOML and checked as a whole.
//!
//! A table's module has the table as it is written, its check, and what the check gives.

mod backend;
mod caps;
mod channels;
mod content;
mod envelopes;
mod file;
mod gorush;
mod listener;
mod notice;
mod reload;
mod reports;
mod sources;
mod tenants;
mod values;
mod written;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use corelane_channels::{ChannelConfig, Opener};
use corelane_core::policy::Policy;
pub use corelane_kafka::{KafkaConfig, StartAt};
use corelane_settings::{ConfigError, Fault, Key};
pub use corelane_storage::MongoConfig;

pub use self::backend::{Backend, RedisConfig};
pub use self::envelopes::Envelopes;
use self::file::File;
pub use self::file::{LogFormat, Overrides};
pub use self::gorush::{Gorush, GorushConfig};
pub use self::notice::{NoticeConfig, notice_data};
pub use self::reload::{Changes, InForce, Live};
pub use self::sources::SourceConfig;
pub use self::tenants::{ApiKey, Right, key_digest};
use self::written::Written;

pub struct Config {
    pub listen: SocketAddr,
    /// Where other nodes reach this one, as a host and a port.
    pub advertise: Option<String>,
    pub shards: usize,
    pub min_free_disk: Option<u64>,
    /// As it was at the start.
    pub policy: Arc<Policy>,
    pub live: Live,
    /// In the order of the policy's channels.
    pub channels: Vec<ChannelConfig>,
    pub http: corelane_runtime::http::Limits,
    pub gorush: GorushConfig,
    pub log_format: LogFormat,
    pub backend: Backend,
    /// Only a cluster has one.
    pub redis: Option<RedisConfig>,
    pub sources: Vec<SourceConfig>,
    pub envelopes: Envelopes,
    written: Written,
}

impl Config {
    pub fn load(path: Option<&Path>, overrides: Overrides) -> Result<Config, ConfigError> {
        let Some(path) = path else { return Config::parse("", "config", overrides) };
        let name = path.display().to_string();
        let text = corelane_text::read_file(path).map_err(|it| format!("cannot be read: {it}"));
        let text = Key::default().check(text).map_err(|fault| fault.locate(&name, ""))?;
        Config::parse(&text, &name, overrides)
    }

    fn parse(text: &str, name: &str, overrides: Overrides) -> Result<Config, ConfigError> {
        let parse = || {
            let deserializer = toml::Deserializer::parse(text)?;
            // First, so that a file that is replaced meanwhile counts as changed at the next reload.
            let written = Written::new(text.parse()?);
            serde_path_to_error::deserialize::<_, File>(deserializer)?.check(overrides, written)
        };
        parse().map_err(|fault: Fault| fault.locate(name, text))
    }

    /// For each shard, an opener of each channel. The calling thread must not be pinned.
    pub fn prepare_channels(&self) -> anyhow::Result<Vec<Vec<Opener>>> {
        let mut by_shard = Vec::from_iter((0..self.shards).map(|_| Vec::new()));
        for (channel, policy) in self.channels.iter().zip(&self.policy.channels) {
            let openers = channel.prepare(policy, self.shards)?;
            by_shard.iter_mut().zip(openers).for_each(|(shard, opener)| shard.push(opener));
        }
        Ok(by_shard)
    }
}

#[cfg(test)]
mod tests;
