//! Journal entries and trace blocks that are too large for one of MongoDB's documents of 16 MiB.
//!
//! They have no such limit, since they pack all that happened while the last write was under way.
//! The record's own document then has only its first part. The further parts go into another
//! collection first, so the record still counts from the one insert that fills its place.

use std::ops::Range;

use bytes::Bytes;
use mongodb::bson::{Document, doc};

use super::BytesDocument;
use super::database::Database;
use crate::error::StoreResult;

const PART_BYTES: usize = 8 << 20;

/// The `_id` and the author of a record. Rivals for one place so never share a part.
type Whole = (i64, i64);

/// MongoDB orders documents field by field, so a record's parts are a range.
fn key((id, author): Whole, part: i64) -> Document {
    doc! { "whole": id, "author": author, "part": part }
}

/// The further parts of one collection's records.
pub struct Parts<'a> {
    database: &'a Database,
    collection: String,
}

impl<'a> Parts<'a> {
    pub fn of(database: &'a Database, collection: &str) -> Parts<'a> {
        Parts { database, collection: format!("{collection}_parts") }
    }

    /// Stores the further parts. Returns the first, and how many further ones there are, if any.
    pub async fn split(&self, whole: Whole, bytes: &Bytes) -> StoreResult<(Bytes, Option<u32>)> {
        let mut parts = bytes.chunks(PART_BYTES).map(|part| bytes.slice_ref(part));
        let (first, mut count) = (parts.next().unwrap_or_default(), None);
        for (number, bytes) in (0_u32..).zip(parts) {
            let document = BytesDocument { _id: key(whole, number.into()), bytes };
            self.database.insert(&self.collection, [document]).await?;
            count = Some(number + 1);
        }
        Ok((first, count))
    }

    /// The record's bytes, unless a part is missing.
    pub async fn join(
        &self,
        whole: Whole,
        first: Bytes,
        count: Option<u32>,
    ) -> StoreResult<Option<Bytes>> {
        let Some(count) = count else { return Ok(Some(first)) };
        let ids = doc! { "$gte": key(whole, 0), "$lt": key(whole, count.into()) };
        let parts: Vec<BytesDocument> =
            self.database.find(&self.collection, ids, count as usize).await?;
        let mut bytes = Vec::from(first);
        parts.iter().for_each(|part| bytes.extend_from_slice(&part.bytes));
        Ok((parts.len() == count as usize).then(|| bytes.into()))
    }

    pub async fn delete(&self, ids: Range<i64>) -> StoreResult<()> {
        let first = |id| key((id, i64::MIN), 0);
        let keys = doc! { "$gte": first(ids.start), "$lt": first(ids.end) };
        self.database.delete(&self.collection, doc! { "_id": keys }).await
    }
}
