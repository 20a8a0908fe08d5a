//! `GET /v1/campaigns/{name}/funnel`.

use corelane_core::funnel::HOUR_MS;
use serde::Serialize;
use utoipa::ToSchema;

use super::{OfTenant, find, name_of};
use crate::api::v1::stats::Stages;
use crate::api::{ApiResult, Call, Time, ok};
use crate::query_worker::Inquiry;

/// Without the recipients who were left out before their messages were made.
#[derive(Serialize, ToSchema)]
struct Breakdown {
    channels: Vec<OfChannel>,
    /// Oldest first. Each event is counted in the hour in which it happened.
    hours: Vec<OfHour>,
}

#[derive(Serialize, ToSchema)]
struct OfChannel {
    channel: String,
    #[serde(flatten)]
    stages: Stages,
}

#[derive(Serialize, ToSchema)]
struct OfHour {
    /// Its start.
    hour: Time,
    #[serde(flatten)]
    stages: Stages,
}

/// A campaign's funnel by channel and by hour
#[utoipa::path(
    get,
    path = "/v1/campaigns/{name}/funnel",
    params(OfTenant),
    responses((status = 200, description = "As of about a second ago", body = Breakdown)),
)]
pub async fn read_breakdown(call: Call<'_>) -> ApiResult {
    let name = name_of(&call)?;
    find(call.api, &name).await?;
    let found = call.api.ask_query_worker(|answer| Inquiry::Breakdown(name, answer)).await?;
    let channels =
        found.channels.into_iter().map(|(channel, it)| OfChannel { channel, stages: it.into() });
    let start = |hour| Time(i64::from(hour) * HOUR_MS);
    let hours =
        found.hours.into_iter().map(|(hour, it)| OfHour { hour: start(hour), stages: it.into() });
    ok(&Breakdown { channels: channels.collect(), hours: hours.collect() })
}
