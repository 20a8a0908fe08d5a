//! Judges a run from what was acknowledged and what arrived. It asks the target nothing.

mod order;
#[cfg(test)]
mod tests;

use serde::Serialize;

use crate::lane::{Lane, PerLane};
use crate::load::{Ledger, Request};
use crate::sink::{Arrival, SinkLog};

const NEVER: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    pub sent: u64,
    pub owed: u64,
    pub delivered: u64,
    pub lost: u64,
    pub duplicates: u64,
    pub order_violations: u64,
    pub cap_violations: u64,
    /// Arrivals that were never sent, or not to that user.
    pub unknown: u64,
}

/// What a target is held to, besides losing, repeating and inventing nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Promises {
    pub exact_caps: bool,
    pub order: bool,
}

impl Promises {
    pub fn phrases(self) -> Vec<&'static str> {
        let all = [
            (true, "nothing lost"),
            (true, "no repeats"),
            (self.exact_caps, "exact caps"),
            (self.order, "order"),
        ];
        all.into_iter().filter_map(|(is_made, phrase)| is_made.then_some(phrase)).collect()
    }
}

impl Findings {
    /// Each count with its name, and whether any of it breaks a promise.
    pub fn faults(&self, promises: Promises) -> [(&'static str, u64, bool); 5] {
        [
            ("lost", self.lost, true),
            ("duplicates", self.duplicates, true),
            ("order violations", self.order_violations, promises.order),
            ("cap violations", self.cap_violations, promises.exact_caps),
            ("unknown", self.unknown, true),
        ]
    }

    pub fn passed(&self, promises: Promises) -> bool {
        let is_kept = |&(_, count, is_promised): &(&str, u64, bool)| count == 0 || !is_promised;
        self.delivered > 0 && self.faults(promises).iter().all(is_kept)
    }
}

/// What became of one message.
#[derive(Debug, Clone, Copy)]
pub struct Fate {
    /// Its place among the lane's arrivals.
    first_attempt: u32,
    delivered_in: u32,
    pub is_owed: bool,
}

impl Fate {
    /// The admission that first delivered it.
    pub fn admission(self) -> Option<usize> {
        (self.delivered_in != NEVER).then_some(self.delivered_in as usize)
    }
}

pub struct Audit {
    pub findings: Findings,
    /// By sequence number.
    pub fates: PerLane<Vec<Fate>>,
}

impl Audit {
    pub fn of(ledgers: &PerLane<Ledger>, sink: &SinkLog, caps: PerLane<Option<u32>>) -> Self {
        let mut findings = Findings { unknown: sink.unreadable, ..Findings::default() };
        let fates = PerLane::from_fn(|lane| {
            let ledger = &ledgers[lane];
            let mut fates = match_arrivals(ledger, &sink.arrivals[lane], &mut findings);
            let same_user =
                |a: &u32, b: &u32| ledger.users[*a as usize] == ledger.users[*b as usize];
            for sequences in sorted_by_user(ledger).chunk_by(same_user) {
                let lost = settle_user(sequences, caps[lane], &mut fates, &mut findings);
                findings.order_violations += order::violations(sequences, ledger, &fates, lost > 0);
            }
            fates
        });
        Self { findings, fates }
    }

    pub fn fates_of(&self, lane: Lane, request: &Request) -> &[Fate] {
        &self.fates[lane][request.sequences.start as usize..request.sequences.end as usize]
    }
}

fn match_arrivals(ledger: &Ledger, arrivals: &[Arrival], findings: &mut Findings) -> Vec<Fate> {
    let unseen = Fate { first_attempt: NEVER, delivered_in: NEVER, is_owed: false };
    let mut fates = vec![unseen; ledger.users.len()];
    for (place, arrival) in (0..).zip(arrivals) {
        if ledger.users.get(arrival.sequence as usize) != Some(&arrival.user) {
            findings.unknown += 1;
            continue;
        }
        let fate = &mut fates[arrival.sequence as usize];
        fate.first_attempt = fate.first_attempt.min(place);
        if fate.admission().is_some() {
            // The sink has said yes to it before; that it said no this time is only luck.
            findings.duplicates += 1;
        } else if arrival.is_accepted {
            fate.delivered_in = arrival.admission;
        }
    }
    fates
}

fn sorted_by_user(ledger: &Ledger) -> Vec<u32> {
    let mut pairs: Vec<(u32, u32)> = ledger.users.iter().copied().zip(0..).collect();
    pairs.sort_unstable();
    pairs.into_iter().map(|(_, sequence)| sequence).collect()
}

/// Reckons each user alone, so that one's excess cannot hide another's loss. Returns the loss.
fn settle_user(
    sequences: &[u32],
    cap: Option<u32>,
    fates: &mut [Fate],
    findings: &mut Findings,
) -> u64 {
    let sent = sequences.len() as u64;
    let owed = cap.map_or(sent, |cap| sent.min(cap.into()));
    let arrived =
        sequences.iter().filter(|&&sequence| fates[sequence as usize].admission().is_some());
    let delivered = arrived.count() as u64;
    let lost = owed.saturating_sub(delivered);

    // Which ones were owed: those that came, up to the cap, and then the earliest that did not.
    let (mut came, mut missing) = (owed - lost, lost);
    for &sequence in sequences {
        let fate = &mut fates[sequence as usize];
        let left = if fate.admission().is_some() { &mut came } else { &mut missing };
        fate.is_owed = *left > 0;
        *left = left.saturating_sub(1);
    }
    findings.sent += sent;
    findings.owed += owed;
    findings.delivered += delivered;
    findings.lost += lost;
    findings.cap_violations += delivered.saturating_sub(owed);
    lost
}
