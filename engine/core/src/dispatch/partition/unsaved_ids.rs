//! The ids of the messages that are in memory and still in the log. The journal has none of them yet.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::identity::Digest;
use crate::state::Dedup;

/// Each with its time of acceptance.
#[derive(Default)]
pub struct UnsavedIds(HashMap<Digest, u32>);

impl UnsavedIds {
    /// Returns false if the id is a repeat, of one here or of a saved one.
    pub fn take(&mut self, id: Digest, accepted_s: u32, saved: &Dedup) -> bool {
        let is_recent = |&first_s: &u32| saved.is_within_window(first_s, accepted_s);
        if saved.contains(id, accepted_s) || self.0.get(&id).is_some_and(is_recent) {
            return false;
        }
        self.0.insert(id, accepted_s);
        true
    }

    #[inline]
    pub fn accepted_s(&self, id: Digest) -> Option<u32> {
        self.0.get(&id).copied()
    }

    /// Called as the id passes into the journal. A later use of it may have taken its place.
    pub fn release(&mut self, id: Digest, accepted_s: u32) {
        if let Entry::Occupied(unsaved) = self.0.entry(id)
            && *unsaved.get() == accepted_s
        {
            unsaved.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_free_again_after_the_window_and_then_belongs_to_its_new_use() {
        let (mut ids, id) = (UnsavedIds::default(), Digest::of_message("", "ann", "1"));
        let saved = Dedup::new(60, 1 << 20);
        assert_eq!([100, 130, 200].map(|time_s| ids.take(id, time_s, &saved)), [true, false, true]);
        ids.release(id, 100);
        assert_eq!(ids.accepted_s(id), Some(200));
    }
}
