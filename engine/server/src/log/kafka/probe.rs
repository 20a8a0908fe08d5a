//! Asks Kafka about topics, and says why if it cannot. Every call blocks.

#![expect(clippy::disallowed_types, reason = "no shard has a probe")]

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use backon::{BlockingRetryable, ExponentialBuilder};
use corelane_kafka::find_offsets;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

/// A call that fails tells only that it timed out, so the first are short, to hear the cause soon.
const FIRST_TRY: Duration = Duration::from_millis(500);

/// For brokers that are starting, and leaders that are opening a new topic.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A topic and a partition.
pub type Place<'a> = (&'a str, u32);
/// For each place, if it has one.
pub type Offsets = Vec<Option<u64>>;

pub fn places<'a>(topic: &'a str, partitions: &[u32]) -> Vec<Place<'a>> {
    partitions.iter().map(|&partition| (topic, partition)).collect()
}

pub struct Probe {
    consumer: BaseConsumer<Context>,
    brokers: String,
    timeout: Duration,
}

/// Why the last connection failed.
#[derive(Default)]
struct Context(Mutex<Option<(RDKafkaErrorCode, String)>>);

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, SSL};
        let mut cause = self.0.lock();
        let is_settled = matches!(*cause, Some((Authentication | SSL, _)));
        let code = error.rdkafka_error_code().filter(|&code| code != AllBrokersDown);
        if !is_settled && let Some(code) = code {
            *cause = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Context {}

impl Probe {
    pub fn new(client: ClientConfig, timeout: Duration) -> Result<Probe> {
        Probe::at("read_uncommitted", client, timeout)
    }

    /// One to which a partition ends where its first open transaction begins.
    pub fn read_committed(client: ClientConfig, timeout: Duration) -> Result<Probe> {
        Probe::at("read_committed", client, timeout)
    }

    fn at(isolation: &str, mut client: ClientConfig, timeout: Duration) -> Result<Probe> {
        client.set("isolation.level", isolation);
        let brokers = client.get("bootstrap.servers").unwrap_or_default().to_owned();
        let consumer = client.create_with_context(Context::default());
        let consumer = consumer.with_context(|| format!("cannot use Kafka at {brokers}"))?;
        Ok(Probe { consumer, brokers, timeout })
    }

    /// Of one topic, or of all.
    pub fn metadata(&self, topic: Option<&str>) -> Result<Metadata> {
        let (deadline, mut timeout) = (Instant::now() + self.timeout, FIRST_TRY);
        let brokers = &self.brokers;
        loop {
            let answer = self.consumer.fetch_metadata(topic, timeout);
            while self.consumer.poll(Duration::from_millis(1)).is_some() {}
            let mut cause = self.consumer.context().0.lock();
            let left = deadline.saturating_duration_since(Instant::now());
            match (answer, cause.take()) {
                (Ok(metadata), _) => return Ok(metadata),
                (_, Some((RDKafkaErrorCode::Authentication, reason))) => {
                    bail!("Kafka at {brokers} refuses the user name or password: {reason}")
                }
                (_, Some((RDKafkaErrorCode::SSL, reason))) => {
                    bail!("TLS with Kafka at {brokers} fails: {reason}")
                }
                (_, other) if !left.is_zero() => (*cause, timeout) = (other, left.min(2 * timeout)),
                (_, Some((_, reason))) => bail!("cannot reach Kafka at {brokers}: {reason}"),
                (Err(error), None) => bail!("cannot reach Kafka at {brokers}: {error}"),
            }
        }
    }

    /// How many the topic has, if it exists.
    pub fn partitions(&self, topic: &str) -> Result<Option<u32>> {
        let metadata = self.metadata(Some(topic))?;
        let found = metadata.topics().first().context("Kafka's answer has no topic")?;
        match found.error().map(RDKafkaErrorCode::from) {
            None => Ok(Some(found.partitions().len() as u32)),
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
            Some(error) => bail!("cannot read topic {topic}: {error}"),
        }
    }

    pub fn cluster_id(&self) -> Option<String> {
        self.consumer.client().fetch_cluster_id(self.timeout)
    }

    pub fn firsts(&self, places: &[Place]) -> Result<Vec<u64>> {
        self.bounds(places, Offset::Beginning)
    }

    pub fn ends(&self, places: &[Place]) -> Result<Vec<u64>> {
        self.bounds(places, Offset::End)
    }

    fn bounds(&self, places: &[Place], bound: Offset) -> Result<Vec<u64>> {
        let offsets = self.offsets(places, std::iter::repeat(bound))?;
        offsets.into_iter().collect::<Option<_>>().context("a partition has no leader")
    }

    /// For each place, the first record that bears this time or a later one, if there is any.
    pub fn firsts_since(&self, places: &[Place], times_ms: &[i64]) -> Result<Offsets> {
        self.offsets(places, times_ms.iter().copied().map(Offset::Offset))
    }

    fn offsets(&self, places: &[Place], at: impl Iterator<Item = Offset>) -> Result<Offsets> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let answer = find_offsets(&self.consumer, &list(places, at)?, self.timeout);
        in_order(places, &answer.context("cannot read offsets")?)
    }

    /// What the client's group has committed.
    pub fn committed(&self, places: &[Place]) -> Result<Offsets> {
        let query = list(places, std::iter::repeat(Offset::Invalid))?;
        in_order(places, &self.consumer.committed_offsets(query, self.timeout)?)
    }

    /// Of the client's group. `offset` is where it stands, or would begin, at `place`.
    pub fn has_members(&self, group: &str, place: Place, offset: u64) -> Result<bool> {
        let found = self.consumer.fetch_group_list(Some(group), self.timeout)?;
        match found.groups().first().map(|group| group.state()) {
            None | Some("Empty") => Ok(false),
            // So Kafka describes any group of the consumer protocol (KIP-848) to this old request.
            Some("Dead" | "") => self.refuses_outsiders(place, offset),
            Some(_) => Ok(true),
        }
    }

    /// rdkafka lacks the request that describes a new group. But a group with members refuses an
    /// outsider's commit before it looks at the metadata, which here is too long to be stored.
    fn refuses_outsiders(&self, (topic, partition): Place, offset: u64) -> Result<bool> {
        let mut commit = TopicPartitionList::new();
        let mut entry = commit.add_partition(topic, partition as i32);
        entry.set_offset(Offset::Offset(offset as i64))?;
        entry.set_metadata(" ".repeat(i16::MAX as usize));
        let Err(error) = self.consumer.commit(&commit, CommitMode::Sync) else { return Ok(false) };
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::UnknownMemberId) => Ok(true),
            Some(RDKafkaErrorCode::OffsetMetadataTooLarge) => Ok(false),
            _ => Err(error).context("cannot tell whether it has consumers"),
        }
    }
}

/// For a node's start: tries until Kafka is ready, or it is plain that it will not be.
pub fn retry_at_start<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let (began, mut has_told) = (Instant::now(), false);
    let tell = |error: &anyhow::Error, _| {
        if began.elapsed() > FIRST_TRY && !std::mem::replace(&mut has_told, true) {
            tracing::info!("waiting for Kafka: {error:#}");
        }
    };
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(20));
    let pauses = pauses.with_max_delay(FIRST_TRY).without_max_times();
    attempt.retry(pauses).when(|_| began.elapsed() < TIMEOUT).notify(tell).call()
}

pub fn list(places: &[Place], offsets: impl Iterator<Item = Offset>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (&(topic, partition), offset) in places.iter().zip(offsets) {
        list.add_partition_offset(topic, partition as i32, offset)?;
    }
    Ok(list)
}

pub fn in_order(places: &[Place], list: &TopicPartitionList) -> Result<Offsets> {
    let offset = |&(topic, partition): &Place| {
        let which = || format!("no offset for partition {partition} of {topic}");
        let found = list.find_partition(topic, partition as i32).with_context(which)?;
        found.error().with_context(which)?;
        Ok(found.offset().to_raw().and_then(|offset| u64::try_from(offset).ok()))
    };
    places.iter().map(offset).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::kafka::prepare_topics;
    use crate::testing::fresh_kafka;

    #[test]
    #[ignore = "needs the local stack: use tests/run"]
    fn a_topic_is_found_though_it_was_asked_for_too_early() {
        let (config, other) = (fresh_kafka(), fresh_kafka());
        prepare_topics(&other, 1, true).unwrap();
        let probe = Probe::new(config.client("admin", &[]), TIMEOUT).unwrap();
        // A missing topic is forgotten only after those that were cached before it.
        probe.metadata(None).unwrap();
        let topic = config.topic("bulk");
        assert!(probe.ends(&[(&topic, 0)]).is_err());
        prepare_topics(&config, 1, true).unwrap();
        assert_eq!(retry_at_start(|| probe.ends(&[(&topic, 0)])).unwrap(), [0]);
    }
}
