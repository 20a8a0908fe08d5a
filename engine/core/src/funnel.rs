//! Counts by tenant, campaign and lane, and for a campaign also by channel and hour.
//!
//! A partition keeps only what it has counted lately. Now and then it seals those counts under the
//! next generation number, and the store adds each generation to its own rows exactly once. So the
//! number of campaigns costs stored rows, and no memory.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use strum::VariantNames;

use crate::{Lane, Outcome, PerLane, format, label};

pub const HOUR_MS: i64 = 3_600_000;

/// Counts are stored as an array in this order, so another stage needs a new format version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Accepted,
    Delivered,
    Capped,
    Blocked,
    Recalled,
    Expired,
    Failed,
    Duplicate,
    Opened,
    Clicked,
}

impl Stage {
    pub const NAMES: [&str; 10] = *Stage::VARIANTS.as_array().expect("there are so many");

    /// A forwarded record is counted where it arrives.
    pub(crate) fn of(outcome: Outcome) -> Option<Stage> {
        Some(match outcome {
            Outcome::Delivered => Stage::Delivered,
            Outcome::Capped => Stage::Capped,
            Outcome::Blocked => Stage::Blocked,
            Outcome::Recalled => Stage::Recalled,
            Outcome::Expired => Stage::Expired,
            Outcome::Failed(_) | Outcome::Dead => Stage::Failed,
            Outcome::Duplicate => Stage::Duplicate,
            Outcome::Forwarded => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, SmartDefault)]
pub struct Counts {
    pub stages: [u64; Stage::NAMES.len()],
    /// When the earliest of the messages was accepted.
    #[default(i64::MAX)]
    pub first_ms: i64,
}

impl Counts {
    pub fn get(&self, stage: Stage) -> u64 {
        self.stages[stage as usize]
    }

    /// Accepted, and not ended.
    pub fn pending(&self) -> u64 {
        let endings = &self.stages[Stage::Delivered as usize..=Stage::Duplicate as usize];
        self.get(Stage::Accepted).saturating_sub(endings.iter().sum())
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.stages.iter_mut().zip(other.stages).for_each(|(own, more)| *own += more);
        self.first_ms = self.first_ms.min(other.first_ms);
    }
}

/// One generation of a partition's counts, on its way to the store.
#[derive(Clone, Debug, PartialEq)]
pub struct Posting {
    pub generation: u64,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub tenant: String,
    /// Empty for the messages that have none.
    pub campaign: String,
    pub lane: Lane,
    /// Several rows may differ only in this.
    pub slice: Option<Slice>,
    pub counts: Counts,
}

/// The part of a campaign's counts that were made for one channel within one hour.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Slice {
    /// Since 1970.
    pub hour: u32,
    pub channel: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sheet {
    counts: PerLane<Counts>,
    /// The lanes whose counts have changed since they were last journaled.
    #[serde(skip)]
    unsaved: PerLane<bool>,
}

/// A sheet's key is a [`label::funnel_key`]. Since format 4, a campaign's is followed by a [`Slice`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Funnel {
    /// Log records below these offsets are counted as accepted, however often they are read.
    pub(crate) read_to: PerLane<u64>,
    gathering: BTreeMap<Vec<u8>, Sheet>,
    sealed: BTreeMap<Vec<u8>, Sheet>,
    generation: u64,
}

impl Funnel {
    /// The key of the sheet for a packed label, at this time. It may be made in `scratch`.
    pub(crate) fn key<'a>(label: &'a [u8], now_ms: i64, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let names = label::funnel_key(label);
        // A recipient has no channel until their message is made.
        let channel = label::channel_if_in_campaign(label).filter(|it| !it.is_empty());
        let Some(channel) = channel else { return names };
        scratch.clear();
        scratch.extend_from_slice(names);
        format::pack(scratch, &((now_ms / HOUR_MS) as u32, serde_bytes::Bytes::new(channel)));
        scratch
    }

    pub(crate) fn count(
        &mut self,
        key: &[u8],
        lane: Lane,
        (stage, messages): (Stage, u64),
        accepted_ms: i64,
    ) {
        self.change(key, |sheet| {
            let counts = &mut sheet.counts[lane];
            counts.stages[stage as usize] += messages;
            counts.first_ms = counts.first_ms.min(accepted_ms);
            sheet.unsaved[lane] = true;
        });
    }

    pub(crate) fn restore(&mut self, key: &[u8], lane: Lane, counts: Counts) {
        self.change(key, |sheet| sheet.counts[lane] = counts);
    }

    fn change(&mut self, key: &[u8], change: impl FnOnce(&mut Sheet)) {
        match self.gathering.get_mut(key) {
            Some(sheet) => change(sheet),
            None => change(self.gathering.entry(key.to_vec()).or_default()),
        }
    }

    /// Hands over the counts that have changed since the last call.
    pub(crate) fn save(&mut self, mut each: impl FnMut(&[u8], Lane, Counts)) {
        for (key, sheet) in &mut self.gathering {
            for lane in Lane::ALL {
                if std::mem::take(&mut sheet.unsaved[lane]) {
                    each(key, lane, sheet.counts[lane]);
                }
            }
        }
    }

    /// How many campaigns have counts that are not sealed yet.
    pub(crate) fn gathered(&self) -> usize {
        self.gathering.len()
    }

    /// The store must have the last generation by now.
    pub(crate) fn seal(&mut self) {
        self.sealed = std::mem::take(&mut self.gathering);
        self.generation = self.generation.saturating_add(1);
    }

    pub(crate) fn has_sealed(&self) -> bool {
        !self.sealed.is_empty()
    }

    pub(crate) fn posting(&self) -> Posting {
        let rows = self.sealed.iter().flat_map(|(key, sheet)| {
            let (tenant, campaign) = label::tenant_and_campaign(key);
            let used = sheet.counts.iter().filter(|(_, counts)| **counts != Counts::default());
            used.map(move |(lane, &counts)| Row {
                tenant: tenant.into(),
                campaign: campaign.into(),
                lane,
                slice: postcard::from_bytes(&key[label::funnel_key(key).len()..]).ok(),
                counts,
            })
        });
        Posting { generation: self.generation, rows: rows.collect() }
    }
}
