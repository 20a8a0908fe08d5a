//! Forgets the recalls of single messages once nothing that they cover can still be waiting.
//!
//! A pass takes the recalls that are too old to cover a new message. It waits until the logs are
//! read to where they ended then, and memory holds nothing recalled. Every segment written after
//! that is clean, so the recalls expire once the earlier segments are gone. If recalls pile up behind
//! far schedules, it has those segments rewritten.

use crate::PerLane;
use crate::journal::SegmentId;
use crate::limits::{PARTITION_RECALLS, RECALL_GRACE_MS, USER_RECALLS};
use crate::state::State;

/// Allows for a report of the logs' ends that is a little old.
const MARGIN_MS: i64 = 60_000;

#[derive(Default)]
pub struct RecallExpiry {
    pass: Option<Pass>,
    /// Whether some user's recalls are nearing their limit.
    has_many: bool,
}

#[derive(Default)]
struct Pass {
    recalled_before_ms: i64,
    log_ends: PerLane<u64>,
    first_clean: Option<SegmentId>,
    has_rewritten: bool,
}

pub enum Next {
    RewriteSegments,
    Expire { before_ms: i64 },
}

impl RecallExpiry {
    pub fn note_recalls_of_user(&mut self, count: usize) {
        self.has_many |= count >= USER_RECALLS / 4;
    }

    /// The ends to which the logs must be read, if a pass waits for that. It starts one if it is time.
    pub fn awaited_ends(
        &mut self,
        state: &State,
        log_ends: PerLane<u64>,
        now_ms: i64,
    ) -> Option<PerLane<u64>> {
        let recalled_before_ms = now_ms - RECALL_GRACE_MS - MARGIN_MS;
        if self.pass.is_none() && state.profiles.has_recalls_before(recalled_before_ms) {
            self.pass = Some(Pass { recalled_before_ms, log_ends, ..Pass::default() });
        }
        self.pass.as_ref().filter(|pass| pass.first_clean.is_none()).map(|pass| pass.log_ends)
    }

    pub fn note_clean_from(&mut self, segment: SegmentId) {
        self.pass.iter_mut().for_each(|pass| pass.first_clean = Some(segment));
    }

    pub fn advance(&mut self, state: &State) -> Option<Next> {
        let pass = self.pass.as_mut()?;
        let first_clean = pass.first_clean?;
        if state.base.segments.keys().next().is_some_and(|&first| first < first_clean) {
            let is_pressed =
                self.has_many || state.profiles.most_recalls_of_a_tenant() >= PARTITION_RECALLS / 4;
            let rewrites = is_pressed && !std::mem::replace(&mut pass.has_rewritten, true);
            return rewrites.then_some(Next::RewriteSegments);
        }
        let before_ms = pass.recalled_before_ms;
        *self = RecallExpiry::default();
        Some(Next::Expire { before_ms })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{policy, segment, segment_id};
    use crate::journal::Wait;

    #[test]
    fn many_recalls_have_the_older_segments_rewritten_once_and_expire_with_them() {
        let mut state = State::new(&policy(&[]));
        state.base.segments.insert(segment_id(0), segment(Wait::BehindRoute));
        let log_ends = PerLane::default();
        let pass =
            Pass { recalled_before_ms: 5, log_ends, first_clean: None, has_rewritten: false };
        let mut expiry = RecallExpiry { pass: Some(pass), has_many: false };
        expiry.note_clean_from(segment_id(1));
        assert!(expiry.advance(&state).is_none());
        expiry.note_recalls_of_user(USER_RECALLS);
        assert!(matches!(
            [(); 2].map(|()| expiry.advance(&state)),
            [Some(Next::RewriteSegments), None]
        ));
        state.base.segments.clear();
        assert!(matches!(expiry.advance(&state), Some(Next::Expire { before_ms: 5 })));
    }
}
