//! Makes and checks the topics at the start.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use corelane_core::{Lane, PerLane};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::probe::Probe;
use crate::config::{KafkaConfig, StartAt};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_REPLICAS: usize = 3;

/// Makes the topics that are missing, and checks that all have the right number of partitions.
pub fn create_topics(
    config: &KafkaConfig,
    partitions: u32,
    is_first_start: bool,
) -> anyhow::Result<()> {
    let probe = Probe::new(config.client("admin", &[]), TIMEOUT)?;
    let metadata = || probe.metadata(None);
    let partitioned =
        Lane::ALL.map(|lane| config.topic(lane.name())).into_iter().chain([config.owners_topic()]);
    let topics: Vec<_> = partitioned
        .map(|name| (name, Some(partitions)))
        .chain([(config.topic("dead"), None)])
        .collect();

    let mut known = metadata()?;
    let count = |known: &rdkafka::metadata::Metadata, name: &str| {
        let topic = known.topics().iter().find(|topic| topic.name() == name);
        topic.map(|topic| topic.partitions().len() as u32).filter(|&count| count > 0)
    };
    for (name, wanted) in &topics {
        if let (Some(wanted), Some(found)) = (*wanted, count(&known, name)) {
            ensure!(
                wanted == found,
                "topic {name} has {found} partitions, and the config's `partitions` is {wanted}"
            );
        }
    }

    for name in Lane::ALL.map(|lane| config.topic(lane.name())) {
        // A new one would hand out offsets that the journal holds to be done.
        ensure!(
            is_first_start || count(&known, &name).is_some(),
            "topic {name} is gone, but the database has its offsets; to start afresh, use a new database"
        );
    }

    let replicas = known.brokers().len().min(MOST_REPLICAS) as i32;
    let missing = topics.iter().filter(|(name, _)| count(&known, name).is_none());
    let missing: Vec<_> =
        missing.map(|(name, wanted)| new_topic(name, wanted.unwrap_or(1), replicas)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let admin: AdminClient<DefaultClientContext> = config.client("admin", &[]).create()?;
    let options =
        AdminOptions::new().operation_timeout(Some(TIMEOUT)).request_timeout(Some(2 * TIMEOUT));
    for result in futures_lite::future::block_on(admin.create_topics(&missing, &options))? {
        match result {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((name, error)) => bail!("cannot make topic {name}: {error}"),
        }
    }
    let deadline = Instant::now() + 3 * TIMEOUT;
    while let Some((name, _)) = topics.iter().find(|(name, _)| count(&known, name).is_none()) {
        ensure!(Instant::now() < deadline, "topic {name} was made, but does not appear");
        std::thread::sleep(Duration::from_millis(50));
        known = metadata()?;
    }
    Ok(())
}

fn new_topic(name: &str, partitions: u32, replicas: i32) -> NewTopic<'_> {
    // With three replicas, an acknowledgement must mean that a second broker has the record.
    let in_sync = if replicas == MOST_REPLICAS as i32 { "2" } else { "1" };
    NewTopic::new(name, partitions as i32, TopicReplication::Fixed(replicas))
        .set("min.insync.replicas", in_sync)
        .set("cleanup.policy", "delete")
}

/// Where a deployment's first start begins to read.
pub fn start_offsets(config: &KafkaConfig, partitions: u32) -> anyhow::Result<Vec<PerLane<u64>>> {
    let consumer: BaseConsumer = config.assigned_consumer("admin", &[]).create()?;
    let all: Vec<_> = (0..partitions).collect();
    let deadline = Instant::now() + 3 * TIMEOUT;
    let offsets_at = |position| loop {
        // A partition that has just been made may have no leader yet.
        match offsets(&consumer, config, &all, position) {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
            result => break result.context("cannot read the topics' offsets"),
        }
    };
    let (first, end) = (offsets_at(Offset::Beginning)?, offsets_at(Offset::End)?);
    match config.start_at {
        Some(StartAt::Latest) => Ok(end),
        None if first != end => bail!(
            "this is a first start, and the topics {}.* already hold records; set `kafka.start_at` \
             to \"earliest\" to send them, or to \"latest\" to leave them",
            config.topic_prefix
        ),
        _ => Ok(first),
    }
}

/// The first or the end offsets of the given partitions.
pub(super) fn offsets(
    consumer: &BaseConsumer,
    config: &KafkaConfig,
    partitions: &[u32],
    position: Offset,
) -> KafkaResult<Vec<PerLane<u64>>> {
    let topics = PerLane::from_fn(|lane| config.topic(lane.name()));
    let mut query = TopicPartitionList::new();
    for (topic, &partition) in
        topics.0.iter().flat_map(|topic| partitions.iter().map(move |p| (topic, p)))
    {
        query.add_partition_offset(topic, partition as i32, position)?;
    }
    let answer = consumer.offsets_for_times(query, TIMEOUT)?;
    let offset = |topic: &str, partition: u32| {
        let found =
            answer.find_partition(topic, partition as i32).filter(|found| found.error().is_ok());
        match found.map(|found| found.offset()) {
            Some(Offset::Offset(offset)) => Ok(offset as u64),
            _ => Err(KafkaError::OffsetFetch(RDKafkaErrorCode::LeaderNotAvailable)),
        }
    };
    let row = |&partition: &u32| PerLane::try_from_fn(|lane| offset(&topics[lane], partition));
    partitions.iter().map(row).collect()
}
