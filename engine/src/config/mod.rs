//! The node's configuration, read from TOML and checked as a whole.

mod check;
mod error;
mod file;
mod secret;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{Digest, SHA256, digest};
use corelane_core::policy::Policy;
use corelane_ledger::posting::Event;
use http::HeaderMap;
use tokio_rustls::rustls::RootCertStore;

pub use self::check::SourceConfig;
pub use self::error::ConfigError;
use self::error::Fault;
pub use self::file::{HttpVersion, NoticeConfig, Right, StartAt};
use crate::tls::Endpoint;

pub struct Config {
    pub listen: SocketAddr,
    /// Where other nodes reach this one, as a host and a port.
    pub advertise: Option<String>,
    pub shards: usize,
    pub policy: Arc<Policy>,
    /// In the order of the policy's channels.
    pub channels: Vec<ChannelConfig>,
    pub keys: Vec<ApiKey>,
    pub backend: Backend,
    /// Only a cluster has one.
    pub redis: Option<RedisConfig>,
    pub sources: Vec<SourceConfig>,
    pub envelopes: EnvelopeConfig,
}

pub struct EnvelopeConfig {
    pub max_amount: u64,
    pub max_shares: u32,
    pub default_expiry: Duration,
    pub max_expiry: Duration,
    pub reconcile_every: Duration,
    /// For each of [`Event::NAMES`], unless it is off.
    pub notices: [Option<NoticeConfig>; Event::NAMES.len()],
}

pub struct ApiKey {
    /// Keys are compared by this, which takes as long whatever their lengths.
    pub digest: Digest,
    /// An admin key has none, and every right.
    pub tenant: Option<String>,
    pub rights: Vec<Right>,
}

pub fn key_digest(key: &str) -> Digest {
    digest(&SHA256, key.as_bytes())
}

pub enum Backend {
    Embedded { data_dir: PathBuf },
    Cluster { kafka: KafkaConfig, mongodb: MongoConfig },
}

#[derive(Clone)]
pub struct KafkaConfig {
    pub brokers: String,
    pub topic_prefix: String,
    pub group: String,
    pub start_at: Option<StartAt>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct MongoConfig {
    pub uri: String,
    pub database: String,
}

#[derive(Clone)]
pub struct RedisConfig {
    pub client: redis::Client,
    pub key_prefix: String,
}

pub enum ChannelConfig {
    Stdout,
    Webhook(Arc<WebhookConfig>),
}

pub struct WebhookConfig {
    pub endpoint: Endpoint,
    /// Present for `https`.
    pub roots: Option<Arc<RootCertStore>>,
    pub http: HttpVersion,
    pub signing_key: Option<aws_lc_rs::hmac::Key>,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub is_batched: bool,
}

/// Command-line options, which win over the file.
#[derive(clap::Args, Default)]
pub struct Overrides {
    /// The address of the HTTP API [default: 127.0.0.1:8088]
    #[arg(long, value_name = "ADDR", value_parser = file::parse_address)]
    listen: Option<SocketAddr>,
    /// Where an embedded node keeps its data [default: corelane-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// How many cores to use [default: all that the process may use]
    #[arg(long, value_name = "N")]
    shards: Option<usize>,
}

impl Config {
    pub fn load(path: Option<&Path>, overrides: Overrides) -> Result<Config, ConfigError> {
        let Some(path) = path else { return Config::parse("", "config", overrides) };
        let name = path.display().to_string();
        match std::fs::read_to_string(path) {
            Ok(text) => Config::parse(&text, &name, overrides),
            Err(error) => {
                Err(Fault::new(&[], format!("cannot be read: {error}")).locate(&name, ""))
            }
        }
    }

    fn parse(text: &str, name: &str, overrides: Overrides) -> Result<Config, ConfigError> {
        let text = text.trim_start_matches('\u{feff}');
        let parse = || {
            let deserializer = toml::Deserializer::parse(text)?;
            let mut file: file::File = serde_path_to_error::deserialize(deserializer)?;
            file.listen = overrides.listen.map(file::Address).or(file.listen);
            file.data_dir = overrides.data_dir.or(file.data_dir);
            file.shards = overrides.shards.or(file.shards);
            check::config(file)
        };
        parse().map_err(|fault: Fault| fault.locate(name, text))
    }

    /// How long the slowest request to a channel may take.
    pub fn longest_timeout(&self) -> Duration {
        let timeouts = self.channels.iter().filter_map(|channel| match channel {
            ChannelConfig::Webhook(webhook) => Some(webhook.timeout),
            ChannelConfig::Stdout => None,
        });
        timeouts.max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
