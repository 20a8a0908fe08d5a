//! Takes records from the logs, and weeds out those that will not be sent from here.

use bytes::Bytes;

use super::held::{Held, Hold, Tally};
use super::{Destination, Dispatcher, Ending, Provenance, Record, Reroute, seconds};
use crate::identity::{DeliveryId, Digest, OrderKey, partition_of};
use crate::journal::{Change, Letter, Place};
use crate::message::{FieldError, Message};
use crate::policy::DEFAULT_TENANT;
use crate::{Lane, Now, Outcome, limits};

impl Dispatcher {
    /// Whether there is room for another record of this lane. If not, it waits in the log.
    pub fn wants(&self, lane: Lane) -> bool {
        let window = Tally { count: self.bounds.window, bytes: self.bounds.window_bytes };
        let uncommitted = Tally { count: self.bounds.uncommitted_endings, ..window };
        !self.committer.uncommitted[lane].reaches(uncommitted)
            && !self.rerouting[lane].reaches(window)
            && (0..self.channels.len()).all(|channel| {
                let route = &self.channels[channel].routes[lane];
                !route.is_full(Hold::ToStore)
                    && (!route.is_full(Hold::FromLog) || self.overflows(channel, lane))
            })
    }

    /// Takes the next record of a partition's lane. Records that have ended are passed over.
    pub fn handle_record(&mut self, record: Record, now: Now) {
        let Record { lane, partition: number, offset, .. } = record;
        let Some(partition) = self.partitions.get(number) else { return };
        let position = partition.lanes[lane].position;
        if partition.is_releasing || offset < position {
            return;
        }
        let is_pending = partition.state.base.pending[lane].contains(offset);
        self.partitions[number].lanes[lane].position = offset + 1;
        if position < offset {
            self.journal(number, Change::Skipped { lane, from: position, to: offset });
        }
        if is_pending && let Err(reason) = self.screen(record, now) {
            let kept = &record.payload[..record.payload.len().min(limits::MESSAGE_BYTES)];
            self.reroute(record, Bytes::copy_from_slice(kept), Destination::Dead(reason), now);
        }
        self.note_caught_up(number, lane, offset, now);
    }

    fn screen(&mut self, record: Record, now: Now) -> Result<(), FieldError> {
        let Record { lane, offset, time_ms, provenance, .. } = record;
        let mut message = Message::decode(record.payload)?;
        message.lane = Some(lane);
        if provenance == Provenance::Producer {
            self.policy.check_tenant(message.tenant.as_deref(), lane)?;
        }
        let channel = self.policy.channel_of(&message)?;
        // An id made here stands for one offset, which is only ever taken once.
        let can_repeat = message.id.is_some() && provenance != Provenance::NodeWithRandomId;
        let origin = || format!("{lane}-{}-{offset}-{time_ms}", record.partition).into();
        message.id.get_or_insert_with(origin);

        self.scratch.clear();
        let home = partition_of(&message.user, self.policy.partitions);
        if home != record.partition {
            message.encode(&mut self.scratch);
            let to = Destination::Partition { partition: home, user: message.user.into_owned() };
            self.reroute(record, Bytes::copy_from_slice(&self.scratch), to, now);
            return Ok(());
        }

        let (user, accepted_ms) = (&*message.user, record.accepted_ms(now));
        let id = message.id.as_deref().unwrap_or_default();
        let tenant = message.tenant.as_deref().unwrap_or(DEFAULT_TENANT);
        let channel_name = &self.policy.channels[channel].name;
        let delivery_id = DeliveryId::of_message(tenant, user, id, channel_name);
        message.encode_delivery(delivery_id, &mut self.scratch);
        let letter = Letter {
            offset,
            user: Digest::of_user(user),
            order: OrderKey::new(tenant, user, lane, channel_name),
            delivery_id,
            accepted_ms,
            expires_ms: message.expires_at_ms(accepted_ms),
            attempts: 0,
            goes_alone: false,
            maybe_sent_ms: None,
            body: Bytes::copy_from_slice(&self.scratch),
        };
        let place = Place::Log { offset };
        let mut held = self.revive(letter, record.partition, lane, channel, place, now);
        held.read_us = Some(now.steady_us);

        let id = can_repeat.then(|| Digest::of_message(tenant, user, id));
        let partition = &mut self.partitions[record.partition];
        if id.is_some_and(|id| !partition.take_id(id, seconds(accepted_ms))) {
            self.end(held, Outcome::Duplicate, now);
        } else {
            let handle = self.hold(Held { unsaved_id: id, ..held });
            self.admit(handle, now);
        }
        Ok(())
    }

    /// Wraps a letter that has just come from the log or the store.
    pub(super) fn revive(
        &mut self,
        letter: Letter,
        partition: u32,
        lane: Lane,
        channel: usize,
        place: Place,
        now: Now,
    ) -> Held {
        let (hold, is_own_parcel) = match place {
            Place::Log { .. } => (Hold::FromLog, false),
            Place::Parcel { id, .. } => {
                (Hold::Returned, id.claim == self.partitions[partition].claim.sequence)
            }
        };
        let mut held = Held {
            letter,
            partition,
            lane,
            channel,
            place,
            hold,
            ticket: self.take_ticket(),
            read_us: None,
            unsaved_id: None,
            is_reserved: false,
            is_in_flight: false,
            due_ms: 0,
        };
        if self.policy.caps.cover(lane) {
            let history = self.partitions[partition].state.fatigue.history(held.letter.user);
            held.is_reserved = history.contains(&held.reservation());
        }
        if held.is_reserved && !is_own_parcel {
            // An earlier owner may have sent it at any time until now.
            held.letter.maybe_sent_ms = Some(now.wall_ms.min(held.letter.expires_ms));
        }
        held
    }

    fn reroute(&mut self, record: Record, payload: Bytes, to: Destination, now: Now) {
        let (Record { lane, offset, .. }, time_ms) = (record, record.accepted_ms(now));
        let partition = &mut self.partitions[record.partition];
        partition.outstanding += 1;
        self.rerouting[lane] += Tally::one(payload.len());
        let claim = partition.claim;
        self.reroutes.push_back(Reroute { claim, lane, offset, time_ms, payload, to });
    }

    /// The runtime must write these in order, and keep trying until each is durable.
    pub fn poll_reroute(&mut self) -> Option<Reroute> {
        self.reroutes.pop_front()
    }

    pub fn handle_rerouted(&mut self, reroute: &Reroute) {
        let &Reroute { claim, lane, offset, time_ms, .. } = reroute;
        self.rerouting[lane] -= Tally::one(reroute.payload.len());
        if !self.partitions.holds(claim) {
            return;
        }
        self.partitions[claim.partition].outstanding -= 1;
        let outcome = match reroute.to {
            Destination::Partition { .. } => Outcome::Forwarded,
            Destination::Dead(_) => Outcome::Dead,
        };
        self.journal(
            claim.partition,
            Change::Ended { lane, place: Place::Log { offset }, outcome },
        );
        self.endings.push_back(Ending { lane, outcome, accepted_ms: time_ms, body: Bytes::new() });
    }
}
