//! `POST /v1/receipts`. The trace tells the message's campaign, and whether the receipt is a repeat.

use corelane_core::dispatch::Note;
use corelane_core::trace::{self, Query, Step};
use http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;

use super::trace::annotate;
use crate::api::{ApiResult, Call, Name, Problem, reply};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Receipt {
    user: Name,
    id: Name,
    event: ReceiptEvent,
    /// For admins. Left out, it is the tenant that used the id last.
    tenant: Option<Name>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ReceiptEvent {
    Opened,
    Clicked,
}

/// Report that a message was opened or clicked
#[utoipa::path(
    post,
    path = "/v1/receipts",
    request_body = Receipt,
    responses((status = 202, description = "Durable. A repeat is not counted again")),
)]
pub async fn receive(mut call: Call<'_>) -> ApiResult {
    let Receipt { user, id, event, tenant } = call.json().await?;
    let tenant = call.caller.scope(tenant)?;
    let receipt = match event {
        ReceiptEvent::Opened => trace::Receipt::Opened,
        ReceiptEvent::Clicked => trace::Receipt::Clicked,
    };
    let (user, id) = (user.0, Some(id.0));
    let query = Query { user, tenant, id, ends_at_arrival: true, ..Query::default() };
    let noted = annotate(call.api, query, |traces| {
        match traces.iter().find(|trace| trace.may_have_arrived()) {
            Some(trace) if trace.has(&Step::Receipt(receipt)) => Ok(None),
            Some(trace) => Ok(Some((trace, Note::Receipt(receipt)))),
            None if traces.is_empty() => Err(Problem::not_found("the trace has no such message")),
            None => Err(Problem::new(StatusCode::CONFLICT, "the message has not been sent")),
        }
    });
    noted.await?;
    reply(StatusCode::ACCEPTED, &serde_json::Map::new())
}
