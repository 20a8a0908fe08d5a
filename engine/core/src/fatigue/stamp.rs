//! One send in a user's history.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Lane;

/// Stands for a tenant or a scene. Two names share one with a chance of 1 in 4 billion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NameHash(u32);

impl NameHash {
    /// Never the default value, which stands for a name that was not recorded.
    pub fn of(name: &str) -> NameHash {
        NameHash(if name.is_empty() { 1 } else { (xxh3_64(name.as_bytes()) as u32).max(2) })
    }
}

/// Kept with every send whatever the rules are, so that a changed rule finds its history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub tenant: NameHash,
    pub scene: NameHash,
}

impl Origin {
    pub fn new(tenant: &str, scene: &str) -> Origin {
        Origin { tenant: NameHash::of(tenant), scene: NameHash::of(scene) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// A time or a log offset, then two bits of lane, then a flag.
    word: u64,
    pub origin: Origin,
}

impl Stamp {
    const RESERVED: u64 = 1;

    pub fn sent(lane: Lane, at_ms: i64, origin: Origin) -> Stamp {
        Stamp { word: (at_ms.max(0) as u64) << 3 | (lane as u64) << 1, origin }
    }

    /// The send of the message at this log offset, which has not ended yet.
    pub fn reserved(lane: Lane, offset: u64, origin: Origin) -> Stamp {
        Stamp { word: offset << 3 | (lane as u64) << 1 | Stamp::RESERVED, origin }
    }

    pub(crate) fn of_unknown_origin(word: u64) -> Stamp {
        Stamp { word, origin: Origin::default() }
    }

    pub fn lane(self) -> Lane {
        match self.word >> 1 & 3 {
            0 => Lane::Critical,
            1 => Lane::Normal,
            _ => Lane::Bulk,
        }
    }

    pub fn reserved_offset(self) -> Option<u64> {
        (self.word & Stamp::RESERVED != 0).then_some(self.word >> 3)
    }

    pub fn sent_ms(self) -> Option<i64> {
        (self.word & Stamp::RESERVED == 0).then_some((self.word >> 3) as i64)
    }

    pub fn reserves(self, lane: Lane, offset: u64) -> bool {
        self.word == Stamp::reserved(lane, offset, self.origin).word
    }

    /// A reservation may leave at any moment, so it counts in every window.
    pub fn counts_since(self, since_ms: i64) -> bool {
        self.sent_ms().is_none_or(|sent_ms| sent_ms >= since_ms)
    }
}
