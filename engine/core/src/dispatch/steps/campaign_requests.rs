//! Answers what the API asks of a partition about a campaign or an audience.

use super::audience;
use super::walk;
use crate::campaign::{Audience, Campaign};
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::requests::{CampaignProgress, CampaignRequest, Reply};
use crate::funnel::Stage;
use crate::identity::Digest;
use crate::journal::{self, Listed, STRIPE_ROWS, WalkStep};
use crate::state::State;

/// One reply names no more than this.
const NAMED_ROWS: usize = 256;

pub fn answer(p: &mut Pipeline, partition: u32, request: CampaignRequest) -> Reply {
    let (state, campaigns) = (&p.partitions[partition].state, p.cx.controls.campaigns());
    match request {
        CampaignRequest::Count { filter, from } => {
            let (matcher, end) = (state.roster.matcher(&filter), state.roster.end());
            let next = from.saturating_add(state.roster.rows_per_step());
            let stripes = from / STRIPE_ROWS..next.min(end).div_ceil(STRIPE_ROWS);
            let users =
                stripes.map(|it| state.roster.matching(&matcher, it, end).count_ones()).sum();
            Reply::Counted { users, next: (next < end).then_some(next) }
        }
        CampaignRequest::Progress { campaign } => {
            let progress = progress(state, campaign);
            // Before its first turn, the time that it has waited would count.
            let has_speed = p.walkers.has(campaign) && p.walkers[campaign].speed.has_begun();
            let per_second = if has_speed { walk::per_second(p, campaign) } else { 0.0 };
            Reply::Progress(CampaignProgress { per_second, ..progress })
        }
        // The caller asks again, and by then the directive has come.
        CampaignRequest::Remaining { campaign, .. } | CampaignRequest::Add { campaign, .. }
            if campaigns.get(campaign).is_none() =>
        {
            Reply::NotOwner
        }
        CampaignRequest::Remaining { campaign, from } => {
            let is_list = campaigns.get(campaign).is_some_and(|it| it.audience == Audience::List);
            remaining(state, campaign, is_list, from)
        }
        CampaignRequest::Add { campaign, recipients } => match campaigns.get(campaign).cloned() {
            Some(campaign) => add(p, partition, &campaign, &recipients),
            None => Reply::NotOwner,
        },
    }
}

fn progress(state: &State, campaign: u32) -> CampaignProgress {
    let Some(walk) = state.walks.get(campaign) else {
        let size = state.walks.final_size(campaign);
        let chosen_for = size.map_or(0, |_| u32::MAX);
        return CampaignProgress {
            size: size.unwrap_or(0).into(),
            chosen_for,
            ..Default::default()
        };
    };
    let choice = walk.choice();
    CampaignProgress {
        size: walk.chosen().count(),
        remaining: walk.remaining(),
        chosen_for: if choice.next >= choice.end { choice.audience } else { 0 },
        per_second: 0.0,
    }
}

fn remaining(state: &State, campaign: u32, is_list: bool, from: u32) -> Reply {
    let Some(walk) = state.walks.get(campaign) else { return Reply::Names(Vec::new(), None) };
    let after = |row: &u32| walk.first_remaining_from(row.checked_add(1)?);
    let mut rows = std::iter::successors(walk.first_remaining_from(from), after);
    let name = |row| match is_list {
        true => walk.listed(row).map(|(_, listed)| listed.name.to_owned()),
        false => state.roster.get(row).map(|member| member.name().to_owned()),
    };
    Reply::Names(rows.by_ref().take(NAMED_ROWS).filter_map(name).collect(), rows.next())
}

fn add(
    p: &mut Pipeline,
    partition: u32,
    campaign: &Campaign,
    recipients: &[(String, Option<String>)],
) -> Reply {
    let (number, walks) = (campaign.number, &p.partitions[partition].state.walks);
    let is_tenants =
        |it| p.cx.controls.campaigns().get(it).is_some_and(|it| it.tenant == campaign.tenant);
    let bytes =
        || walks.iter().filter(|it| is_tenants(it.0)).map(|it| it.1.list_bytes()).sum::<usize>();
    let most_bytes = p.cx.bounds.list_bytes;
    let share = most_bytes / p.cx.policy.partitions as usize;
    if walks.is_closed(number) || campaign.audience != Audience::List {
        return Reply::Refused(Campaign::CLOSED.into());
    } else if walks.bytes() >= share && bytes() >= share {
        return Reply::Refused(format!(
            "the tenant's lists take {most_bytes} bytes, which is the limit"
        ));
    }
    let (mut writer, mut entry, mut rows) = (p.writer(partition), Vec::new(), Vec::new());
    for (name, params) in recipients {
        let (user, added_ms) = (Digest::of_user(name), writer.cx.now.wall_ms);
        let walk = writer.partition.state.walks.get(number);
        let Some(row) = walk.map_or(Some(0), |walk| walk.new_row(user)) else { continue };
        entry.clear();
        journal::pack(&mut entry, &Listed { name, params: params.as_deref(), added_ms });
        writer.walk(number, WalkStep::Listed { row, user, entry: entry[..].into(), is_new: true });
        rows.push(row);
    }
    audience::count(&mut writer, campaign, Stage::Accepted, rows.len() as u32);
    rows.first().into_iter().for_each(|&row| p.walkers.rewind(number, partition, row, false));
    Reply::Added(rows.len() as u32)
}
