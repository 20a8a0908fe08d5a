//! What every thread may read of the node. All that changes is in atomics.

mod disk;
mod exposition;
mod figures;
mod partition_map;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use corelane_core::Lane;
use corelane_runtime::clock::Clock;
use corelane_runtime::ring::Doorbell;
use tracing_appender::non_blocking::ErrorCounter;

pub use self::disk::Disk;
pub use self::exposition::render_metrics;
pub use self::figures::{ChannelCounts, Figures};
pub use self::partition_map::{PartitionMap, Waiting};
use crate::config::Config;
use crate::metrics::{Count, ShardMetrics, SourceMetrics, TopicMetrics};

const NONE: usize = usize::MAX;

pub struct Node {
    /// As it was at the start.
    pub config: Config,
    /// Where it listens.
    pub address: SocketAddr,
    /// One for each shard.
    pub bells: Vec<Doorbell>,
    pub coordinator_bell: Doorbell,
    pub partition_map: PartitionMap,
    pub metrics: Vec<ShardMetrics>,
    /// Every series is there from the start, so that an alert sees its first increase.
    pub topics: BTreeMap<String, TopicMetrics>,
    pub sources: BTreeMap<String, SourceMetrics>,
    pub counts: NodeMetrics,
    dropped_log_lines: ErrorCounter,
    /// Of any channel, before or since a reload.
    pub longest_timeout_ms: AtomicU64,
    /// All shards go by it.
    pub clock: Clock,
    id: u64,
    pub disk: Disk,
    /// Until when, on that clock, the group gives no other node our partitions.
    session_until_us: AtomicU64,
    /// The shard that keeps each partition's book.
    books: Vec<AtomicUsize>,
    assigned: AtomicUsize,
    is_stopping: AtomicBool,
}

#[derive(Default)]
pub struct NodeMetrics {
    pub lease_fallbacks: Count,
    pub reloads: Count,
    pub refused_reloads: Count,
    pub changes_needing_restart: Count,
    /// Of the last reconciliation.
    pub reconciled_at_s: Count,
    pub discrepancies: Count,
}

impl Node {
    /// It is never freed, so that every thread and task can borrow from it.
    pub fn new(config: Config, address: SocketAddr, log_lines: ErrorCounter) -> &'static Node {
        let mut topics = Vec::from_iter(config.sources.iter().map(|source| source.topic.clone()));
        if let Some(kafka) = config.backend.kafka() {
            topics.extend(Lane::ALL.map(|lane| kafka.topic(lane.name())));
        }
        let sources = config.sources.iter().map(|it| (it.name.clone(), SourceMetrics::default()));
        let timeout = config.channels.iter().map(|it| it.timeout).max().unwrap_or_default();
        Box::leak(Box::new(Node {
            address,
            bells: (0..config.shards).map(|_| Doorbell::default()).collect(),
            coordinator_bell: Doorbell::default(),
            partition_map: PartitionMap::new(config.policy.partitions),
            metrics: (0..config.shards).map(|_| ShardMetrics::new(config.channels.len())).collect(),
            topics: topics.into_iter().map(|topic| (topic, Default::default())).collect(),
            sources: sources.collect(),
            counts: NodeMetrics::default(),
            dropped_log_lines: log_lines,
            longest_timeout_ms: AtomicU64::new(timeout.as_millis() as u64),
            clock: Clock::start(),
            id: rand::random(),
            disk: Disk::default(),
            session_until_us: AtomicU64::new(0),
            books: (0..config.policy.partitions).map(|_| AtomicUsize::new(NONE)).collect(),
            assigned: AtomicUsize::new(NONE),
            is_stopping: AtomicBool::new(false),
            config,
        }))
    }

    pub fn partitions(&self) -> u32 {
        self.config.policy.partitions
    }

    pub fn book_shard(&self, partition: u32) -> Option<usize> {
        Some(self.books.get(partition as usize)?.load(Ordering::Relaxed)).filter(|&it| it != NONE)
    }

    pub fn set_book_shard(&self, partition: u32, shard: Option<usize>) {
        self.books[partition as usize].store(shard.unwrap_or(NONE), Ordering::Relaxed);
    }

    /// How many partitions the node should serve, if it knows.
    pub fn set_assigned(&self, partitions: Option<usize>) {
        self.assigned.store(partitions.unwrap_or(NONE), Ordering::Relaxed);
    }

    pub fn set_session(&self, until_us: u64) {
        self.session_until_us.store(until_us, Ordering::Relaxed);
    }

    pub fn session_until_us(&self) -> u64 {
        self.session_until_us.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Release);
        self.coordinator_bell.ring();
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }

    /// One of the shards' counts, added up.
    pub fn total(&self, count: impl Fn(&ShardMetrics) -> &Count) -> u64 {
        self.metrics.iter().map(|shard| count(shard).get()).sum()
    }

    /// Whether all sends wait after a restore.
    pub fn is_held(&self) -> bool {
        self.total(|shard| &shard.is_held) > 0
    }

    /// The shortest dedup window in force on any of the node's partitions.
    pub fn dedup_window_s(&self) -> u64 {
        self.metrics.iter().map(|shard| shard.dedup_window_s.get()).min().unwrap_or(0)
    }

    /// Why the node is not ready, if it is not.
    pub fn unreadiness(&self) -> Option<String> {
        let served =
            self.partition_map.served().filter(|&it| self.book_shard(it).is_some()).count();
        let assigned = self.assigned.load(Ordering::Relaxed);
        if self.is_stopping() {
            Some("stopping".into())
        } else if assigned == NONE {
            Some("waiting to be assigned partitions".into())
        } else {
            (served < assigned).then(|| format!("{served} of {assigned} partitions are recovered"))
        }
    }
}
