//! `GET /v1/users/{user}/messages`: what became of each of a user's messages.

use corelane_core::Lane;
use corelane_core::dispatch::{Note, Reply, Request, Version};
use corelane_core::trace::{MessageTrace, Newest, Position, Query, Reader};
use corelane_runtime::clock;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{schemas, wording};
use crate::api::{Api, ApiResult, Call, Problem, Time, cursor, ok, page_size};
use crate::query_worker::{Inquiry, TracePage};

/// How often a trace is read again because other requests keep adding to its bucket.
const NOTE_TRIES: usize = 32;
/// An id may have been used this often within the retention, or by so many tenants.
const TRACES_OF_AN_ID: usize = 256;
/// A larger block would hold up a shard, and is left to the query worker.
const LARGEST_BLOCK_BYTES: usize = 16 * 1024;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    id: Option<String>,
    /// A tenant's key sees only its own.
    tenant: Option<String>,
    /// Messages in a page: 100 by default, and at most 1,000.
    limit: Option<usize>,
    /// The `next` of the page before.
    before: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Trace {
    /// Newest first.
    messages: Vec<TracedMessage>,
    next: Option<String>,
    lag: Lag,
}

/// Records that the log of the user's partition still holds. Those not read yet have no trace.
#[derive(Serialize, ToSchema)]
struct Lag {
    critical: u64,
    normal: u64,
    bulk: u64,
}

#[derive(Serialize, ToSchema)]
struct TracedMessage {
    id: String,
    tenant: String,
    #[schema(value_type = schemas::Lane)]
    lane: Lane,
    channel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    campaign: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scene: Option<String>,
    accepted_at: Time,
    status: wording::Status,
    /// The rule or the reply that decided.
    reason: Option<String>,
    events: Vec<Event>,
}

#[derive(Serialize, ToSchema)]
struct Event {
    at: Time,
    event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

fn show(trace: &MessageTrace, campaign_recalled_ms: Option<i64>, now_ms: i64) -> TracedMessage {
    let (label, accepted_at) = (trace.label(), Time(trace.accepted_ms));
    let (status, reason) = wording::status(trace, campaign_recalled_ms, now_ms);
    let steps = trace.steps.iter().map(|(at_ms, step)| {
        let (event, detail) = wording::step(step, &label);
        Event { at: Time(*at_ms), event, detail }
    });
    let acceptance = Event { at: accepted_at, event: "accepted", detail: None };
    let optional = |name: &str| (!name.is_empty()).then(|| name.to_owned());
    TracedMessage {
        id: label.id.into(),
        tenant: label.tenant.into(),
        lane: trace.lane,
        channel: label.channel.into(),
        campaign: optional(label.campaign),
        scene: optional(label.scene),
        accepted_at,
        status,
        reason,
        events: std::iter::once(acceptance).chain(steps).collect(),
    }
}

fn write_cursor((accepted_ms, lane, offset): Position) -> String {
    format!("{accepted_ms}.{lane}.{offset}")
}

fn read_cursor(cursor: &str) -> Option<Position> {
    let [accepted_ms, lane, offset] = Vec::from_iter(cursor.split('.'))[..] else { return None };
    Some((accepted_ms.parse().ok()?, Lane::from_name(lane)?, offset.parse().ok()?))
}

/// Trace a user's messages
#[utoipa::path(
    get,
    path = "/v1/users/{user}/messages",
    params(Filter),
    responses((status = 200, description = "Each step of each message, and no text", body = Trace)),
)]
pub async fn read_trace(call: Call<'_>) -> ApiResult {
    let (user, Filter { id, tenant, limit, before }) = (call.name("user")?, call.query()?);
    let (tenant, before) = (call.caller.scope(tenant)?, cursor("before", before, read_cursor)?);
    let (limit, partition) = (page_size(limit)?, call.api.key_of(&user).partition);
    let since_ms = retained_since_ms(call.api);
    let query = Query { user, tenant, id, before, limit, since_ms, ..Query::default() };
    let (_, newest) = look(call.api, &query.user).await?;
    let page = read_store(call.api, query, newest).await?;

    let now_ms = clock::wall_ms();
    let messages = page.traces.iter().map(|(trace, recalled_ms)| show(trace, *recalled_ms, now_ms));
    let (own, others) = call.api.figures([partition].into_iter()).await?;
    let mut served =
        others.into_iter().flat_map(|(_, other)| other.partitions).chain(own.partitions);
    let [critical, normal, bulk] = served.find(|it| it.0 == partition).unwrap_or_default().1.0;
    let (next, lag) = (page.next.map(write_cursor), Lag { critical, normal, bulk });
    ok(&Trace { messages: messages.collect(), next, lag })
}

pub(super) fn retained_since_ms(api: &Api) -> i64 {
    clock::wall_ms() - api.node.config.policy.trace_retention_ms
}

/// The owner goes first, so that what it flushes meanwhile is read twice and not missed.
async fn look(api: &Api, user: &str) -> ApiResult<(Version, Box<Newest>)> {
    match api.ask_owner(api.key_of(user), Request::Look).await? {
        Reply::Looked(version, newest) => Ok((version, newest)),
        _ => Err(Problem::wrong_reply()),
    }
}

async fn read_store(api: &Api, query: Query, newest: Box<Newest>) -> ApiResult<TracePage> {
    api.ask_query_worker(|answer| Inquiry::Trace(query, newest, answer)).await
}

/// Present if the store has nothing to add, as for a recent message's receipt.
fn read_without_store(query: &Query, newest: &Newest) -> Option<Vec<MessageTrace>> {
    (query.ends_at_arrival && newest.block.len() <= LARGEST_BLOCK_BYTES).then_some(())?;
    let reader = Reader::new(query.clone(), newest).ok()?;
    (!reader.needs_store()).then(|| reader.finish().0)
}

/// Adds notes to the traces of an id, one at a time, until `next` has none to add. Each is
/// decided on traces that no other request has added to since.
pub(super) async fn annotate(
    api: &Api,
    query: Query,
    next: impl Fn(&[MessageTrace]) -> ApiResult<Option<(&MessageTrace, Note)>>,
) -> ApiResult<()> {
    let query = Query { limit: TRACES_OF_AN_ID, since_ms: retained_since_ms(api), ..query };
    for _ in 0..NOTE_TRIES + TRACES_OF_AN_ID {
        let (version, newest) = look(api, &query.user).await?;
        let traces = match read_without_store(&query, &newest) {
            Some(traces) => traces,
            None => {
                let page = read_store(api, query.clone(), newest).await?;
                page.traces.into_iter().map(|(trace, _)| trace).collect()
            }
        };
        let Some((trace, note)) = next(&traces)? else { return Ok(()) };
        let request = Request::Note(version, trace.clone().into(), note);
        let reply = api.ask_owner(api.key_of(&query.user), request).await?;
        // A receipt is the only note of its request.
        if let (Reply::Done, Note::Receipt(_)) = (reply, note) {
            return Ok(());
        }
    }
    Err(Problem::unavailable("too many other requests concern this user"))
}
