//! Journals what becomes of a message when it ends or moves.

use super::held::{Handle, Held};
use super::partition::ShelfKey;
use super::{Dispatcher, Ending, seconds};
use crate::caps::Stamp;
use crate::journal::{Change, Place};
use crate::{Now, Outcome};

impl Dispatcher {
    /// Ends a message that is past its gate.
    pub(super) fn finish(&mut self, handle: Handle, outcome: Outcome, now: Now) {
        let held = self.unhold(handle);
        let (number, order, is_first) =
            (held.partition, held.letter.order, held.letter.attempts == 0);
        let shelf = self.end(held, outcome, now);
        if is_first {
            self.pass_gate(number, order, now);
        }
        if let Some(shelf) = shelf {
            self.refill(number, shelf, now);
        }
    }

    /// Journals an ending. Returns the shelf, if any, that has just lost a parcel by it.
    pub(super) fn end(&mut self, held: Held, outcome: Outcome, now: Now) -> Option<ShelfKey> {
        let Held { lane, place, .. } = held;
        if held.is_reserved {
            self.settle_reservation(&held);
        }
        let shelf = self.vacate(&held, Change::Ended { lane, place, outcome }, now);
        let (accepted_ms, body) = (held.letter.accepted_ms, held.letter.body);
        self.endings.push_back(Ending { lane, outcome, accepted_ms, body });
        shelf
    }

    pub(super) fn settle_reservation(&mut self, held: &Held) {
        let sent = held.letter.maybe_sent_ms.map(|at_ms| Stamp::sent(held.lane, at_ms));
        let (user, reservation) = (held.letter.user, held.reservation());
        self.journal(held.partition, Change::Settled { user, reservation, sent });
    }

    /// Journals the change by which a message leaves its place, and with it the message's id.
    pub(super) fn vacate(&mut self, held: &Held, change: Change, now: Now) -> Option<ShelfKey> {
        let number = held.partition;
        if let Some(id) = held.unsaved_id {
            let accepted_s = seconds(held.letter.accepted_ms);
            self.partitions[number].release_id(id, accepted_s);
            self.journal(number, Change::Seen { id, accepted_s, ended_s: seconds(now.wall_ms) });
        }
        let Place::Parcel { id, .. } = held.place else {
            self.journal(number, change);
            return None;
        };
        let parcel = &self.partitions[number].state.base.parcels[&id];
        let shelf = ShelfKey::of(parcel, &self.policy).map(|(key, _)| key);
        self.journal(number, change);
        let partition = &mut self.partitions[number];
        if partition.state.base.parcels.contains_key(&id) {
            return None;
        }
        partition.open.released.push(id);
        partition.lanes[held.lane].parcels -= 1;
        partition.shelves.get_mut(&shelf?)?.parcels -= 1;
        shelf
    }
}
