//! `POST /v1/messages`. The whole request is checked before any of it is written.

use bytes::Bytes;
use corelane_core::dispatch::Provenance;
use corelane_core::identity::{hash_parts, partition_of};
use corelane_core::limits::{NAME_BYTES, REQUEST_MESSAGES};
use corelane_core::message::{FieldError, Message, Splitter};
use corelane_core::{Lane, PerLane};
use http::StatusCode;
use http::request::Parts;
use hyper::body::Incoming;

use super::access::Caller;
use super::problem::Problem;
use super::{Api, Response, body, respond};
use crate::log::NewRecord;
use crate::{clock, runtime};

/// How much is checked, or handed to a log, between chances for other work to run.
const STEP_BYTES: usize = 64 * 1024;
/// What a message weighs in a step beyond its bytes.
const MESSAGE_WEIGHT_BYTES: usize = 768;

/// A request's messages, checked and ready for the logs.
struct Batch<'a> {
    caller: Caller<'a>,
    idempotency_key: Option<&'a str>,
    time_ms: i64,
    records: PerLane<Vec<NewRecord>>,
    count: usize,
    /// The ids so far, as JSON strings with commas between them.
    ids: Vec<u8>,
    scratch: Vec<u8>,
}

impl Api {
    pub(super) async fn accept(
        &self,
        caller: Caller<'_>,
        head: &Parts,
        body: &mut Incoming,
    ) -> Result<Response, Problem> {
        let idempotency_key = idempotency_key(head)?;
        let (body, charge) = body::read(head, body, &self.budgets).await?;
        if body.trim_ascii().is_empty() {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "the body is empty"));
        }
        let mut batch = Batch {
            caller,
            idempotency_key,
            time_ms: clock::wall_ms(),
            records: PerLane::default(),
            count: 0,
            ids: Vec::new(),
            scratch: Vec::new(),
        };
        let mut step_bytes = 0;
        let mut messages = Splitter::new(&body)?;
        while let Some(json) = messages.next() {
            let index = batch.count;
            if index == REQUEST_MESSAGES {
                let detail = format!("the request has more than {REQUEST_MESSAGES} messages");
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
            }
            let json = json.map_err(|error| Problem::from(error).at_index(index))?;
            self.add(&mut batch, json)
                .map_err(|problem| problem.on_line(messages.line_of(json)).at_index(index))?;
            step_bytes += json.len() + MESSAGE_WEIGHT_BYTES;
            if step_bytes >= STEP_BYTES {
                step_bytes = 0;
                runtime::rest().await;
            }
        }
        drop((body, charge));

        self.write(batch.records).await?;
        let opening = format!(r#"{{"accepted":{},"ids":["#, batch.count);
        let reply = [opening.as_bytes(), &batch.ids, b"]}\n"].concat();
        Ok(respond(StatusCode::ACCEPTED, "application/json", reply))
    }

    fn add(&self, batch: &mut Batch, json: &str) -> Result<(), Problem> {
        let policy = &self.config.policy;
        let mut message = Message::decode(json.as_bytes())?;
        let lane = message.lane.unwrap_or(Lane::Normal);
        if let Caller::Tenant(own) = batch.caller
            && message.tenant.get_or_insert(own.into()) != own
        {
            return Err(Problem::forbidden(FieldError::new("tenant", "is not this key's tenant")));
        }
        if let Some(tenant) = &message.tenant {
            policy.check_tenant(Some(tenant), lane).map_err(Problem::forbidden)?;
        }
        policy.channel_of(&message)?;

        let provenance = match (&message.id, batch.idempotency_key) {
            (None, None) => Provenance::NodeWithRandomId,
            _ => Provenance::Node,
        };
        let id = message.id.get_or_insert_with(|| {
            let derive = |key| hash_parts(&[key, &batch.count.to_string()]);
            format!("{:032x}", batch.idempotency_key.map_or_else(rand::random, derive)).into()
        });
        if batch.count > 0 {
            batch.ids.push(b',');
        }
        // Writing to a Vec cannot fail.
        _ = serde_json::to_writer(&mut batch.ids, id);
        batch.count += 1;

        batch.scratch.clear();
        batch.scratch.extend_from_slice(message.user.as_bytes());
        message.encode(&mut batch.scratch);
        let mut payload = Bytes::copy_from_slice(&batch.scratch);
        batch.records[lane].push(NewRecord {
            partition: partition_of(&message.user, policy.partitions),
            key: payload.split_to(message.user.len()),
            time_ms: batch.time_ms,
            provenance,
            payload,
        });
        Ok(())
    }

    async fn write(&self, records: PerLane<Vec<NewRecord>>) -> Result<(), Problem> {
        if self.status.is_stopping() {
            let detail = "the node is stopping; nothing of this request was written";
            return Err(Problem::try_again(StatusCode::SERVICE_UNAVAILABLE, detail));
        }
        let counts = PerLane::from_fn(|lane| records[lane].len());
        let _charges = PerLane::try_from_fn(|lane| {
            let bytes =
                records[lane].iter().map(|record| size_of_val(record) + record.payload.len());
            (counts[lane] > 0).then(|| self.budgets.for_write(lane, bytes.sum())).transpose()
        })?;

        let mut receipts = Vec::new();
        for (lane, records) in Lane::ALL.into_iter().zip(records.0) {
            let mut records = records.into_iter();
            while records.len() > 0 {
                let (mut some, mut step_bytes) = (Vec::new(), 0);
                while step_bytes < STEP_BYTES
                    && let Some(record) = records.next()
                {
                    step_bytes += record.payload.len() + MESSAGE_WEIGHT_BYTES;
                    some.push(record);
                }
                receipts.push(self.writers[lane].borrow_mut().append(some));
                if records.len() > 0 {
                    runtime::rest().await;
                }
            }
        }
        for receipt in receipts {
            runtime::remote(receipt.durable()).await.map_err(|error| {
                let detail = format!("{error}; some of the messages may have been written");
                Problem::try_again(StatusCode::SERVICE_UNAVAILABLE, detail)
            })?;
        }
        counts
            .iter()
            .for_each(|(lane, &count)| self.metrics().lanes[lane].accepted.add(count as u64));
        Ok(())
    }
}

fn idempotency_key(head: &Parts) -> Result<Option<&str>, Problem> {
    let Some(value) = head.headers.get("idempotency-key") else { return Ok(None) };
    let key = value.to_str().ok().filter(|key| (1..=NAME_BYTES).contains(&key.len()));
    let problem = || {
        FieldError::new("Idempotency-Key", format!("must be 1 to {NAME_BYTES} ASCII characters"))
    };
    Ok(Some(key.ok_or_else(problem)?))
}
