//! The store in one redb file. Its calls block, which is fine on the store's own thread.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use corelane_core::journal::ParcelId;
use redb::{
    Database, Durability, ReadOnlyDatabase, ReadTransaction, ReadableDatabase, ReadableTable,
    TableDefinition, WriteTransaction,
};

use super::{Author, Entry, Founding, Genesis, Host, Journal, Store, StoreError, StoreResult};

const CACHE_BYTES: usize = 4 << 20;

const GENESIS: TableDefinition<(), &str> = TableDefinition::new("genesis");
/// (partition, sequence) → (is a claim, author, bytes)
const JOURNAL: TableDefinition<(u32, u64), (bool, u64, &[u8])> = TableDefinition::new("journal");
const FLOORS: TableDefinition<u32, u64> = TableDefinition::new("floors");
/// (partition, claim, number) → bytes
const PARCELS: TableDefinition<(u32, u64, u64), &[u8]> = TableDefinition::new("parcels");

#[derive(Clone)]
pub struct EmbeddedStore(Arc<Database>);

impl EmbeddedStore {
    /// Holds a lock on the file for as long as it is open.
    pub fn open(path: &Path) -> Result<EmbeddedStore, redb::DatabaseError> {
        Database::builder()
            .set_cache_size(CACHE_BYTES)
            .create(path)
            .map(Arc::new)
            .map(EmbeddedStore)
    }

    /// Refuses a newer layout without a write, which even opening the file is. One that is new, or
    /// must be repaired first, is looked at once it is open.
    pub fn check_version(path: &Path) -> StoreResult<()> {
        ReadOnlyDatabase::open(path).map_or(Ok(()), |database| read_genesis(&database).map(drop))
    }

    pub(super) fn read<T>(
        &self,
        read: impl FnOnce(&ReadTransaction) -> Result<T, redb::Error>,
    ) -> StoreResult<T> {
        read(&self.0.begin_read().map_err(broken)?).map_err(broken)
    }

    pub(super) fn write<T>(
        &self,
        durability: Durability,
        write: impl FnOnce(&WriteTransaction) -> Result<T, redb::Error>,
    ) -> StoreResult<T> {
        let mut transaction = self.0.begin_write().map_err(broken)?;
        transaction.set_durability(durability).map_err(broken)?;
        let result = write(&transaction).map_err(broken)?;
        transaction.commit().map_err(broken)?;
        Ok(result)
    }
}

/// After an I/O error redb refuses all work until it is opened again.
fn broken(error: impl ToString) -> StoreError {
    StoreError::Broken(error.to_string())
}

fn read_genesis(database: &impl ReadableDatabase) -> StoreResult<Option<Genesis>> {
    let json = match database.begin_read().map_err(broken)?.open_table(GENESIS) {
        Err(redb::TableError::TableDoesNotExist(_)) => None,
        table => table.map_err(broken)?.get(()).map_err(broken)?.map(|it| it.value().to_owned()),
    };
    json.as_deref().map(Genesis::from_json).transpose()
}

fn parcel_key(partition: u32, id: ParcelId) -> (u32, u64, u64) {
    (partition, id.claim, id.number)
}

impl Host for EmbeddedStore {}

impl Journal for EmbeddedStore {
    async fn insert_entries(&self, entries: &[Entry]) -> StoreResult<Vec<bool>> {
        self.write(Durability::Immediate, |transaction| {
            let mut journal = transaction.open_table(JOURNAL)?;
            let insert = |entry: &Entry| {
                let (key, (is_claim, token)) =
                    ((entry.partition, entry.sequence), entry.author.parts());
                let is_free = journal.get(key)?.is_none();
                if is_free {
                    journal.insert(key, (is_claim, token, &*entry.bytes))?;
                }
                Ok(is_free)
            };
            entries.iter().map(insert).collect()
        })
    }

    async fn entries(&self, partition: u32, from: u64, limit: usize) -> StoreResult<Vec<Entry>> {
        self.read(|transaction| {
            let journal = transaction.open_table(JOURNAL)?;
            let rows = journal.range((partition, from)..=(partition, u64::MAX))?.take(limit);
            rows.map(|row| {
                let (key, value) = row?;
                let (is_claim, token, bytes) = value.value();
                let author = Author::from_parts(is_claim, token);
                Ok(Entry {
                    partition,
                    sequence: key.value().1,
                    author,
                    bytes: Bytes::copy_from_slice(bytes),
                })
            })
            .collect()
        })
    }
}

impl Founding for EmbeddedStore {
    async fn genesis(&self) -> StoreResult<Option<Genesis>> {
        read_genesis(&*self.0)
    }

    async fn insert_genesis(&self, genesis: &Genesis) -> StoreResult<Genesis> {
        let genesis = self.genesis().await?.unwrap_or_else(|| genesis.clone()).upgraded();
        self.write(Durability::Immediate, |transaction| {
            transaction.open_table(JOURNAL)?;
            transaction.open_table(FLOORS)?;
            transaction.open_table(PARCELS)?;
            transaction.open_table(super::rows::ROWS)?;
            super::archive::create_tables(transaction)?;
            super::cabinet::create_tables(transaction)?;
            transaction.open_table(GENESIS)?.insert((), &*genesis.to_json())?;
            Ok(())
        })?;
        Ok(genesis)
    }
}

impl Store for EmbeddedStore {
    async fn delete_entries(&self, partition: u32, below: u64) -> StoreResult<()> {
        self.write(Durability::None, |transaction| {
            let mut journal = transaction.open_table(JOURNAL)?;
            Ok(journal
                .retain_in((partition, 0)..(partition, below), |_, (is_claim, ..)| is_claim)?)
        })
    }

    async fn floor(&self, partition: u32) -> StoreResult<u64> {
        self.read(|transaction| {
            Ok(transaction.open_table(FLOORS)?.get(partition)?.map_or(0, |floor| floor.value()))
        })
    }

    async fn raise_floor(&self, partition: u32, floor: u64) -> StoreResult<()> {
        self.write(Durability::Immediate, |transaction| {
            let mut floors = transaction.open_table(FLOORS)?;
            let old = floors.get(partition)?.map_or(0, |floor| floor.value());
            floors.insert(partition, floor.max(old))?;
            Ok(())
        })
    }

    async fn insert_parcels(&self, parcels: &[(u32, ParcelId, Bytes)]) -> StoreResult<()> {
        self.write(Durability::Immediate, |transaction| {
            let mut table = transaction.open_table(PARCELS)?;
            for (partition, id, bytes) in parcels {
                table.insert(parcel_key(*partition, *id), &**bytes)?;
            }
            Ok(())
        })
    }

    async fn parcel(&self, partition: u32, id: ParcelId) -> StoreResult<Option<Bytes>> {
        self.read(|transaction| {
            let table = transaction.open_table(PARCELS)?;
            let parcel = table.get(parcel_key(partition, id))?;
            Ok(parcel.map(|bytes| Bytes::copy_from_slice(bytes.value())))
        })
    }

    async fn parcel_ids(&self, partition: u32) -> StoreResult<Vec<ParcelId>> {
        self.read(|transaction| {
            let table = transaction.open_table(PARCELS)?;
            let rows = table.range((partition, 0, 0)..=(partition, u64::MAX, u64::MAX))?;
            rows.map(|row| {
                let (_, claim, number) = row?.0.value();
                Ok(ParcelId { claim, number })
            })
            .collect()
        })
    }

    async fn delete_parcels(&self, parcels: &[(u32, ParcelId)]) -> StoreResult<()> {
        self.write(Durability::None, |transaction| {
            let mut table = transaction.open_table(PARCELS)?;
            for &(partition, id) in parcels {
                table.remove(parcel_key(partition, id))?;
            }
            Ok(())
        })
    }
}
