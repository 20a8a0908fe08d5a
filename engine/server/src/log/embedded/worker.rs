//! A lane's thread: it syncs appends in groups, feeds the shards, and frees what is done.

use std::time::{Duration, Instant};

use corelane_core::Lane;
use corelane_runtime::ring::{Doorbell, Receiver, Sender};

use super::chunk::Chunk;
use super::disk_log::DiskLog;
use super::rest::{Group, Rest};
use crate::log::{Confirm, NewRecord};
use crate::status::PartitionMap;

const TRIM_INTERVAL: Duration = Duration::from_millis(250);
/// A group of appends is closed once it is this large.
const GROUP_BYTES: usize = 4 << 20;

pub struct Append {
    pub records: Vec<NewRecord>,
    pub confirm: Confirm,
}

pub struct Seek {
    pub partition: u32,
    pub epoch: u64,
    /// Without one, the shard no longer reads the partition.
    pub offset: Option<u64>,
}

/// The worker's end of the rings to one shard.
pub struct ShardLink {
    pub appends: Receiver<Append>,
    pub seeks: Receiver<Seek>,
    pub chunks: Sender<(u64, Chunk)>,
}

#[derive(Clone, Copy)]
struct Cursor {
    shard: usize,
    epoch: u64,
    offset: u64,
}

pub struct Worker {
    lane: Lane,
    log: DiskLog,
    shards: Vec<ShardLink>,
    map: &'static PartitionMap,
    cursors: Vec<Option<Cursor>>,
    /// For each shard, the partition that was fed last, so that partitions take turns.
    last_fed: Vec<usize>,
    next_trim: Instant,
}

impl Worker {
    pub fn new(
        lane: Lane,
        log: DiskLog,
        shards: Vec<ShardLink>,
        map: &'static PartitionMap,
    ) -> Self {
        (0..).zip(log.ends()).for_each(|(partition, &end)| map.set_end(lane, partition, end));
        let (cursors, last_fed) = (vec![None; log.ends().len()], vec![0; shards.len()]);
        Worker { lane, log, shards, map, cursors, last_fed, next_trim: Instant::now() }
    }

    pub fn run(mut self, bell: &Doorbell) -> anyhow::Result<()> {
        let mut rest = Rest::new(self.lane);
        while !self.shards.iter().all(|link| link.seeks.is_abandoned()) {
            self.take_seeks()?;
            let started = Instant::now();
            let group = self.append()?;
            let has_appended = group.is_some();
            self.feed()?;
            if let Some(group) = group {
                let is_behind = (0..self.shards.len()).any(|it| self.next_behind(it).is_some());
                std::thread::sleep(rest.after(group, started.elapsed(), is_behind));
            }
            let has_more_to_trim = Instant::now() >= self.next_trim && self.trim()?;
            if !has_appended && !has_more_to_trim {
                bell.park((!self.log.is_empty()).then_some(TRIM_INTERVAL));
            }
        }
        Ok(())
    }

    fn take_seeks(&mut self) -> anyhow::Result<()> {
        for (shard, link) in self.shards.iter_mut().enumerate() {
            while let Ok(Seek { partition, epoch, offset }) = link.seeks.pop() {
                self.log.check_reaches(partition, offset.unwrap_or(0))?;
                let cursor = &mut self.cursors[partition as usize];
                if offset.is_some() || cursor.is_some_and(|cursor| cursor.shard == shard) {
                    *cursor = offset.map(|offset| Cursor { shard, epoch, offset });
                }
            }
        }
        Ok(())
    }

    fn append(&mut self) -> anyhow::Result<Option<Group>> {
        let (mut records, mut confirms) = (Vec::new(), Vec::new());
        let share_bytes = GROUP_BYTES / self.shards.len();
        for link in &mut self.shards {
            let mut bytes = 0;
            while bytes < share_bytes
                && let Ok(append) = link.appends.pop()
            {
                bytes += append.records.iter().map(|record| record.payload.len()).sum::<usize>();
                records.extend(append.records);
                confirms.push(append.confirm);
            }
        }
        if confirms.is_empty() {
            return Ok(None);
        }
        let chunks = Chunk::pack(records, self.log.ends());
        self.log.append(&chunks, Instant::now())?;
        let bytes = chunks.iter().map(|chunk| chunk.packed().len()).sum();
        let had_company = confirms.len() > 1 || self.shards.iter().any(|it| !it.appends.is_empty());
        for chunk in chunks {
            self.map.set_end(self.lane, chunk.partition, chunk.end);
            // A shard that keeps up gets the chunk straight away, without a read.
            if let Some(cursor) = self.cursors[chunk.partition as usize]
                && cursor.offset == chunk.first
            {
                self.offer(chunk);
            }
        }
        confirms.into_iter().for_each(|confirm| _ = confirm.send(Ok(())));
        Ok(Some(Group { bytes, had_company }))
    }

    fn offer(&mut self, chunk: Chunk) {
        let end = chunk.end;
        if let Some(cursor) = &mut self.cursors[chunk.partition as usize]
            && self.shards[cursor.shard].chunks.try_send((cursor.epoch, chunk)).is_ok()
        {
            cursor.offset = end;
        }
    }

    /// Reads ahead for each shard until its ring is full or it has caught up.
    fn feed(&mut self) -> anyhow::Result<()> {
        for shard in 0..self.shards.len() {
            while !self.shards[shard].chunks.is_full()
                && let Some((partition, offset)) = self.next_behind(shard)
            {
                self.last_fed[shard] = partition;
                let chunk = self.log.read(partition as u32, offset)?;
                self.offer(chunk);
            }
        }
        Ok(())
    }

    fn next_behind(&self, shard: usize) -> Option<(usize, u64)> {
        let partitions = self.cursors.len();
        (1..=partitions).find_map(|step| {
            let partition = (self.last_fed[shard] + step) % partitions;
            let cursor = self.cursors[partition].filter(|cursor| cursor.shard == shard)?;
            (cursor.offset < self.log.ends()[partition]).then_some((partition, cursor.offset))
        })
    }

    fn trim(&mut self) -> anyhow::Result<bool> {
        // Never past a cursor: a shard that has just recovered reads again what it then passes over.
        let done = |partition| {
            let done = self.map.progress(self.lane, partition).resume_offset;
            self.cursors[partition as usize].map_or(done, |cursor| done.min(cursor.offset))
        };
        let has_more = self.log.trim(done, Instant::now())?;
        if !has_more {
            self.next_trim = Instant::now() + TRIM_INTERVAL;
        }
        Ok(has_more)
    }
}
