//! `GET /v1/campaigns/{name}/recipients`: each recipient's outcome, streamed a partition at a time.
//!
//! Those who wait are read first, and the trace after. So one who moves on meanwhile is found twice
//! and listed once, but is never missed.

use std::collections::HashSet;
use std::io;
use std::rc::Rc;

use async_stream::try_stream;
use bytes::Bytes;
use corelane_core::dispatch::{CampaignRequest, Reply, Request};
use corelane_core::identity::{Digest, UserKey};
use corelane_core::journal::Recipient;
use corelane_core::trace::{self, CampaignQuery, MessageTrace, Receipt, Step};
use corelane_core::{Lane, Outcome};
use corelane_runtime::http::Body;
use corelane_runtime::{self as runtime, clock};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::StatusCode;
use http::header::ACCEPT;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::progress::progress_in;
use super::{find, name_in};
use crate::api::v1::trace::retained_since_ms;
use crate::api::v1::wording;
use crate::api::{Api, ApiResult, Call, Name, Pool, Problem, Time, access, respond};
use crate::query_worker::Inquiry;

const CONCURRENT_BUCKETS: usize = 8;
/// How many rows are written between two chances for the shard's other work.
const STEP_ROWS: usize = 64;
/// Blocks are flushed by each owner's clock, which may be behind the one that gave the order.
const CLOCK_MARGIN_MS: i64 = 600_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Wish {
    /// For admins. Left out, it is `default`.
    #[param(value_type = Option<String>, min_length = 1, max_length = 256)]
    tenant: Option<Name>,
    /// The default is `jsonl`, unless `Accept` names `text/csv`.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    Csv,
    Jsonl,
}

#[derive(Default, Serialize, ToSchema)]
struct RecipientOutcome<'a> {
    user: &'a str,
    /// As in the trace. Also `waiting` until the message has an outcome, or `duplicate`.
    status: &'a str,
    reason: Option<String>,
    channel: Option<&'a str>,
    /// Of the step that decided the status.
    at: Option<Time>,
    opened: bool,
    clicked: bool,
}

impl RecipientOutcome<'_> {
    const COLUMNS: [&'static str; 7] =
        ["user", "status", "reason", "channel", "at", "opened", "clicked"];

    fn write(&self, format: Format, out: &mut Vec<u8>) {
        if format == Format::Jsonl {
            // Writing to a Vec cannot fail.
            _ = serde_json::to_writer(&mut *out, self);
            return out.push(b'\n');
        }
        let RecipientOutcome { user, status, reason, channel, at, opened, clicked } = self;
        let (reason, channel) =
            (reason.as_deref().unwrap_or_default(), channel.unwrap_or_default());
        let at = at.map(|time| time.to_string()).unwrap_or_default();
        let [opened, clicked] = [opened, clicked].map(|&it| if it { "true" } else { "false" });
        corelane_csv::write_row(out, [user, status, reason, channel, &at, opened, clicked]);
    }
}

struct Export {
    api: Rc<Api>,
    /// The caller's, whose budget it is charged to.
    payer: Option<String>,
    format: Format,
    query: CampaignQuery,
    /// Absent if the messages came one by one.
    campaign: Option<u32>,
    recalled_ms: Option<i64>,
}

impl Export {
    fn pieces(self) -> impl Stream<Item = ApiResult<Bytes>> {
        try_stream! {
            let _charge = self.api.budgets.of(self.payer.as_deref()).charge(Pool::Batches, 0)?;
            let partitions = self.api.node.partitions();
            if self.format == Format::Csv {
                let mut header = Vec::new();
                corelane_csv::write_row(&mut header, RecipientOutcome::COLUMNS);
                yield header.into();
            }
            for partition in 0..partitions {
                let mut listed = HashSet::new();
                if let Some(campaign) = self.campaign {
                    let progress = progress_in(&self.api, partition, campaign).await?;
                    if progress.size == 0 {
                        continue;
                    }
                    // Growing a large set would hold up the shard.
                    listed.reserve(progress.remaining as usize);
                    let mut next = Some(0);
                    while let Some(from) = next {
                        let piece;
                        (piece, next) = self.waiting((partition, campaign, from), &mut listed).await?;
                        yield piece;
                    }
                }
                let buckets = stream::iter(0..trace::buckets(partitions));
                let pieces = buckets.map(|bucket| self.traced((partition, bucket as u8), &listed));
                for await piece in pieces.buffered(CONCURRENT_BUCKETS) {
                    yield piece?;
                }
            }
        }
    }

    /// Also returns the row at which the partition's next ones are.
    async fn waiting(
        &self,
        (partition, campaign, from): (u32, u32, u32),
        listed: &mut HashSet<Digest>,
    ) -> ApiResult<(Bytes, Option<u32>)> {
        let request = Request::Campaign(CampaignRequest::Remaining { campaign, from });
        let Reply::Names(users, next) =
            self.api.ask_owner(UserKey::of_partition(partition), request).await?
        else {
            return Err(Problem::wrong_reply());
        };
        let mut out = Vec::new();
        for user in &users {
            listed.insert(Digest::of_user(user));
            RecipientOutcome { user, status: "waiting", ..Default::default() }
                .write(self.format, &mut out);
        }
        Ok((out.into(), next))
    }

    async fn traced(
        &self,
        place @ (partition, bucket): (u32, u8),
        listed: &HashSet<Digest>,
    ) -> ApiResult<Bytes> {
        let (api, owner) = (&self.api, UserKey::of_partition(partition));
        let Reply::Looked(_, newest) = api.ask_owner(owner, Request::LookAtBucket(bucket)).await?
        else {
            return Err(Problem::wrong_reply());
        };
        let inquiry = |answer| Inquiry::CampaignTraces(self.query.clone(), place, newest, answer);
        let mut traces = api.ask_query_worker(inquiry).await?;
        // Other campaigns, and single messages, may have the same `campaign`.
        let number_of =
            |trace: &MessageTrace| Recipient::of_offset(trace.offset).map(|it| it.campaign);
        traces.retain(|trace| self.campaign.is_none() || number_of(trace) == self.campaign);
        let erasures = api.erasures(traces.iter().map(|trace| trace.label().user)).await?;
        let (mut out, now_ms) = (Vec::new(), clock::wall_ms());
        for step in traces.chunks(STEP_ROWS) {
            runtime::rest_after_steps(Lane::Bulk, 1).await;
            for trace @ &MessageTrace { lane, offset, accepted_ms, .. } in step {
                let user = Digest::of_user(trace.label().user);
                let is_kept =
                    erasures.get(&user).is_some_and(|it| !it.covers(lane, offset, accepted_ms));
                let outcome =
                    self.outcome(trace, now_ms).filter(|_| is_kept && !listed.contains(&user));
                outcome.inspect(|outcome| outcome.write(self.format, &mut out));
            }
        }
        Ok(out.into())
    }

    /// Absent for a producer's repeat, and if only what followed an ending is still kept.
    fn outcome<'a>(&self, trace: &'a MessageTrace, now_ms: i64) -> Option<RecipientOutcome<'a>> {
        let is_repeat =
            |step: &Step| matches!(step, Step::Ended { outcome: Outcome::Duplicate, .. });
        let (deciding, label) = (trace.deciding_step(), trace.label());
        let decides = |step: &Step| {
            deciding.map_or(self.campaign.is_some() && is_repeat(step), |it| it == step)
        };
        let &(at_ms, _) = trace.steps.iter().rfind(|(_, step)| decides(step))?;
        let (status, reason) = wording::status(trace, self.recalled_ms, now_ms);
        let [opened, clicked] =
            [Receipt::Opened, Receipt::Clicked].map(|it| trace.has(&Step::Receipt(it)));
        Some(RecipientOutcome {
            user: label.user,
            status: if deciding.is_some() { status.into() } else { "duplicate" },
            reason: reason.filter(|_| deciding.is_some()),
            channel: Some(label.channel),
            at: Some(Time(at_ms)),
            opened,
            clicked,
        })
    }
}

/// Export each recipient's outcome
///
/// Outcomes are kept as long as the trace. If the export fails midway, the connection breaks off.
#[utoipa::path(
    get,
    path = "/v1/campaigns/{name}/recipients",
    params(Wish),
    responses((
        status = 200,
        description = "One a line, in no order. The CSV is safe to open in a spreadsheet",
        content((RecipientOutcome = "application/x-ndjson"), (String = "text/csv")),
    )),
)]
pub async fn export_outcomes(call: Call<'_>) -> ApiResult {
    let Wish { tenant, format } = call.query()?;
    let wants_csv = access::header(call.head, ACCEPT).contains("text/csv");
    let format = format.unwrap_or(if wants_csv { Format::Csv } else { Format::Jsonl });
    let name = name_in(&call, tenant)?;
    let (standing, counts) = find(call.api, &name).await?;
    let record = standing.record.as_deref();
    let first_ms = record.map_or(counts.first_ms, |it| it.created_ms);
    let query = CampaignQuery {
        tenant: name.tenant,
        campaign: standing.label.clone(),
        id: record.map(|it| it.identity.id.clone()),
        since_ms: (first_ms - CLOCK_MARGIN_MS).max(retained_since_ms(call.api)),
    };
    let (api, payer) = (call.api.clone(), call.caller.tenant.map(String::from));
    let (campaign, recalled_ms) = (record.map(|it| it.number), standing.recalled_ms);
    let pieces = Export { api, payer, format, query, campaign, recalled_ms }.pieces();
    let kind =
        if format == Format::Csv { "text/csv; charset=utf-8" } else { "application/x-ndjson" };
    let pieces = pieces.map_err(|problem| io::Error::other(problem.to_string()));
    Ok(respond(StatusCode::OK, kind, Body::of_pieces(pieces)))
}
