//! What is checked for one user before each attempt: settings, and recalls of single messages.

use serde::{Deserialize, Serialize};

use super::table::{Row, Table};
use crate::fatigue::Settings;
use crate::identity::Digest;
use crate::journal::{self, FormatError};
use crate::label::Label;
use crate::limits::{LONGEST_LIFE_MS, RECALL_GRACE_MS};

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

impl Row for (Digest, Profile) {
    fn user(&self) -> Digest {
        self.0
    }
}

#[derive(Default)]
pub struct Profiles {
    table: Table<(Digest, Profile)>,
    recalls: usize,
}

impl Profiles {
    pub fn users(&self) -> usize {
        self.table.len()
    }

    pub fn recalls(&self) -> usize {
        self.recalls
    }

    pub fn get(&self, user: Digest) -> Option<&Profile> {
        // Spares deployments without any a cache miss for each message.
        if self.users() == 0 { None } else { self.table.get(user).map(|row| &row.1) }
    }

    pub(super) fn set(&mut self, user: Digest, profile: Profile) {
        self.recalls += profile.recalls.len();
        match self.table.get_mut(user) {
            Some(row) => self.recalls -= std::mem::replace(&mut row.1, profile).recalls.len(),
            None => self.table.insert((user, profile)),
        }
    }

    pub(super) fn save_page(&mut self, page: usize, now_ms: i64, image: &mut Vec<u8>) {
        self.table.retain(page, |row| {
            self.recalls -= row.1.recalls.len();
            row.1.recalls.retain(|recall| now_ms - recall.at_ms < LONGEST_LIFE_MS);
            self.recalls += row.1.recalls.len();
            let is_kept = row.1 != Profile::default();
            if is_kept {
                journal::pack(image, row);
            }
            is_kept
        });
    }

    pub(super) fn load_page(&mut self, page: usize, image: &[u8]) -> Result<(), FormatError> {
        self.table.retain(page, |row| {
            self.recalls -= row.1.recalls.len();
            false
        });
        journal::unpack(image, |(user, profile), _| {
            self.set(user, profile);
            Ok(())
        })
    }
}
