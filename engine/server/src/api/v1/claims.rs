//! `/v1/envelopes/{envelope}/grab` and `/open`: the two steps to a share.

use corelane_ledger::counters::Grab;
use corelane_ledger::envelope::Ending;
use corelane_ledger::request::{Reply, Request};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::money::{ask, envelope_in_path, failure};
use super::schemas::GrabResult;
use crate::api::{ApiResult, Call, Name, ok, respond};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Claimer {
    user: Name,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "result", rename_all = "snake_case")]
enum OpenResult {
    Opened { amount: u64 },
    SoldOut,
    Expired,
}

/// Ask whether an envelope is worth opening. Needs the `envelopes` right
///
/// It reserves nothing. `busy` means try again.
#[utoipa::path(
    post,
    path = "/v1/envelopes/{envelope}/grab",
    request_body = Claimer,
    responses((status = 200, description = "Advice", body = GrabResult)),
)]
pub async fn grab(mut call: Call<'_>) -> ApiResult {
    let (api, tenant, envelope) = (call.api, call.caller.tenant, envelope_in_path(&call)?);
    let Claimer { user: Name(user) } = call.json().await?;
    let grab = match api.ledger.grabs.grab(&envelope, tenant, &user) {
        Ok(None) => Box::pin(api.ledger.renew_and_grab(envelope, tenant, &user)).await,
        Ok(Some(grab)) => Ok(grab),
        Err(refusal) => Err(Reply::Refused(refusal)),
    };
    let grabs = &api.local.metrics.money.grabs;
    let (count, json) = match grab.map_err(failure)? {
        Grab::Granted => (&grabs.succeeded, "{\"result\":\"granted\"}\n"),
        Grab::Busy => (&grabs.busy, "{\"result\":\"busy\"}\n"),
        Grab::Ended(Ending::SoldOut) => (&grabs.sold_out, "{\"result\":\"sold_out\"}\n"),
        Grab::Ended(Ending::Expired) => (&grabs.expired, "{\"result\":\"expired\"}\n"),
    };
    count.add(1);
    Ok(respond(StatusCode::OK, "application/json", json))
}

/// Claim a share. Needs the `envelopes` right
///
/// It needs no grab. After a 504 the outcome is unknown, and a repeat tells it.
#[utoipa::path(
    post,
    path = "/v1/envelopes/{envelope}/open",
    request_body = Claimer,
    responses((status = 200, description = "Durable. A repeat gets the same amount", body = OpenResult)),
)]
pub async fn open(mut call: Call<'_>) -> ApiResult {
    let (api, envelope) = (call.api, envelope_in_path(&call)?);
    let (Claimer { user: Name(user) }, tenant) =
        (call.json().await?, call.caller.tenant.map(Into::into));
    let opens = &api.local.metrics.money.opens;
    let (count, result) = match ask(api, Request::Open { envelope, tenant, user }).await? {
        Reply::Opened { amount } => (&opens.succeeded, OpenResult::Opened { amount }),
        Reply::Ended(Ending::SoldOut) => (&opens.sold_out, OpenResult::SoldOut),
        Reply::Ended(Ending::Expired) => (&opens.expired, OpenResult::Expired),
        other => {
            opens.busy.add((other == Reply::Busy).into());
            return Err(failure(other));
        }
    };
    count.add(1);
    ok(&result)
}
