//! Intake by `POST /v1/messages`.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::StatusCode;
use tokio::sync::OnceCell;

use super::{INTAKE_TIMEOUT, Intake, Order};
use crate::h2c::{Connection, retry_after};

/// Servers allow at least 100 streams, so no send waits for one, and each batch travels alone.
const MESSAGES_PER_CONNECTION: usize = 100;

pub struct HttpIntake {
    address: SocketAddr,
    pool: Vec<Rc<Pooled>>,
}

#[derive(Default)]
struct Pooled {
    connection: OnceCell<Connection>,
    messages: Cell<usize>,
}

impl HttpIntake {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let connection = Connection::open(address).await?.into();
        Ok(Self { address, pool: vec![Rc::new(Pooled { connection, messages: Cell::new(0) })] })
    }

    fn with_room(&mut self) -> Rc<Pooled> {
        let open = self.pool.iter().find(|pooled| pooled.messages.get() < MESSAGES_PER_CONNECTION);
        open.cloned().unwrap_or_else(|| self.pool.push_mut(Rc::default()).clone())
    }
}

impl Intake for HttpIntake {
    fn order(&self) -> Order {
        Order::Acknowledged
    }

    fn burst_window(&self) -> usize {
        4
    }

    fn submit(&mut self, ndjson: Bytes, users: &[u32]) -> LocalBoxFuture<'static, Result<u32>> {
        let (address, pooled, count) = (self.address, self.with_room(), users.len());
        pooled.messages.update(|messages| messages + count);
        async move {
            let connection =
                pooled.connection.get_or_try_init(|| Connection::open(address)).await?;
            let reply = tokio::time::timeout(INTAKE_TIMEOUT, post(connection, ndjson)).await;
            pooled.messages.update(|messages| messages - count);
            reply.with_context(|| format!("intake took no request in {INTAKE_TIMEOUT:?}"))?
        }
        .boxed_local()
    }
}

/// A repeat is safe because every message has an id.
async fn post(connection: &Connection, ndjson: Bytes) -> Result<u32> {
    let mut repeats = 0;
    loop {
        let reply = connection.post("/v1/messages", "application/x-ndjson", ndjson.clone()).await?;
        let status = reply.status();
        if status.is_success() {
            return Ok(repeats);
        }
        if status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
            bail!("intake answered {status}: {}", String::from_utf8_lossy(reply.body()));
        }
        repeats += 1;
        tokio::time::sleep(retry_after(reply.headers())).await;
    }
}
