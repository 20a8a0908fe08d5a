//! `/v1/tenants`: each tenant's pause switch and rate. For admins.

use corelane_core::Lane;
use corelane_core::control::Directive;
use corelane_core::limits::MAX_RATE;
use corelane_core::policy::DEFAULT_TENANT;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::schemas;
use crate::api::{Api, ApiResult, Call, Problem, given, ok};
use crate::query_worker::Inquiry;

#[derive(Serialize, ToSchema)]
struct Tenant {
    tenant: String,
    #[schema(value_type = Vec<schemas::Lane>)]
    lanes: Vec<Lane>,
    paused: bool,
    rate: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Tenants {
    tenants: Vec<Tenant>,
}

/// A field that is left out is kept.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Limits {
    /// Holds all of its lanes.
    paused: Option<bool>,
    /// Attempts a second, not counting `critical`. A null goes back to the config's.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    rate: Option<Option<u32>>,
}

async fn tenants(api: &Api) -> ApiResult<Vec<Tenant>> {
    let policy = api.local.live().policy.clone();
    let limits = api.ask_query_worker(|answer| Inquiry::Limits(policy.clone(), answer)).await?;
    let tenants = limits.into_iter().enumerate().map(|(index, limits)| {
        let may_use =
            |&lane: &Lane| policy.tenants.get(index).is_none_or(|tenant| tenant.lanes[lane]);
        Tenant {
            tenant: policy.tenant_name(index).to_owned(),
            lanes: Lane::ALL.into_iter().filter(may_use).collect(),
            paused: limits.is_paused,
            rate: limits.rate,
        }
    });
    Ok(tenants.collect())
}

/// A misspelt tenant must not pass for one with no money or messages. One that has left the config
/// keeps both, so this is only for where none were found, and for a deposit.
pub(super) fn check_tenant(api: &Api, tenant: &str) -> ApiResult<()> {
    let unknown = || Problem::invalid("tenant", format!("there is no tenant named {tenant:?}"));
    api.local.live().policy.tenant_limiting(tenant).map(drop).ok_or_else(unknown)
}

pub(super) fn check_rate(rate: Option<u32>) -> ApiResult<()> {
    if rate.is_some_and(|rate| !(1..=MAX_RATE).contains(&rate)) {
        let problem = format!("must be between 1 and {MAX_RATE}; to stop, set `paused`");
        return Err(Problem::invalid("rate", problem));
    }
    Ok(())
}

fn index_of(api: &Api, tenant: &str) -> ApiResult<usize> {
    let missing = || Problem::not_found(format!("there is no tenant named {tenant:?}"));
    api.local.live().policy.tenant_named(tenant).ok_or_else(missing)
}

/// List the tenants with their limits. For admins
#[utoipa::path(
    get,
    path = "/v1/tenants",
    responses((status = 200, description = "With none configured, `default` stands for all", body = Tenants)),
)]
pub async fn list_tenants(call: Call<'_>) -> ApiResult {
    let mut tenants = tenants(call.api).await?;
    if call.policy.leaves_out_default() {
        tenants.retain(|it| it.tenant != DEFAULT_TENANT || it.paused || it.rate.is_some());
    }
    ok(&Tenants { tenants })
}

/// Read a tenant's limits. For admins
#[utoipa::path(
    get,
    path = "/v1/tenants/{tenant}/limits",
    responses((status = 200, description = "Those in force", body = Tenant)),
)]
pub async fn read_limits(call: Call<'_>) -> ApiResult {
    let index = index_of(call.api, &call.name("tenant")?)?;
    ok(&tenants(call.api).await?[index])
}

/// Pause, resume or throttle a tenant. For admins
#[utoipa::path(
    put,
    path = "/v1/tenants/{tenant}/limits",
    request_body = Limits,
    responses((status = 200, description = "Durable, and in force on all nodes within a second", body = Tenant)),
)]
pub async fn change_limits(mut call: Call<'_>) -> ApiResult {
    let tenant = call.name("tenant")?;
    index_of(call.api, &tenant)?;
    let Limits { paused, rate } = call.json().await?;
    check_rate(rate.flatten())?;
    call.api.direct(Directive::Limit { tenant, is_paused: paused, rate }).await?;
    read_limits(call).await
}
