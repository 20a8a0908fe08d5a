//! Counts the messages that have not ended, by why they wait. It changes nothing.

use std::collections::BTreeMap;

use crate::dispatch::held::Held;
use crate::dispatch::pipeline::Pipeline;
use crate::journal::{Place, SegmentInfo, Wait};
use crate::{Now, PerLane};

/// One count takes in no further partition once it has this many segments to look at.
const SEGMENTS_PER_COUNT: usize = 2048;

/// The messages of one partition and lane. Retractions and reports count as messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// How many offsets the log is done with, committed or not. All its other records wait.
    pub log_done: u64,
    /// Those that have moved from the log to the store.
    pub stored: u64,
    /// These three are among those of the log and the store, and none is in two of them.
    pub scheduled: u64,
    pub paused: u64,
    /// An attempt has failed, or the channel is backing off.
    pub failing: u64,
}

pub fn count(p: &Pipeline, from: u32, now: Now) -> BTreeMap<u32, PerLane<Backlog>> {
    let (mut backlogs, mut segments) = (BTreeMap::<_, PerLane<Backlog>>::new(), 0);
    for partition in p.partitions.iter().filter(|it| it.claim.partition >= from) {
        let pending = &partition.state.base.pending;
        let of_log = |lane| Backlog { log_done: pending[lane].ended(), ..Backlog::default() };
        backlogs.insert(partition.claim.partition, PerLane::from_fn(of_log));
        segments += partition.state.base.segments.len();
        if segments >= SEGMENTS_PER_COUNT {
            break;
        }
    }
    if backlogs.is_empty() {
        return backlogs;
    }
    // A message that was fetched is still in its segment, and says more of itself than that does.
    let mut fetched = hashbrown::HashMap::<_, u64>::new();
    for held in p.messages.iter().filter(|held| !matches!(held.place, Place::Audience(_))) {
        let Some(backlog) = backlogs.get_mut(&held.partition) else { continue };
        count_held(p, held, &mut backlog[held.lane], now);
        if let Place::Segment { id, .. } = held.place {
            *fetched.entry((held.partition, id)).or_default() += 1;
        }
    }
    for (&number, backlog) in &mut backlogs {
        for (&id, segment) in &p.partitions[number].state.base.segments {
            let fetched = fetched.get(&(number, id)).copied().unwrap_or(0);
            count_segment(p, segment, fetched, &mut backlog[segment.lane], now);
        }
    }
    backlogs
}

fn count_held(p: &Pipeline, held: &Held, backlog: &mut Backlog, now: Now) {
    if held.stored.due_ms > now.wall_ms {
        backlog.scheduled += 1;
    } else if p.scheduler.is_paused(held.route) || held.stored.of_campaign.is_paused {
        backlog.paused += 1;
    } else if held.stored.attempts > 0 || p.scheduler.is_tripped(held.route) {
        backlog.failing += 1;
    }
}

fn count_segment(
    p: &Pipeline,
    segment: &SegmentInfo,
    fetched: u64,
    backlog: &mut Backlog,
    now: Now,
) {
    backlog.stored += segment.pending.count();
    let Some(route) = p.cx.routes.of_segment(segment, &p.cx.policy) else { return };
    let unfetched = segment.pending.count().saturating_sub(fetched);
    if matches!(segment.wait, Wait::Due { first_ms, .. } if first_ms > now.wall_ms) {
        backlog.scheduled += unfetched;
    } else if p.scheduler.is_paused(route) || matches!(segment.wait, Wait::Paused { .. }) {
        backlog.paused += unfetched;
    } else if route.is_for_retries() || p.scheduler.is_tripped(route) {
        backlog.failing += unfetched;
    }
}
