//! Who is in a partition's part of a campaign's audience, from their choice until they are forgotten.

use crate::campaign::{Audience, Campaign, Identity, Start};
use crate::dispatch::partition::Writer;
use crate::dispatch::pipeline::Pipeline;
use crate::funnel::Stage;
use crate::journal::{Choice, Recipient, STRIPE_ROWS, SegmentInfo, WalkStep, campaign_bit};
use crate::label::Label;
use crate::state::{RowSet, State, stripe_of};
use crate::trace::Subject;

/// An order that was given just in time has reached every node within this.
const CLOSING_GRACE_MS: i64 = 3_600_000;
const CLOSING_RETRY_MS: i64 = 60_000;
/// However often users change their time zones, a campaign passes over its rows for that once in this time.
const ZONE_CHANGE_MS: i64 = 60_000;

/// Has a campaign walk a partition, unless it is done there for good.
pub fn follow(p: &mut Pipeline, campaign: u32, partition: u32) {
    let walks = &p.partitions[partition].state.walks;
    if !walks.is_closed(campaign) {
        let mut unheld = RowSet::default();
        walks.get(campaign).into_iter().flat_map(|it| it.taken()).for_each(|it| unheld.insert(it));
        p.walkers.add(campaign, partition, unheld);
    }
}

/// For a partition in which a time zone has changed. Its user's time may come before the next pass.
pub fn follow_zones(p: &mut Pipeline, partition: u32) {
    let is_local = |it: &Campaign| matches!(it.start, Start::Local(_));
    for (number, walk) in p.partitions[partition].state.walks.iter() {
        if walk.waiting().count() > 0
            && p.cx.controls.campaigns().get(number).is_some_and(|it| is_local(it))
        {
            p.walkers.pass_again_by(number, partition, p.cx.now.wall_ms + ZONE_CHANGE_MS);
        }
    }
}

/// Takes the choice one step on, in the next partition that needs it. Returns whether there was one.
pub fn choose(p: &mut Pipeline, campaign: &Campaign) -> bool {
    let number = campaign.number;
    while let Some(partition) = p.walkers[number].choosing.pop_front() {
        let Audience::Registered(filter) = &campaign.audience else { continue };
        let Some(owned) = p.partitions.active(partition) else { continue };
        let State { roster, walks, .. } = &owned.state;
        let mut choice = walks.get(number).map(|walk| walk.choice()).unwrap_or_default();
        if choice.audience < campaign.audience_number {
            choice = Choice { audience: campaign.audience_number, next: 0, end: roster.end() };
        } else if choice.audience > campaign.audience_number || choice.next >= choice.end {
            continue;
        }
        let (from, matcher) = (choice.next, roster.matcher(filter));
        choice.next = choice.end.min(from.saturating_add(roster.rows_per_step()));
        let (mut writer, mut joined, mut left) = (p.writer(partition), 0, 0);
        for stripe in from / STRIPE_ROWS..choice.next.div_ceil(STRIPE_ROWS) {
            let State { roster, walks, .. } = &writer.partition.state;
            let matching = roster.matching(&matcher, stripe, choice.end);
            let [chosen, waiting, returned] = walks.get(number).map_or([0; 3], |walk| {
                [walk.chosen(), walk.waiting(), walk.returned()].map(|set| set.stripe(stripe))
            });
            let (new, gone) = (matching & !chosen, waiting & !returned & !matching);
            (joined, left) = (joined + new.count_ones(), left + gone.count_ones());
            if new != 0 {
                writer.walk(number, WalkStep::Chose { stripe, rows: new });
            }
            if gone != 0 {
                writer.walk(number, WalkStep::Dropped { stripe, rows: gone });
            }
        }
        writer.walk(number, WalkStep::Choosing(choice));
        count(&mut writer, campaign, Stage::Accepted, joined);
        count(&mut writer, campaign, Stage::Recalled, left);
        p.walkers[number].choosing.extend((choice.next < choice.end).then_some(partition));
        p.walkers.rewind(number, partition, from, false);
        return true;
    }
    false
}

/// For recipients whose messages have not been made, and so have no channel yet.
pub fn count(writer: &mut Writer, campaign: &Campaign, stage: Stage, recipients: u32) {
    if recipients > 0 {
        let (mut label, Identity { lane, label: name, .. }) = (Vec::new(), &campaign.identity);
        Label { tenant: &campaign.tenant, campaign: name, ..Label::default() }.pack(&mut label);
        let subject =
            Subject { label: &label, lane: *lane, offset: 0, accepted_ms: writer.cx.now.wall_ms };
        writer.count_many(subject, stage, recipients.into());
    }
}

/// Takes a user who gets no message out of the audience.
pub fn drop_row(p: &mut Pipeline, campaign: &Campaign, partition: u32, row: u32) {
    let mut writer = p.writer(partition);
    count(&mut writer, campaign, Stage::Recalled, 1);
    let (stripe, rows) = stripe_of(row);
    writer.walk(campaign.number, WalkStep::Dropped { stripe, rows });
}

/// For a cursor at the end of a pass. A walk is closed once no user can join it or come back to it.
pub fn close_when_due(p: &mut Pipeline, campaign: &Campaign) {
    let (number, now_ms) = (campaign.number, p.cx.now.wall_ms);
    let partition = p.walkers[number].cursor().partition;
    let due_ms = match p.cx.controls.recall_of(campaign) {
        Some(_) => now_ms,
        None => campaign.open_until_ms.saturating_add(CLOSING_GRACE_MS),
    };
    let State { walks, base, .. } = &p.partitions[partition].state;
    let may_hold_some = |segment: &SegmentInfo| {
        segment.campaigns & campaign_bit(&campaign.identity.label) != 0
            && *segment.offsets.end() >= Recipient { campaign: number, row: 0 }.offset()
    };
    let walk = walks.get(number);
    if now_ms >= due_ms
        && p.walkers[number].choosing.is_empty()
        && walk.is_none_or(|walk| walk.remaining() == 0)
        && !base.segments.values().any(may_hold_some)
    {
        let size = walk.map_or(0, |walk| walk.chosen().count() as u32);
        p.writer(partition).walk(number, WalkStep::Closed { size });
        return p.walkers.remove(number, partition);
    }
    let cursor = p.walkers[number].cursor_mut();
    cursor.again_ms = cursor.again_ms.min(due_ms.max(now_ms + CLOSING_RETRY_MS));
}
