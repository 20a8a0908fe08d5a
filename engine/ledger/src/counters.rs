//! One core's grab counters. They are advice only: no money depends on them.
//!
//! A counter spends an allowance of permits that expires in a moment, so a grab reserves nothing.
//! It says `SoldOut` only after the owner has, and the owner only after the commit.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use corelane_core::Now;
use hashbrown::{DefaultHashBuilder, HashMap, HashSet};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::EnvelopeId;
use crate::envelope::Ending;
use crate::limits::{ALLOWANCE_PERIOD_US, COUNTER_BYTES, COUNTERS};
use crate::request::{Allowance, Refusal};

/// Users whose repeated grabs take no further permit.
const REMEMBERED_USERS: usize = 1024;
/// With no permit left, one grab in so many is granted anyway, so that no crowd can lock a user out.
const LOTTERY_ODDS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grab {
    Granted,
    Busy,
    Ended(Ending),
}

struct Counter {
    allowance: Allowance,
    expires_us: u64,
    /// Whether the last allowance was empty. Another is then not worth asking for until it expires.
    is_dry: bool,
    granted: HashSet<u32>,
    is_in_use: bool,
}

impl Counter {
    fn bytes(&self) -> usize {
        let Allowance { tenant, members, .. } = &self.allowance;
        size_of::<Counter>() + tenant.len() + members.bytes() + self.granted.allocation_size()
    }
}

pub struct Counters {
    counters: HashMap<EnvelopeId, Box<Counter>>,
    /// Oldest first. One that is in use goes round again instead of out.
    order: VecDeque<EnvelopeId>,
    bytes: usize,
    hasher: DefaultHashBuilder,
    rng: SmallRng,
}

impl Counters {
    pub fn new(seed: u64) -> Counters {
        Counters {
            counters: HashMap::new(),
            order: VecDeque::new(),
            bytes: 0,
            hasher: DefaultHashBuilder::default(),
            rng: SmallRng::seed_from_u64(seed),
        }
    }

    /// How many there are, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        (self.counters.len(), self.bytes)
    }

    /// Gives nothing if the counter needs a [`restock`](Counters::restock) first. The time is
    /// asked for only while shares are left.
    pub fn grab(
        &mut self,
        envelope: &EnvelopeId,
        tenant: Option<&str>,
        user: &str,
        now: impl FnOnce() -> Now,
    ) -> Result<Option<Grab>, Refusal> {
        let Some(counter) = self.counters.get_mut(envelope) else { return Ok(None) };
        let allowance = &mut counter.allowance;
        if tenant.is_some_and(|tenant| tenant != allowance.tenant) {
            return Err(Refusal::NoSuchEnvelope);
        }
        counter.is_in_use = true;
        if !allowance.members.admit(user) {
            return Err(Refusal::NotAMember);
        }
        if let Some(ending) = allowance.ending {
            return Ok(Some(Grab::Ended(ending)));
        }
        let (now, user) = (now(), self.hasher.hash_one(user) as u32);
        if now.steady_us >= counter.expires_us {
            return Ok(None);
        }
        if counter.granted.contains(&user) {
            return Ok(Some(Grab::Granted));
        }
        if allowance.permits == 0 && !counter.is_dry {
            return Ok(None);
        }
        if allowance.permits == 0 && !self.rng.random_ratio(1, LOTTERY_ODDS) {
            return Ok(Some(Grab::Busy));
        }
        allowance.permits = allowance.permits.saturating_sub(1);
        if counter.granted.len() == REMEMBERED_USERS {
            counter.granted.clear();
        }
        let before = counter.granted.allocation_size();
        counter.granted.insert(user);
        self.bytes += counter.granted.allocation_size() - before;
        self.make_room();
        Ok(Some(Grab::Granted))
    }

    /// Takes an allowance, or the news of the envelope's end.
    pub fn restock(&mut self, envelope: EnvelopeId, mut allowance: Allowance, now: Now) {
        let old = self.counters.remove(&envelope);
        self.bytes -= old.as_ref().map_or(0, |old| old.bytes());
        self.order.extend(old.is_none().then_some(envelope));
        allowance.ending = old.as_ref().and_then(|old| old.allowance.ending).or(allowance.ending);
        // The owner's clock decides on the expiry. If it is behind ours, a whole period it is.
        let to_expiry_ms =
            u64::try_from(allowance.expires_ms - now.wall_ms).ok().filter(|&ms| ms > 0);
        let period_us = to_expiry_ms.map_or(u64::MAX, |ms| ms.saturating_mul(1000));
        let granted = old.filter(|_| allowance.ending.is_none()).map(|old| old.granted);
        let counter = Counter {
            expires_us: now.steady_us + period_us.min(ALLOWANCE_PERIOD_US),
            is_dry: allowance.permits == 0,
            granted: granted.unwrap_or_default(),
            is_in_use: true,
            allowance,
        };
        self.bytes += counter.bytes();
        self.counters.insert(envelope, counter.into());
        self.make_room();
    }

    fn make_room(&mut self) {
        // A full round of second chances would be a long stall.
        let mut chances = 64;
        while (self.counters.len() > COUNTERS || self.bytes > COUNTER_BYTES)
            && let Some(oldest) = self.order.pop_front()
        {
            let counter = self.counters.get_mut(&oldest);
            if chances > 0 && counter.is_some_and(|it| std::mem::take(&mut it.is_in_use)) {
                chances -= 1;
                self.order.push_back(oldest);
            } else {
                self.bytes -= self.counters.remove(&oldest).map_or(0, |old| old.bytes());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;
    use crate::envelope::Members;

    const NOW: Now = Now { wall_ms: 0, steady_us: 0 };

    fn id(number: usize) -> EnvelopeId {
        EnvelopeId { partition: 0, key: Key::of_member(&number.to_string()), secret: [0; 16] }
    }

    fn allowance(permits: u32) -> Allowance {
        let (tenant, members) = ("shop".into(), Members::default());
        Allowance { tenant, members, expires_ms: 60_000, ending: None, permits }
    }

    fn grab(counters: &mut Counters, user: &str) -> Option<Grab> {
        counters.grab(&id(0), Some("shop"), user, || NOW).unwrap()
    }

    #[test]
    fn a_repeated_grab_takes_one_permit_and_an_allowance_expires() {
        let mut counters = Counters::new(1);
        assert_eq!(grab(&mut counters, "ann"), None);
        counters.restock(id(0), allowance(2), NOW);
        for user in ["ann", "ann", "ann", "bob"] {
            assert_eq!(grab(&mut counters, user), Some(Grab::Granted));
        }
        assert_eq!(grab(&mut counters, "cy"), None);
        let later = || Now { steady_us: ALLOWANCE_PERIOD_US, ..NOW };
        assert_eq!(counters.grab(&id(0), None, "ann", later), Ok(None));
    }

    #[test]
    fn with_no_permit_to_be_had_most_are_busy_and_none_is_locked_out() {
        let mut counters = Counters::new(2);
        counters.restock(id(0), allowance(0), NOW);
        let grabs = (0..1600).map(|user| grab(&mut counters, &user.to_string()).unwrap());
        let busy = grabs.filter(|&grab| grab == Grab::Busy).count();
        assert!((1450..1550).contains(&busy), "{busy}");
        assert!((0..200).any(|_| grab(&mut counters, "ann") == Some(Grab::Granted)));
    }

    #[test]
    fn an_ending_outlasts_a_late_allowance_and_is_told_only_to_the_tenant() {
        let mut counters = Counters::new(3);
        counters.restock(id(0), allowance(5), NOW);
        counters.restock(id(0), Allowance { ending: Some(Ending::SoldOut), ..allowance(0) }, NOW);
        counters.restock(id(0), allowance(5), NOW);
        assert_eq!(grab(&mut counters, "ann"), Some(Grab::Ended(Ending::SoldOut)));
        assert_eq!(
            counters.grab(&id(0), Some("bank"), "ann", || NOW),
            Err(Refusal::NoSuchEnvelope)
        );
    }

    #[test]
    fn old_counters_make_room_and_one_in_use_stays() {
        let mut counters = Counters::new(4);
        let members = Members::only((0..10_000).map(|user| id(user).key).collect());
        for number in 0..3 * COUNTERS {
            let members = if number > 2 * COUNTERS { members.clone() } else { Members::default() };
            let dead = Allowance { ending: Some(Ending::SoldOut), members, ..allowance(0) };
            counters.restock(id(number), dead, NOW);
            assert!(counters.size().0 <= COUNTERS && counters.size().1 <= COUNTER_BYTES);
            assert!(number > 2 * COUNTERS || grab(&mut counters, "ann").is_some(), "{number}");
        }
        assert_eq!(counters.order.len(), counters.size().0);
    }
}
