//! The third tier of delays: segments of messages that have times of their own.
//!
//! A segment holds one cell of time, and a cell is about as wide as it is far away: an hour ahead,
//! some 35 minutes. The segment is read 30 minutes before its first message is due, or 15 s before
//! if the wheel is getting full, or on time if it is full. What is still far off then goes back into
//! narrower cells. A message is so rewritten a few times at most, as on a hierarchical wheel.
//!
//! A compaction rewrites a few segments: to end what is recalled in them, or to merge them. Two kinds
//! gain by a merge. A trickle of schedules makes tiny segments, which would use up a partition's
//! allowance of them. A flood of schedules with scattered times makes full segments that all span
//! the same stretch, and would all have to be read at its start. Sorted together, the first become
//! one, and the second each span an eighth.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use hashbrown::HashMap;

use super::held::Held;
use super::routes::{PerRoute, RouteId, Routes};
use crate::journal::{SegmentId, SegmentInfo};

pub const FAR_MS: i64 = 30 * 60_000;
const NARROWEST_CELL_MS: i64 = 16_384;
const PILE_SEGMENTS: usize = 8;
/// A segment with this `fill` is not small.
const AMPLE_FILL: u8 = 64;
/// A segment whose messages are due within this is not wide.
const NARROW_MS: i64 = 2048;
/// A segment that is due sooner than this is not merged, unless its route has backed off.
const TOO_SOON_MS: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// When its first message is due.
    pub first_ms: i64,
    pub partition: u32,
    pub segment: SegmentId,
}

/// The committed segments that are not being fetched.
#[derive(Default)]
pub struct DelayIndex {
    routes: PerRoute<RouteIndex>,
    /// Segments that are to be searched once they are committed, with their partitions.
    suspects: BTreeSet<(u32, SegmentId)>,
}

#[derive(Default)]
struct RouteIndex {
    entries: BTreeMap<Entry, Option<Pile>>,
    /// Segments that would gain by being merged with the others of their pile.
    piles: HashMap<Pile, Vec<Entry>>,
    /// Segments that may hold a recalled message.
    searches: BTreeSet<Entry>,
    /// Piles that are complete.
    merges: VecDeque<Vec<Entry>>,
    compaction: Option<Compaction>,
}

/// Segments of like size, or of like span, in the same stretch of time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pile {
    partition: u32,
    /// For small segments, in steps of eight times.
    size: Option<u32>,
    stretch: (u32, i64),
}

struct Compaction {
    partition: u32,
    unrequested: Vec<Entry>,
    awaited: usize,
    messages: Vec<Held>,
}

/// A cell's width as a power of two, and its number. All that is due already is in one.
pub fn cell(due_ms: i64, now_ms: i64) -> (u32, i64) {
    if due_ms <= now_ms {
        return (0, 0);
    }
    let width = (due_ms - now_ms).max(NARROWEST_CELL_MS).ilog2();
    (width, due_ms >> width)
}

impl Pile {
    fn of(entry: Entry, route: RouteId, segment: &SegmentInfo, now_ms: i64) -> Option<Pile> {
        let ((first_ms, last_ms), partition) = (segment.wait.times_ms()?, entry.partition);
        if segment.fill < AMPLE_FILL {
            // Retries that are all but due stay in the store for as long as an outage lasts.
            let is_due = route.is_for_retries() && first_ms - now_ms <= TOO_SOON_MS;
            let stretch = cell(if is_due { now_ms } else { first_ms }, now_ms);
            return Some(Pile { partition, size: Some(segment.fill.max(1).ilog(8)), stretch });
        }
        let span = (last_ms - first_ms >= NARROW_MS).then(|| (last_ms - first_ms).ilog2())?;
        Some(Pile { partition, size: None, stretch: (span, first_ms >> span) })
    }
}

impl RouteIndex {
    /// Returns whether it was there.
    fn remove(&mut self, entry: Entry) -> bool {
        let Some(pile) = self.entries.remove(&entry) else { return false };
        if let Some(pile) = pile
            && let Some(entries) = self.piles.get_mut(&pile)
        {
            entries.retain(|&other| other != entry);
            if entries.is_empty() {
                self.piles.remove(&pile);
            }
        }
        true
    }
}

impl DelayIndex {
    pub fn add_routes(&mut self, routes: &Routes) {
        self.routes.grow(routes, |_| RouteIndex::default());
    }

    pub fn insert(&mut self, route: RouteId, entry: Entry, segment: &SegmentInfo, now_ms: i64) {
        let (index, pile) = (&mut self.routes[route], Pile::of(entry, route, segment, now_ms));
        index.entries.insert(entry, pile);
        if self.suspects.remove(&(entry.partition, entry.segment)) {
            index.searches.insert(entry);
        } else if let Some(pile) = pile {
            let entries = index.piles.entry(pile).or_default();
            entries.push(entry);
            if entries.len() == PILE_SEGMENTS {
                index.merges.extend(index.piles.remove(&pile));
            }
        }
    }

    /// For a segment that is only to be fetched, and never merged.
    pub fn insert_alone(&mut self, route: RouteId, entry: Entry) {
        self.routes[route].entries.insert(entry, None);
    }

    /// Has a committed segment rewritten.
    pub fn search(&mut self, route: RouteId, entry: Entry) {
        self.routes[route].searches.insert(entry);
    }

    pub fn search_once_committed(&mut self, partition: u32, segment: SegmentId) {
        self.suspects.insert((partition, segment));
    }

    /// When the first message of the route's segment at this place is due.
    pub fn nth_ms(&self, route: RouteId, place: usize) -> Option<i64> {
        self.routes[route].entries.keys().nth(place).map(|entry| entry.first_ms)
    }

    /// Whether the route has a segment to fetch, now or later, or a search or a merge to look at.
    pub fn has_any(&self, route: RouteId) -> bool {
        let RouteIndex { entries, searches, merges, compaction, .. } = &self.routes[route];
        !entries.is_empty() || compaction.is_some() || !searches.is_empty() || !merges.is_empty()
    }

    /// Takes the route's first segment, if it has a message that is due by this time.
    pub fn pop_due(&mut self, route: RouteId, by_ms: i64) -> Option<Entry> {
        let index = &mut self.routes[route];
        let first = *index.entries.keys().next().filter(|first| first.first_ms <= by_ms)?;
        index.remove(first);
        Some(first)
    }

    pub fn is_compaction_requesting(&self, route: RouteId) -> bool {
        self.routes[route].compaction.as_ref().is_some_and(|it| !it.unrequested.is_empty())
    }

    /// The next segment that the route's compaction needs. It starts one if none is under way.
    pub fn next_to_compact(
        &mut self,
        route: RouteId,
        may_merge: bool,
        is_backing_off: bool,
        now_ms: i64,
    ) -> Option<Entry> {
        let index = &mut self.routes[route];
        while index.compaction.is_none() {
            let search = index.searches.pop_first().map(|entry| vec![entry]);
            let mut entries = search.or_else(|| index.merges.pop_front_if(|_| may_merge))?;
            let takes_any = entries.len() == 1 || is_backing_off;
            entries.retain(|&it| {
                (takes_any || it.first_ms - now_ms > TOO_SOON_MS) && index.remove(it)
            });
            index.compaction = entries.first().map(|it| it.partition).map(|partition| Compaction {
                partition,
                awaited: entries.len(),
                unrequested: entries,
                messages: Vec::new(),
            });
        }
        index.compaction.as_mut()?.unrequested.pop()
    }

    /// Takes what is left of one of a compaction's segments. With the last, returns what is left of all.
    pub fn compact(&mut self, route: RouteId, messages: Vec<Held>) -> Option<Vec<Held>> {
        let done = self.routes[route].compaction.take_if(|compaction| {
            compaction.messages.extend(messages);
            compaction.awaited -= 1;
            compaction.awaited == 0
        });
        done.map(|compaction| compaction.messages)
    }

    pub fn compacting_mut(&mut self) -> impl Iterator<Item = &mut Held> {
        let compactions = self.routes.iter_mut().filter_map(|index| index.compaction.as_mut());
        compactions.flat_map(|compaction| &mut compaction.messages)
    }

    pub fn first_ms(&self) -> Option<i64> {
        self.routes.iter().filter_map(|it| Some(it.entries.keys().next()?.first_ms)).min()
    }

    pub fn forget(&mut self, partition: u32) {
        self.suspects.retain(|&(other, _)| other != partition);
        for index in self.routes.iter_mut() {
            index.entries.retain(|entry, _| entry.partition != partition);
            index.piles.retain(|pile, _| pile.partition != partition);
            index.searches.retain(|entry| entry.partition != partition);
            index.merges.retain(|entries| entries[0].partition != partition);
            index.compaction.take_if(|compaction| compaction.partition == partition);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{ROUTE, context, held, segment, segment_id};
    use crate::journal::Wait;

    /// With small segments that are due at these times.
    fn index(times_ms: impl IntoIterator<Item = i64>) -> DelayIndex {
        let mut index = DelayIndex::default();
        index.add_routes(&context().routes);
        for (number, first_ms) in (0..).zip(times_ms) {
            let entry = Entry { first_ms, partition: 0, segment: segment_id(number) };
            index.insert(ROUTE, entry, &segment(Wait::Due { first_ms, last_ms: first_ms }), 0);
        }
        index
    }

    #[test]
    fn segments_come_out_by_time_and_not_before_it() {
        let mut index = index([9000, 5000]);
        let firsts = [4999, 10_000, 10_000, 10_000].map(|by_ms| index.pop_due(ROUTE, by_ms));
        assert_eq!(firsts.map(|it| it.map(|it| it.first_ms)), [None, Some(5000), Some(9000), None]);
    }

    #[test]
    fn eight_small_segments_of_one_cell_are_merged() {
        assert_eq!(index([5000; 7]).next_to_compact(ROUTE, true, false, 0), None);
        let mut index = index([5000; 8]);
        assert_eq!(index.next_to_compact(ROUTE, false, false, 0), None);
        assert_eq!(std::iter::from_fn(|| index.next_to_compact(ROUTE, true, false, 0)).count(), 8);
        assert_eq!(index.first_ms(), None);
        let merged =
            [(); 8].map(|()| index.compact(ROUTE, vec![held("ann", "1")]).map(|it| it.len()));
        assert_eq!((merged[6], merged[7]), (None, Some(8)));
    }
}
