//! The embedded logs. Each lane has files and a thread of its own, so that a critical message's
//! sync never queues behind another lane's writes.

mod chunk;
mod disk_log;
mod log_file;
mod migration;
mod rest;
mod worker;

use std::path::Path;

use anyhow::{Context, ensure};
use corelane_core::Lane;
use corelane_core::dispatch::Record;
use corelane_runtime::fatal;
use corelane_runtime::ring::{Doorbell, Receiver, Sender, ring};
use corelane_storage::mark::cannot_use;

use self::chunk::Chunk;
use self::disk_log::{DiskLog, Paths};
use self::worker::{Append, Seek, ShardLink, Worker};
use super::{LaneLog, LogError, LogReader, LogWriter, NewRecord, Receipt};
use crate::status::{Disk, PartitionMap};
use crate::threads;

/// Appends that one shard may have waiting.
const APPENDS: usize = 8192;
/// Chunks read ahead for one shard.
const CHUNKS: usize = 64;

fn all_paths(data_dir: &Path) -> [Paths; 3] {
    Lane::ALL.map(|lane| Paths::new(data_dir, lane))
}

/// In any layout.
pub fn exists(data_dir: &Path, lane: Lane) -> bool {
    let paths = Paths::new(data_dir, lane);
    paths.mark().exists() || migration::old_path(&paths).exists()
}

/// Makes an empty log for each lane.
pub fn create(data_dir: &Path, partitions: u32) -> anyhow::Result<()> {
    let create = |paths| DiskLog::create(paths, vec![0; partitions as usize]).map(drop);
    all_paths(data_dir).into_iter().try_for_each(create)
}

/// Makes each lane's log from its file of an earlier layout, and leaves that as it is.
pub fn migrate(data_dir: &Path, partitions: u32) -> anyhow::Result<()> {
    let all = all_paths(data_dir);
    // Without the old files, any log files here are the only copy, and no leftovers to be replaced.
    for path in all.iter().map(migration::old_path) {
        ensure!(path.exists(), "{} is missing", path.display());
    }
    // If it was the disk that had no room, the copies must not leave it full.
    let undo = |_: &_| all.iter().for_each(|paths| _ = paths.delete_files_below(u64::MAX));
    all.iter().try_for_each(|paths| migration::migrate(paths, partitions)).inspect_err(undo)
}

pub fn delete_migrated(data_dir: &Path) -> anyhow::Result<()> {
    let paths = all_paths(data_dir).map(|paths| migration::old_path(&paths));
    let delete = |path: &Path| std::fs::remove_file(path).with_context(cannot_use(path));
    paths.iter().filter(|path| path.exists()).try_for_each(|path| delete(path))
}

/// Opens a lane's log, with an end for each shard. Its thread stops when all readers are dropped.
pub fn open(
    data_dir: &Path,
    lane: Lane,
    partition_map: &'static PartitionMap,
    disk: &'static Disk,
    shard_bells: &[Doorbell],
) -> threads::Spawned<LaneLog> {
    let (log, bell) = (DiskLog::open(Paths::new(data_dir, lane))?, Doorbell::default());
    let connect = |shard_bell| {
        let epochs = vec![0; log.ends().len()];
        let (appends, append_inbox) = ring(APPENDS, &bell);
        let (seeks, seek_inbox) = ring(4 * epochs.len(), &bell);
        let (chunk_outbox, chunks) = ring(CHUNKS, shard_bell);
        let reader = Reader { lane, seeks, chunks, bell: bell.clone(), epochs, current: None };
        let writer = Writer { lane, appends, disk };
        let log = LaneLog { reader: Box::new(reader), writer: Box::new(writer) };
        (log, ShardLink { appends: append_inbox, seeks: seek_inbox, chunks: chunk_outbox })
    };
    let (logs, shards) = shard_bells.iter().map(connect).unzip();
    let worker = Worker::new(lane, log, shards, partition_map);
    let run = move || worker.run(&bell).unwrap_or_else(|error| fatal::exit(format!("{error:#}")));
    Ok((logs, threads::spawn(&format!("log-{lane}"), run)?))
}

/// It sets no record aside. Intake has checked every record, so one is dead only if its channel has
/// left the config since. The trace and the log line are then all that is left of it.
struct Writer {
    lane: Lane,
    appends: Sender<Append>,
    disk: &'static Disk,
}

impl LogWriter for Writer {
    fn append(&mut self, records: Vec<NewRecord>) -> Receipt {
        let (confirm, receipt) = Receipt::pending();
        match self.disk.check_room(self.lane) {
            // A full ring drops `confirm`, which fails the receipt.
            Ok(()) => _ = self.appends.try_send(Append { records, confirm }),
            Err(full) => _ = confirm.send(Err(LogError(full.to_string()))),
        }
        receipt
    }
}

struct Reader {
    lane: Lane,
    seeks: Sender<Seek>,
    chunks: Receiver<(u64, Chunk)>,
    bell: Doorbell,
    /// Counts each partition's seeks. A chunk from before the last one is stale.
    epochs: Vec<u64>,
    current: Option<Chunk>,
}

impl LogReader for Reader {
    fn seek(&mut self, partition: u32, offset: Option<u64>) {
        let epoch = &mut self.epochs[partition as usize];
        *epoch += 1;
        self.current.take_if(|chunk| chunk.partition == partition);
        self.seeks.send(Seek { partition, epoch: *epoch, offset });
    }

    fn read(&mut self, take: &mut dyn FnMut(Record<'_>)) -> bool {
        loop {
            if let Some(record) = self.current.as_mut().and_then(|it| it.next_record(self.lane)) {
                take(record.unwrap_or_else(|error| {
                    fatal::exit(format!("the {} log has a corrupt record: {error}", self.lane))
                }));
                return true;
            }
            self.current = None;
            let Ok((epoch, chunk)) = self.chunks.pop() else { return false };
            // The worker sleeps on a full ring; by half-way there is enough room to be worth a wake.
            if self.chunks.slots() == CHUNKS / 2 {
                self.bell.ring();
            }
            self.current = (epoch == self.epochs[chunk.partition as usize]).then_some(chunk);
        }
    }
}
