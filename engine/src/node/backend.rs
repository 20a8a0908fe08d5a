//! Opens the store and the logs, embedded or on Kafka and MongoDB.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, anyhow, bail};
use corelane_core::{Lane, PerLane};

use crate::config::{Backend, Config, KafkaConfig, MongoConfig};
use crate::log::{Board, LaneLog, embedded, kafka};
use crate::ring::Doorbell;
use crate::store::{self, EmbeddedStore, Genesis, MongoStore, Store, StoreLink};

pub struct Opened {
    /// For each shard.
    pub links: Vec<(StoreLink, PerLane<LaneLog>)>,
    /// They end, and close their files, once the shards have.
    pub threads: Vec<JoinHandle<()>>,
}

pub fn open(config: &Config, board: &Arc<Board>, bells: &[Doorbell]) -> anyhow::Result<Opened> {
    match &config.backend {
        Backend::Embedded { data_dir } => open_embedded(config, data_dir, board, bells)
            .with_context(|| format!("cannot use the data folder {}", data_dir.display())),
        Backend::Cluster { kafka, mongodb } => open_cluster(config, kafka, mongodb, board, bells),
    }
}

fn open_embedded(
    config: &Config,
    data_dir: &Path,
    board: &Arc<Board>,
    bells: &[Doorbell],
) -> anyhow::Result<Opened> {
    let partitions = config.policy.partitions;
    // It holds users' messages, so it is the owner's alone.
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir)?;
    let store = EmbeddedStore::open(&data_dir.join("state.redb")).map_err(|error| match error {
        redb::DatabaseError::DatabaseAlreadyOpen => anyhow!("another process is using it"),
        error => error.into(),
    })?;
    let runtime = store::tokio_runtime()?;
    let stored = runtime.block_on(store.genesis())?;
    if let Some(genesis) = &stored {
        genesis.check(partitions, "")?;
        // An empty log in its place would hand out offsets that the journal holds to be done.
        if let Some(lost) =
            Lane::ALL.map(|lane| embedded::path(data_dir, lane)).iter().find(|path| !path.exists())
        {
            bail!("{} is missing", lost.display());
        }
    }

    let mut threads = Vec::new();
    let logs = PerLane::try_from_fn(|lane| {
        let open = || embedded::open(data_dir, lane, partitions, board.clone(), bells);
        let (logs, thread) = with_priority_of(lane, open)?;
        threads.push(thread);
        anyhow::Ok(logs)
    })?;
    // The files' names must be as durable as what goes into them.
    for folder in data_dir.canonicalize()?.ancestors().take(2) {
        File::open(folder).and_then(|folder| folder.sync_all())?;
    }
    let fresh = || Genesis::new("", vec![PerLane::default(); partitions as usize]);
    let genesis = runtime.block_on(store.insert_genesis(&stored.unwrap_or_else(fresh)))?;
    let (links, thread) = store::spawn(runtime, store, genesis, config.policy.clone(), bells)?;
    threads.push(thread);
    Ok(Opened { links: pair(links, logs), threads })
}

fn open_cluster(
    config: &Config,
    log: &KafkaConfig,
    mongodb: &MongoConfig,
    board: &Arc<Board>,
    bells: &[Doorbell],
) -> anyhow::Result<Opened> {
    let partitions = config.policy.partitions;
    let runtime = store::tokio_runtime()?;
    let store = runtime.block_on(MongoStore::connect(mongodb)).context("cannot use MongoDB")?;
    let stored = runtime.block_on(store.genesis()).context("cannot use MongoDB")?;
    stored.iter().try_for_each(|genesis| genesis.check(partitions, &log.topic_prefix))?;
    kafka::create_topics(log, partitions)?;
    let genesis = match stored {
        Some(genesis) => genesis,
        None => {
            let genesis = Genesis::new(&log.topic_prefix, kafka::start_offsets(log, partitions)?);
            runtime.block_on(store.insert_genesis(&genesis))?
        }
    };
    genesis.check(partitions, &log.topic_prefix)?;

    let logs =
        PerLane::try_from_fn(|lane| with_priority_of(lane, || kafka::open(log, lane, bells)))?;
    kafka::spawn_monitor(log.clone(), board)?;
    let (links, thread) = store::spawn(runtime, store, genesis, config.policy.clone(), bells)?;
    Ok(Opened { links: pair(links, logs), threads: vec![thread] })
}

/// The threads that `open` starts, librdkafka's too, inherit the scheduling of the one it runs on.
fn with_priority_of<T: Send>(lane: Lane, open: impl FnOnce() -> T + Send) -> T {
    let open = || {
        if lane == Lane::Critical {
            corelane_slice::prefer_short_slices();
        }
        open()
    };
    let opened = std::thread::scope(|scope| scope.spawn(open).join());
    opened.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn pair(links: Vec<StoreLink>, logs: PerLane<Vec<LaneLog>>) -> Vec<(StoreLink, PerLane<LaneLog>)> {
    let [critical, normal, bulk] = logs.0;
    let logs = critical.into_iter().zip(normal).zip(bulk);
    links
        .into_iter()
        .zip(logs.map(|((critical, normal), bulk)| PerLane([critical, normal, bulk])))
        .collect()
}
