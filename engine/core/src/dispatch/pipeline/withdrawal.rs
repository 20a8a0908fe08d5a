//! Gives a campaign's message back to its walk, which makes it anew when the time comes.

use super::Pipeline;
use crate::dispatch::held::{Handle, Held};
use crate::dispatch::settle::{self, seconds};
use crate::journal::{Change, Recipient, WalkStep};

/// The message must be in no queue. Its user's next one moves up.
pub fn withdraw(p: &mut Pipeline, handle: Handle) {
    let Held { partition, is_ordered, ref stored, .. } = p.messages[handle];
    let order = stored.order;
    give_back(p, handle);
    if is_ordered {
        p.advance_line(partition, order);
    }
}

/// One that may have left stays taken, as after a crash, and so keeps its version.
pub fn give_back(p: &mut Pipeline, handle: Handle) {
    p.unreserve(handle);
    let held @ Held { partition, lane, place, .. } = p.remove(handle);
    let Some(Recipient { campaign, row }) = held.stored.recipient() else { return };
    let (mut writer, was_stored) = (p.writer(partition), held.is_from_store());
    if was_stored {
        settle::vacate(&mut writer, &held, Change::Moved { lane, place });
    } else if let Some(id) = held.unsaved_id {
        writer.partition.unsaved_ids.release(id, seconds(held.stored.accepted_ms));
    }
    let stays_taken = held.stored.maybe_sent_ms.is_some();
    if !stays_taken {
        writer.walk(campaign, WalkStep::GaveBack { row, was_stored });
    }
    p.walkers.rewind(campaign, partition, row, stays_taken);
}
