//! Takes records from the logs in batches, and weeds out those that will not be sent from here.
//!
//! A record is decoded and screened as it is read, while its bytes are at hand. Each later step then
//! runs over the whole batch, in log order.

use bytes::Bytes;

use super::reroutes::Reroutes;
use super::screen::{check, encode, label_of, made_up_id};
use super::{dedup, devices, prefetch};
use crate::dispatch::events::{Destination, Provenance, Record};
use crate::dispatch::held::{Handle, Hold, Way};
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::settle::marks;
use crate::identity::{Digest, partition_of};
use crate::journal::{Change, Place, StoredMessage};
use crate::message::{FieldError, Message};
use crate::push::Judged;
use crate::trace::{Cause, Step};
use crate::{Lane, Outcome};

#[derive(Default)]
pub struct Intake {
    pub reroutes: Reroutes,
    /// The batch that is being read. Its messages count against their budgets already.
    screened: Vec<Screened>,
    /// Its records that spill queues may wait for. Those hear of them once all are in place.
    awaited: Vec<(u32, Lane, u64)>,
    scratch: Vec<u8>,
    judged: Judged,
}

struct Screened {
    handle: Handle,
    /// Absent if no repeat of it can exist.
    id: Option<Digest>,
    is_resend: bool,
    /// Present if the content rules block it.
    finding: Option<Cause>,
}

/// Gathers the records of one call of [`handle_records`](crate::dispatch::Dispatcher::handle_records).
pub struct Batch<'a> {
    intake: &'a mut Intake,
    pipeline: &'a mut Pipeline,
}

impl Batch<'_> {
    /// Whether there is room for another record of this lane.
    pub fn wants(&self, lane: Lane) -> bool {
        self.intake.wants(self.pipeline, lane)
    }

    /// Takes the next record of a partition's lane. Records that have ended are passed over.
    pub fn push(&mut self, record: Record) {
        self.intake.decode(self.pipeline, record);
    }
}

/// Moves a lane's position up to an offset, if the partition reads on. The log has no record between.
fn skip_to(p: &mut Pipeline, number: u32, lane: Lane, to: u64) -> Option<u64> {
    let from = p.partitions.active(number)?.positions[lane];
    if from < to {
        p.partitions[number].positions[lane] = to;
        p.writer(number).journal(Change::Skipped { lane, from, to });
    }
    Some(from)
}

fn note_read(p: &mut Pipeline, number: u32, lane: Lane, offset: u64) {
    if p.spill_queues.note_read(number, lane, offset) {
        p.refill_all(number);
    }
}

impl Intake {
    pub fn wants(&self, p: &Pipeline, lane: Lane) -> bool {
        let parks = |&route: &_| !p.messages.is_full(route, Hold::ToStore) && p.overflows(route);
        p.partitions.has_room_for(lane, &p.cx)
            && !self.reroutes.is_full(lane, &p.cx.bounds)
            && p.messages.crowded(lane).iter().all(parks)
    }

    pub fn skip(p: &mut Pipeline, number: u32, lane: Lane, to: u64) {
        if skip_to(p, number, lane, to).is_some_and(|from| from < to) {
            note_read(p, number, lane, to - 1);
        }
    }

    pub fn take(&mut self, p: &mut Pipeline, read: impl FnOnce(&mut Batch)) {
        self.judged.forget();
        read(&mut Batch { intake: self, pipeline: p });
        if self.screened.len() > 1 {
            let screened = self.screened.iter();
            prefetch::for_intake(
                p,
                screened.clone().map(|it| it.handle),
                screened.map(|it| &it.id),
            );
        }
        for screened in &self.screened {
            let (held, writer) = p.open(screened.handle);
            writer.partition.find_earlier_sends(held, writer.cx);
        }
        self.screened.retain(|screened| dedup::is_new(p, screened.handle, screened.id));
        self.screened.drain(..).for_each(|screened| place(p, screened));
        self.awaited
            .drain(..)
            .for_each(|(number, lane, offset)| note_read(p, number, lane, offset));
    }

    fn decode(&mut self, p: &mut Pipeline, record: Record) {
        let Record { lane, partition: number, offset, .. } = record;
        if skip_to(p, number, lane, offset).is_none_or(|position| offset < position) {
            return;
        }
        let partition = &mut p.partitions[number];
        partition.positions[lane] = offset + 1;
        if partition.state.base.pending[lane].contains(offset) {
            match Message::decode(record.payload) {
                Ok(mut message) => self.screen(p, record, &mut message),
                Err(reason) => {
                    let mut names = Message::names_in(record.payload);
                    names.id.get_or_insert_with(|| made_up_id(record));
                    self.refuse(p, record, &names, reason);
                }
            }
        }
        if p.spill_queues.is_catching_up(number, lane) {
            self.awaited.push((number, lane, offset));
        }
    }

    fn screen(&mut self, p: &mut Pipeline, record: Record, message: &mut Message) {
        message.lane = Some(record.lane);
        // An id made here stands for one offset, which is only ever taken once.
        let can_repeat = message.id.is_some() && record.provenance != Provenance::NodeWithRandomId;
        message.id.get_or_insert_with(|| made_up_id(record));

        let home = partition_of(&message.user, p.cx.policy.partitions);
        let is_home = home == record.partition && !message.has_users();
        match check(record, message, &p.cx) {
            Ok(channel) if is_home => {
                if message.has_locales() {
                    let roster = &p.partitions[record.partition].state.roster;
                    let member = roster.of(Digest::of_user(&message.user));
                    message.localize(member.map_or("", |member| member.locale()));
                }
                self.accept(p, record, message, channel, can_repeat);
            }
            Ok(_) if message.has_users() => {
                let to = Destination::Users { id: label_of(message, "").id.into() };
                self.reroutes.push(p, record, Bytes::copy_from_slice(record.payload), to, None);
            }
            Ok(_) => {
                let mut payload = Vec::new();
                message.encode(&mut payload);
                let to = Destination::Partition { partition: home, user: message.user.to_string() };
                self.reroutes.push(p, record, payload.into(), to, None);
            }
            Err(reason) => self.refuse(p, record, message, reason),
        }
    }

    /// Sets a record aside. It has a trace if it names one user, and is on that user's partition.
    fn refuse(&mut self, p: &mut Pipeline, record: Record, message: &Message, reason: FieldError) {
        let is_home = !message.user.is_empty()
            && partition_of(&message.user, p.cx.policy.partitions) == record.partition;
        let label = is_home.then(|| {
            let mut packed = Vec::new();
            label_of(message, message.channel.as_deref().unwrap_or("")).pack(&mut packed);
            p.writer(record.partition).count_accepted(record, &packed);
            packed
        });
        let payload = Bytes::copy_from_slice(record.payload);
        self.reroutes.push(p, record, payload, Destination::Dead(reason), label);
    }

    fn accept(
        &mut self,
        p: &mut Pipeline,
        record: Record,
        message: &Message,
        channel: usize,
        can_repeat: bool,
    ) {
        let Record { lane, partition: number, offset, .. } = record;
        let channel =
            devices::home(message, &p.partitions[number].state, &p.cx.policy).unwrap_or(channel);
        let stored = encode(record, message, channel, &p.cx, &mut self.scratch);
        let (label, way) = (label_of(message, ""), Way { partition: number, lane, channel });
        let mut held = p.load(stored, label, way, Place::Log { offset });
        held.stored.text = p.messages.keep_text(held.route, Hold::FromLog, &self.scratch);
        p.writer(number).count_accepted(record, held.stored.packed_label());
        let id = can_repeat.then(|| match &message.resend {
            None => Digest::of_message(label.tenant, label.user, label.id),
            Some(resend) => Digest::of_resend(label.tenant, label.user, label.id, resend),
        });
        let filter = &p.cx.policy.filter;
        let finding = filter.is_active().then(|| message.judge(filter, &mut self.judged));
        let (is_resend, finding) = (message.resend.is_some(), finding.flatten().map(Cause::from));
        self.screened.push(Screened { handle: p.messages.insert(held), id, is_resend, finding });
    }
}

/// Ends a message that is blocked or recalled. Any other waits for its time, or joins its key's order.
fn place(p: &mut Pipeline, Screened { handle, is_resend, finding, .. }: Screened) {
    let (held, mut writer) = p.open(handle);
    if is_resend {
        // It may reach the user whom its original did not.
        marks::unmark(&mut writer, held);
    }
    writer.partition.lost_sends.presume_sent(held, &writer.partition.state, writer.cx);
    if let Some(finding) = finding {
        return p.finish(handle, Outcome::Blocked, finding);
    }
    let StoredMessage { accepted_ms, due_ms, user, .. } = held.stored;
    if due_ms > accepted_ms {
        writer.trace_at(user, held.subject(), accepted_ms, Step::Scheduled { due_ms });
    }
    if p.is_recalled(&p.messages[handle]) {
        p.finish(handle, Outcome::Recalled, Cause::None);
    } else if due_ms > accepted_ms {
        // Also if it is due by now: on a spill queue, its offset would let earlier messages pass.
        p.wait(handle);
    } else {
        p.messages[handle].read_us = Some(p.cx.now.steady_us);
        p.admit(handle);
    }
}
