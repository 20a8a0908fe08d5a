//! Compares the journals' progress with the topics, once a second, away from the shards.

use std::iter::repeat;
use std::time::Duration;

use anyhow::{Context, Result};
use corelane_core::PerLane;
use corelane_kafka::find_offsets;
use corelane_runtime::fatal;
use itertools::izip;
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use super::probe::{in_order, list, places};
use super::topics::TIMEOUT;
use crate::config::KafkaConfig;
use crate::status::{Node, PartitionMap};
use crate::threads;

const INTERVAL: Duration = Duration::from_secs(1);

pub fn spawn_monitor(node: &'static Node, config: &KafkaConfig) -> Result<()> {
    let settings = [("isolation.level", "read_uncommitted")];
    let consumer = config.assigned_consumer("monitor", &settings).create()?;
    let topics = PerLane::from_fn(|lane| config.topic(lane.name()));
    threads::repeat("kafka-monitor", INTERVAL, move || {
        if let Err(error) = look(&consumer, &topics, &node.partition_map) {
            tracing::warn!("cannot read the topics' offsets: {error:#}");
        }
        while consumer.poll(Duration::ZERO).is_some() {}
    })
}

fn look(consumer: &BaseConsumer, topics: &PerLane<String>, map: &PartitionMap) -> Result<()> {
    let served = Vec::from_iter(map.served());
    if served.is_empty() {
        return Ok(());
    }
    let places = PerLane::from_fn(|lane| places(&topics[lane], &served));
    // In this order, a healthy partition's progress is never past its end.
    let progress =
        PerLane::from_fn(|lane| Vec::from_iter(served.iter().map(|&it| map.progress(lane, it))));
    let all = places.0.concat();
    let answer = find_offsets(consumer, &list(&all, repeat(Offset::End))?, TIMEOUT)?;
    for (lane, places) in places.iter() {
        let ends = in_order(places, &answer)?;
        for (&(topic, partition), done, end) in izip!(places, &progress[lane], ends) {
            let end = end.context("a partition has no leader")?;
            map.set_end(lane, partition, end);
            if done.ended > end {
                fatal::exit(format!(
                    "partition {partition} of {topic} ends at offset {end}, but the journal has \
                     seen {} records of it. If the topic was made anew, start with a new database.",
                    done.ended
                ));
            }
        }
    }
    let offsets = progress.0.iter().flatten().map(|it| Offset::Offset(it.resume_offset as i64));
    Ok(consumer.commit(&list(&all, offsets)?, CommitMode::Async)?)
}
