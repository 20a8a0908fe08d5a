//! Journals the messages that enter a segment, and those that leave their place.

use std::ops::RangeInclusive;

use super::{Writer, room_of};
use crate::dispatch::held::Tally;
use crate::dispatch::routes::{Route, RouteId};
use crate::dispatch::spill_queues::SpillKey;
use crate::journal::{Change, Place, SegmentId, SegmentInfo, StoredMessage, Wait, campaign_bit};
use crate::label;
use crate::state::Pending;

/// What a message takes in a segment beyond its text, with a little to spare.
const OVERHEAD_BYTES: usize = 96;

impl Writer<'_> {
    /// Writes segments for a spill queue, or without one for the delay index. Returns each with its offsets.
    pub fn store<'m>(
        &mut self,
        messages: impl ExactSizeIterator<Item = &'m StoredMessage>,
        route: RouteId,
        spill_queue: Option<SpillKey>,
    ) -> Vec<(SegmentId, RangeInclusive<u64>)> {
        let (bounds, policy) = (&self.cx.bounds, &self.cx.policy);
        let Route { lane, channel, tenant } = self.cx.routes[route];
        let (mut messages, mut written) = (messages.peekable(), Vec::new());
        while let Some(&first) = messages.peek() {
            let expected =
                messages.len().min(bounds.segment_messages) * (first.text.len() + OVERHEAD_BYTES);
            let mut bytes = Vec::with_capacity(expected.min(bounds.segment_bytes));
            let (mut lowest, mut highest) = (first.offset, first.offset);
            let (mut first_ms, mut last_ms) = (first.wake_ms, first.wake_ms);
            let (mut count, mut campaigns, mut has_paused) = (0, 0, false);
            while count < bounds.segment_messages
                && bytes.len() < bounds.segment_bytes
                && let Some(stored) = messages.next()
            {
                stored.append_to(&mut bytes);
                count += 1;
                has_paused |= stored.of_campaign.is_paused;
                (lowest, highest) = (lowest.min(stored.offset), highest.max(stored.offset));
                (first_ms, last_ms) = (first_ms.min(stored.wake_ms), last_ms.max(stored.wake_ms));
                campaigns |= campaign_bit(label::tenant_and_campaign(stored.packed_label()).1);
            }
            let fill = (256 * count / bounds.segment_messages)
                .max(256 * bytes.len() / bounds.segment_bytes);
            let segment = SegmentInfo {
                lane,
                channel: policy.channel_or_fan_out_name(channel).to_owned(),
                tenant: tenant.map(|tenant| policy.tenant_name(tenant).to_owned()),
                wait: match spill_queue {
                    Some(key) => key.wait(),
                    None if route.is_for_retries() => Wait::Retry { first_ms, last_ms },
                    None if has_paused => Wait::Paused { first_ms, last_ms },
                    None => Wait::Due { first_ms, last_ms },
                },
                offsets: lowest..=highest,
                pending: Pending::below(count as u64),
                fill: fill.min(255) as u8,
                campaigns,
                written_ms: self.cx.now.wall_ms,
            };
            self.weigh(lane, Tally { count: 0, bytes: bytes.len() });
            self.partition.segments[room_of(&segment, policy)] += 1;
            let id = self.partition.journal.add_segment(bytes);
            self.journal(Change::Stored { id, segment });
            written.push((id, lowest..=highest));
        }
        written
    }

    pub(super) fn store_outbox(&mut self) {
        let mut outbox = std::mem::take(&mut self.partition.outbox);
        outbox.sort_by_key(|&(route, _)| route);
        for group in outbox.chunk_by(|one, other| one.0 == other.0) {
            self.store(group.iter().map(|(_, stored)| stored), group[0].0, None);
        }
    }

    /// Journals the change by which a message leaves its place. If that empties a segment of a spill
    /// queue, it returns the queue.
    pub fn vacate(&mut self, place: Place, change: Change) -> Option<SpillKey> {
        let segments = &self.partition.state.base.segments;
        let is_last =
            |pending: &Pending, index: u32| pending.count() == 1 && pending.contains(index.into());
        let emptied = match place {
            Place::Segment { id, index } if is_last(&segments[&id].pending, index) => {
                self.partition.segments[room_of(&segments[&id], &self.cx.policy)] -= 1;
                self.partition.journal.open.released.push(id);
                SpillKey::of(&segments[&id], self.cx)
            }
            _ => None,
        };
        self.journal(change);
        emptied.map(|(key, _)| key)
    }
}
