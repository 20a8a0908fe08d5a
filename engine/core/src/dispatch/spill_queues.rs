//! Parks the messages of a busy user, a held-back tenant or a dead channel, so that the log keeps
//! moving. A spill queue is a line in log order: segments in the store, and then a tail in memory.
//!
//! One user's unsent messages are always, in this order: some in their key's line, some on the user's
//! spill queue, some on their route's, and some on the shared route's, which may hold any tenant's
//! after a change of the config. Messages only move forward, and never past a queue that exists.
//!
//! A crash sends what was in memory back to its place in the log or in a segment, behind queues that
//! it was ahead of. Offsets tell: such a message passes the queue, and the queue waits until it has.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;

use super::context::Context;
use super::held::{Handle, Held};
use super::routes::{PerRoute, RouteId, Routes};
use crate::identity::OrderKey;
use crate::journal::{SegmentId, SegmentInfo, Wait};
use crate::limits::Bounds;
use crate::{Lane, PerLane};

/// A tail waits one more sweep for so many segments on its queue. Otherwise a trickle behind a long
/// pause would make a segment of each message, and use up the partition's allowance of them.
const SEGMENTS_PER_SWEEP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SpillKey {
    User(OrderKey),
    Route(RouteId),
}

impl SpillKey {
    /// The queue that a segment is on, and its route. The segment of a removed channel is on none.
    pub fn of(segment: &SegmentInfo, cx: &Context) -> Option<(SpillKey, RouteId)> {
        let route = cx.routes.of_segment(segment, &cx.policy)?;
        match segment.wait {
            Wait::BehindUser(order) => Some((SpillKey::User(order), route)),
            Wait::BehindRoute => Some((SpillKey::Route(route), route)),
            Wait::Due { .. } | Wait::Retry { .. } | Wait::Paused { .. } => None,
        }
    }

    pub fn wait(self) -> Wait {
        match self {
            SpillKey::User(order) => Wait::BehindUser(order),
            SpillKey::Route(_) => Wait::BehindRoute,
        }
    }
}

/// A partition, and one of its queues.
pub type QueueId = (u32, SpillKey);

#[derive(Default)]
pub struct SpillQueues {
    partitions: Vec<OfPartition>,
    routes: PerRoute<OfRoute>,
    /// Whether the first tenant's queues may hold anyone's messages, from when it stood for all.
    first_is_mixed: bool,
    /// The segments that are to be rewritten: by partition, and then in log order.
    renewals: BTreeSet<(u32, Unfetched, SpillKey)>,
    /// The partition that has one of them under way.
    renewing: Option<u32>,
}

#[derive(Default)]
struct OfPartition {
    queues: BTreeMap<SpillKey, Queue>,
    /// After a claim, the last offset that must be read again before parked messages may follow.
    catch_up_to: PerLane<Option<u64>>,
}

#[derive(Default)]
struct OfRoute {
    /// The queues that want their next segment.
    wanting: VecDeque<QueueId>,
    route_queues: usize,
    user_queues: usize,
}

/// A segment, after its lowest offset.
type Unfetched = (u64, SegmentId);

#[derive(Default)]
struct Queue {
    route: RouteId,
    unfetched: VecDeque<Unfetched>,
    /// How many messages of the first of them have been taken already.
    taken: u32,
    /// Segments with a message that has not ended, fetched or not.
    segments: usize,
    /// The highest offset in any of its segments.
    last_offset: Option<u64>,
    is_fetching: bool,
    tail: Tail,
}

#[derive(Default)]
struct Tail {
    handles: Vec<Handle>,
    first_offset: Option<u64>,
    bytes: usize,
    /// How many sweeps it has waited.
    sweeps: usize,
}

/// What decides whether a queue may move up.
pub struct Room {
    /// How many messages wait in the line ahead of a user's queue.
    pub line: usize,
    /// The route's, in messages.
    pub window: usize,
    /// Whether the route has no room for messages that come back.
    pub is_full: bool,
    pub can_store: bool,
    pub first_uncommitted: SegmentId,
}

impl OfRoute {
    fn count(&mut self, key: SpillKey) -> &mut usize {
        if let SpillKey::User(_) = key { &mut self.user_queues } else { &mut self.route_queues }
    }
}

impl SpillQueues {
    pub fn add_routes(&mut self, cx: &Context) {
        self.partitions.resize_with(cx.policy.partitions as usize, OfPartition::default);
        self.routes.grow(&cx.routes, |_| OfRoute::default());
    }

    fn get(&self, (number, key): QueueId) -> Option<&Queue> {
        self.partitions[number as usize].queues.get(&key)
    }

    fn get_mut(&mut self, (number, key): QueueId) -> Option<&mut Queue> {
        self.partitions[number as usize].queues.get_mut(&key)
    }

    fn get_or_start(&mut self, (number, key): QueueId, route: RouteId) -> &mut Queue {
        self.partitions[number as usize].queues.entry(key).or_insert_with(|| {
            *self.routes[route].count(key) += 1;
            Queue { route, ..Queue::default() }
        })
    }

    fn remove(&mut self, (number, key): QueueId) -> Option<Queue> {
        let queue = self.partitions[number as usize].queues.remove(&key)?;
        *self.routes[queue.route].count(key) -= 1;
        Some(queue)
    }

    pub fn ids(&self, number: u32) -> Vec<QueueId> {
        self.partitions[number as usize].queues.keys().map(|&key| (number, key)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.iter().all(|partition| partition.queues.is_empty())
    }

    pub fn route_of(&self, id: QueueId) -> Option<RouteId> {
        self.get(id).map(|queue| queue.route)
    }

    /// Whether some partition is parking all of the route's messages.
    pub fn is_parking(&self, route: RouteId) -> bool {
        self.routes[route].route_queues > 0
    }

    /// Whether a message belongs behind a queue, if that queue exists.
    pub fn is_behind(&self, held: &Held, key: SpillKey) -> Option<bool> {
        Some(Some(held.stored.offset) > self.get((held.partition, key))?.last_offset)
    }

    /// The routes whose queues may hold earlier messages of this route's tenant.
    pub fn mixed(&self, route: RouteId, routes: &Routes) -> impl Iterator<Item = RouteId> + use<> {
        let first = self.first_is_mixed.then(|| routes.of_first_tenant(route));
        std::iter::once(routes.shared(route)).chain(first)
    }

    /// Until a first tenant is configured, every message is stored as `default`'s, whichever it names.
    /// After a reload has named some, their messages so line up behind `default`'s queues.
    pub fn start_mixing(&mut self) {
        self.first_is_mixed = true;
    }

    /// That ends when those are gone or paused: a later queue holds only `default`'s own.
    pub fn stop_mixing_if_done(&mut self, cx: &Context) {
        self.first_is_mixed = self.first_is_mixed
            && !cx.is_default_paused()
            && cx.routes.of_tenant(0).any(|route| self.is_parking(route));
    }

    /// Returns whether the tail is now enough for a segment.
    pub fn park(&mut self, handle: Handle, held: &Held, key: SpillKey, bounds: &Bounds) -> bool {
        let tail = &mut self.get_or_start((held.partition, key), held.route).tail;
        tail.handles.push(handle);
        tail.first_offset.get_or_insert(held.stored.offset);
        tail.bytes += held.size().bytes;
        tail.handles.len() >= bounds.segment_messages || tail.bytes >= bounds.segment_bytes
    }

    pub fn last_of_tail(&self, id: QueueId) -> Option<Handle> {
        self.get(id)?.tail.handles.last().copied()
    }

    pub fn take_tail(&mut self, id: QueueId) -> Vec<Handle> {
        self.get_mut(id).map(|queue| std::mem::take(&mut queue.tail).handles).unwrap_or_default()
    }

    /// The queues whose tails have waited a whole sweep. A short burst so never touches the store.
    pub fn sweep(&mut self, number: u32) -> Vec<QueueId> {
        let queues = self.partitions[number as usize].queues.iter_mut();
        let if_old = |(&key, Queue { tail, segments, .. }): (&SpillKey, &mut Queue)| {
            tail.sweeps += usize::from(!tail.handles.is_empty());
            // Users' queues may be many, and their tails together must not fill the budget.
            let more =
                if let SpillKey::Route(_) = key { *segments / SEGMENTS_PER_SWEEP } else { 0 };
            (tail.sweeps > 1 + more).then_some((number, key))
        };
        queues.filter_map(if_old).collect()
    }

    pub fn add_segment(
        &mut self,
        id: QueueId,
        route: RouteId,
        segment: SegmentId,
        offsets: &RangeInclusive<u64>,
    ) {
        let queue = self.get_or_start(id, route);
        queue.unfetched.push_back((*offsets.start(), segment));
        queue.segments += 1;
        queue.last_offset = queue.last_offset.max(Some(*offsets.end()));
    }

    /// All messages of one of its segments have ended or moved.
    pub fn drop_segment(&mut self, id: QueueId) {
        self.get_mut(id).into_iter().for_each(|queue| queue.segments -= 1);
    }

    /// Puts a queue's segments in log order, which is not always the order in which they were added.
    pub fn sort(&mut self, id: QueueId) {
        if let Some(queue) = self.get_mut(id) {
            queue.unfetched.make_contiguous().sort_by_key(|&(first_offset, _)| first_offset);
        }
    }

    pub fn catch_up_to(&mut self, number: u32, offsets: PerLane<Option<u64>>) {
        self.partitions[number as usize].catch_up_to = offsets;
    }

    pub fn is_catching_up(&self, number: u32, lane: Lane) -> bool {
        self.partitions[number as usize].catch_up_to[lane].is_some()
    }

    /// Returns whether the lane has caught up by this record.
    pub fn note_read(&mut self, number: u32, lane: Lane, offset: u64) -> bool {
        self.partitions[number as usize].catch_up_to[lane].take_if(|last| offset >= *last).is_some()
    }

    /// How many messages a queue gives back at a time. Each user sends only one at once, so it takes
    /// many users, and not a few with long lines, to use the channel's slots.
    pub fn share(&self, key: SpillKey, route: RouteId, window: usize) -> usize {
        match key {
            SpillKey::User(_) => (window / 2 / self.routes[route].user_queues.max(1)).max(2),
            SpillKey::Route(_) => usize::MAX,
        }
    }

    /// If the messages ahead of a queue are running out, it asks for its next segment. With none
    /// left, the queue ends, and this returns its tail.
    pub fn advance(
        &mut self,
        id @ (_, key): QueueId,
        room: Room,
        cx: &Context,
    ) -> Option<Vec<Handle>> {
        let queue = self.get(id)?;
        let (route, share) = (queue.route, self.share(key, queue.route, room.window));
        if queue.is_fetching
            || room.line > share.min(cx.bounds.followers) / 2
            || self.awaits_earlier(id, queue, &cx.routes)
        {
            return None;
        }
        if queue.unfetched.front().is_some_and(|&(_, next)| next < room.first_uncommitted) {
            self.get_mut(id)?.is_fetching = true;
            self.routes[route].wanting.push_back(id);
            return None;
        }
        // A tail that is longer than the share goes through the store, and comes back in parts.
        let tail_fits = queue.tail.handles.len() <= share || !room.can_store;
        (queue.segments == 0 && tail_fits && !room.is_full).then_some(())?;
        self.remove(id).map(|queue| queue.tail.handles)
    }

    /// Since a crash, messages that were ahead of a queue may have yet to come back.
    fn awaits_earlier(&self, (number, key): QueueId, queue: &Queue, routes: &Routes) -> bool {
        let own = queue.route;
        let mixed = self.mixed(own, routes).filter(|_| own != routes.shared(own));
        let behind = std::iter::once(own).chain(mixed).map(SpillKey::Route).filter(|&it| it != key);
        let next_offset = |it: &Queue| it.unfetched.front().map(|it| it.0).or(it.tail.first_offset);
        let mut offsets = behind.filter_map(|key| self.get((number, key)).and_then(next_offset));
        self.is_catching_up(number, routes[own].lane)
            || offsets.any(|offset| Some(offset) < queue.last_offset)
    }

    pub fn wants_any(&self, route: RouteId) -> bool {
        !self.routes[route].wanting.is_empty()
    }

    /// A partition, and a segment that one of its queues wants.
    pub fn next_wanted(&mut self, route: RouteId) -> Option<(u32, SegmentId)> {
        let id = self.routes[route].wanting.pop_front()?;
        Some((id.0, self.get(id)?.unfetched.front()?.1))
    }

    /// The index at which the queue's first segment goes on.
    pub fn taken(&self, id: QueueId) -> u32 {
        self.get(id).map_or(0, |queue| queue.taken)
    }

    /// Takes the index of the first message that is left in the segment that was fetched.
    pub fn end_fetch(&mut self, id: QueueId, left: Option<u32>) {
        if let Some(queue) = self.get_mut(id) {
            (queue.taken, queue.is_fetching) = (left.unwrap_or(0), false);
            queue.unfetched.pop_front_if(|_| left.is_none());
        }
    }

    /// Returns a partition's queues on a route, which want nothing any more. None may have a fetch under way.
    pub fn stop_fetching(&mut self, number: u32, route: RouteId) -> Vec<QueueId> {
        self.routes[route].wanting.retain(|&(other, _)| other != number);
        let queues = self.partitions[number as usize].queues.iter_mut();
        let stop = |(&key, queue): (&SpillKey, &mut Queue)| {
            queue.is_fetching = false;
            (number, key)
        };
        queues.filter(|(_, queue)| queue.route == route).map(stop).collect()
    }

    /// Has some of a partition's unfetched segments rewritten.
    pub fn search(&mut self, number: u32, is_wanted: impl Fn(SegmentId) -> bool) {
        for (&key, queue) in &self.partitions[number as usize].queues {
            let wanted = queue.unfetched.iter().filter(|&&(_, segment)| is_wanted(segment));
            self.renewals.extend(wanted.map(|&unfetched| (number, unfetched, key)));
        }
    }

    /// One segment at a time is rewritten, and its queue stands still until it is back. A queue that
    /// is being read is passed over.
    pub fn next_renewal(
        &mut self,
        may_start: impl Fn(u32, RouteId, SegmentId) -> bool,
    ) -> Option<(u32, RouteId, SegmentId)> {
        while self.renewing.is_none() {
            let &(number, unfetched @ (_, segment), key) = self.renewals.first()?;
            let id = (number, key);
            let is_idle =
                |it: &&Queue| !it.is_fetching || self.routes[it.route].wanting.contains(&id);
            let queue = self.get(id).filter(|it| it.unfetched.contains(&unfetched)).filter(is_idle);
            let route = queue.map(|queue| queue.route);
            if route.is_some_and(|route| !may_start(number, route, segment)) {
                break;
            }
            self.renewals.pop_first();
            if let Some(route) = route {
                self.renewing = Some(number);
                self.routes[route].wanting.retain(|&other| other != id);
                self.get_mut(id)?.is_fetching = true;
                return Some((number, route, segment));
            }
        }
        None
    }

    /// Takes a segment that has come back for its renewal off its queue. Returns the index from which
    /// its messages are still the queue's, and how many segments were behind it.
    pub fn begin_rewrite(&mut self, id: QueueId, segment: SegmentId) -> Option<(u32, usize)> {
        self.renewing = None;
        let queue = self.get_mut(id)?;
        let at = queue.unfetched.iter().position(|&(_, other)| other == segment)?;
        queue.unfetched.remove(at);
        let behind = queue.unfetched.len() - at;
        // What is added now so follows the segments that were ahead of it.
        queue.unfetched.rotate_right(behind);
        Some((if at == 0 { std::mem::take(&mut queue.taken) } else { 0 }, behind))
    }

    pub fn end_rewrite(&mut self, id: QueueId, behind: usize) {
        if let Some(queue) = self.get_mut(id) {
            queue.unfetched.rotate_left(behind);
            queue.is_fetching = false;
        }
    }

    pub fn forget(&mut self, number: u32) {
        self.ids(number).into_iter().for_each(|id| _ = self.remove(id));
        self.routes.iter_mut().for_each(|it| it.wanting.retain(|&(other, _)| other != number));
        self.renewing.take_if(|other| *other == number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{ROUTE, context, handles, held, segment_id};

    const ID: QueueId = (0, SpillKey::Route(ROUTE));

    /// With segments of ten offsets each.
    fn queues(segments: u64) -> SpillQueues {
        let mut queues = SpillQueues::default();
        queues.add_routes(&context());
        for number in 0..segments {
            queues.add_segment(ID, ROUTE, segment_id(number), &(10 * number..=10 * number + 9));
        }
        queues
    }

    fn advance(queues: &mut SpillQueues, committed: u64) -> Option<Vec<Handle>> {
        let first_uncommitted = segment_id(committed);
        let room = Room { line: 0, window: 8, is_full: false, can_store: true, first_uncommitted };
        queues.advance(ID, room, &context())
    }

    fn fetch(queues: &mut SpillQueues) -> Option<u64> {
        advance(queues, u64::MAX);
        let (_, segment) = queues.next_wanted(ROUTE)?;
        queues.end_fetch(ID, None);
        Some(segment.number)
    }

    #[test]
    fn the_tail_follows_once_the_committed_segments_have_ended() {
        let (mut queues, [handle]) = (queues(1), handles());
        queues.park(handle, &held("ann", "1"), ID.1, &Bounds::default());
        assert_eq!((advance(&mut queues, 0), queues.next_wanted(ROUTE)), (None, None));
        assert_eq!(fetch(&mut queues), Some(0));
        assert_eq!(advance(&mut queues, 1), None);
        queues.drop_segment(ID);
        assert_eq!(advance(&mut queues, 1), Some(vec![handle]));
        assert!(queues.is_empty() && !queues.is_parking(ROUTE));
    }

    #[test]
    fn after_a_claim_it_waits_for_what_was_ahead_of_it_in_the_log() {
        let mut queues = queues(1);
        queues.catch_up_to(0, PerLane([Some(5), None, None]));
        assert_eq!(queues.is_behind(&held("ann", "1"), ID.1), Some(false));
        assert_eq!((queues.note_read(0, Lane::Critical, 4), fetch(&mut queues)), (false, None));
        assert_eq!((queues.note_read(0, Lane::Critical, 5), fetch(&mut queues)), (true, Some(0)));
    }

    #[test]
    fn a_rewritten_segment_keeps_its_place() {
        let mut queues = queues(4);
        queues.search(0, |segment| segment.number == 1);
        assert_eq!(queues.next_renewal(|_, _, _| true), Some((0, ROUTE, segment_id(1))));
        assert_eq!(fetch(&mut queues), None);
        let (_, behind) = queues.begin_rewrite(ID, segment_id(1)).unwrap();
        queues.add_segment(ID, ROUTE, segment_id(9), &(12..=19));
        queues.end_rewrite(ID, behind);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| fetch(&mut queues))), [0, 9, 2, 3]);
    }
}
