//! What the store holds.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use corelane_core::control::Directive;
use corelane_core::funnel::Counts;
use corelane_core::journal::SegmentId;
use corelane_ledger::rows::Row;
use corelane_storage::trace::Block;
use corelane_storage::{Author, Entry, Record, RowName, Table};

use crate::model::{Funnel, Model, Series};
use crate::sight::{Sight, see_if};

#[derive(Default)]
pub struct Records {
    pub entries: BTreeMap<(Series, u32, u64), Entry>,
    pub floors: BTreeMap<u32, u64>,
    pub segments: BTreeMap<(u32, SegmentId), Bytes>,
    /// Only ever looked up, so its order does not matter.
    pub rows: HashMap<Vec<u8>, (u64, Bytes)>,
    pub tables: BTreeMap<(Table, String), Bytes>,
    /// By partition, bucket and sequence.
    pub blocks: BTreeMap<(u32, u8, u64), Block>,
    /// Each with its generation.
    pub counts: BTreeMap<String, (u64, Counts)>,
    pub directives: Vec<Directive>,
}

impl Records {
    /// Returns whether its place was free. If so, the model hears of it.
    pub fn insert(&mut self, series: Series, entry: Entry, model: &mut Model) -> bool {
        let place = (series, entry.partition, entry.sequence);
        if let Some(standing) = self.entries.get(&place) {
            see_if(*standing == entry, Sight::OwnEntryFound);
            return false;
        }
        model.note_stored(series, &entry);
        self.entries.insert(place, entry);
        true
    }

    pub fn compact(&mut self, partition: u32, below: u64) {
        let places = (Series::Journal, partition, 0)..(Series::Journal, partition, below);
        let is_commit = |_: &_, entry: &mut Entry| matches!(entry.author, Author::Owner(_));
        self.entries.extract_if(places, is_commit).for_each(drop);
    }

    pub fn put(&mut self, Row { key, version, bytes }: Row) {
        if self.rows.get(&key).is_none_or(|old| old.0 < version) {
            self.rows.insert(key, (version, bytes));
        }
    }

    /// Writes the record if its key has the old value, and says whether it did.
    pub fn swap(&mut self, table: Table, old: Option<&[u8]>, (key, new): Record) -> bool {
        let key = (table, key);
        let is_same = self.tables.get(&key).map(|bytes| &**bytes) == old;
        self.tables.extend(is_same.then_some((key, new)));
        is_same
    }

    pub fn funnel(&self) -> Funnel {
        let mut funnel = Funnel::default();
        for (key, &(_, counts)) in &self.counts {
            if key.starts_with("h.") {
                funnel.slices += counts;
                continue;
            }
            match RowName::parse(key).expect("the funnel's keys can be read").campaign {
                Some(campaign) => *funnel.campaigns.entry(campaign).or_default() += counts,
                None => funnel.totals += counts,
            }
        }
        funnel
    }

    pub fn add(&mut self, (key, generation, counts): (String, u64, Counts)) {
        let sum = self.counts.entry(key).or_default();
        if sum.0 < generation {
            sum.0 = generation;
            sum.1 += counts;
        }
    }
}
