//! Reads the memory that a batch is about to need, so that its cache misses overlap.
//!
//! In a flood, neither the tables nor the waiting messages fit in the cache, and a step that takes
//! one message at a time waits for each miss in turn. Each loop here is short enough for the
//! processor to run many of its rounds at once, so they must not be merged. Nothing is changed, and
//! nothing but speed depends on what is read.

use std::hint::black_box;

use smallvec::SmallVec;

use crate::dispatch::held::{Handle, Held};
use crate::dispatch::open_reservations::Reserved;
use crate::dispatch::partition::Partition;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::routes::RouteId;
use crate::identity::Digest;
use crate::trace::bucket_of;

const CACHE_LINE_BYTES: usize = 64;
/// How many of a route's ready messages are read at a time.
const SENDS_AHEAD: usize = 32;
/// Further into a text, the processor reads ahead by itself.
const TEXT_LINES: usize = 8;
const LABEL_LINES: usize = 2;

type Batch<'a> = SmallVec<[(&'a Held, &'a Partition); 128]>;

/// For messages that have been screened, and whose ids are yet to be taken.
pub fn for_intake<'a>(
    p: &'a Pipeline,
    handles: impl Iterator<Item = Handle>,
    ids: impl Iterator<Item = &'a Option<Digest>> + Clone,
) {
    let batch = gather(p, handles);
    read_tables(&batch, ids);
    read_each(&batch, |held, partition| partition.state.profiles.get(held.stored.user).is_some());
}

/// For messages whose reservations have been committed.
pub fn for_queueing(p: &Pipeline, reserved: &Reserved) {
    for held in reserved.iter().filter_map(|&(handle, _)| p.messages.get(handle)) {
        black_box((held.route, held.ticket, held.stage));
    }
}

/// Follows each message that leaves a ready queue.
pub fn for_sending(p: &Pipeline, route: RouteId) {
    if p.scheduler.taken(route).is_multiple_of(SENDS_AHEAD) {
        let batch = gather(p, p.scheduler.ready(route).take(SENDS_AHEAD));
        read_each(&batch, |held, _| read_lines::<TEXT_LINES>(&held.stored.text));
        read_each(&batch, |held, it| it.state.profiles.get(held.stored.user).is_some());
        read_each(&batch, |held, it| it.state.devices.tokens(held.stored.user));
    }
}

/// For messages whose answers have come.
pub fn for_ending(p: &Pipeline, handles: impl Iterator<Item = Handle>) {
    let batch = gather(p, handles);
    read_each(&batch, |held, _| read_lines::<LABEL_LINES>(held.stored.packed_label()));
    read_tables(&batch, batch.iter().map(|(held, _)| &held.unsaved_id));
    read_each(&batch, |held, partition| {
        let bucket = bucket_of(held.stored.user, p.cx.policy.partitions);
        partition.state.trace.events(bucket).last().copied()
    });
}

fn gather(p: &Pipeline, handles: impl Iterator<Item = Handle>) -> Batch<'_> {
    let mut messages = SmallVec::<[_; 128]>::new();
    handles.filter_map(|handle| p.messages.get(handle)).for_each(|held| messages.push(held));
    messages.iter().for_each(|held| _ = black_box(fields(held)));
    messages.iter().map(|&held| (held, &p.partitions[held.partition])).collect()
}

fn read_each<'a, T>(batch: &Batch<'a>, read: impl Fn(&'a Held, &'a Partition) -> T) {
    batch.iter().for_each(|&(held, partition)| drop(black_box(read(held, partition))));
}

fn read_tables<'a>(batch: &Batch, ids: impl Iterator<Item = &'a Option<Digest>> + Clone) {
    read_each(batch, |held, partition| {
        held.origin.is_some() && partition.state.fatigue.history(held.stored.user).is_empty()
    });
    read_each(batch, |held, partition| partition.key_order.line(held.stored.order).is_some());
    let ids = ids.zip(batch).filter_map(|(id, &(_, partition))| Some((id.as_ref()?, partition)));
    ids.clone().for_each(|(&id, partition)| _ = black_box(partition.state.dedup.accepted_s(id)));
    ids.for_each(|(&id, partition)| _ = black_box(partition.unsaved_ids.accepted_s(id)));
}

/// Enough of them to be spread over all of a message's cache lines.
#[inline]
fn fields(Held { stored, partition, ticket, read_us, .. }: &Held) -> impl Sized {
    let options = (stored.maybe_sent_ms.is_some(), read_us.is_some());
    (stored.text.len(), stored.expires_ms, stored.kind, options, *partition, *ticket)
}

/// A short text's end is read several times, since a loop of varying length would be mispredicted.
fn read_lines<const LINES: usize>(text: &[u8]) -> u8 {
    let Some(last) = text.len().checked_sub(1) else { return 0 };
    (0..LINES).fold(0, |all, line| all ^ text[last.min(line * CACHE_LINE_BYTES)])
}
