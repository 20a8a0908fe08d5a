//! One run's share of a stack: a random name for its topics, groups, database and Redis keys.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use mongodb::{Client, Database, bson::doc};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use redis::{Commands, ScanOptions};

use super::{Endpoints, kafka};
use crate::lane::Lane;
use crate::worker::block_on;

const TIMEOUT: Duration = Duration::from_secs(20);
/// As the engine has for its own topics.
const MOST_REPLICAS: usize = 3;

#[derive(Clone)]
pub struct Namespace {
    pub endpoints: Endpoints,
    pub name: String,
}

impl Namespace {
    pub fn new(endpoints: Endpoints) -> Self {
        Self { endpoints, name: format!("corelane-bench-{:016x}", rand::random::<u64>()) }
    }

    /// Removes all that bears its name, and nothing else.
    pub fn remove(&self) {
        let removals = [
            ("topics and groups", block_on(TIMEOUT, self.remove_topics_and_groups())),
            ("database", block_on(TIMEOUT, async { Ok(self.database().await?.drop().await?) })),
            ("Redis keys", self.remove_keys()),
        ];
        for (what, removal) in removals {
            if let Err(error) = removal {
                eprintln!("warning: could not remove the {what} of {}: {error:#}", self.name);
            }
        }
    }

    pub fn topic(&self, lane: Lane) -> String {
        format!("{}.{lane}", self.name)
    }

    pub fn create_topics(&self, partitions: u32) -> Result<()> {
        self.create_named_topics(&Lane::ALL.map(|lane| self.topic(lane)), partitions)
    }

    /// Returns once every partition's leader answers.
    pub fn create_named_topics(&self, names: &[String], partitions: u32) -> Result<()> {
        let admin = self.admin()?;
        let brokers = admin.inner().fetch_metadata(None, TIMEOUT)?.brokers().len();
        let replicas = || TopicReplication::Fixed(brokers.min(MOST_REPLICAS) as i32);
        let topics =
            Vec::from_iter(names.iter().map(|it| NewTopic::new(it, partitions as i32, replicas())));
        block_on(TIMEOUT, async { succeeded(admin.create_topics(&topics, &options()).await?) })
            .context("make the topics")?;
        kafka::await_leaders(&self.endpoints.kafka_client(), names, partitions)
    }

    /// On disk, with the indexes.
    pub fn database_bytes(&self) -> Result<u64> {
        block_on(TIMEOUT, async {
            let reply = self.database().await?.run_command(doc! { "dbStats": 1 }).await?;
            let bytes = serde_json::to_value(reply)?["totalSize"].as_f64();
            Ok(bytes.context("dbStats has no totalSize")? as u64)
        })
    }

    fn owns(&self, topic: &str) -> bool {
        topic.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('.'))
    }

    fn admin(&self) -> Result<AdminClient<DefaultClientContext>> {
        Ok(self.endpoints.kafka_client().create()?)
    }

    async fn remove_topics_and_groups(&self) -> Result<()> {
        let (admin, name) = (self.admin()?, &self.name);
        let metadata = admin.inner().fetch_metadata(None, TIMEOUT)?;
        let all_topics = metadata.topics().iter().map(|topic| topic.name());
        let topics: Vec<_> = all_topics.filter(|topic| self.owns(topic)).collect();
        if topics.is_empty() {
            return Ok(());
        }
        // Groups first: one that holds nothing but offsets vanishes with its topics.
        let mut outcomes =
            admin.delete_groups(&[name, &format!("{name}.progress")], &options()).await?;
        outcomes.retain(|outcome| !matches!(outcome, Err((_, RDKafkaErrorCode::GroupIdNotFound))));
        outcomes.extend(admin.delete_topics(&topics, &options()).await?);
        succeeded(outcomes)
    }

    async fn database(&self) -> Result<Database> {
        Ok(Client::with_uri_str(&self.endpoints.mongodb_uri).await?.database(&self.name))
    }

    fn remove_keys(&self) -> Result<()> {
        let Some(url) = &self.endpoints.redis_url else { return Ok(()) };
        let mut redis = super::redis::connect(url)?;
        let ours = ScanOptions::default().with_pattern(format!("{}*", self.name)).with_count(1000);
        let keys: Vec<Vec<u8>> = redis.scan_options(ours)?.collect::<Result<_, _>>()?;
        keys.chunks(1000).try_for_each(|keys| Ok(redis.unlink(keys)?))
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().operation_timeout(Some(TIMEOUT))
}

fn succeeded(outcomes: Vec<Result<String, (String, RDKafkaErrorCode)>>) -> Result<()> {
    let failure = outcomes.into_iter().find_map(Result::err);
    failure.map_or(Ok(()), |(subject, code)| Err(anyhow!("{subject}: {code}")))
}
