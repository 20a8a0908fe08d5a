//! Intake by gorush's `POST /api/push`, which speaks only HTTP/1.1.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::{Request, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::{INTAKE_TIMEOUT, Intake, Order};
use crate::message::Dialect;

/// For a lane; three times as many fit the usual limit of 1,024 descriptors. A request that waits
/// for one has the wait in its latency.
const CONNECTIONS: usize = 200;
const MAX_REPLY_BYTES: usize = 8 << 20;

pub struct GorushIntake(Rc<Pool>);

struct Pool {
    address: SocketAddr,
    idle: RefCell<Vec<SendRequest<Full<Bytes>>>>,
    room: Semaphore,
}

#[derive(Deserialize)]
struct Reply {
    /// Of tokens and topics together, so above the number of notifications.
    counts: usize,
    /// gorush answers 200 also for what it could not queue, and lists that here.
    logs: Vec<IgnoredAny>,
}

impl GorushIntake {
    pub fn new(address: SocketAddr) -> Self {
        Self(Rc::new(Pool { address, idle: RefCell::default(), room: Semaphore::new(CONNECTIONS) }))
    }
}

impl Intake for GorushIntake {
    fn order(&self) -> Order {
        Order::Acknowledged
    }

    fn dialect(&self) -> Dialect {
        Dialect::Gorush
    }

    fn burst_window(&self) -> usize {
        4
    }

    fn submit(&mut self, ndjson: Bytes, users: &[u32]) -> LocalBoxFuture<'static, Result<u32>> {
        let lines: Vec<_> = ndjson.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let body = [br#"{"notifications":["#, &lines.join(&b',')[..], b"]}"].concat();
        let (pool, count) = (self.0.clone(), users.len());
        async move {
            let reply = tokio::time::timeout(INTAKE_TIMEOUT, pool.post(body.into())).await;
            let reply = reply
                .with_context(|| format!("gorush took no request in {INTAKE_TIMEOUT:?}"))??;
            ensure!(
                reply.counts >= count && reply.logs.is_empty(),
                "gorush did not queue them all"
            );
            Ok(0)
        }
        .boxed_local()
    }
}

impl Pool {
    async fn post(&self, body: Bytes) -> Result<Reply> {
        let _room = self.room.acquire().await?;
        let idle = self.idle.borrow_mut().pop();
        let mut sender = match idle {
            Some(sender) => sender,
            None => self.connect().await?,
        };
        let request = Request::post("/api/push")
            .header(header::HOST, self.address.to_string())
            .header(header::CONTENT_TYPE, "application/json");
        sender.ready().await?;
        let (head, body) = sender.send_request(request.body(Full::new(body))?).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
        let status = head.status;
        ensure!(
            status.is_success(),
            "gorush answered {status}: {}",
            String::from_utf8_lossy(&body)
        );
        self.idle.borrow_mut().push(sender);
        Ok(serde_json::from_slice(&body)?)
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>> {
        let stream = TcpStream::connect(self.address).await.context("connect to gorush")?;
        stream.set_nodelay(true)?;
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(sender)
    }
}
