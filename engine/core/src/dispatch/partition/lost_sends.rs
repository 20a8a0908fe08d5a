//! Tells which messages a crashed owner may have sent, so that a recall retracts them too.
//!
//! An uncapped send does not wait for the journal, so nothing names them. But an owner runs only so
//! far ahead of its last commit, and the next takes the messages in the same order. They are
//! therefore among the first that it loads of those that were due.

use hashbrown::HashMap;

use crate::dispatch::context::Context;
use crate::dispatch::held::Held;
use crate::dispatch::routes::RouteId;
use crate::journal::Place;
use crate::limits::Bounds;
use crate::state::State;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Log,
    /// Still in the log too. They left in the order of their times, so the next owner's is another.
    Schedules,
    SpillQueue,
    DelayIndex,
}

/// How many of a partition's messages this owner has taken as possibly sent.
#[derive(Default)]
pub struct LostSends(HashMap<(RouteId, Source), usize>);

impl LostSends {
    /// For a message that has just been loaded. Of one that a cap counts, the reservation tells.
    #[inline]
    pub fn presume_sent(&mut self, held: &mut Held, state: &State, cx: &Context) {
        let (stored, crashes) = (&mut held.stored, &state.crashes);
        if stored.wake_ms > crashes.latest_ms() || held.origin.is_some() || !stored.is_message() {
            return;
        }
        let tenant = cx.routes[held.route].tenant.map(|it| cx.policy.tenant_name(it));
        let crashed_ms = crashes.latest_ms_of(tenant);
        let source = match held.place {
            _ if stored.wake_ms > crashed_ms => return,
            Place::Log { .. } if stored.due_ms > stored.accepted_ms => Source::Schedules,
            Place::Log { .. } => Source::Log,
            Place::Segment { id, .. } => match state.base.segments.get(&id) {
                Some(segment) if segment.written_ms > crashed_ms => return,
                _ if stored.wake_ms == stored.accepted_ms => Source::SpillQueue,
                _ => Source::DelayIndex,
            },
        };
        let count = self.0.entry((held.route, source)).or_default();
        *count += 1;
        // Those that it sent may have passed others, which waited in its memory.
        let Bounds { uncommitted_sends, uncommitted_endings, window, wheel, .. } = cx.bounds;
        let passed = match source {
            // On its wheel, or on their way to the store.
            Source::Schedules => 2 * window + wheel + uncommitted_endings,
            _ => window,
        };
        if *count <= uncommitted_sends + passed {
            stored.maybe_sent_ms.get_or_insert(crashed_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{context, held};

    #[test]
    fn only_the_first_that_were_due_before_the_crash_may_have_been_sent() {
        let (mut cx, mut lost) = (context(), LostSends::default());
        (cx.bounds.uncommitted_sends, cx.bounds.window) = (1, 1);
        let mut state = State::new(&cx.policy);
        state.crashes = state.crashes.and_one_more(50, std::iter::empty());
        let sent_ms = [51, 0, 50, 0].map(|wake_ms| {
            let mut held = held("ann", "1");
            held.stored.wake_ms = wake_ms;
            lost.presume_sent(&mut held, &state, &cx);
            held.stored.maybe_sent_ms
        });
        assert_eq!(sent_ms, [None, Some(50), Some(50), None]);
    }

    #[test]
    fn a_schedule_may_have_been_sent_past_many_that_were_due_later() {
        let (mut cx, mut lost) = (context(), LostSends::default());
        (cx.bounds.uncommitted_sends, cx.bounds.window, cx.bounds.wheel) = (1, 1, 10);
        let mut state = State::new(&cx.policy);
        state.crashes = state.crashes.and_one_more(50, std::iter::empty());
        for due_ms in (30..40).rev().chain([0]) {
            let mut held = held("ann", "1");
            (held.stored.accepted_ms, held.stored.due_ms, held.stored.wake_ms) =
                (0, due_ms, due_ms);
            lost.presume_sent(&mut held, &state, &cx);
            assert_eq!(held.stored.maybe_sent_ms, Some(50), "due at {due_ms}");
        }
    }
}
