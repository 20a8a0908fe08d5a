//! What is checked for one user before each attempt: settings, and recalls of single messages.

use std::collections::BTreeMap;

use super::PAGES;
use super::table::Table;
use crate::format::{self, FormatError};
use crate::identity::Digest;
use crate::journal::{MessageRecall, Profile};

#[derive(smart_default::SmartDefault)]
pub struct Profiles {
    table: Table<(Digest, Profile)>,
    recall_counts: RecallCounts,
    /// For each page, a time that none of its recalls is before.
    #[default([i64::MAX; PAGES])]
    oldest_recalls_ms: [i64; PAGES],
}

/// By tenant.
#[derive(Default)]
struct RecallCounts(BTreeMap<Option<String>, usize>);

impl RecallCounts {
    fn add(&mut self, recall: &MessageRecall) {
        *self.0.entry(recall.tenant.clone()).or_default() += 1;
    }

    fn remove(&mut self, recall: &MessageRecall) {
        match self.0.get_mut(&recall.tenant) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.0.remove(&recall.tenant),
        }
    }
}

impl Profiles {
    pub fn users(&self) -> usize {
        self.table.len()
    }

    pub fn has_recalls(&self) -> bool {
        !self.recall_counts.0.is_empty()
    }

    pub(crate) fn has_recalls_before(&self, time_ms: i64) -> bool {
        self.oldest_recalls_ms.iter().any(|&oldest_ms| oldest_ms < time_ms)
    }

    pub(crate) fn recalls_of(&self, tenant: &Option<String>) -> usize {
        self.recall_counts.0.get(tenant).copied().unwrap_or(0)
    }

    pub(crate) fn most_recalls_of_a_tenant(&self) -> usize {
        self.recall_counts.0.values().copied().max().unwrap_or(0)
    }

    pub(crate) fn recalls(&self) -> impl Iterator<Item = (Digest, &MessageRecall)> {
        let pages = (0..PAGES).filter(|&page| self.oldest_recalls_ms[page] < i64::MAX);
        let rows = pages.flat_map(|page| self.table.page(page));
        rows.flat_map(|(user, profile)| profile.recalls.iter().map(|recall| (*user, recall)))
    }

    pub fn get(&self, user: Digest) -> Option<&Profile> {
        // Spares deployments without any a cache miss for each message.
        if self.users() == 0 { None } else { self.table.get(user).map(|row| &row.1) }
    }

    pub(super) fn set(&mut self, user: Digest, profile: Profile) {
        let oldest_ms = &mut self.oldest_recalls_ms[user.page()];
        for recall in &profile.recalls {
            self.recall_counts.add(recall);
            *oldest_ms = recall.at_ms.min(*oldest_ms);
        }
        match self.table.get_mut(user) {
            Some(row) => {
                let old = std::mem::replace(&mut row.1, profile);
                old.recalls.iter().for_each(|recall| self.recall_counts.remove(recall));
            }
            None => self.table.insert((user, profile)),
        }
    }

    pub(super) fn drop_recalls(&mut self, before_ms: i64) {
        for (page, oldest_ms) in self.oldest_recalls_ms.iter_mut().enumerate() {
            if *oldest_ms >= before_ms {
                continue;
            }
            *oldest_ms = i64::MAX;
            self.table.retain(page, |(_, profile)| {
                let expired = profile.recalls.extract_if(.., |recall| recall.at_ms < before_ms);
                expired.for_each(|recall| self.recall_counts.remove(&recall));
                *oldest_ms = profile.recalls.iter().map(|r| r.at_ms).fold(*oldest_ms, i64::min);
                *profile != Profile::default()
            });
        }
    }

    pub(super) fn save_page(&mut self, page: usize, image: &mut Vec<u8>) {
        self.table.save_page(page, image, |row| row.1 != Profile::default());
    }

    pub(super) fn load_page(&mut self, page: usize, image: &[u8]) -> Result<(), FormatError> {
        self.table.retain(page, |(_, profile)| {
            profile.recalls.iter().for_each(|recall| self.recall_counts.remove(recall));
            false
        });
        format::unpack(image, |(user, profile), _| {
            self.set(user, profile);
            Ok(())
        })
    }
}
