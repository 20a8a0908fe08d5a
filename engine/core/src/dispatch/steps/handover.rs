//! Partitions come and go: adopted after recovery, then released in good order or abandoned.

use super::{attempt, orders, rounds, upkeep};
use crate::dispatch::events::Claim;
use crate::dispatch::held::Stage;
use crate::dispatch::partition::{KeyOrder, Partition};
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::scheduler::DeviceSend;
use crate::dispatch::spill_queues::SpillKey;
use crate::policy::DEFAULT_TENANT;
use crate::state::State;
use crate::{Lane, PerLane};

pub fn adopt(p: &mut Pipeline, claim @ Claim { partition: number, .. }: Claim, state: State) {
    let mut partition = Partition::new(claim, state, &p.cx);
    // What `default` stored while it stood for all goes to the shared routes, where the tenants' later
    // messages line up behind it. During a pause it stays `default`'s, and holds up nobody.
    if p.cx.policy.leaves_out_default() && !p.cx.is_default_paused() {
        partition.share_segments_of(DEFAULT_TENANT, &p.cx.policy);
    }
    let (base, mut last_parked) = (&partition.state.base, PerLane([0; 3]));
    for (&id, segment) in &base.segments {
        if let Some((key, route)) = SpillKey::of(segment, &p.cx) {
            p.spill_queues.add_segment((number, key), route, id, &segment.offsets);
            last_parked[segment.lane] = last_parked[segment.lane].max(*segment.offsets.end());
        }
    }
    p.spill_queues.ids(number).into_iter().for_each(|queue| p.spill_queues.sort(queue));
    let offsets = PerLane::from_fn(|lane| base.pending[lane].last_below(last_parked[lane]));
    p.spill_queues.catch_up_to(number, offsets);
    let segments = Vec::from_iter(base.segments.keys().copied());
    p.partitions.insert(partition);
    segments.into_iter().for_each(|id| p.schedule_segment(number, id));
    p.writer(number).note_adoption();
    upkeep::mend_future_times(p, number);
    orders::catch_up(p, number);
    p.writer(number).queue_commit();
}

pub fn release(p: &mut Pipeline, number: u32) {
    if p.partitions.active(number).is_none() {
        return;
    }
    p.partitions.start_release(number);
    let sends = clear_queues(p, number);
    for handle in p.messages.select(|it| it.partition == number && it.stage != Stage::InFlight) {
        attempt::leave_to_next_owner(p, handle);
    }
    sends.into_iter().for_each(|send| rounds::withhold(p, send));
    p.store_all_staged(number);
    p.writer(number).hurry();
}

/// Returns the askers whose replies will now never be committed.
pub fn abandon(p: &mut Pipeline, number: u32) -> Vec<usize> {
    if p.partitions.get(number).is_none() {
        return Vec::new();
    }
    clear_queues(p, number);
    for handle in p.messages.select(|held| held.partition == number) {
        let held = p.remove(handle);
        if held.stage == Stage::InFlight {
            p.scheduler.channel_mut(held.channel).end_round(held.lane);
        }
    }
    p.watches.forget(number);
    p.open_reservations.remove(&p.partitions[number].journal.open.reserved);
    let replies = p.partitions.remove(number).into_iter().flat_map(|entry| entry.replies);
    replies.map(|(asker, _)| asker).collect()
}

/// Takes the partition's messages out of every line that they wait in. Returns their device sends.
fn clear_queues(p: &mut Pipeline, number: u32) -> Vec<DeviceSend> {
    let is_its = |handle| p.messages[handle].partition == number;
    p.cx.routes.ids().for_each(|route| p.scheduler.retain(route, |handle| !is_its(handle)));
    p.delay_index.forget(number);
    p.spill_queues.forget(number);
    p.walkers.forget(number);
    Lane::ALL.into_iter().for_each(|lane| _ = p.timers.take_staged(number, lane));
    p.partitions[number].key_order = KeyOrder::default();
    p.partitions[number].sends.clear_held_back();
    p.scheduler.take_device_sends(is_its)
}
