//! `GET /v1/stats`: the funnel.

use corelane_core::Lane;
use corelane_core::funnel::{self, Stage};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::schemas;
use crate::api::{ApiResult, Call, Time, cursor, ok, page_size};
use crate::query_worker::{FunnelCursor, FunnelOrder, FunnelQuery, FunnelRow, Inquiry};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// A tenant's key sees only its own.
    tenant: Option<String>,
    campaign: Option<String>,
    /// Part of a campaign's name, in any case.
    search: Option<String>,
    /// By `name`, the default, or with the `newest` first.
    #[param(inline)]
    order: Option<FunnelOrder>,
    #[param(value_type = Option<schemas::Lane>)]
    lane: Option<Lane>,
    /// Rows in a page: 100 by default, and at most 1,000.
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

/// `accepted` is the sum of `pending` and the seven endings.
#[derive(Serialize, ToSchema)]
pub(super) struct Counts {
    /// Read from the log, or taken into a campaign's audience.
    accepted: u64,
    pending: u64,
    #[serde(flatten)]
    stages: Stages,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Stages {
    delivered: u64,
    capped: u64,
    blocked: u64,
    recalled: u64,
    expired: u64,
    failed: u64,
    duplicate: u64,
    opened: u64,
    clicked: u64,
}

#[derive(Serialize, ToSchema)]
struct Funnel {
    tenant: String,
    campaign: Option<String>,
    #[schema(value_type = schemas::Lane)]
    lane: Lane,
    first_accepted_at: Time,
    recalled_at: Option<Time>,
    /// When its retraction was ordered.
    retracted_at: Option<Time>,
    #[serde(flatten)]
    counts: Counts,
}

/// The counts are of all that match, on any page.
#[derive(Serialize, ToSchema)]
struct Stats {
    #[serde(flatten)]
    total: Counts,
    funnels: Vec<Funnel>,
    next: Option<String>,
    /// For a question about one tenant's campaign, if that was recalled.
    #[serde(skip_serializing_if = "Option::is_none")]
    recalled_at: Option<Time>,
}

impl From<funnel::Counts> for Counts {
    fn from(counts: funnel::Counts) -> Counts {
        Counts {
            accepted: counts.get(Stage::Accepted),
            stages: counts.into(),
            pending: counts.pending(),
        }
    }
}

impl From<funnel::Counts> for Stages {
    fn from(counts: funnel::Counts) -> Stages {
        Stages {
            delivered: counts.get(Stage::Delivered),
            capped: counts.get(Stage::Capped),
            blocked: counts.get(Stage::Blocked),
            recalled: counts.get(Stage::Recalled),
            expired: counts.get(Stage::Expired),
            failed: counts.get(Stage::Failed),
            duplicate: counts.get(Stage::Duplicate),
            opened: counts.get(Stage::Opened),
            clicked: counts.get(Stage::Clicked),
        }
    }
}

impl From<FunnelRow> for Funnel {
    fn from(FunnelRow { name, counts, recalled_ms, retracted_ms }: FunnelRow) -> Funnel {
        Funnel {
            tenant: name.tenant,
            campaign: name.campaign.filter(|campaign| !campaign.is_empty()),
            lane: name.lane,
            first_accepted_at: Time(counts.first_ms),
            recalled_at: recalled_ms.map(Time),
            retracted_at: retracted_ms.map(Time),
            counts: counts.into(),
        }
    }
}

/// The funnel by tenant, campaign and lane
#[utoipa::path(
    get,
    path = "/v1/stats",
    params(Filter),
    responses((status = 200, description = "As of about a second ago", body = Stats)),
)]
pub async fn read_stats(call: Call<'_>) -> ApiResult {
    let Filter { tenant, campaign, search, order, lane, limit, after } = call.query()?;
    let (tenant, order) = (call.caller.scope(tenant)?, order.unwrap_or_default());
    let after = cursor("after", after, |text| FunnelCursor::parse(text, order))?;
    let limit = page_size(limit)?;
    let query = FunnelQuery { tenant, campaign, search, lane, order, after, limit };
    let page = call.api.ask_query_worker(|answer| Inquiry::Funnel(query, answer)).await?;
    let (funnels, next) = (page.rows.into_iter().map(Funnel::from).collect(), page.next);
    let next = next.map(|cursor| cursor.to_string());
    let recalled_at = page.recalled_ms.map(Time);
    ok(&Stats { total: page.total.into(), funnels, next, recalled_at })
}
