//! Tells a new message from a repeat.

use crate::Outcome;
use crate::dispatch::held::Handle;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::settle::{marks, seconds};
use crate::identity::Digest;
use crate::journal::Change;
use crate::label::Label;
use crate::limits::RECALL_GRACE_MS;
use crate::trace::Cause;

/// A repeat ends here. A message with no id can have none.
pub fn is_new(p: &mut Pipeline, handle: Handle, id: Option<Digest>) -> bool {
    if id.is_some_and(|id| !take_id(p, handle, id)) {
        p.finish(handle, Outcome::Duplicate, Cause::None);
        return false;
    }
    p.messages[handle].unsaved_id = id;
    true
}

/// Returns false if the id is another message's.
fn take_id(p: &mut Pipeline, handle: Handle, id: Digest) -> bool {
    let take = |p: &mut Pipeline| {
        let held = &p.messages[handle];
        let partition = &mut p.partitions[held.partition];
        partition.unsaved_ids.take(id, seconds(held.stored.accepted_ms), &partition.state.dedup)
    };
    take(p) || free_recalled_id(p, handle, id).is_some() && take(p)
}

/// Takes a repeated id from the message that has it, if that was recalled with its campaign and
/// never sent. [`marks`] has the reasons.
fn free_recalled_id(p: &mut Pipeline, repeat: Handle, id: Digest) -> Option<()> {
    let repeat = &p.messages[repeat];
    let (number, label, controls) = (repeat.partition, repeat.stored.label(), &p.cx.controls);
    let is_recalled = |it: Label| controls.recalls(it.tenant, it.campaign).next().is_some();
    if !controls.has_recalls() || is_recalled(label) {
        return None;
    }
    let partition = &p.partitions[number];
    let (unsaved_s, dedup) = (partition.unsaved_ids.accepted_s(id), &partition.state.dedup);
    let first_s = unsaved_s.or(dedup.accepted_s(id))?;
    let since_ms = i64::from(first_s) * 1000 - RECALL_GRACE_MS;
    let campaigns = Vec::from_iter(controls.recalled_since(label.tenant, since_ms));
    if unsaved_s.is_some() && !campaigns.is_empty() {
        let is_original = |&handle: &Handle| {
            let held = &p.messages[handle];
            held.unsaved_id == Some(id)
                && marks::is_unsent(held)
                && is_recalled(held.stored.label())
        };
        let original = p.messages.of_user(repeat.stored.user).into_iter().find(is_original)?;
        p.messages[original].unsaved_id = None;
        p.partitions[number].unsaved_ids.release(id, first_s);
    } else {
        // The id may have been used again since the mark was made.
        let mut marks = campaigns.into_iter().map(|campaign| marks::mark(label, campaign));
        let mark = marks.find(|&mark| dedup.accepted_s(mark) == Some(first_s))?;
        [mark, id].into_iter().for_each(|id| p.writer(number).journal(Change::Unseen { id }));
    }
    Some(())
}
