//! `POST /v1/messages`. The whole request is checked before any of it is written.

use corelane_core::dispatch::Provenance;
use corelane_core::identity::hash_parts;
use corelane_core::limits::{NAME_BYTES, REQUEST_BYTES, REQUEST_MESSAGES, REQUEST_RECIPIENTS};
use corelane_core::message::{FieldError, Message, Splitter};
use corelane_core::{Lane, PerLane};
use http::StatusCode;
use http::request::Parts;

use super::schemas;
use crate::api::access::{Caller, not_own_tenant};
use crate::api::budget::Charge;
use crate::api::call::Call;
use crate::api::problem::Problem;
use crate::api::{Api, Response, body, respond};
use crate::clock;
use crate::log::{NewRecord, RecordMaker, append_to_lanes};

/// Records are charged for in steps of this, once they outgrow the body that they came from.
const CHARGE_BYTES: usize = 1 << 20;

/// A request's messages, checked and ready for the logs.
struct Batch<'a> {
    api: &'a Api,
    caller: Caller<'a>,
    idempotency_key: Option<&'a str>,
    time_ms: i64,
    maker: RecordMaker,
    records: PerLane<Vec<NewRecord>>,
    messages: usize,
    recipients: usize,
    /// The ids so far, as JSON strings with commas between them.
    ids: Vec<u8>,
    charged_bytes: usize,
    charges: Vec<Charge<'a>>,
}

/// Send messages
///
/// The reply comes once all are durable. After a 4xx, none was written.
#[utoipa::path(
    post,
    path = "/v1/messages",
    params(("Idempotency-Key" = Option<String>, Header, description = "Missing ids derive from it")),
    request_body(
        description = "One message, an array of them, or one a line",
        content((schemas::Message = "application/json"), (schemas::Message = "application/x-ndjson")),
    ),
    responses((status = 202, description = "Accepted", body = schemas::Accepted)),
)]
pub async fn send(call: Call<'_>) -> Result<Response, Problem> {
    let Call { api, caller, head, body } = call;
    let idempotency_key = idempotency_key(head)?;
    let (body, charge) = body::read(head, body, REQUEST_BYTES, &api.budgets).await?;
    if body.trim_ascii().is_empty() {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "the body is empty"));
    }
    let time_ms = clock::wall_ms();
    let mut batch = Batch {
        api,
        caller,
        idempotency_key,
        time_ms,
        maker: RecordMaker::new(api.config.policy.partitions, time_ms),
        records: PerLane::default(),
        messages: 0,
        recipients: 0,
        ids: Vec::new(),
        charged_bytes: 2 * body.len(),
        charges: Vec::new(),
    };
    let mut messages = Splitter::new(&body)?;
    while let Some(json) = messages.next() {
        let index = batch.messages;
        if index == REQUEST_MESSAGES {
            return Err(too_many(REQUEST_MESSAGES, "messages"));
        }
        let json = json.map_err(|error| Problem::from(error).at_index(index))?;
        let added = batch.add(json).await;
        added.map_err(|problem| problem.on_line(messages.line_of(json)).at_index(index))?;
    }
    drop((body, charge, batch.charges));

    write(api, batch.records).await?;
    let opening = format!(r#"{{"accepted":{},"ids":["#, batch.recipients);
    let reply = [opening.as_bytes(), &batch.ids, b"]}\n"].concat();
    Ok(respond(StatusCode::ACCEPTED, "application/json", reply))
}

fn too_many(limit: usize, what: &str) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the request has more than {limit} {what}"))
}

impl Batch<'_> {
    async fn add(&mut self, json: &str) -> Result<(), Problem> {
        let policy = &self.api.config.policy;
        let mut message = Message::decode(json.as_bytes())?;
        let lane = message.lane.unwrap_or(Lane::Normal);
        if let Caller::Tenant(own) = self.caller
            && message.tenant.get_or_insert(own.into()) != own
        {
            return Err(not_own_tenant());
        }
        if let Some(tenant) = &message.tenant {
            policy.check_tenant(Some(tenant), lane).map_err(Problem::forbidden)?;
        }
        policy.channel_of(&message)?;
        message.check_schedule(self.time_ms, self.time_ms)?;

        // `users` may name one twice, which only dedup would notice.
        let is_unique =
            message.id.is_none() && self.idempotency_key.is_none() && !message.has_users();
        let provenance = if is_unique { Provenance::NodeWithRandomId } else { Provenance::Node };
        let id = message.id.get_or_insert_with(|| {
            let derive = |key| hash_parts(&[key, &self.messages.to_string()]);
            format!("{:032x}", self.idempotency_key.map_or_else(rand::random, derive)).into()
        });
        if self.messages > 0 {
            self.ids.push(b',');
        }
        // Writing to a Vec cannot fail.
        _ = serde_json::to_writer(&mut self.ids, id);
        self.messages += 1;

        if !message.has_users() {
            message.render(&policy.templates)?;
            return self.add_copy(&message, lane, provenance).await;
        }
        for copy in message.copies(&policy.templates)? {
            self.add_copy(&copy?, lane, provenance).await?;
        }
        Ok(())
    }

    async fn add_copy(
        &mut self,
        copy: &Message<'_>,
        lane: Lane,
        provenance: Provenance,
    ) -> Result<(), Problem> {
        if self.recipients == REQUEST_RECIPIENTS {
            return Err(too_many(REQUEST_RECIPIENTS, "recipients"));
        }
        self.recipients += 1;
        self.records[lane].push(self.maker.make(copy, provenance).await?);
        if self.maker.bytes() > self.charged_bytes + CHARGE_BYTES {
            self.charged_bytes += CHARGE_BYTES;
            self.charges.push(self.api.budgets.for_copies(CHARGE_BYTES)?);
        }
        Ok(())
    }
}

async fn write(api: &Api, records: PerLane<Vec<NewRecord>>) -> Result<(), Problem> {
    if api.status.is_stopping() {
        let detail = "the node is stopping; nothing of this request was written";
        return Err(Problem::try_again(StatusCode::SERVICE_UNAVAILABLE, detail));
    }
    let counts = PerLane::from_fn(|lane| records[lane].len());
    let _charges = PerLane::try_from_fn(|lane| {
        let bytes = records[lane].iter().map(|record| size_of_val(record) + record.payload.len());
        (counts[lane] > 0).then(|| api.budgets.for_write(lane, bytes.sum())).transpose()
    })?;

    append_to_lanes(&api.writers, records).await.map_err(|error| {
        let detail = format!("{error}; some of the messages may have been written");
        Problem::try_again(StatusCode::SERVICE_UNAVAILABLE, detail)
    })?;
    counts.iter().for_each(|(lane, &count)| api.metrics().lanes[lane].accepted.add(count as u64));
    Ok(())
}

fn idempotency_key(head: &Parts) -> Result<Option<&str>, Problem> {
    let Some(value) = head.headers.get("idempotency-key") else { return Ok(None) };
    let key = value.to_str().ok().filter(|key| (1..=NAME_BYTES).contains(&key.len()));
    let problem = || {
        FieldError::new("Idempotency-Key", format!("must be 1 to {NAME_BYTES} ASCII characters"))
    };
    Ok(Some(key.ok_or_else(problem)?))
}
