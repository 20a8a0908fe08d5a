//! `/v1/failures`: the messages that have failed for good, and sending them again.

use corelane_core::dispatch::Provenance;
use corelane_core::identity::Digest;
use corelane_core::message::Message;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::schemas;
use super::wording::Status;
use crate::api::intake::Intake;
use crate::api::{ApiResult, Call, Name, Problem, Time, ok, page_size, reply};
use crate::query_worker::{FailurePage, FailureQuery, Inquiry, KeptFailure};

/// Each field that is given narrows it.
#[derive(Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[schema(as = FailureFilter)]
struct Filter {
    /// A tenant's key sees only its own.
    tenant: Option<String>,
    campaign: Option<String>,
    channel: Option<String>,
    user: Option<Name>,
    id: Option<Name>,
    /// Messages in a page: 100 by default, and at most 1,000.
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Failures {
    /// For each tenant, oldest first.
    failures: Vec<Failure>,
    /// Present while more may follow, even after a short page.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Failure {
    failed_at: Time,
    status: Status,
    reason: String,
    #[schema(value_type = schemas::Message)]
    message: Box<RawValue>,
}

#[derive(Serialize, ToSchema)]
struct Resent {
    resent: usize,
    /// Those whose channel has left the config, or whose tenant may no longer use their lane.
    left: usize,
    next: Option<String>,
}

async fn read(call: &Call<'_>, filter: Filter) -> ApiResult<FailurePage> {
    let Filter { tenant, campaign, channel, user, id, limit, after } = filter;
    let (tenant, limit) = (call.caller.scope(tenant)?, page_size(limit)?);
    let (user, id) = (user.map(Into::into), id.map(Into::into));
    let query = FailureQuery { tenant, campaign, channel, user, id, limit, after };
    let mut page = call.api.ask_query_worker(|answer| Inquiry::Failures(query, answer)).await?;
    let users = page.failures.iter().map(|failure| failure.stored.label().user);
    let erasures = call.api.erasures(users).await?;
    page.failures.retain(|KeptFailure { failed, stored, .. }| {
        let erasure = erasures.get(&Digest::of_user(stored.label().user));
        erasure.is_some_and(|it| !it.covers(failed.lane, stored.offset, stored.accepted_ms))
    });
    Ok(page)
}

/// List the messages that have failed for good
#[utoipa::path(
    get,
    path = "/v1/failures",
    params(Filter),
    responses((status = 200, description = "As long as the trace is kept", body = Failures)),
)]
pub async fn list_failures(call: Call<'_>) -> ApiResult {
    let FailurePage { failures, next } = read(&call, call.query()?).await?;
    let show = |KeptFailure { failed, message, .. }| {
        let status = if failed.is_expired { Status::Expired } else { Status::Failed };
        let message = RawValue::from_string(message).map_err(Problem::internal)?;
        Ok(Failure { failed_at: Time(failed.failed_ms), status, reason: failed.reason, message })
    };
    let failures = failures.into_iter().map(show).collect::<ApiResult<_>>()?;
    ok(&Failures { failures, next })
}

/// Send a page of failed messages again
///
/// They keep their ids, and leave the list. Repeating the request sends none twice.
#[utoipa::path(
    post,
    path = "/v1/failures/resend",
    request_body = Filter,
    responses((status = 202, description = "Accepted", body = Resent)),
)]
pub async fn resend(mut call: Call<'_>) -> ApiResult {
    let filter = call.json().await?;
    let FailurePage { failures, next } = read(&call, filter).await?;
    let (mut intake, mut keys, policy) = (Intake::new(&call, 0), Vec::new(), call.policy);
    for KeptFailure { key, failed, stored, message } in &failures {
        let mut message = Message::decode(message.as_bytes())?;
        // Its tokens are those of the channel that was the default then.
        if !message.tokens.is_empty() {
            message.channel = Some(stored.label().channel.into());
        }
        let is_allowed = |tenant| policy.check_tenant(Some(tenant), failed.lane).is_ok();
        if policy.channel_of(&message).is_ok() && message.tenant.as_deref().is_none_or(is_allowed) {
            message.resend = Some(format!("{}-{}", failed.lane, stored.offset).into());
            intake.add(&message, failed.lane, Provenance::Node).await?;
            keys.push(key.clone());
        }
    }
    let (resent, left) = (keys.len(), failures.len() - keys.len());
    intake.write().await?;
    // They have been written, so no 4xx may say otherwise.
    let dropped = call.api.ask_query_worker(|answer| Inquiry::DropFailures(keys, answer)).await;
    let detail = "the messages were sent again, but may still be listed";
    dropped.map_err(|_| Problem::unavailable(detail))?;
    reply(StatusCode::ACCEPTED, &Resent { resent, left, next })
}
