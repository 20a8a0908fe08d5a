//! Brings waiting messages back from the store: to be sent, or to be written anew.

use super::orders;
use crate::dispatch::delay_index::{Entry, FAR_MS};
use crate::dispatch::events::{Fetch, Purpose};
use crate::dispatch::held::{Held, Hold, Way};
use crate::dispatch::pipeline::{Pipeline, withdrawal};
use crate::dispatch::routes::{PerRoute, RouteId, Routes};
use crate::dispatch::spill_queues::SpillKey;
use crate::dispatch::timers::NEAR_MS;
use crate::journal::{Place, SegmentId, SegmentInfo, StoredMessage};
use crate::label::Label;
use crate::message::judge_delivery;
use crate::push::Judged;
use crate::trace::Cause;
use crate::{Failure, Outcome};

/// Fetches under way for one route.
pub const FETCHES: usize = 4;
/// With the wheel full, this much of a segment's future still stays in memory.
const SHORTEST_REACH_MS: i64 = 2000;

#[derive(Default)]
pub struct Fetcher(PerRoute<OfRoute>);

#[derive(Default)]
struct OfRoute {
    fetches: usize,
    /// The spill queues and the delay index take turns.
    is_delay_indexes_turn: bool,
}

/// A partition, one of its segments, and what that is fetched for.
type Wanted = (u32, SegmentId, Purpose);

/// A message, after its index in its segment.
type Indexed = (u32, StoredMessage);

/// A segment that has come.
struct Fetched<'a> {
    fetch: Fetch,
    info: &'a SegmentInfo,
    judged: Judged,
}

impl Fetcher {
    pub fn add_routes(&mut self, routes: &Routes) {
        self.0.grow(routes, |_| OfRoute::default());
    }

    pub fn is_fetching(&self, route: RouteId) -> bool {
        self.0[route].fetches > 0
    }

    pub fn poll(&mut self, p: &mut Pipeline) -> Option<Fetch> {
        let wanted = p.cx.routes.ids().find_map(|route| {
            // Each turn asks, and most routes have nothing in the store.
            if !p.delay_index.has_any(route) && !p.spill_queues.wants_any(route) {
                return None;
            }
            Some((route, self.next_of(p, route)?))
        });
        let (route, (number, segment, purpose)) = wanted.or_else(|| self.next_renewal(p))?;
        self.0[route].fetches += 1;
        Some(Fetch { claim: p.partitions[number].claim, segment, route, purpose })
    }

    fn next_of(&mut self, p: &mut Pipeline, route: RouteId) -> Option<Wanted> {
        let (own, lane) = (&mut self.0[route], p.cx.routes[route].lane);
        // What is fetched may have to go back, and needs room on its way.
        if own.fetches >= FETCHES
            || p.partitions.uncommitted(lane).bytes >= p.cx.bounds.uncommitted_bytes
        {
            return None;
        }
        // A compaction that has begun goes first, since its segments are out of the delay index.
        let is_full = p.messages.is_full(route, Hold::Returned)
            || p.delay_index.is_compaction_requesting(route);
        let for_sending = match (is_full, own.is_delay_indexes_turn) {
            (true, _) => None,
            (false, true) => next_due(p, route).or_else(|| next_parked(p, route)),
            (false, false) => next_parked(p, route).or_else(|| next_due(p, route)),
        };
        let wanted = for_sending.or_else(|| next_to_compact(p, route))?;
        own.is_delay_indexes_turn = wanted.2 == Purpose::SpillQueue;
        Some(wanted)
    }

    fn next_renewal(&self, p: &mut Pipeline) -> Option<(RouteId, Wanted)> {
        let (number, route, segment) = p.spill_queues.next_renewal(|number, route, segment| {
            let unwritten = p.partitions.uncommitted(p.cx.routes[route].lane);
            segment < p.partitions[number].journal.first_uncommitted()
                && self.0[route].fetches < FETCHES
                && unwritten.bytes < p.cx.bounds.uncommitted_bytes / 2
        })?;
        Some((route, (number, segment, Purpose::Renewal)))
    }

    pub fn take(&mut self, p: &mut Pipeline, fetch: Fetch, messages: Vec<StoredMessage>) {
        let Fetch { claim, segment: id, route, purpose } = fetch;
        self.0[route].fetches -= 1;
        let Some(partition) = p.partitions.active(claim.partition).filter(|it| it.claim == claim)
        else {
            return;
        };
        let info = partition.state.base.segments[&id].clone();
        let left = (0..).zip(messages).filter(|it: &Indexed| info.pending.contains(it.0.into()));
        let mut fetched = Fetched { fetch, info: &info, judged: Judged::default() };
        match (SpillKey::of(&info, &p.cx), purpose) {
            (Some((key, _)), Purpose::Renewal) => fetched.renew(p, key, left),
            (Some((key, _)), _) => fetched.restock(p, key, left),
            (None, Purpose::Due { reach_ms }) => {
                for message in left {
                    let Some(held) = fetched.load(p, message) else { continue };
                    arrive(p, held, route, reach_ms);
                }
            }
            (None, _) => {
                let left = left.filter_map(|message| fetched.load(p, message)).collect();
                compact(p, route, left);
            }
        }
    }
}

fn next_parked(p: &mut Pipeline, route: RouteId) -> Option<Wanted> {
    p.spill_queues.next_wanted(route).map(|(number, id)| (number, id, Purpose::SpillQueue))
}

fn next_due(p: &mut Pipeline, route: RouteId) -> Option<Wanted> {
    let lead_ms =
        match (p.messages.has_room_far_ahead(route), p.messages.is_full(route, Hold::OnWheel)) {
            (true, _) => FAR_MS,
            (false, false) => NEAR_MS,
            (false, true) => 0,
        };
    let Entry { partition, segment, .. } =
        p.delay_index.pop_due(route, p.cx.now.wall_ms + lead_ms)?;
    // Three times the lead takes in the whole of a cell that is read on time.
    Some((partition, segment, Purpose::Due { reach_ms: (3 * lead_ms).max(SHORTEST_REACH_MS) }))
}

fn next_to_compact(p: &mut Pipeline, route: RouteId) -> Option<Wanted> {
    // What a merge frees is in small pieces, which its own larger segments cannot reuse.
    let may_merge = !p.cx.is_disk_short[p.cx.routes[route].lane];
    let is_backing_off = p.scheduler.is_tripped(route);
    let entry =
        p.delay_index.next_to_compact(route, may_merge, is_backing_off, p.cx.now.wall_ms)?;
    Some((entry.partition, entry.segment, Purpose::Compaction))
}

/// Places a message that has come from the delay index.
fn arrive(p: &mut Pipeline, held: Held, route: RouteId, reach_ms: i64) {
    let (wait_ms, own_route) = (held.stored.wake_ms - p.cx.now.wall_ms, held.route);
    let handle = p.messages.insert(held);
    // From another route's segment it would come past its own route's budgets.
    if wait_ms > reach_ms || own_route != route {
        p.stage(handle);
    } else if wait_ms <= 0 {
        p.wake(handle);
    } else {
        let hold = if reach_ms > SHORTEST_REACH_MS { Hold::OnWheel } else { Hold::Returned };
        p.put_on_wheel(handle, hold);
    }
}

fn compact(p: &mut Pipeline, route: RouteId, left: Vec<Held>) {
    let Some(mut messages) = p.delay_index.compact(route, left) else { return };
    // A recall, or the end of a pause, may have come since the first of them was fetched.
    for held in &mut messages {
        if orders::resume(&mut held.stored, &p.cx) && held.stored.attempts > 0 {
            held.route = held.route.for_retries();
        }
    }
    let (recalled, messages): (Vec<_>, _) = messages.into_iter().partition(|it| p.is_recalled(it));
    recalled.into_iter().for_each(|held| _ = p.end(held, Outcome::Recalled, Cause::None));
    p.store_by_time(messages);
}

impl Fetched<'_> {
    /// Moves a spill queue's share of its first segment up.
    fn restock(&mut self, p: &mut Pipeline, key: SpillKey, left: impl Iterator<Item = Indexed>) {
        let (queue, route) = ((self.fetch.claim.partition, key), self.fetch.route);
        let taken = p.spill_queues.taken(queue);
        let share = p.spill_queues.share(key, route, p.messages.window(route));
        let mut messages = left.filter(|&(index, _)| index >= taken);
        for message in messages.by_ref().take(share) {
            if let Some(held) = self.load(p, message) {
                let handle = p.messages.insert(held);
                p.move_up(handle, key);
            }
        }
        p.spill_queues.end_fetch(queue, messages.next().map(|(index, _)| index));
        p.refill(queue);
    }

    /// Puts what is left of a spill queue's segment in its place.
    fn renew(&mut self, p: &mut Pipeline, key: SpillKey, left: impl Iterator<Item = Indexed>) {
        let Fetch { claim, segment, route, .. } = self.fetch;
        let queue = (claim.partition, key);
        let Some((taken, behind)) = p.spill_queues.begin_rewrite(queue, segment) else { return };
        let messages = left.filter(|&(index, _)| index >= taken);
        let left = Vec::from_iter(messages.filter_map(|message| self.load(p, message)));
        left.iter().for_each(|held| p.renew_trace(held));
        p.move_to_segments(&left, route, Some(key));
        p.spill_queues.end_rewrite(queue, behind);
        p.refill(queue);
    }

    /// Absent if what has happened since the message was stored ends it.
    fn load(&mut self, p: &mut Pipeline, (index, mut stored): Indexed) -> Option<Held> {
        let (partition, id, info) = (self.fetch.claim.partition, self.fetch.segment, self.info);
        let (times_ms, policy) = (info.wait.times_ms(), &p.cx.policy);
        if let Some((first_ms, _)) = times_ms {
            stored.wake_ms = stored.wake_ms.max(first_ms);
        }
        orders::resume(&mut stored, &p.cx);
        if p.cx.is_from_the_future(info) {
            stored.shift_retry(p.cx.now.wall_ms - info.written_ms);
        }
        // In format 2, a channel could have the fan-out's name.
        let is_meant = |&it: &usize| it != policy.fan_out() || stored.audience.is_any_channel;
        let channel = policy.channel_or_fan_out_named(&info.channel).filter(is_meant);
        let text = stored.text.clone();
        let label = Label::unpack(&text[..stored.label_bytes.into()]);
        let way = Way { partition, lane: info.lane, channel: channel.unwrap_or(0) };
        let mut held = p.load(stored, label, way, Place::Segment { id, index });
        p.partitions[partition].find_earlier_sends(&mut held, &p.cx);
        if times_ms.is_some() && held.stored.attempts > 0 && !held.stored.of_campaign.is_paused {
            held.route = held.route.for_retries();
        }
        // The content rules may have changed with the owner, or by a reload.
        let filter = &p.cx.policy.filter;
        let may_be_older = p.cx.edition > 0 || id.claim != p.partitions[partition].claim.sequence;
        let finding = (may_be_older && filter.is_active())
            .then(|| judge_delivery(&held.stored.body(), filter, &mut self.judged))
            .flatten();
        let (outcome, cause) = match finding {
            _ if (channel.is_none() || finding.is_some()) && p.is_outdated(&held) => {
                let handle = p.messages.insert(held);
                withdrawal::give_back(p, handle);
                return None;
            }
            _ if channel.is_none() => (Outcome::Failed(Failure::ChannelRemoved), Cause::None),
            _ if p.is_recalled(&held) => (Outcome::Recalled, Cause::None),
            Some(finding) => (Outcome::Blocked, finding.into()),
            None => return Some(held),
        };
        p.end(held, outcome, cause);
        None
    }
}
