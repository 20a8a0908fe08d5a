//! Ends a recalled user's part in a campaign. The recall itself would expire before a late turn came.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::audience;
use crate::Outcome;
use crate::campaign::{Audience, Campaign};
use crate::dispatch::partition::Writer;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::settle::reports;
use crate::funnel::Stage;
use crate::identity::{Digest, UserKey};
use crate::journal::{Change, Place, Recipient, WalkStep};
use crate::label::Label;
use crate::limits::RECALL_GRACE_MS;
use crate::state::{MessageRecall, State, stripe_of};
use crate::trace::{Cause, Reach, Step, Subject};

pub fn recall(p: &mut Pipeline, UserKey { partition, digest }: UserKey, recall: &MessageRecall) {
    let open = p.walkers.campaigns().into_iter().filter_map(|it| p.cx.controls.campaigns().get(it));
    for campaign in Vec::from_iter(open.filter(|it| names(recall, it)).cloned()) {
        let Some((row, name)) = place_of(&p.partitions[partition].state, &campaign, digest) else {
            continue;
        };
        let recipient = Recipient { campaign: campaign.number, row };
        // The recall stops a message that has been made.
        let held = p.messages.of_user(digest);
        if held.into_iter().all(|it| p.messages[it].stored.recipient() != Some(recipient)) {
            end(&mut p.writer(partition), &campaign, recipient, &name);
        }
    }
}

/// Follows the recalls that a partition has already, for the campaigns from this number on. The
/// node that took one may not have heard of the campaign, or may have given the message back since.
pub fn catch_up(p: &mut Pipeline, partition: u32, from: usize) {
    let state = &p.partitions[partition].state;
    if !state.profiles.has_recalls() {
        return;
    }
    let (mut by_id, mut found) = (BTreeMap::<&str, Vec<&Arc<Campaign>>>::new(), Vec::new());
    for campaign in p.cx.controls.campaigns().iter().skip(from) {
        by_id.entry(&campaign.identity.id).or_default().push(campaign);
    }
    for (user, recall) in state.profiles.recalls() {
        for &campaign in by_id.get(&*recall.id).into_iter().flatten() {
            let is_covered = names(recall, campaign)
                && campaign.created_ms <= recall.at_ms.saturating_add(RECALL_GRACE_MS);
            let Some((row, name)) = place_of(state, campaign, user) else { continue };
            // One that may have left is made anew, so that its ending can retract it.
            let walk = state.walks.get(campaign.number);
            if is_covered && walk.is_none_or(|walk| walk.taken_version(row).is_none()) {
                found.push((
                    Arc::clone(campaign),
                    Recipient { campaign: campaign.number, row },
                    name,
                ));
            }
        }
    }
    for (campaign, recipient, name) in found {
        end(&mut p.writer(partition), &campaign, recipient, &name);
    }
}

fn names(recall: &MessageRecall, campaign: &Campaign) -> bool {
    recall.id == campaign.identity.id
        && recall.tenant.as_ref().is_none_or(|tenant| *tenant == campaign.tenant)
}

fn place_of(state: &State, campaign: &Campaign, user: Digest) -> Option<(u32, String)> {
    if state.walks.is_closed(campaign.number) {
        return None;
    } else if campaign.audience == Audience::List {
        let walk = state.walks.get(campaign.number)?;
        let row = walk.row_of(user)?;
        return Some((row, walk.listed(row)?.1.name.into()));
    }
    let row = state.roster.row_of(user)?;
    Some((row, state.roster.get(row)?.name().into()))
}

/// A user who has not been chosen is entered as done, so that no later choice takes them.
fn end(
    writer: &mut Writer,
    campaign: &Campaign,
    recipient @ Recipient { row, .. }: Recipient,
    user: &str,
) {
    let ((stripe, rows), walk) =
        (stripe_of(row), writer.partition.state.walks.get(campaign.number));
    let is_taken = walk.is_some_and(|it| it.taken_version(row).is_some());
    if walk.is_none_or(|it| !it.chosen().contains(row)) {
        writer.walk(campaign.number, WalkStep::Chose { stripe, rows });
        audience::count(writer, campaign, Stage::Accepted, 1);
    } else if !is_taken && walk.is_none_or(|it| !it.waiting().contains(row)) {
        return;
    }
    let (policy, identity, mut label) = (&writer.cx.policy, &campaign.identity, Vec::new());
    let channel = policy.channel_or_fan_out_name(policy.default_channel);
    let (tenant, id, lane) = (&*campaign.tenant, &*identity.id, identity.lane);
    Label { tenant, campaign: &identity.label, user, id, scene: "", channel }.pack(&mut label);
    let subject = Subject {
        label: &label,
        lane,
        offset: recipient.offset(),
        accepted_ms: writer.cx.now.wall_ms,
    };
    let (outcome, reach) =
        (Outcome::Recalled, if is_taken { Reach::MayHaveArrived } else { Reach::NeverArrived });
    reports::outcome(writer, subject, outcome, &Cause::None, reach);
    writer.trace_subject(subject, Step::Ended { outcome, cause: Cause::None, reach });
    writer.count(subject, Stage::Recalled);
    writer.walk(campaign.number, WalkStep::Took { stripe, rows, version: campaign.version() });
    writer.journal(Change::Ended { lane, place: Place::Audience(recipient), outcome });
}
