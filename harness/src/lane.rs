//! The three lanes, and a value for each.

use std::ops::{Index, IndexMut};

pub use corelane_replay::Lane;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "T: Default + Deserialize<'de>"))]
pub struct PerLane<T> {
    pub critical: T,
    pub normal: T,
    pub bulk: T,
}

impl<T> PerLane<T> {
    pub fn from_fn(value: impl FnMut(Lane) -> T) -> Self {
        let [critical, normal, bulk] = Lane::ALL.map(value);
        Self { critical, normal, bulk }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Lane, &T)> {
        Lane::ALL.into_iter().map(|lane| (lane, &self[lane]))
    }

    pub fn total(&self, count: impl Fn(&T) -> u64) -> u64 {
        count(&self.critical) + count(&self.normal) + count(&self.bulk)
    }
}

impl<T> Index<Lane> for PerLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        match lane {
            Lane::Critical => &self.critical,
            Lane::Normal => &self.normal,
            Lane::Bulk => &self.bulk,
        }
    }
}

impl<T> IndexMut<Lane> for PerLane<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        match lane {
            Lane::Critical => &mut self.critical,
            Lane::Normal => &mut self.normal,
            Lane::Bulk => &mut self.bulk,
        }
    }
}
