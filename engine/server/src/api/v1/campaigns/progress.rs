//! `GET /v1/campaigns/{name}`: a campaign's record, with how far its partitions are.

use std::time::{Duration, Instant};

use corelane_content::Languages;
use corelane_core::campaign::{self, Start};
use corelane_core::dispatch::{CampaignProgress, CampaignRequest, Reply, Request};
use corelane_core::funnel::{self, Stage};
use corelane_core::identity::UserKey;
use corelane_core::policy::Policy;
use corelane_runtime::{self as runtime, clock};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::audiences::{Audience, count_in};
use super::start::CampaignStart;
use super::{OfTenant, find, name_of, standing};
use crate::api::v1::{schemas, stats};
use crate::api::{Api, ApiResult, Call, Problem, Time, ok};
use crate::query_worker::{CampaignName, Standing};

/// How long the partitions may take to answer. An order's reply must not wait for one that is moving.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const ORDER_TIMEOUT: Duration = Duration::from_secs(1);
/// A partition that is choosing its users is waited for, since a count would do the same work again.
const CHOICE_TIMEOUT: Duration = Duration::from_secs(1);
const CHOICE_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum CampaignState {
    Scheduled,
    Running,
    Paused,
    Done,
    Recalled,
}

/// One whose messages came one by one has no audience and no message.
#[derive(Serialize, ToSchema)]
pub struct Campaign {
    tenant: String,
    name: String,
    state: CampaignState,
    paused: bool,
    audience: Option<Audience>,
    /// As it was written.
    #[schema(value_type = Option<schemas::CampaignMessage>)]
    message: Option<Box<RawValue>>,
    /// From 1. Each change of the message, the audience or the start makes another.
    version: Option<u32>,
    #[serde(flatten)]
    start: CampaignStart,
    rate: Option<u32>,
    /// Until the audience is chosen, the users who would be in it now.
    audience_size: Option<u64>,
    /// Recipients whose messages have not ended.
    remaining: Option<u64>,
    estimated_end: Option<Time>,
    /// Why its messages do not go out, or why figures are missing.
    problem: Option<String>,
    funnel: stats::Counts,
}

/// The partitions' walks, summed.
#[derive(Clone, Copy, Default, derive_more::Add, derive_more::Sum)]
struct Walked {
    size: u64,
    remaining: u64,
    per_second: f64,
    /// Partitions that have yet to choose their users.
    choosing: u32,
}

pub(super) async fn progress_in(
    api: &Api,
    partition: u32,
    campaign: u32,
) -> ApiResult<CampaignProgress> {
    let request = Request::Campaign(CampaignRequest::Progress { campaign });
    match api.ask_owner(UserKey::of_partition(partition), request).await? {
        Reply::Progress(progress) => Ok(progress),
        _ => Err(Problem::wrong_reply()),
    }
}

async fn walked(api: &Api, record: &campaign::Campaign, standing: &Standing) -> ApiResult<Walked> {
    let filter = match &record.audience {
        campaign::Audience::Registered(filter) if standing.recalled_ms.is_none() => Some(filter),
        _ => None,
    };
    let has_started = !standing.is_paused && clock::wall_ms() >= record.start.earliest_ms();
    let of_each = api.for_each_partition(async |partition| {
        let started = Instant::now();
        loop {
            let CampaignProgress { size, remaining, chosen_for, per_second } =
                progress_in(api, partition, record.number).await?;
            let walked = Walked { size, remaining, per_second, choosing: 0 };
            let Some(filter) = filter.filter(|_| chosen_for < record.audience_number) else {
                return Ok(walked);
            };
            if !has_started || started.elapsed() >= CHOICE_TIMEOUT {
                let (done, matching) = (size - remaining, count_in(api, partition, filter).await?);
                let size = matching.max(done);
                return Ok(Walked { size, remaining: size - done, choosing: 1, ..walked });
            }
            runtime::sleep(CHOICE_PAUSE).await;
        }
    });
    Ok(of_each.await?.into_iter().sum())
}

/// `walked` is absent if not all partitions have answered.
fn state(
    standing: &Standing,
    walked: Option<Walked>,
    counts: &funnel::Counts,
    now_ms: i64,
) -> CampaignState {
    let start = standing.record.as_ref().map_or(Start::Now, |it| it.start);
    let has_begun = walked.is_none_or(|it| it.remaining < it.size || it.remaining == 0);
    // The funnel is a second behind, and must be final once the campaign is done.
    let is_walked = |it: Walked| {
        it.choosing == 0 && it.remaining == 0 && counts.get(Stage::Accepted) >= it.size
    };
    if standing.recalled_ms.is_some() {
        CampaignState::Recalled
    } else if standing.is_paused {
        CampaignState::Paused
    } else if now_ms < start.earliest_ms() || (now_ms < start.latest_ms() && !has_begun) {
        CampaignState::Scheduled
    } else if counts.pending() == 0 && walked.is_some_and(is_walked) {
        CampaignState::Done
    } else {
        CampaignState::Running
    }
}

/// By its recent speed, or before it has one by its rate. Absent while a zone may have yet to start.
fn estimated_end_ms(record: &campaign::Campaign, walked: Walked, now_ms: i64) -> Option<i64> {
    let is_local = matches!(record.start, Start::Local(_)) && now_ms < record.start.latest_ms();
    let speeds = [Some(walked.per_second).filter(|&it| it > 0.0), record.rate.map(f64::from)];
    let per_second = speeds.into_iter().flatten().reduce(f64::min).filter(|_| !is_local)?;
    let lasts_ms = (walked.remaining as f64 * 1000.0 / per_second) as i64;
    (walked.remaining > 0).then(|| now_ms.max(record.start.earliest_ms()).saturating_add(lasts_ms))
}

pub(super) fn config_problem(record: &campaign::Campaign, policy: &Policy) -> Option<String> {
    let error = record.check_config(policy).err()?;
    Some(format!("it waits, since the config has changed: {error}"))
}

fn problem(record: &campaign::Campaign, policy: &Policy) -> Option<String> {
    if let problem @ Some(_) = config_problem(record, policy) {
        return problem;
    }
    let mut message = record.message(record.version()).ok()?;
    message.render_for(&policy.templates, None, Languages::All).ok()?;
    policy.why_blocked(&message).map(|rule| format!("its text is blocked: {rule}"))
}

async fn show(
    call: &Call<'_>,
    CampaignName { tenant, name }: CampaignName,
    (standing, counts): (Standing, funnel::Counts),
    timeout: Duration,
) -> ApiResult {
    let record = standing.record.as_deref();
    let walked = match record {
        Some(record) => {
            let asking = walked(call.api, record, &standing);
            runtime::timeout(timeout, asking).await.and_then(Result::ok)
        }
        None => Some(Walked::default()),
    };
    let now_ms = clock::wall_ms();
    let state = state(&standing, walked, &counts, now_ms);
    let moves = matches!(state, CampaignState::Running | CampaignState::Scheduled);
    let end_ms =
        record.zip(walked).filter(|_| moves).and_then(|it| estimated_end_ms(it.0, it.1, now_ms));
    let silence = walked.is_none().then(|| "some partitions have not answered in time".to_owned());
    let is_over = matches!(state, CampaignState::Done | CampaignState::Recalled);
    ok(&Campaign {
        tenant,
        name,
        state,
        paused: standing.is_paused,
        audience: record.map(|it| it.audience.clone().into()),
        message: record.and_then(|it| serde_json::from_str(it.message_json()).ok()),
        version: record.map(|it| u32::from(it.version()) + 1),
        start: record.map_or(Start::Now, |it| it.start).into(),
        rate: record.and_then(|it| it.rate),
        audience_size: record.and(walked).map(|it| it.size),
        remaining: walked.map(|it| it.remaining.max(counts.pending())),
        estimated_end: end_ms.map(Time),
        problem: record.filter(|_| !is_over).and_then(|it| problem(it, call.policy)).or(silence),
        funnel: counts.into(),
    })
}

pub(super) async fn after_order(call: &Call<'_>, name: CampaignName) -> ApiResult {
    let standing = standing(call.api, &name).await?;
    let counts = super::funnel(call.api, &name, &standing).await?;
    show(call, name, (standing, counts), ORDER_TIMEOUT).await
}

/// Read a campaign, and how far it is
#[utoipa::path(
    get,
    path = "/v1/campaigns/{name}",
    params(OfTenant),
    responses((status = 200, description = "The funnel is as of about a second ago", body = Campaign)),
)]
pub async fn read_campaign(call: Call<'_>) -> ApiResult {
    let name = name_of(&call)?;
    let found = find(call.api, &name).await?;
    show(&call, name, found, READ_TIMEOUT).await
}
