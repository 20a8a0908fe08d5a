//! Asks the partitions' leaders for offsets.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;

const METADATA_TIMEOUT: Duration = Duration::from_millis(500);

/// Blocks. librdkafka remembers for minutes that a topic or a leader was missing, and does not ask
/// again by itself. So a failure renews its metadata for the next try.
pub fn find_offsets<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    query: &TopicPartitionList,
    timeout: Duration,
) -> KafkaResult<TopicPartitionList> {
    let answer = consumer.offsets_for_times(query.clone(), timeout);
    if !answer.as_ref().is_ok_and(|list| list.elements().iter().all(|it| it.error().is_ok())) {
        for topic in BTreeSet::from_iter(query.elements().iter().map(|it| it.topic())) {
            _ = consumer.fetch_metadata(Some(topic), METADATA_TIMEOUT);
        }
    }
    answer
}
