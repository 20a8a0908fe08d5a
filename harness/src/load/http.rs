//! Intake by HTTP: on one node, on whichever node takes a request, or in gorush's way.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::FutureExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::{INTAKE_TIMEOUT, Intake, Receipt, Submission};
use crate::client::{
    Connection, Failover, Http1Pool, JSON, JSON_LINES, Reply, Request, is_transient,
};
use crate::message::Dialect;

/// For a lane; three times as many fit the usual limit of 1,024 descriptors. A request that waits
/// for one has the wait in its latency.
pub const GORUSH_CONNECTIONS: usize = 200;

/// A connection carries no more messages than it has streams, so no send waits for one, and each
/// batch travels alone.
pub struct OneNode {
    address: SocketAddr,
    pool: Vec<Rc<Pooled>>,
}

#[derive(Default)]
struct Pooled {
    connection: OnceCell<Connection>,
    messages: Cell<usize>,
}

impl Pooled {
    /// The engine does that to a lane which sits out a long phase.
    fn was_closed_while_idle(&self) -> bool {
        self.messages.get() == 0 && self.connection.get().is_some_and(Connection::is_closed)
    }
}

/// It is safe to repeat, because every message has an id.
fn request(ndjson: Bytes) -> Request {
    Request::post("/v1/messages", JSON_LINES, ndjson)
}

pub async fn in_time(name: &str, sending: impl Future<Output = Result<Reply>>) -> Result<Reply> {
    let reply = timeout(INTAKE_TIMEOUT, sending).await;
    reply.with_context(|| format!("{name} took no request in {INTAKE_TIMEOUT:?}"))?
}

impl OneNode {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let connection = Connection::open(address).await?.into();
        Ok(Self { address, pool: vec![Rc::new(Pooled { connection, messages: Cell::new(0) })] })
    }
}

impl Intake for OneNode {
    fn submit(&mut self, ndjson: Bytes, users: &[u32]) -> Submission {
        self.pool.retain(|pooled| !pooled.was_closed_while_idle());
        let open = self.pool.iter().find(|pooled| pooled.messages.get() < Connection::STREAMS);
        let pooled = open.cloned().unwrap_or_else(|| self.pool.push_mut(Rc::default()).clone());
        let (address, count) = (self.address, users.len());
        pooled.messages.update(|messages| messages + count);
        async move {
            let connection =
                pooled.connection.get_or_try_init(|| Connection::open(address)).await?;
            let (request, repeats) = (request(ndjson), Cell::new(0));
            let sending = connection.send_repeating(&request, is_transient, &repeats);
            let reply = in_time("intake", sending).await;
            pooled.messages.update(|messages| messages - count);
            reply?.body()?;
            Ok(Receipt { repeats: repeats.get(), is_in_doubt: false })
        }
        .boxed_local()
    }
}

impl Intake for Rc<Failover> {
    fn submit(&mut self, ndjson: Bytes, _: &[u32]) -> Submission {
        let (nodes, request, repeats) = (self.clone(), request(ndjson), Cell::new(0));
        async move {
            let reply = timeout(INTAKE_TIMEOUT, nodes.send(&request, &repeats)).await.ok();
            reply.iter().try_for_each(|reply| reply.body().map(drop))?;
            Ok(Receipt { repeats: repeats.get(), is_in_doubt: reply.is_none() })
        }
        .boxed_local()
    }
}

/// By `POST /api/push`, which gorush serves only over HTTP/1.1.
pub struct Gorush(pub Rc<Http1Pool>);

#[derive(Deserialize)]
struct Queued {
    /// Of tokens and topics together, so above the number of notifications.
    counts: usize,
    /// gorush answers 200 also for what it could not queue, and lists that here.
    logs: Vec<IgnoredAny>,
}

impl Intake for Gorush {
    fn dialect(&self) -> Dialect {
        Dialect::Gorush
    }

    fn submit(&mut self, ndjson: Bytes, users: &[u32]) -> Submission {
        let lines: Vec<_> = ndjson.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let body = [br#"{"notifications":["#, &lines.join(&b',')[..], b"]}"].concat();
        let (pool, count) = (self.0.clone(), users.len());
        async move {
            let sending = pool.send(Request::post("/api/push", JSON, body.into()));
            let Queued { counts, logs } = in_time("gorush", sending).await?.json()?;
            ensure!(counts >= count && logs.is_empty(), "gorush did not queue them all");
            Ok(Receipt::default())
        }
        .boxed_local()
    }
}
