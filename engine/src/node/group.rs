//! In a cluster, a Kafka consumer group on an empty topic decides which node owns which partition.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::{ClientContext, TopicPartitionList};

use super::coordinator::Coordinator;
use crate::config::KafkaConfig;
use crate::log::kafka;
use crate::shard::Command;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Callbacks run inside `poll`, on the one thread that calls it, so the lock is never contended.
struct Member(Mutex<Coordinator>);

impl Member {
    fn coordinator(&self) -> MutexGuard<'_, Coordinator> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Member {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        kafka::log(facility, message);
    }
}

fn numbers(partitions: &TopicPartitionList) -> Vec<u32> {
    partitions.elements().iter().map(|element| element.partition() as u32).collect()
}

impl ConsumerContext for Member {
    /// The group gives a partition to its next owner only after this has returned.
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(gained) => self.coordinator().acquire(numbers(gained).into_iter()),
            Rebalance::Revoke(lost) if consumer.assignment_lost() => {
                self.coordinator().lose(&numbers(lost))
            }
            Rebalance::Revoke(moved) => {
                self.coordinator().give_up(&numbers(moved), Command::Release)
            }
            Rebalance::Error(error) => tracing::warn!("the group could not rebalance: {error}"),
        }
    }
}

/// Owns what the group assigns, until the node stops.
pub fn follow(config: &KafkaConfig, coordinator: Coordinator) -> anyhow::Result<()> {
    let settings = [
        ("group.id", config.group.as_str()),
        ("group.protocol", "classic"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("session.timeout.ms", "6000"),
        ("heartbeat.interval.ms", "500"),
        ("enable.auto.commit", "false"),
        // Nothing is ever written to the topic, so fetching it may be as lazy as can be.
        ("fetch.wait.max.ms", "5000"),
    ];
    let member = Member(Mutex::new(coordinator));
    let consumer: BaseConsumer<_> =
        config.client("owner", &settings).create_with_context(member)?;
    consumer.subscribe(&[&config.owners_topic()])?;
    while !consumer.context().coordinator().is_stopping() {
        match consumer.poll(POLL_INTERVAL) {
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error.into()),
            Some(Err(error)) => tracing::warn!("group {}: {error}", config.group),
            _ => {}
        }
    }
    // All is committed before the consumer is dropped, which leaves the group.
    consumer.context().coordinator().stop();
    Ok(())
}
