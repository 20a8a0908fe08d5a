//! `GET /v1/campaigns`. Those whose messages came one by one are only in `/v1/stats`.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::progress::config_problem;
use super::start::CampaignStart;
use crate::api::{ApiResult, Call, Time, cursor, ok, page_size};
use crate::query_worker::{CampaignFilter, Inquiry};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// A tenant's key sees only its own.
    tenant: Option<String>,
    /// Keeps those that are paused, not yet due in some zone or held by a `problem`, and not recalled.
    waiting: Option<bool>,
    /// Campaigns in a page: 100 by default, and at most 1,000.
    limit: Option<usize>,
    /// The `next` of the page before.
    #[param(pattern = "^[0-9]{1,9}$")]
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Campaigns {
    /// Newest first.
    campaigns: Vec<ListedCampaign>,
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ListedCampaign {
    tenant: String,
    name: String,
    paused: bool,
    #[serde(flatten)]
    start: CampaignStart,
    created_at: Time,
    /// Why it waits for a change of the config.
    problem: Option<String>,
}

/// List the campaigns
#[utoipa::path(
    get,
    path = "/v1/campaigns",
    params(Filter),
    responses((status = 200, description = "Those that were made with `PUT`", body = Campaigns)),
)]
pub async fn list_campaigns(call: Call<'_>) -> ApiResult {
    let Filter { tenant, waiting, limit, after } = call.query()?;
    let (tenant, limit) = (call.caller.scope(tenant)?, page_size(limit)?);
    let below = cursor("after", after, |text| text.parse().ok())?.unwrap_or(u32::MAX);
    let waiting_under = (waiting == Some(true)).then(|| call.api.local.live().policy.clone());
    // One more than the page shows that there is another.
    let filter = CampaignFilter { tenant, waiting_under, below, limit: limit + 1 };
    let found = call.api.ask_query_worker(|answer| Inquiry::Campaigns(filter, answer)).await?;
    let last = found.get(limit).and_then(|_| found[limit - 1].record.as_ref());
    let next = last.map(|record| record.number.to_string());
    let campaigns = found.iter().take(limit).filter_map(|standing| {
        standing.record.as_ref().map(|record| ListedCampaign {
            tenant: record.tenant.clone(),
            name: record.name.clone(),
            paused: standing.is_paused,
            start: record.start.into(),
            created_at: Time(record.created_ms),
            problem: config_problem(record, call.policy),
        })
    });
    ok(&Campaigns { campaigns: campaigns.collect(), next })
}
