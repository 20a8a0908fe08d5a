//! What the audit counts, and which of it fails a target.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    pub sent: u64,
    pub owed: u64,
    pub delivered: u64,
    /// Not delivered, and rightly so: not yet due at the end, or behind a tenant's rate.
    pub pending: u64,
    /// Never acknowledged. They may arrive, and are not owed.
    #[serde(default)]
    pub in_doubt: u64,
    pub lost: u64,
    pub duplicates: u64,
    /// Those of them that a fault explains, within its bound.
    #[serde(default)]
    pub excused_duplicates: u64,
    pub order_violations: u64,
    pub cap_violations: u64,
    /// Arrivals that were never sent, or not to that user.
    pub unknown: u64,
    /// Scheduled messages that were attempted before their time, and a campaign's before its start.
    pub early: u64,
    /// By how many the engine's own count of pending messages differs.
    pub unaccounted: u64,
    pub wrong_traces: u64,
    #[serde(default)]
    pub wrong_languages: u64,
}

/// What a target is held to, besides losing, repeating and inventing nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Promises {
    pub exact_caps: bool,
    pub order: bool,
}

impl Promises {
    pub fn phrases(self, may_repeat: bool) -> Vec<&'static str> {
        let all = [
            (true, "nothing lost"),
            (true, if may_repeat { "repeats within the bound" } else { "no repeats" }),
            (self.exact_caps, "exact caps"),
            (self.order, "order"),
        ];
        all.into_iter().filter_map(|(is_made, phrase)| is_made.then_some(phrase)).collect()
    }
}

impl Findings {
    /// Each count with its name, and whether any of it breaks a promise.
    pub fn faults(&self, promises: Promises) -> [(&'static str, u64, bool); 9] {
        let are_all_excused = self.duplicates > 0 && self.duplicates == self.excused_duplicates;
        [
            ("lost", self.lost, true),
            ("duplicates", self.duplicates, !are_all_excused),
            ("order violations", self.order_violations, promises.order),
            ("cap violations", self.cap_violations, promises.exact_caps),
            ("unknown", self.unknown, true),
            ("early", self.early, true),
            ("unaccounted", self.unaccounted, true),
            ("wrong traces", self.wrong_traces, true),
            ("wrong languages", self.wrong_languages, true),
        ]
    }

    pub fn passed(&self, promises: Promises) -> bool {
        let is_kept = |&(_, count, is_promised): &(&str, u64, bool)| count == 0 || !is_promised;
        self.delivered > 0 && self.faults(promises).iter().all(is_kept)
    }
}
