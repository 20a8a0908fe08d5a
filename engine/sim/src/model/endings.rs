//! What must hold of each ending and reservation that a journal records.

use corelane_core::dispatch::{Answer, Claim};
use corelane_core::identity::Digest;
use corelane_core::journal::{Change, Choice, Recipient, STRIPE_ROWS, SegmentInfo, Wait, WalkStep};
use corelane_core::label::Label;
use corelane_core::trace::{Cause, Event, Step};
use corelane_core::{Failure, Lane, Outcome};

use super::{
    Address, Message, MessageTrace, Model, Order, Reservation, Send, campaigns, recipients,
};
use crate::plan::DEAD_TOKEN;
use crate::sight::{Sight, see, see_if};
use crate::timeline::EPOCH_MS;

const CHECKSUM_BYTES: usize = 8;

impl Model {
    pub(super) fn read_entry(&mut self, claim @ Claim { partition, .. }: Claim, entry: &[u8]) {
        let mut packed = entry.get(1..entry.len().saturating_sub(CHECKSUM_BYTES)).unwrap_or(&[]);
        while !packed.is_empty() {
            let change;
            (change, packed) = postcard::take_from_bytes(packed).expect("an entry is whole");
            match change {
                Change::Reserved { user, reservation } => {
                    let offset = reservation.reserved_offset().expect("it is a reservation");
                    self.reserve(user, (partition, reservation.lane(), offset), Reservation::Open);
                }
                Change::Settled { user, lane, offset, sent_ms } => {
                    see_if(sent_ms.is_none(), Sight::ReservationGivenBack);
                    let settled = |wall_ms| Reservation::Settled { sent_ms: wall_ms - EPOCH_MS };
                    let reservation = sent_ms.map_or(Reservation::None, settled);
                    self.reserve(user, (partition, lane, offset), reservation);
                }
                Change::Stored { id, segment: SegmentInfo { lane, offsets, wait, .. } } => {
                    note!("  {id:?} holds {lane}@{offsets:?} {wait:?}");
                    self.segments.insert((partition, id));
                    see(match wait {
                        Wait::BehindUser(_) => Sight::ParkedBehindUser,
                        Wait::BehindRoute => Sight::ParkedBehindRoute,
                        Wait::Due { .. } => Sight::ParkedUntilDue,
                        Wait::Retry { .. } => Sight::RetryStored,
                        Wait::Paused { .. } => Sight::PausedInStore,
                    });
                }
                Change::Traced { event, .. } => {
                    self.read_event(claim, postcard::from_bytes(event).expect("an event is whole"));
                }
                Change::Walked { campaign, step } => self.read_step(partition, campaign, step),
                Change::WalkPage { .. } => see(Sight::WalkInSnapshot),
                Change::Enrolled { row, name, .. } => {
                    note!("  {name} has row {row}");
                    self.rows.insert((partition, row), self.users.number_of(Digest::of_user(name)));
                }
                _ => {}
            }
        }
    }

    /// The model takes from the walk only by when a choice was complete, and whom it has dropped.
    fn read_step(&mut self, partition: u32, campaign: u32, step: WalkStep) {
        note!("  c{campaign}: {step:x?}");
        match step {
            WalkStep::Choosing(Choice { audience: audience @ 1.., next, end }) if next >= end => {
                campaigns::note_chosen(self, campaign, audience, partition);
            }
            WalkStep::GaveBack { was_stored: true, .. } => see(Sight::WithdrawnFromStore),
            WalkStep::GaveBack { .. } => see(Sight::Withdrawn),
            WalkStep::Dropped { stripe, rows } => {
                for bit in (0..STRIPE_ROWS).filter(|bit| rows >> bit & 1 == 1) {
                    let user = self.rows[&(partition, stripe * STRIPE_ROWS + bit)];
                    recipients::note_dropped(self, campaign as usize, user);
                }
            }
            WalkStep::Closed { .. } => see(Sight::WalkClosed),
            _ => {}
        }
    }

    fn reserve(&mut self, user: Digest, place: (u32, Lane, u64), reservation: Reservation) {
        let number = match Recipient::of_offset(place.2) {
            Some(it) => self.campaigns[it.campaign as usize].first + self.users.number_of(user),
            None => self.logged[&place],
        };
        note!("  the reservation of message {number} is {reservation:?}");
        self.traces[number].reservation = reservation;
    }

    fn read_event(&mut self, claim: Claim, event: Event) {
        let Label { id, user, .. } = Label::unpack(event.subject.label);
        let number = self.number_of(id, user).expect("an event has the message's id");
        note!("  message {number}: {:?}", event.step);
        if let Step::Deferred { cause, .. } = &event.step {
            see(if *cause == Cause::QuietHours {
                Sight::DeferredByQuietHours
            } else {
                Sight::Deferred
            });
            self.traces[number].is_deferred = true;
        }
        if let Step::AttemptFailed { .. } = event.step {
            self.traces[number].first_failed_by.get_or_insert(claim.sequence);
        }
        let Step::Ended { outcome, .. } = event.step else { return };
        let at_ms = event.subject.accepted_ms + event.after_ms - EPOCH_MS;
        let trace = &self.traces[number];
        let sight = self.justify(trace, outcome, at_ms);
        ensure!(
            sight.is_some(),
            NothingLost,
            "message {number} ends as {outcome:?} without cause: {trace:?}"
        );
        sight.into_iter().for_each(see);
        recipients::check_turn(self, number, claim, event.subject.accepted_ms - EPOCH_MS);

        let trace = &mut self.traces[number];
        trace.endings += 1;
        ensure!(trace.endings <= trace.records, AtLeastOnce, "message {number} ends too often");
        if outcome != Outcome::Duplicate {
            let earlier = trace.outcome.replace(outcome);
            ensure!(earlier.is_none(), AtLeastOnce, "a repeat of message {number} was not dropped");
            let is_single = trace.message.made_by.is_none();
            self.routes.entry(trace.message.route()).or_default().ended += usize::from(is_single);
        }
    }

    /// Nothing if there is no ground for the outcome.
    fn justify(&self, trace: &MessageTrace, outcome: Outcome, at_ms: i64) -> Option<Sight> {
        let MessageTrace { message, sends, .. } = trace;
        let had = |answer| sends.iter().any(|it| it.answer == answer) && self.has_tried_all(trace);
        let (is_so, sight) = match outcome {
            Outcome::Delivered => (had(Answer::Delivered), Sight::Delivered),
            Outcome::Capped => (self.is_at_cap(message, at_ms), Sight::Capped),
            Outcome::Duplicate => (trace.records > 1, Sight::Duplicate),
            Outcome::Expired => {
                let expires_ms = *campaigns::expiry_ms(self, message).start();
                // A deferral or a `Retry-After` past its expiry ends it at once.
                let is_put_off = |it: &Send| {
                    let asked_ms = it.answer.retry_after_ms() as i64;
                    asked_ms > 0 && at_ms + asked_ms >= expires_ms
                };
                let is_over = at_ms >= expires_ms
                    || message.made_by.is_some() && self.users.has_had_quiet_hours(message.user)
                    || message.is_digest
                    || sends.iter().any(is_put_off);
                (message.ttl_ms.is_some() && is_over, Sight::Expired)
            }
            Outcome::Failed(Failure::Refused { status }) => {
                (had(Answer::Refused { status }), Sight::Refused)
            }
            Outcome::Failed(Failure::NoDevice) => (
                message.address == Address::Devices && self.sure_devices(message).next().is_none(),
                Sight::NoDevice,
            ),
            Outcome::Failed(Failure::DeadToken) => {
                (had(Answer::Refused { status: 410 }), Sight::DeadToken)
            }
            Outcome::Dead => (message.address == Address::Nowhere, Sight::Dead),
            Outcome::Recalled if self.may_be_recalled(trace) => (true, Sight::Recalled),
            Outcome::Recalled => {
                let is_unsent = !sends.iter().any(|send| send.has_arrived);
                (is_unsent && campaigns::may_be_left_out(self, message), Sight::LeftOutOfStore)
            }
            _ => return None,
        };
        is_so.then_some(sight)
    }

    /// The live ones that its user had before it was accepted.
    pub(super) fn sure_devices(&self, message: &Message) -> impl Iterator<Item = usize> {
        (0..self.devices.len()).filter(|&number| {
            let device = &self.devices[number];
            message.address == Address::Devices
                && device.user == message.user
                && !device.token.starts_with(DEAD_TOKEN)
                && device.confirmed_ms.is_some_and(|at_ms| at_ms < message.accepted_ms)
        })
    }

    /// Whether each device has it or has refused it, unless it ran out of time.
    fn has_tried_all(&self, trace: &MessageTrace) -> bool {
        let is_done = |device| trace.is_settled(Some(device));
        trace.message.ttl_ms.is_some() || self.sure_devices(&trace.message).all(is_done)
    }

    fn is_at_cap(&self, message: &Message, at_ms: i64) -> bool {
        let cap = self.plan.caps[0];
        let counts = |other: &&MessageTrace| {
            (other.message.user, other.message.cap()) == (message.user, Some(0))
                && match other.reservation {
                    Reservation::None => false,
                    Reservation::Open => true,
                    Reservation::Settled { sent_ms } => sent_ms >= at_ms - cap.window_ms,
                }
        };
        message.cap() == Some(0) && self.traces.iter().filter(counts).count() >= cap.limit
    }

    pub(super) fn is_to_be_retracted(&self, message: &Message) -> bool {
        self.orders.contains(&Order::Recall { campaign: message.campaign, retracts: true })
    }
}
