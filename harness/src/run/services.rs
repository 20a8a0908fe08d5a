//! Borrows the local stack for one run, and leaves it as it was found.

use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use redis::Commands;

use crate::engine::Cluster;
use crate::{stack, worker};

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Services {
    cluster: Cluster,
    was_running: bool,
}

impl Services {
    pub fn acquire() -> Result<Self> {
        let running = stack::running()?;
        let was_running = running.is_some();
        let endpoints = running.map_or_else(stack::up, Ok)?;
        let name = format!("corelane-bench-{:016x}", rand::random::<u64>());
        Ok(Self { cluster: Cluster { endpoints, name }, was_running })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        let cluster = &self.cluster;
        let removals = [
            ("topics and groups", block_on(remove_topics_and_groups(cluster))),
            ("database", block_on(remove_database(cluster))),
            ("Redis keys", remove_keys(cluster)),
        ];
        for (what, removal) in removals {
            if let Err(error) = removal {
                eprintln!("warning: could not remove the {what} of {}: {error:#}", cluster.name);
            }
        }
        if !self.was_running
            && let Err(error) = stack::down()
        {
            eprintln!("warning: could not stop the stack: {error:#}");
        }
    }
}

fn block_on(removal: impl Future<Output = Result<()>>) -> Result<()> {
    worker::runtime()?.block_on(async { tokio::time::timeout(TIMEOUT, removal).await? })
}

async fn remove_topics_and_groups(Cluster { endpoints, name }: &Cluster) -> Result<()> {
    let admin: AdminClient<DefaultClientContext> =
        ClientConfig::new().set("bootstrap.servers", &endpoints.kafka_brokers).create()?;
    let options = AdminOptions::new().operation_timeout(Some(TIMEOUT));
    let (metadata, prefix) = (admin.inner().fetch_metadata(None, TIMEOUT)?, format!("{name}."));
    let all_topics = metadata.topics().iter().map(|topic| topic.name());
    let topics: Vec<_> = all_topics.filter(|topic| topic.starts_with(&prefix)).collect();
    if topics.is_empty() {
        return Ok(());
    }
    // Groups first: one that holds nothing but offsets vanishes with its topics.
    let mut outcomes = admin.delete_groups(&[name, &format!("{name}.progress")], &options).await?;
    outcomes.extend(admin.delete_topics(&topics, &options).await?);
    let mut failures = outcomes.into_iter().filter_map(Result::err);
    match failures.find(|(_, code)| *code != RDKafkaErrorCode::GroupIdNotFound) {
        Some((subject, code)) => Err(anyhow!("{subject}: {code}")),
        None => Ok(()),
    }
}

async fn remove_database(Cluster { endpoints, name }: &Cluster) -> Result<()> {
    let client = mongodb::Client::with_uri_str(&endpoints.mongodb_uri).await?;
    Ok(client.database(name).drop().await?)
}

fn remove_keys(Cluster { endpoints, name }: &Cluster) -> Result<()> {
    let mut redis =
        redis::Client::open(&*endpoints.redis_url)?.get_connection_with_timeout(TIMEOUT)?;
    redis.set_read_timeout(Some(TIMEOUT))?;
    let keys: Vec<Vec<u8>> = redis.scan_match(format!("{name}*"))?.collect::<Result<_, _>>()?;
    keys.chunks(1000).try_for_each(|keys| Ok(redis.unlink(keys)?))
}
