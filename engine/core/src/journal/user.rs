//! What the journal holds of one user, beside sends and devices.

use serde::{Deserialize, Serialize};

use super::Recipient;
use crate::fatigue::Settings;
use crate::label::Label;
use crate::limits::RECALL_GRACE_MS;
use crate::{Lane, PerLane};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub settings: Settings,
    pub recalls: Vec<MessageRecall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageRecall {
    /// Absent for every tenant.
    pub tenant: Option<String>,
    pub id: String,
    pub retracts: bool,
    pub at_ms: i64,
}

impl MessageRecall {
    /// An id may be used again, so a recall does not reach far into the future.
    pub(crate) fn covers(&self, label: &Label, accepted_ms: i64) -> bool {
        self.id == label.id
            && self.tenant.as_deref().is_none_or(|tenant| tenant == label.tenant)
            && accepted_ms <= self.at_ms + RECALL_GRACE_MS
    }

    pub(crate) fn names_the_same(&self, other: &MessageRecall) -> bool {
        (&self.tenant, &self.id) == (&other.tenant, &other.id)
    }
}

/// Covers the messages that were accepted before it. The default covers none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasure {
    /// Decides for records that were on their way from another partition, or past `log_ends`.
    pub at_ms: i64,
    /// As far as they were known. They decide whatever a producer's clock said.
    pub log_ends: PerLane<u64>,
}

impl Erasure {
    pub fn covers(&self, lane: Lane, offset: u64, accepted_ms: i64) -> bool {
        // No log's end tells of a campaign's message that was made in the same millisecond.
        let is_tie = accepted_ms == self.at_ms && Recipient::of_offset(offset).is_some();
        offset < self.log_ends[lane] || accepted_ms < self.at_ms || is_tie
    }

    pub(crate) fn widen(&mut self, other: Erasure) {
        self.at_ms = self.at_ms.max(other.at_ms);
        self.log_ends = PerLane::from_fn(|lane| self.log_ends[lane].max(other.log_ends[lane]));
    }
}
