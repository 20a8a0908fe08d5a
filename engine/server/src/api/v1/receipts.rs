//! `POST /v1/receipts`. The trace tells the message's campaign, and whether the receipt is a repeat.

use corelane_core::dispatch::Note;
use corelane_core::message::Splitter;
use corelane_core::trace::{self, Query, Step};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::trace::annotate;
use crate::api::{Api, ApiResult, Call, Name, Pool, Problem, access, batch, parse, reply};

pub const BATCH_RECEIPTS: usize = 1000;
const CONCURRENT_RECEIPTS: usize = 64;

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

#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Receipts {
    One(Receipt),
    Many(Vec<Receipt>),
}

/// Empty for a single receipt that is not in an array.
#[derive(Serialize, ToSchema)]
struct Received {
    #[schema(required = false)]
    accepted: usize,
    #[schema(required = false)]
    refused: Vec<RefusedReceipt>,
}

/// With the error that it would get on its own.
#[derive(Serialize, ToSchema)]
struct RefusedReceipt {
    index: usize,
    status: u16,
    detail: String,
}

/// Report that messages were opened or clicked
#[utoipa::path(
    post,
    path = "/v1/receipts",
    request_body(
        description = "One receipt, an array of up to 1,000, or one a line",
        content((Receipts = "application/json"), (Receipt = "application/x-ndjson")),
    ),
    responses((status = 202, description = "Durable. A repeat is not counted again", body = Received)),
)]
pub async fn receive(mut call: Call<'_>) -> ApiResult {
    let (body, charge) = batch::read_body(&mut call).await?;
    let body = corelane_text::without_bom(&body[..]);
    let is_batch = body.trim_ascii_start().starts_with(b"[")
        || access::header(call.head, CONTENT_TYPE).starts_with("application/x-ndjson")
        || Splitter::new(body)?.nth(1).is_some();
    if is_batch {
        return Box::pin(receive_many(&call, body)).await;
    }
    drop(charge);
    record(call.api, read(&call, body, "the body")?).await?;
    reply(StatusCode::ACCEPTED, &serde_json::Map::new())
}

async fn receive_many(call: &Call<'_>, body: &[u8]) -> ApiResult {
    let _charge = call.budget().charge(Pool::Batches, 0)?;
    let read = |json: &str| read(call, json.as_bytes(), "it");
    let receipts = batch::items(body, ("receipt", BATCH_RECEIPTS), read).await?;
    let (count, mut refused) = (receipts.len(), Vec::new());
    let mut results = stream::iter(receipts.into_iter().enumerate())
        .map(async |(index, receipt)| (index, record(call.api, receipt).await))
        .buffer_unordered(CONCURRENT_RECEIPTS);
    while let Some((index, result)) = results.next().await {
        let Err(problem) = result else { continue };
        // Any other failure may pass, so the sender must repeat the request.
        let status @ (StatusCode::NOT_FOUND | StatusCode::CONFLICT) = problem.status() else {
            return Err(problem.half_done());
        };
        refused.push(RefusedReceipt {
            index,
            status: status.as_u16(),
            detail: problem.to_string(),
        });
    }
    refused.sort_unstable_by_key(|receipt| receipt.index);
    reply(StatusCode::ACCEPTED, &Received { accepted: count - refused.len(), refused })
}

fn read(call: &Call, json: &[u8], what: &str) -> ApiResult<(Query, trace::Receipt)> {
    let Receipt { user, id, event, tenant } = parse(json, what)?;
    let (user, id, tenant) = (user.0, Some(id.0), call.caller.scope(tenant)?);
    let receipt = match event {
        ReceiptEvent::Opened => trace::Receipt::Opened,
        ReceiptEvent::Clicked => trace::Receipt::Clicked,
    };
    Ok((Query { user, tenant, id, ends_at_arrival: true, ..Query::default() }, receipt))
}

async fn record(api: &Api, (query, receipt): (Query, trace::Receipt)) -> ApiResult<()> {
    let noted =
        annotate(api, query, |traces| match traces.iter().find(|trace| trace.may_have_arrived()) {
            Some(trace) if trace.has(&Step::Receipt(receipt)) => Ok(None),
            Some(trace) => Ok(Some((trace, Note::Receipt(receipt)))),
            None if traces.is_empty() => Err(Problem::not_found("the trace has no such message")),
            None => Err(Problem::conflict("the message has not been sent")),
        });
    noted.await
}
