//! `/v1/campaigns`, and what its routes share: finding the campaign that a request names.

pub mod audiences;
pub mod breakdown;
pub mod listing;
pub mod orders;
pub mod outcomes;
pub mod progress;
pub mod recipients;
mod start;

use corelane_core::funnel::{Counts, Stage};
use corelane_core::policy::DEFAULT_TENANT;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::api::{Api, ApiResult, Call, Name, Problem};
use crate::query_worker::{CampaignName, FunnelQuery, Inquiry, Standing};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OfTenant {
    /// For admins. Left out, it is `default`.
    #[param(value_type = Option<String>, min_length = 1, max_length = 256)]
    tenant: Option<Name>,
}

fn name_in(call: &Call, tenant: Option<Name>) -> ApiResult<CampaignName> {
    let tenant = call.caller.scope(tenant)?.unwrap_or_else(|| DEFAULT_TENANT.into());
    Ok(CampaignName { tenant, name: call.name("name")? })
}

/// For a route whose query has only the tenant.
fn name_of(call: &Call) -> ApiResult<CampaignName> {
    name_in(call, call.query::<OfTenant>()?.tenant)
}

async fn standing(api: &Api, name: &CampaignName) -> ApiResult<Standing> {
    api.ask_query_worker(|answer| Inquiry::Campaign(name.clone(), answer)).await
}

async fn funnel(api: &Api, name: &CampaignName, standing: &Standing) -> ApiResult<Counts> {
    let (tenant, campaign) = (Some(name.tenant.clone()), Some(standing.label.clone()));
    let query = FunnelQuery { tenant, campaign, ..FunnelQuery::default() };
    Ok(api.ask_query_worker(|answer| Inquiry::Funnel(query, answer)).await?.total)
}

/// A campaign is known by a record, a pause, a recall or a message.
async fn find(api: &Api, name: &CampaignName) -> ApiResult<(Standing, Counts)> {
    let standing = standing(api, name).await?;
    let counts = funnel(api, name, &standing).await?;
    let is_ordered =
        standing.record.is_some() || standing.is_paused || standing.recalled_ms.is_some();
    match is_ordered || counts.get(Stage::Accepted) > 0 {
        true => Ok((standing, counts)),
        false => Err(missing(name)),
    }
}

fn missing(CampaignName { tenant, name }: &CampaignName) -> Problem {
    Problem::not_found(format!("tenant {tenant:?} has no campaign named {name:?}"))
}

fn recalled() -> Problem {
    Problem::conflict("the campaign was recalled, and stays so; use another name")
}
