//! Tells which messages a crashed owner may have sent, so that a recall retracts them too.
//!
//! An uncapped send does not wait for the journal, so nothing names them. But an owner runs only so
//! far ahead of its last commit, and the next takes the messages in the same order. They are
//! therefore among the first that it loads of those that were due. In a log, that count starts where
//! the last commit had read to: what is left before that was in memory, and may be many retries.

use hashbrown::HashMap;

use super::journal_writer::CONFIRMATION_US;
use crate::PerLane;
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
    /// In the delay index too, but fetched apart from first attempts.
    Retries,
}

pub struct LostSends {
    /// How far earlier owners had read each log, as of their last commit.
    read_to: PerLane<u64>,
    /// How many of a partition's other messages this owner has loaded that were due before a crash.
    counts: HashMap<(RouteId, Source), usize>,
}

impl LostSends {
    /// Takes the state as it was recovered.
    pub fn new(state: &State) -> LostSends {
        LostSends { read_to: state.base.funnel.read_to, counts: HashMap::new() }
    }

    /// For a message that has just been loaded. Of one that a cap counts, the reservation tells.
    #[inline]
    pub fn presume_sent(&mut self, held: &mut Held, state: &State, cx: &Context) {
        let (stored, crashes) = (&mut held.stored, &state.crashes);
        // A deposed owner may send until its last commit's confirmation runs out. For a campaign's
        // message that would cost more than a retraction: after an edit, its user would get two versions.
        let overlap_ms = stored.recipient().map_or(0, |_| CONFIRMATION_US as i64 / 1000);
        let wake_ms = stored.wake_ms - overlap_ms;
        if wake_ms > crashes.latest_ms() || held.origin.is_some() || !stored.is_message() {
            return;
        }
        let tenant = cx.routes[held.route].tenant.map(|it| cx.policy.tenant_name(it));
        let crashed_ms = crashes.latest_ms_of(tenant);
        let source = match held.place {
            _ if wake_ms > crashed_ms => return,
            // The walk tells which of these may have left.
            Place::Audience(_) => return,
            Place::Log { offset } if offset < self.read_to[held.lane] => {
                stored.maybe_sent_ms.get_or_insert(crashed_ms);
                return;
            }
            Place::Log { .. } if stored.due_ms > stored.accepted_ms => Source::Schedules,
            Place::Log { .. } => Source::Log,
            Place::Segment { id, .. } => match state.base.segments.get(&id) {
                // The next owner may write one within the millisecond in which it takes over.
                Some(segment) if segment.written_ms >= crashed_ms => return,
                _ if stored.attempts > 0 => Source::Retries,
                _ if stored.wake_ms == stored.accepted_ms => Source::SpillQueue,
                _ => Source::DelayIndex,
            },
        };
        let count = self.counts.entry((held.route, source)).or_default();
        *count += 1;
        // Those that it sent may have passed others, which waited in its memory.
        let Bounds { uncommitted_sends, uncommitted_endings, window, wheel, .. } = cx.bounds;
        let passed = match source {
            Source::Log => window,
            // On its wheel, or on their way to the store.
            Source::Schedules => 2 * window + wheel + uncommitted_endings,
            // Those that have failed stay in their old segments until a new one is gathered.
            _ => window + cx.bounds.segment_messages,
        };
        if *count <= uncommitted_sends + passed {
            stored.maybe_sent_ms.get_or_insert(crashed_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::testing::{context, held, segment_id};

    #[test]
    fn only_the_first_that_were_due_before_the_crash_may_have_been_sent() {
        let mut cx = context();
        (cx.bounds.uncommitted_sends, cx.bounds.window) = (1, 1);
        let mut state = State::new(&cx.policy);
        state.crashes = state.crashes.and_one_more(50, std::iter::empty());
        let mut lost = LostSends::new(&state);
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
        let mut cx = context();
        (cx.bounds.uncommitted_sends, cx.bounds.window, cx.bounds.wheel) = (1, 1, 10);
        let mut state = State::new(&cx.policy);
        state.crashes = state.crashes.and_one_more(50, std::iter::empty());
        let mut lost = LostSends::new(&state);
        for due_ms in (30..40).rev().chain([0]) {
            let mut held = held("ann", "1");
            (held.stored.accepted_ms, held.stored.due_ms, held.stored.wake_ms) =
                (0, due_ms, due_ms);
            lost.presume_sent(&mut held, &state, &cx);
            assert_eq!(held.stored.maybe_sent_ms, Some(50), "due at {due_ms}");
        }
    }

    #[test]
    fn stored_retries_do_not_use_up_the_count_of_stored_schedules() {
        let mut cx = context();
        (cx.bounds.uncommitted_sends, cx.bounds.window, cx.bounds.segment_messages) = (1, 1, 1);
        let mut state = State::new(&cx.policy);
        state.crashes = state.crashes.and_one_more(50, std::iter::empty());
        let mut lost = LostSends::new(&state);
        let are_presumed = [1, 1, 1, 1, 0].map(|attempts| {
            let mut held = held("ann", "1");
            held.place = Place::Segment { id: segment_id(0), index: 0 };
            (held.stored.accepted_ms, held.stored.wake_ms, held.stored.attempts) =
                (0, 40, attempts);
            lost.presume_sent(&mut held, &state, &cx);
            held.stored.maybe_sent_ms.is_some()
        });
        assert_eq!(are_presumed, [true, true, true, false, true]);
    }
}
