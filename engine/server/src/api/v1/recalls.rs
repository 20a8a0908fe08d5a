//! `POST /v1/recalls`. A campaign's recall goes to the control log, a message's to its owner.

use corelane_core::control::{CampaignRecall, Directive};
use corelane_core::dispatch::{Note, Reply, Request};
use corelane_core::funnel::Stage;
use corelane_core::state::MessageRecall;
use corelane_core::trace::{MessageTrace, Query, Step};
use corelane_runtime::clock;
use http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;

use super::tenants::check_tenant;
use super::trace::annotate;
use crate::api::{Api, ApiResult, Call, Name, Problem, reply};
use crate::query_worker::{FunnelQuery, Inquiry};

/// Either `campaign`, or `user` and `id`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Recall {
    /// It stays recalled, so its later messages are stopped too.
    campaign: Option<Name>,
    user: Option<Name>,
    id: Option<Name>,
    /// Also tells the channel to withdraw what was delivered.
    retract: Option<bool>,
    /// For admins. Left out, it is every tenant.
    tenant: Option<Name>,
}

/// Stop a message or a campaign
#[utoipa::path(
    post,
    path = "/v1/recalls",
    request_body = Recall,
    responses((status = 202, description = "Durable, and in force within a second")),
)]
pub async fn recall(mut call: Call<'_>) -> ApiResult {
    let Recall { campaign, user, id, retract, tenant } = call.json().await?;
    let tenant = call.caller.scope(tenant)?;
    if let Some(name) = &tenant {
        check_known(call.api, name).await?;
    }
    let (retracts, at_ms) = (retract.unwrap_or(false), clock::wall_ms());
    match (campaign, user, id) {
        (Some(Name(campaign)), None, None) => {
            let recall = CampaignRecall { tenant, campaign, retracts, at_ms };
            call.api.direct(Directive::Recall(recall)).await?;
        }
        (None, Some(Name(user)), Some(Name(id))) => {
            recall_message(call.api, &user, MessageRecall { tenant, id, retracts, at_ms }).await?;
        }
        _ => return Err(Problem::bad_request("give `campaign`, or `user` and `id`")),
    }
    reply(StatusCode::ACCEPTED, &serde_json::Map::new())
}

/// Misspelt, a tenant's name would stop nothing. One that has left the config may still have messages.
pub(super) async fn check_known(api: &Api, name: &str) -> ApiResult<()> {
    let Err(unknown) = check_tenant(api, name) else { return Ok(()) };
    let query = FunnelQuery { tenant: Some(name.into()), ..FunnelQuery::default() };
    let funnel = api.ask_query_worker(|answer| Inquiry::Funnel(query, answer)).await?;
    if funnel.total.get(Stage::Accepted) == 0 { Err(unknown) } else { Ok(()) }
}

/// The owner stops the message first, and retracts it if it arrives after that. The trace then
/// tells what had arrived before.
async fn recall_message(api: &Api, user: &str, recall: MessageRecall) -> ApiResult<()> {
    let reply = api.ask_owner(api.key_of(user), Request::Recall(recall.clone())).await?;
    if let Reply::TooManyRecalls = reply {
        let detail =
            "the tenant has too many recent recalls for this user, or in the user's partition";
        return Err(Problem::conflict(detail));
    }
    let missing_note = |trace: &MessageTrace| match trace.has_ended() {
        false if !trace.has(&Step::RecallRequested) => Some(Note::Recalled),
        true if recall.retracts && trace.may_have_arrived() => {
            (!trace.has(&Step::RetractionQueued)).then_some(Note::Retract)
        }
        _ => None,
    };
    let (user, tenant, id) = (user.into(), recall.tenant, Some(recall.id));
    let noted = annotate(api, Query { user, tenant, id, ..Query::default() }, |traces| {
        Ok(traces.iter().find_map(|trace| Some((trace, missing_note(trace)?))))
    });
    noted.await
}
