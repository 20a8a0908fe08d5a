//! Answers what the API asks of a user's owner. A reply to a change waits for the commit that holds it.

use super::recall::Recalls;
use super::{campaign_requests, recall_recipient, users};
use crate::dispatch::held::Stage;
use crate::dispatch::partition::{Partition, Urgency, Writer};
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::requests::{CampaignRequest, Note, Reply, Request, Version};
use crate::dispatch::settle::retractions;
use crate::identity::{Digest, UserKey};
use crate::journal::{self, Change};
use crate::limits::{PARTITION_RECALLS, USER_RECALLS};
use crate::state::{Erasure, MessageRecall, Profile};
use crate::trace::{self, Event, Holdup, MessageTrace, Newest, Receipt, Step};
use crate::{PerLane, funnel};

/// Replies that wait for one commit.
const MOST_REPLIES: usize = 4096;

/// Returns the reply, unless that comes later: with a commit, or when a watch closes.
pub fn answer(
    p: &mut Pipeline,
    recalls: &mut Recalls,
    asker: usize,
    user @ UserKey { partition: number, digest }: UserKey,
    request: Request,
) -> Option<Reply> {
    let Some(Partition { state, journal, .. }) = p.partitions.active(number) else {
        return Some(Reply::NotOwner);
    };
    let is_busy = journal.open.replies.len() >= MOST_REPLIES;
    // Receipts come in crowds, and no send waits for one.
    let is_receipt = matches!(request, Request::Note(.., Note::Receipt(_)));
    let urgency = if is_receipt { Urgency::Normal } else { Urgency::AtOnce };
    let (reply, is_change) = match request {
        Request::Look => (look(p, user), false),
        Request::LookAtBucket(bucket) if usize::from(bucket) >= state.trace.count() => {
            (Reply::Refused("there is no such bucket".into()), false)
        }
        Request::LookAtBucket(bucket) => {
            (Reply::Looked(version(p, user), newest(p, number, bucket, &[]).into()), false)
        }
        Request::ReadSettings => (Reply::Settings(users::read(state, digest).into()), false),
        Request::ListUsers { from, most } => (users::list(state, from, most), false),
        Request::Campaign(request) if !matches!(request, CampaignRequest::Add { .. }) => {
            (campaign_requests::answer(p, number, request), false)
        }
        Request::ReadErasures(users) => {
            (Reply::Erasures(users.iter().map(|&it| state.erasures.of(it)).collect()), false)
        }
        Request::Watch { batch, messages, deadline_ms } => {
            if !p.watches.open((number, batch), messages, deadline_ms) {
                return Some(Reply::Busy);
            }
            (Reply::Done, false)
        }
        Request::Collect { batch } => {
            p.watches.collect(asker, (number, batch));
            return None;
        }
        _ if is_busy => return Some(Reply::Busy),
        Request::Erase(log_ends) => {
            erase(&mut p.writer(number), digest, log_ends);
            p.store_all_staged(number);
            recalls.note_erasure();
            (Reply::Done, true)
        }
        Request::ChangeSettings(patch) => {
            users::change(p, number, [(digest, patch)]);
            (Reply::Settings(users::read(&p.partitions[number].state, digest).into()), true)
        }
        Request::ChangeUsers(changes) => {
            users::change(p, number, changes);
            (Reply::Done, true)
        }
        Request::Campaign(addition) => (campaign_requests::answer(p, number, addition), true),
        Request::Recall(recall) => {
            match add_recall(&mut p.writer(number), digest, recall.clone()) {
                true => {
                    recall_recipient::recall(p, user, &recall);
                    (Reply::Done, true)
                }
                false => (Reply::TooManyRecalls, false),
            }
        }
        Request::Note(read, ..) if read != version(p, user) => (Reply::Outdated, false),
        Request::Note(_, trace, note) => {
            add_note(p, recalls, user, &trace, note);
            (Reply::Done, true)
        }
    };
    // Memory can answer alone only while no other node can have the partition.
    if !is_change && p.partitions[number].is_surely_owner(&p.cx) {
        return Some(reply);
    }
    if is_busy {
        return Some(Reply::Busy);
    }
    p.writer(number).reply_after_commit(asker, reply, urgency);
    None
}

/// Returns false if the tenant has too many.
fn add_recall(writer: &mut Writer, user: Digest, mut recall: MessageRecall) -> bool {
    let Partition { state, recall_expiry, .. } = &mut *writer.partition;
    let mut profile = state.profiles.get(user).cloned().unwrap_or_default();
    let earlier = profile.recalls.extract_if(.., |old| old.names_the_same(&recall)).last();
    let of_user = profile.recalls.iter().filter(|old| old.tenant == recall.tenant).count();
    recall_expiry.note_recalls_of_user(of_user);
    let is_full =
        of_user >= USER_RECALLS || state.profiles.recalls_of(&recall.tenant) >= PARTITION_RECALLS;
    if earlier.is_none() && is_full {
        return false;
    }
    recall.retracts |= earlier.is_some_and(|earlier| earlier.retracts);
    profile.recalls.push(recall);
    writer.journal(Change::Profiled { user, profile });
    true
}

/// The partition remembers the erasure, so each earlier message is stopped like a recalled one
/// wherever it waits, and nothing more is recorded of it but its count in the funnel.
fn erase(writer: &mut Writer, user: Digest, log_ends: PerLane<u64>) {
    let Partition { state, positions, .. } = &*writer.partition;
    let end = |lane| log_ends[lane].max(state.base.funnel.read_to[lane]).max(positions[lane]);
    let erasure = Erasure { at_ms: writer.cx.now.wall_ms, log_ends: PerLane::from_fn(end) };
    writer.journal(Change::Erased { user, erasure });
    writer.journal(Change::Profiled { user, profile: Profile::default() });
    writer.journal(Change::Registered { user, devices: Default::default() });
}

fn bucket_of(p: &Pipeline, user: UserKey) -> u8 {
    trace::bucket_of(user.digest, p.cx.policy.partitions)
}

fn version(p: &Pipeline, user: UserKey) -> Version {
    let Partition { claim, trace, .. } = &p.partitions[user.partition];
    Version { claim: claim.sequence, notes: trace.notes(bucket_of(p, user)) }
}

fn look(p: &Pipeline, user: UserKey) -> Reply {
    let mut in_memory = Vec::new();
    let of_user = p.messages.of_user(user.digest).into_iter().map(|handle| &p.messages[handle]);
    for held in of_user.filter(|held| held.stored.is_message()) {
        let holdup = match held.stage {
            Stage::InFlight => Holdup::InFlight,
            _ if p.cx.is_paused(&held.stored) => Holdup::PausedCampaign,
            Stage::OnWheel => Holdup::Timer,
            _ => p.scheduler.holdup(held.route),
        };
        let (after_ms, step) = (p.cx.now.wall_ms - held.stored.accepted_ms, Step::Held(holdup));
        journal::pack(&mut in_memory, &Event { subject: held.subject(), after_ms, step });
    }
    let erasure = p.partitions[user.partition].state.erasures.of(user.digest);
    let newest = Newest { erasure, ..newest(p, user.partition, bucket_of(p, user), &in_memory) };
    Reply::Looked(version(p, user), newest.into())
}

fn newest(p: &Pipeline, number: u32, bucket: u8, in_memory: &[u8]) -> Newest {
    let Partition { state, trace, .. } = &p.partitions[number];
    Newest {
        block: state.trace.block(bucket, in_memory),
        erasure: Erasure::default(),
        flushed_ms: trace.flushed_ms(bucket),
        doubted_below: trace.doubted_below(),
        crashed_ms: state.crashes.latest_ms(),
    }
}

fn add_note(
    p: &mut Pipeline,
    recalls: &mut Recalls,
    user: UserKey,
    trace: &MessageTrace,
    note: Note,
) {
    let (bucket, subject) = (bucket_of(p, user), trace.subject());
    let mut writer = p.writer(user.partition);
    writer.partition.trace.count_note(bucket);
    match note {
        Note::Receipt(receipt) => {
            writer.trace_subject(subject, Step::Receipt(receipt));
            let is_opened = receipt == Receipt::Opened;
            let stage = if is_opened { funnel::Stage::Opened } else { funnel::Stage::Clicked };
            writer.count(subject, stage);
        }
        Note::Recalled => {
            writer.trace_subject(subject, Step::RecallRequested);
            p.rewrite_segments(user.partition, |it| {
                it.lane == trace.lane && it.offsets.contains(&trace.offset)
            });
            recalls.search(p, p.messages.of_user(user.digest));
        }
        Note::Retract => retractions::retract(&mut writer, subject),
    }
}
