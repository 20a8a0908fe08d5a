//! A partition's durable state: what the journal rebuilds.
//!
//! A serving partition and a recovering one go through the same [`State::apply`], so they cannot
//! drift apart.

mod buckets;
mod dedup;
mod devices;
mod erasures;
mod fatigue;
mod profiles;
mod roster;
mod row_set;
mod rows;
mod table;
mod walks;
mod words;

use std::borrow::Cow;

pub use buckets::Buckets;
pub use dedup::Dedup;
pub use devices::Devices;
pub use erasures::Erasures;
pub use fatigue::Fatigue;
pub use profiles::Profiles;
pub use roster::{Matcher, Member, Roster};
pub use row_set::{RowSet, stripe_of};
pub use walks::{Walk, Walks};

use crate::Lane;
use crate::fatigue::{Caps, Stamp};
use crate::format::{self, FormatError};
use crate::journal::{self, Base, Change, Place, Recipient};
pub use crate::journal::{Crashes, Erasure, MessageRecall, Pending, Profile};
use crate::policy::Policy;

/// Pages in each table: one for each value of a digest's page byte.
const PAGES: usize = 256;
/// A snapshot is a base and then this many steps, each of which saves one page of each table.
pub(crate) const SNAPSHOT_STEPS: usize = PAGES;
/// What an entry costs a store and a recovery beyond its own bytes, roughly.
pub(crate) const ENTRY_OVERHEAD_BYTES: usize = 256;

pub struct State {
    pub base: Base,
    pub fatigue: Fatigue,
    pub dedup: Dedup,
    pub profiles: Profiles,
    pub devices: Devices,
    pub erasures: Erasures,
    pub roster: Roster,
    pub walks: Walks,
    pub trace: Buckets,
    pub(crate) crashes: Crashes,
    /// Whether the journal ends with an owner that has not released the partition.
    pub(crate) is_owned: bool,
    /// How much the journal has grown since the last snapshot began, the snapshot aside.
    pub(crate) journal_bytes: usize,
}

impl State {
    pub fn new(policy: &Policy) -> State {
        let budget_bytes = policy.dedup_budget_bytes / policy.partitions as usize;
        State {
            base: Base::default(),
            fatigue: Fatigue::default(),
            dedup: Dedup::new(policy.dedup_window_s, budget_bytes),
            profiles: Profiles::default(),
            devices: Devices::default(),
            erasures: Erasures::default(),
            roster: Roster::default(),
            walks: Walks::default(),
            trace: Buckets::new(policy.partitions),
            crashes: Crashes::default(),
            is_owned: false,
            journal_bytes: 0,
        }
    }

    /// Applies a stored entry. Recovery feeds every entry from the journal's floor, in order.
    pub fn replay(&mut self, entry: &[u8]) -> Result<(), FormatError> {
        self.journal_bytes += ENTRY_OVERHEAD_BYTES;
        // It is a claim.
        self.is_owned |= entry.is_empty();
        let entry = journal::upgrade_entry(entry)?;
        format::unpack(format::contents(&entry)?, |change, bytes| match change {
            Change::Base(base) => {
                (self.base, self.is_owned) = (base.into_owned(), true);
                self.base.segments.values().try_for_each(|segment| segment.check())
            }
            Change::FatiguePage { page, image } => self.fatigue.load_page(page.into(), image),
            Change::DedupPage { page, image } => self.dedup.load_page(page.into(), image),
            Change::ProfilePage { page, image } => self.profiles.load_page(page.into(), image),
            Change::DevicePage { image } => self.devices.load_page(image),
            Change::ErasurePage { image } => self.erasures.load_page(image),
            Change::RosterPage { image } => self.roster.load_page(image),
            Change::WalkPage { campaign, image } => self.walks.load_page(campaign, image),
            Change::TracePage { bucket, image } => {
                self.trace.drop_oldest(bucket, usize::MAX);
                self.trace.append(bucket, image);
                Ok(())
            }
            change => {
                match &change {
                    Change::Stored { segment, .. } => segment.check()?,
                    Change::Erased { erasure, .. } => format::check_time(erasure.at_ms)?,
                    _ => {}
                }
                self.journal_bytes += bytes;
                self.apply(change);
                Ok(())
            }
        })
    }

    /// Leaves out what a lane's log held before the deployment's first start.
    pub fn start_at(&mut self, lane: Lane, offset: u64) {
        if offset > 0 {
            self.base.pending[lane].remove(0..offset);
        }
    }

    /// The offset at which a lane's log is read again.
    pub fn resume_offset(&self, lane: Lane) -> u64 {
        self.base.pending[lane].first().unwrap_or(0)
    }

    pub(crate) fn apply(&mut self, change: Change) {
        match change {
            Change::Ended { lane, place, .. } => self.vacate(lane, place, true),
            Change::Moved { lane, place } => self.vacate(lane, place, false),
            Change::Skipped { lane, from, to } => self.base.pending[lane].remove(from..to),
            Change::Seen { id, accepted_s, ended_s } => self.dedup.insert(id, accepted_s, ended_s),
            Change::Unseen { id } => self.dedup.remove(id),
            Change::Reserved { user, reservation } => self.fatigue.add(user, reservation),
            Change::Settled { user, lane, offset, sent_ms } => {
                self.fatigue.settle(user, lane, offset, sent_ms);
            }
            Change::Stored { id, segment } => _ = self.base.segments.insert(id, segment),
            Change::Profiled { user, profile } => self.profiles.set(user, profile),
            Change::Erased { user, erasure } => {
                self.erasures.add(user, erasure);
                self.roster.erase(user);
                self.walks.erase(user);
            }
            Change::Enrolled { row, name, attributes } => {
                self.roster.enroll(row, name, &attributes)
            }
            Change::Walked { campaign, step } => self.walks.apply(campaign, step),
            Change::ErasureTimesDropped { after_ms } => self.erasures.drop_times_after(after_ms),
            Change::Crashed(crashes) => self.crashes = crashes,
            Change::Released => self.is_owned = false,
            Change::Traced { bucket, event } => self.trace.append(bucket, event),
            Change::Flushed { bucket, bytes } => self.trace.drop_oldest(bucket, bytes),
            Change::TracingSince(since_ms) => self.base.tracing_since_ms = since_ms,
            Change::Counted { key, lane, counts } => self.base.funnel.restore(key, lane, counts),
            Change::CountedTo(offsets) => self.base.funnel.read_to = offsets,
            Change::CountsSealed => self.base.funnel.seal(),
            Change::Retracting(cursor) => self.base.retracting = cursor,
            Change::RecallsExpired { before_ms } => self.profiles.drop_recalls(before_ms),
            Change::Registered { user, devices } => self.devices.set(user, devices),
            Change::ClockStepped { to_ms, by_ms } => {
                self.fatigue.follow_step(to_ms, by_ms);
                self.dedup.follow_step(by_ms);
            }
            // A snapshot describes the state and changes nothing.
            Change::Base(_)
            | Change::FatiguePage { .. }
            | Change::DedupPage { .. }
            | Change::ProfilePage { .. }
            | Change::DevicePage { .. }
            | Change::ErasurePage { .. }
            | Change::RosterPage { .. }
            | Change::WalkPage { .. }
            | Change::TracePage { .. } => {}
        }
    }

    fn vacate(&mut self, lane: Lane, place: Place, has_ended: bool) {
        match place {
            Place::Audience(recipient) => self.walks.vacate(recipient, has_ended),
            Place::Log { offset } => {
                self.base.pending[lane].remove(offset..offset.saturating_add(1))
            }
            Place::Segment { id, index } => {
                if let Some(segment) = self.base.segments.get_mut(&id) {
                    segment.pending.remove(index.into()..u64::from(index) + 1);
                    if segment.pending.is_empty() {
                        self.base.segments.remove(&id);
                    }
                }
            }
        }
    }

    /// About how large a snapshot would be.
    pub(crate) fn snapshot_bytes(&self) -> usize {
        48 * self.fatigue.users()
            + 22 * self.dedup.ids()
            + 32 * self.profiles.users()
            + 32 * self.erasures.users()
            + 64 * self.base.segments.len()
            + self.devices.bytes()
            + self.roster.bytes()
            + self.walks.bytes()
            + self.trace.bytes()
    }

    pub(crate) fn save_base(&mut self, entry: &mut Vec<u8>) {
        self.journal_bytes = 0;
        format::append(entry, &Change::Base(Cow::Borrowed(&self.base)));
        self.erasures.begin_snapshot();
        self.roster.begin_snapshot();
        self.walks.begin_snapshot();
        if self.crashes != Crashes::default() {
            format::append(entry, &Change::Crashed(self.crashes.clone()));
        }
    }

    pub(crate) fn save_step(&mut self, step: usize, caps: &Caps, now_ms: i64, entry: &mut Vec<u8>) {
        let (page, horizon_ms) = (step as u8, caps.horizon_ms(now_ms));
        let Base { pending, segments, .. } = &self.base;
        let keep = |stamp: &mut Stamp| {
            // The log lost the message, or a changed config ended it unread. It may have been sent.
            let lane = stamp.lane();
            let is_waiting = |offset| match Recipient::of_offset(offset) {
                Some(recipient) => self.walks.is_taken(recipient),
                None => pending[lane].contains(offset),
            };
            let is_gone = |offset| segments.is_empty() && !is_waiting(offset);
            if stamp.reserved_offset().is_some_and(is_gone) {
                *stamp = Stamp::sent(lane, now_ms, stamp.origin);
            }
            stamp.counts_since(horizon_ms)
        };
        let mut image = Vec::with_capacity(self.snapshot_bytes() / PAGES);
        self.fatigue.save_page(step, keep, &mut image);
        format::append(entry, &Change::FatiguePage { page, image: image[..].into() });
        image.clear();
        self.dedup.save_page(step, &mut image);
        format::append(entry, &Change::DedupPage { page, image: image[..].into() });
        image.clear();
        self.profiles.save_page(step, &mut image);
        format::append(entry, &Change::ProfilePage { page, image: image[..].into() });
        image.clear();
        self.devices.save_page(step, &mut image);
        if !image.is_empty() {
            format::append(entry, &Change::DevicePage { image: image[..].into() });
        }
        image.clear();
        self.erasures.save_page(step, &mut image);
        if !image.is_empty() {
            format::append(entry, &Change::ErasurePage { image: image[..].into() });
        }
        image.clear();
        self.roster.save_page(step, &mut image);
        if !image.is_empty() {
            format::append(entry, &Change::RosterPage { image: image[..].into() });
        }
        self.walks.save_page(step, &mut image, entry);
        let image = self.trace.events(page).into();
        format::append(entry, &Change::TracePage { bucket: page, image });
    }
}
