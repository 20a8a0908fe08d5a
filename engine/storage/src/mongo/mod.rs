//! The store on MongoDB. Every query but the trace's retention goes by `_id`.

mod database;
mod kv;
mod parts;
mod trace;

use bytes::Bytes;
use corelane_core::journal::SegmentId;
use mongodb::bson::{Document, doc};
use mongodb::options::ReturnDocument;
use serde::{Deserialize, Serialize};

use self::database::Database;
use self::parts::Parts;
use crate::error::{StoreError, StoreResult};
use crate::host::Host;
use crate::journal::{Author, Entry, Journal, Segments};
use crate::protocol::broken;

const FLOORS: &str = "floors";
const SEGMENTS: &str = "parcels";
const SEQUENCE_BITS: u32 = 48;

#[derive(Clone)]
pub struct MongoConfig {
    pub uri: String,
    pub database: String,
}

#[derive(Clone)]
pub struct MongoStore {
    database: Database,
    /// The name of its collection.
    journal: &'static str,
}

#[derive(Serialize, Deserialize)]
struct EntryDocument {
    /// The partition, then the sequence.
    _id: i64,
    is_claim: bool,
    author: i64,
    bytes: Bytes,
    /// How many further [parts] it has, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parts: Option<u32>,
}

#[derive(Deserialize)]
struct FloorDocument {
    floor: i64,
}

/// A segment, or a part.
#[derive(Serialize, Deserialize)]
struct BytesDocument {
    _id: Document,
    bytes: Bytes,
}

impl MongoStore {
    pub async fn connect(config: &MongoConfig) -> StoreResult<MongoStore> {
        let database = Database::connect(&config.uri, &config.database).await?;
        Ok(MongoStore { database, journal: "journal" })
    }

    /// The same database, with the ledger's journal in place of the messages'.
    pub fn ledger(&self) -> MongoStore {
        MongoStore { journal: "ledger", ..self.clone() }
    }

    /// Raises the number that tells of a restore to at least `least`, adds to it, and returns it.
    pub async fn raise_generation(&self, least: i64, added: i64) -> StoreResult<i64> {
        let generation = self.database.collection("generation");
        let raised = doc! { "$add": [{ "$max": ["$number", least] }, added] };
        let change = vec![doc! { "$set": { "number": raised } }];
        let update = generation.find_one_and_update(doc! { "_id": 0 }, change).upsert(true);
        let number = update.return_document(ReturnDocument::After).await?;
        let number = number.and_then(|document| document.get_i64("number").ok());
        number.ok_or_else(|| StoreError::Broken("its generation is corrupt".into()))
    }
}

fn entry_id(partition: u32, sequence: u64) -> i64 {
    i64::from(partition) << SEQUENCE_BITS | sequence as i64
}

/// MongoDB orders documents field by field, so a partition's segments are a range.
fn segment_key(partition: u32, id: SegmentId) -> Document {
    doc! { "partition": i64::from(partition), "claim": id.claim as i64, "number": id.number as i64 }
}

impl Host for MongoStore {}

impl Journal for MongoStore {
    async fn insert_entries(&self, entries: &[Entry]) -> StoreResult<Vec<bool>> {
        let (mut documents, further) = (Vec::new(), Parts::of(&self.database, self.journal));
        for Entry { partition, sequence, author, bytes } in entries {
            let (is_claim, token) = author.parts();
            let (_id, author) = (entry_id(*partition, *sequence), token.cast_signed());
            let (bytes, parts) = further.split((_id, author), bytes).await?;
            documents.push(EntryDocument { _id, is_claim, author, bytes, parts });
        }
        self.database.insert(self.journal, documents).await
    }

    async fn entries(&self, partition: u32, from: u64, limit: usize) -> StoreResult<Vec<Entry>> {
        let ids = doc! { "$gte": entry_id(partition, from), "$lt": entry_id(partition + 1, 0) };
        let (mut entries, further) = (Vec::new(), Parts::of(&self.database, self.journal));
        for document in self.database.find(self.journal, ids, limit).await? {
            let EntryDocument { _id, is_claim, author, bytes, parts } = document;
            let sequence = (_id - entry_id(partition, 0)) as u64;
            let Some(bytes) = further.join((_id, author), bytes, parts).await? else {
                let problem = format!("journal entry {sequence} lacks a part");
                // Compaction deletes an entry before its parts, and may just have done so.
                return Err(match self.database.find(self.journal, _id, 1).await?.pop() {
                    Some(EntryDocument { .. }) => broken(partition, &problem),
                    None => StoreError::Unavailable(problem),
                });
            };
            let author = Author::from_parts(is_claim, author.cast_unsigned());
            entries.push(Entry { partition, sequence, author, bytes });
        }
        Ok(entries)
    }

    async fn delete_entries(&self, partition: u32, below: u64) -> StoreResult<()> {
        let (first, end) = (entry_id(partition, 0), entry_id(partition, below));
        let commits = doc! { "_id": { "$gte": first, "$lt": end }, "is_claim": false };
        self.database.delete(self.journal, commits).await?;
        Parts::of(&self.database, self.journal).delete(first..end).await
    }

    async fn floor(&self, partition: u32) -> StoreResult<u64> {
        let document = self.database.find(FLOORS, partition, 1).await?.pop();
        Ok(document.map_or(0, |FloorDocument { floor }| floor as u64))
    }

    async fn raise_floor(&self, partition: u32, floor: u64) -> StoreResult<()> {
        let (floors, raise) = (self.database.collection(FLOORS), doc! { "floor": floor as i64 });
        floors.update_one(doc! { "_id": partition }, doc! { "$max": raise }).upsert(true).await?;
        Ok(())
    }
}

impl Segments for MongoStore {
    async fn insert_segments(&self, segments: &[(u32, SegmentId, Bytes)]) -> StoreResult<()> {
        let documents = segments.iter().map(|(partition, id, bytes)| BytesDocument {
            _id: segment_key(*partition, *id),
            bytes: bytes.clone(),
        });
        self.database.insert(SEGMENTS, documents).await.map(drop)
    }

    async fn segment(&self, partition: u32, id: SegmentId) -> StoreResult<Option<Bytes>> {
        let document = self.database.find(SEGMENTS, segment_key(partition, id), 1).await?.pop();
        Ok(document.map(|BytesDocument { bytes, .. }| bytes))
    }

    async fn segment_ids(&self, partition: u32) -> StoreResult<Vec<SegmentId>> {
        #[derive(Deserialize)]
        struct KeyOnly {
            _id: SegmentId,
        }
        let first = |partition| segment_key(partition, SegmentId { claim: 0, number: 0 });
        let ids = doc! { "$gte": first(partition), "$lt": first(partition + 1) };
        let keys = self.database.query(SEGMENTS, ids, |it| it.projection(doc! { "_id": 1 }));
        Ok(keys.await?.into_iter().map(|KeyOnly { _id }| _id).collect())
    }

    async fn delete_segments(&self, segments: &[(u32, SegmentId)]) -> StoreResult<()> {
        let keys =
            Vec::from_iter(segments.iter().map(|&(partition, id)| segment_key(partition, id)));
        self.database.delete(SEGMENTS, doc! { "_id": { "$in": keys } }).await
    }
}
