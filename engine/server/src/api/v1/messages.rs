//! `POST /v1/messages`. The whole request is checked before any of it is written.

use corelane_core::Lane;
use corelane_core::dispatch::Provenance;
use corelane_core::identity::hash_parts;
use corelane_core::limits::{REQUEST_BYTES, REQUEST_MESSAGES};
use corelane_core::message::{Message, Splitter};
use corelane_runtime as runtime;
use http::StatusCode;

use super::schemas;
use crate::api::intake::{Intake, idempotency_key, too_many};
use crate::api::{ApiResult, Call, Problem, body, respond};

struct Batch<'a> {
    intake: Intake<'a>,
    idempotency_key: Option<&'a str>,
    messages: usize,
    /// The ids so far, as JSON strings with commas between them.
    ids: Vec<u8>,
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
        content((schemas::Messages = "application/json"), (schemas::Message = "application/x-ndjson")),
    ),
    responses((status = 202, description = "Accepted", body = schemas::Accepted)),
)]
pub async fn send(call: Call<'_>) -> ApiResult {
    let (intake, ids) = read(call).await?;
    let opening = format!(r#"{{"accepted":{},"ids":["#, intake.recipients);
    intake.write().await?;
    let reply = [opening.as_bytes(), &ids, b"]}\n"].concat();
    Ok(respond(StatusCode::ACCEPTED, "application/json", reply))
}

/// Checks and renders the request's messages. Returns them with their ids, as in [`Batch::ids`].
pub(super) async fn read(mut call: Call<'_>) -> ApiResult<(Intake<'_>, Vec<u8>)> {
    let idempotency_key = idempotency_key(call.head)?;
    let (body, charge) = call.read_body(REQUEST_BYTES, first_lane).await?;
    if body.trim_ascii().is_empty() {
        return Err(Problem::bad_request("the body is empty"));
    }
    let intake = Intake::new(&call, body.len());
    let mut batch = Batch { intake, idempotency_key, messages: 0, ids: Vec::new() };
    let mut messages = Splitter::new(&body)?;
    while let Some(json) = messages.next() {
        let index = batch.messages;
        if index == REQUEST_MESSAGES {
            return Err(too_many(REQUEST_MESSAGES, "messages"));
        }
        let json = json.map_err(|error| Problem::from(error).at_index("message", index))?;
        let added = batch.add(&call, json).await;
        added.map_err(|problem| {
            problem.on_line(messages.line_of(json)).at_index("message", index)
        })?;
    }
    drop((body, charge));
    Ok((batch.intake, batch.ids))
}

/// A wrong guess costs only the caller's own tenant.
fn first_lane(start: &[u8]) -> Lane {
    body::first_text(start, "lane").and_then(Lane::from_name).unwrap_or(Lane::Normal)
}

impl Batch<'_> {
    async fn add(&mut self, call: &Call<'_>, json: &str) -> ApiResult<()> {
        let policy = call.policy;
        let mut message = Message::decode(json.as_bytes())?;
        let lane = message.lane.unwrap_or(Lane::Normal);
        call.check_sender(&mut message, lane)?;
        let channel = policy.channel_of(&message)?;
        message.check_schedule(self.intake.time_ms, self.intake.time_ms)?;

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

        if message.template().is_some() {
            runtime::wait_behind_steps(lane).await;
        }
        let added = async {
            if !message.has_users() {
                message.render(&policy.templates)?;
                policy.check_push(&message, channel)?;
                return self.intake.add(&message, lane, provenance).await;
            }
            // Boxed, or every request would carry room for the copies.
            Box::pin(async {
                for copy in message.copies(&policy.templates)? {
                    let copy = copy?;
                    policy.check_push(&copy, channel)?;
                    self.intake.add(&copy, lane, provenance).await?;
                }
                Ok(())
            })
            .await
        };
        let Err(problem) = added.await else { return Ok(()) };
        // A template that fails has done its work all the same.
        self.intake.maker.count_work(lane, 0).await;
        Err(problem)
    }
}
