//! The three priorities.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    Critical,
    Normal,
    Bulk,
}

impl Lane {
    /// Highest priority first.
    pub const ALL: [Lane; 3] = [Lane::Critical, Lane::Normal, Lane::Bulk];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Lane> {
        Lane::ALL.into_iter().find(|lane| lane.name() == name)
    }

    /// The lane's share when all three are full.
    pub fn weight(self) -> u32 {
        match self {
            Lane::Critical => 4,
            Lane::Normal => 2,
            Lane::Bulk => 1,
        }
    }
}

/// One value for each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerLane<T>(pub [T; 3]);

impl<T> PerLane<T> {
    pub fn from_fn(make: impl FnMut(Lane) -> T) -> Self {
        PerLane(Lane::ALL.map(make))
    }

    pub fn try_from_fn<E>(mut make: impl FnMut(Lane) -> Result<T, E>) -> Result<Self, E> {
        Ok(PerLane([make(Lane::Critical)?, make(Lane::Normal)?, make(Lane::Bulk)?]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Lane, &T)> {
        Lane::ALL.into_iter().zip(&self.0)
    }
}

impl PerLane<bool> {
    pub fn of(lanes: &[Lane]) -> Self {
        PerLane::from_fn(|lane| lanes.contains(&lane))
    }
}

impl<T> Index<Lane> for PerLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        &self.0[lane as usize]
    }
}

impl<T> IndexMut<Lane> for PerLane<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        &mut self.0[lane as usize]
    }
}
