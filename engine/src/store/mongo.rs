//! The store on MongoDB. Every query goes by `_id`, so it needs no index of its own.

use std::time::Duration;

use bytes::Bytes;
use corelane_core::journal::ParcelId;
use futures_util::TryStreamExt;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, Document, doc};
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, ReadConcern, ReadPreference, WriteConcern};
use mongodb::{Client, Collection, Database};
use serde::{Deserialize, Serialize};

use super::{Author, Entry, Founding, Genesis, Host, Journal, Store, StoreError, StoreResult};
use crate::config::MongoConfig;

const DUPLICATE_KEY: i32 = 11000;
const SEQUENCE_BITS: u32 = 48;

#[derive(Clone)]
pub struct MongoStore {
    pub(super) database: Database,
    journal: Collection<EntryDocument>,
    parcels: Collection<ParcelDocument>,
    floors: Collection<FloorDocument>,
    genesis: Collection<GenesisDocument>,
}

#[derive(Serialize, Deserialize)]
struct EntryDocument {
    /// The partition, then the sequence.
    _id: i64,
    is_claim: bool,
    author: i64,
    bytes: Binary,
}

#[derive(Serialize, Deserialize)]
struct ParcelDocument {
    _id: ParcelKey,
    bytes: Binary,
}

/// MongoDB orders documents field by field, so a partition's parcels are a range.
#[derive(Serialize, Deserialize)]
struct ParcelKey {
    partition: i64,
    claim: i64,
    number: i64,
}

#[derive(Deserialize)]
struct FloorDocument {
    floor: i64,
}

#[derive(Serialize, Deserialize)]
struct GenesisDocument {
    _id: i32,
    json: String,
}

impl MongoStore {
    pub async fn connect(config: &MongoConfig) -> StoreResult<MongoStore> {
        let mut options = ClientOptions::parse(&config.uri).await?;
        options.app_name.get_or_insert_with(|| "corelane".into());
        options.server_selection_timeout.get_or_insert(Duration::from_secs(10));
        // Fencing rests on these three, whatever the URI asks for.
        let mut durable = WriteConcern::majority();
        durable.journal = Some(true);
        options.write_concern = Some(durable);
        options.read_concern = Some(ReadConcern::majority());
        options.selection_criteria = Some(ReadPreference::Primary.into());
        let database = Client::with_options(options)?.database(&config.database);
        Ok(MongoStore {
            journal: database.collection("journal"),
            parcels: database.collection("parcels"),
            floors: database.collection("floors"),
            genesis: database.collection("genesis"),
            database,
        })
    }

    /// The same database, with the ledger's journal in place of the messages'.
    pub fn ledger(&self) -> MongoStore {
        MongoStore { journal: self.database.collection("ledger"), ..self.clone() }
    }

    /// Runs upserts whose filters pass over a document that is up to date. Such a one then collides.
    pub(super) async fn upsert_if_older(
        &self,
        collection: &str,
        updates: Vec<Document>,
    ) -> StoreResult<()> {
        // So does the later of two first writes, which may be the newer. Now it finds the other's.
        let collided = self.upsert(collection, &updates).await?;
        let again = Vec::from_iter(collided.into_iter().filter_map(|at| updates.get(at).cloned()));
        if again.is_empty() { Ok(()) } else { self.upsert(collection, &again).await.map(drop) }
    }

    /// Returns the positions of those that collided.
    async fn upsert(&self, collection: &str, updates: &[Document]) -> StoreResult<Vec<usize>> {
        // The driver's own bulk write needs MongoDB 8.
        let command = doc! {
            "update": collection,
            "updates": updates,
            "ordered": false,
            "writeConcern": { "w": "majority", "j": true },
        };
        let reply = self.database.run_command(command).await?;
        let errors = reply.get_array("writeErrors").into_iter().flatten();
        let collision = |error: &Bson| {
            let collision =
                error.as_document().filter(|it| it.get_i32("code") == Ok(DUPLICATE_KEY));
            let index = collision.and_then(|it| it.get_i32("index").ok());
            index.map(|at| at as usize).ok_or_else(|| StoreError::Unavailable(error.to_string()))
        };
        errors.chain(reply.get("writeConcernError")).map(collision).collect()
    }
}

fn entry_id(partition: u32, sequence: u64) -> i64 {
    i64::from(partition) << SEQUENCE_BITS | sequence as i64
}

fn parcel_key(partition: u32, id: ParcelId) -> Document {
    doc! { "partition": i64::from(partition), "claim": id.claim as i64, "number": id.number as i64 }
}

pub(super) fn binary(bytes: &[u8]) -> Binary {
    Binary { subtype: BinarySubtype::Generic, bytes: bytes.to_vec() }
}

/// Inserts each document whose `_id` is free, and says which were.
pub(super) async fn insert_free<T: Serialize + Send + Sync>(
    collection: &Collection<T>,
    documents: impl ExactSizeIterator<Item = T>,
) -> StoreResult<Vec<bool>> {
    let mut were_free = vec![true; documents.len()];
    let Err(error) = collection.insert_many(documents).ordered(false).await else {
        return Ok(were_free);
    };
    let ErrorKind::InsertMany(failure) = &*error.kind else { return Err(error.into()) };
    let refusals = failure.write_errors.as_deref().unwrap_or_default();
    if failure.write_concern_error.is_some()
        || refusals.is_empty()
        || refusals.iter().any(|refusal| refusal.code != DUPLICATE_KEY)
    {
        return Err(error.into());
    }
    refusals.iter().for_each(|refusal| were_free[refusal.index] = false);
    Ok(were_free)
}

impl Host for MongoStore {}

impl Journal for MongoStore {
    async fn insert_entries(&self, entries: &[Entry]) -> StoreResult<Vec<bool>> {
        let documents = entries.iter().map(|entry| {
            let (is_claim, token) = entry.author.parts();
            let _id = entry_id(entry.partition, entry.sequence);
            EntryDocument {
                _id,
                is_claim,
                author: token.cast_signed(),
                bytes: binary(&entry.bytes),
            }
        });
        insert_free(&self.journal, documents).await
    }

    async fn entries(&self, partition: u32, from: u64, limit: usize) -> StoreResult<Vec<Entry>> {
        let ids = doc! { "$gte": entry_id(partition, from), "$lt": entry_id(partition + 1, 0) };
        let query = self.journal.find(doc! { "_id": ids }).sort(doc! { "_id": 1 });
        let documents = query.limit(limit as i64).batch_size(limit as u32).await?;
        let entries = documents.map_ok(|document| Entry {
            partition,
            sequence: (document._id - entry_id(partition, 0)) as u64,
            author: Author::from_parts(document.is_claim, document.author.cast_unsigned()),
            bytes: document.bytes.bytes.into(),
        });
        Ok(entries.try_collect().await?)
    }
}

impl Founding for MongoStore {
    async fn genesis(&self) -> StoreResult<Option<Genesis>> {
        let document = self.genesis.find_one(doc! { "_id": 0 }).await?;
        document.map(|document| Genesis::from_json(&document.json)).transpose()
    }

    async fn insert_genesis(&self, genesis: &Genesis) -> StoreResult<Genesis> {
        let document = GenesisDocument { _id: 0, json: genesis.to_json() };
        insert_free(&self.genesis, [document].into_iter()).await?;
        let missing = || StoreError::Unavailable(format!("{} lost a write", self.database.name()));
        let stored = self.genesis().await?.ok_or_else(missing)?;
        let upgraded = stored.clone().upgraded();
        if upgraded != stored {
            let change = doc! { "$set": { "json": upgraded.to_json() } };
            self.genesis.update_one(doc! { "_id": 0 }, change).await?;
        }
        Ok(upgraded)
    }
}

impl Store for MongoStore {
    async fn delete_entries(&self, partition: u32, below: u64) -> StoreResult<()> {
        let ids = doc! { "$gte": entry_id(partition, 0), "$lt": entry_id(partition, below) };
        self.journal.delete_many(doc! { "_id": ids, "is_claim": false }).await?;
        Ok(())
    }

    async fn floor(&self, partition: u32) -> StoreResult<u64> {
        let document = self.floors.find_one(doc! { "_id": partition }).await?;
        Ok(document.map_or(0, |document| document.floor as u64))
    }

    async fn raise_floor(&self, partition: u32, floor: u64) -> StoreResult<()> {
        let raise = doc! { "$max": { "floor": floor as i64 } };
        self.floors.update_one(doc! { "_id": partition }, raise).upsert(true).await?;
        Ok(())
    }

    async fn insert_parcels(&self, parcels: &[(u32, ParcelId, Bytes)]) -> StoreResult<()> {
        let documents =
            parcels.iter().map(|&(partition, ParcelId { claim, number }, ref bytes)| {
                let _id = ParcelKey {
                    partition: partition.into(),
                    claim: claim as i64,
                    number: number as i64,
                };
                ParcelDocument { _id, bytes: binary(bytes) }
            });
        insert_free(&self.parcels, documents).await.map(drop)
    }

    async fn parcel(&self, partition: u32, id: ParcelId) -> StoreResult<Option<Bytes>> {
        let document = self.parcels.find_one(doc! { "_id": parcel_key(partition, id) }).await?;
        Ok(document.map(|document| document.bytes.bytes.into()))
    }

    async fn parcel_ids(&self, partition: u32) -> StoreResult<Vec<ParcelId>> {
        #[derive(Deserialize)]
        struct KeyOnly {
            _id: ParcelKey,
        }
        let first = |partition| parcel_key(partition, ParcelId { claim: 0, number: 0 });
        let filter = doc! { "_id": { "$gte": first(partition), "$lt": first(partition + 1) } };
        let keys = self.parcels.clone_with_type::<KeyOnly>();
        let keys = keys.find(filter).projection(doc! { "_id": 1 }).await?;
        let ids = keys.map_ok(|KeyOnly { _id }| ParcelId {
            claim: _id.claim as u64,
            number: _id.number as u64,
        });
        Ok(ids.try_collect().await?)
    }

    async fn delete_parcels(&self, parcels: &[(u32, ParcelId)]) -> StoreResult<()> {
        let keys: Vec<_> =
            parcels.iter().map(|&(partition, id)| parcel_key(partition, id)).collect();
        self.parcels.delete_many(doc! { "_id": { "$in": keys } }).await?;
        Ok(())
    }
}
