//! What callers have said of each user. A change takes effect at some time between its request and
//! its reply, so at times the model knows only that a user has one of two profiles.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use corelane_core::identity::Digest;
use corelane_core::limits::DAY_MS;

use crate::plan::{MINUTE_MS, QUIET_FROM_MINUTE, ZONES, user_name};
use crate::timeline::{EPOCH_MS, now_ms};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Profile {
    pub is_registered: bool,
    /// A bit for each of the plan's tags.
    pub tags: u8,
    /// These two are places in the plan's lists.
    pub locale: usize,
    pub zone: usize,
    /// The minute of the day at which the user's quiet hours end.
    pub quiet_until: Option<i64>,
}

impl Profile {
    pub(super) fn offset_ms(self) -> i64 {
        ZONES[self.zone].1 * MINUTE_MS
    }

    pub(super) fn is_quiet(self, at_ms: i64) -> bool {
        let minute = (EPOCH_MS + at_ms + self.offset_ms()) % DAY_MS / MINUTE_MS;
        self.quiet_until.is_some_and(|end| (QUIET_FROM_MINUTE..end).contains(&minute))
    }
}

#[derive(Clone, Copy, Debug)]
struct Revision {
    profile: Profile,
    asked_ms: i64,
    /// When the next one was confirmed.
    replaced_ms: i64,
}

#[derive(Default)]
pub struct Users {
    /// Each user's, oldest first.
    revisions: Vec<Vec<Revision>>,
    /// Only ever looked up, so its order does not matter.
    numbers: HashMap<Digest, usize>,
}

impl Users {
    pub fn new(count: usize) -> Users {
        let unknown = Revision { profile: Profile::default(), asked_ms: 0, replaced_ms: i64::MAX };
        let numbers = (0..count).map(|user| (Digest::of_user(&user_name(user)), user)).collect();
        Users { revisions: vec![vec![unknown]; count], numbers }
    }

    pub(super) fn number_of(&self, user: Digest) -> usize {
        self.numbers[&user]
    }

    /// Absent while a change is under way.
    pub fn settled(&self, user: usize) -> Option<Profile> {
        let mut open = self.revisions[user].iter().filter(|it| it.replaced_ms == i64::MAX);
        open.next().filter(|_| open.next().is_none()).map(|it| it.profile)
    }

    pub fn note_asked(&mut self, user: usize, profile: Profile) {
        note!("u{user} is to have {profile:?}");
        self.revisions[user].push(Revision { profile, asked_ms: now_ms(), replaced_ms: i64::MAX });
    }

    pub fn note_confirmed(&mut self, user: usize) {
        note!("the change of u{user} is confirmed");
        if let [.., old, _] = &mut self.revisions[user][..] {
            old.replaced_ms = now_ms();
        }
    }

    /// Those that the user may have had at any of these times.
    pub(super) fn profiles(
        &self,
        user: usize,
        times_ms: RangeInclusive<i64>,
    ) -> impl Iterator<Item = Profile> {
        let (from_ms, to_ms) = times_ms.into_inner();
        let overlaps = move |it: &&Revision| it.asked_ms <= to_ms && it.replaced_ms >= from_ms;
        self.revisions[user].iter().filter(overlaps).map(|it| it.profile)
    }

    pub(super) fn has_had_quiet_hours(&self, user: usize) -> bool {
        self.revisions[user].iter().any(|it| it.profile.quiet_until.is_some())
    }
}
