//! Serves the shards' requests about money: it writes the books and their rows, and reads them.

use corelane_ledger::ledger::Commit;
use futures_util::future::{try_join, try_join_all};
use tokio::sync::Semaphore;

use crate::error::StoreResult;
use crate::journal::{Entry, Journal};
use crate::kv::Kv;
use crate::requests::{Batch, Done, Job, ReplyTo};
use crate::{books, directory, protocol};

const CONCURRENT_RECOVERIES: usize = 8;

pub struct LedgerWriter<S> {
    store: S,
    partitions: u32,
    /// Where other nodes reach this one.
    address: String,
    recoveries: Semaphore,
}

impl<S: Journal + Kv> LedgerWriter<S> {
    pub fn new(store: S, partitions: u32, address: String) -> Self {
        let recoveries = Semaphore::new(CONCURRENT_RECOVERIES);
        LedgerWriter { store, partitions, address, recoveries }
    }

    /// Writes the commits among the jobs first, and together. Any number of batches may be under
    /// way. Fails only if the store is broken.
    pub async fn run(&self, batch: Batch<Job>, reply: ReplyTo<'_, Done>) -> StoreResult<()> {
        let (mut waves, mut others) = (Vec::new(), Vec::new());
        for (shard, job) in batch {
            match job {
                Job::Commit(wave) => waves.push((shard, wave)),
                job => others.push(self.work(shard, job, reply)),
            }
        }
        try_join(self.commit(waves, reply), try_join_all(others)).await.map(drop)
    }

    async fn commit(&self, waves: Batch<Vec<Commit>>, reply: ReplyTo<'_, Done>) -> StoreResult<()> {
        if waves.is_empty() {
            return Ok(());
        }
        let entry = |it: &Commit| Entry::by_owner(it.claim, it.sequence, it.entry.clone());
        let entries = Vec::from_iter(waves.iter().flat_map(|(_, wave)| wave).map(entry));
        let mut held = protocol::insert(&self.store, &entries).await?.into_iter();
        for (shard, wave) in waves {
            reply(shard, Done::Committed(wave.iter().map(|it| it.claim).zip(&mut held).collect()));
        }
        Ok(())
    }

    async fn work(&self, shard: usize, job: Job, reply: ReplyTo<'_, Done>) -> StoreResult<()> {
        let store = &self.store;
        let done = match job {
            Job::Commit(wave) => return self.commit(vec![(shard, wave)], reply).await,
            Job::Claim(pending) => {
                let (partition, id) = (pending.partition, pending.id);
                let claim = pending.unless_called_off(async {
                    let _turn = self.recoveries.acquire().await;
                    books::claim(store, partition, self.partitions).await
                });
                let Some((claim, book)) = claim.await.transpose()? else { return Ok(()) };
                Done::Claimed(id, claim, book.into())
            }
            Job::Confirm(claims) => {
                let held =
                    store.persist(|| directory::confirm(store, &claims, &self.address)).await?;
                Done::Confirmed(claims.into_iter().zip(held).collect())
            }
            Job::LookUp(lookups) => {
                let wanted = Vec::from_iter(lookups.iter().map(|it| (it.claim.partition, it.row)));
                let found = books::look_up(store, &wanted).await?;
                Done::Found(lookups.into_iter().zip(found).collect())
            }
            Job::Save(rows) => {
                store.persist(|| store.put_rows(&rows)).await.map(|()| Done::Saved)?
            }
        };
        reply(shard, done);
        Ok(())
    }
}
