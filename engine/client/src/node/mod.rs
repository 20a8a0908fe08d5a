//! A node's HTTP API, over one connection that is kept alive.

mod call;
mod reply;
mod retry;

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use bytes::Bytes;
use corelane_net::Endpoint;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

pub use self::call::{Call, encoded};
pub use self::reply::Reply;
pub use self::retry::{RetryOptions, Retrying};
use crate::BadInput;
use crate::limits::{REPLY_BYTES, REQUEST_TIMEOUT};

/// `Date` counts whole seconds and may be cached, so it cannot show a smaller difference.
const NOTICEABLE_SKEW_MS: i64 = 3000;

type Body = Full<Bytes>;
type Sender = SendRequest<Body>;

#[derive(clap::Args)]
pub struct NodeOptions {
    /// The node's address
    #[arg(long, env = "CORELANE_URL", default_value = "http://127.0.0.1:8088")]
    url: String,
    /// A tenant's or an admin's key
    #[arg(long, env = "CORELANE_KEY", hide_env_values = true)]
    key: Option<String>,
    /// PEM certificates to trust for an https address, in place of the system's
    #[arg(long, env = "CORELANE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl NodeOptions {
    pub fn node(&self) -> Result<Node> {
        Node::new(&self.url, self.key.as_deref(), self.ca_file.as_deref())
    }
}

pub struct Node {
    endpoint: Endpoint,
    tls: Option<TlsConnector>,
    authorization: Option<HeaderValue>,
    runtime: Runtime,
    sender: Option<Sender>,
    /// How far the node's clock is ahead of ours. None until the node has answered.
    skew_ms: Option<i64>,
}

impl Node {
    /// Connects only when it is first called.
    pub fn new(url: &str, key: Option<&str>, ca_file: Option<&Path>) -> Result<Node> {
        let endpoint = Endpoint::parse(url).map_err(|error| BadInput(format!("--url {error}")))?;
        let tls = connector(&endpoint, ca_file)?;
        let authorization = key.map(|key| header(&format!("Bearer {key}"))).transpose()?;
        Ok(Node { endpoint, tls, authorization, runtime: runtime()?, sender: None, skew_ms: None })
    }

    /// For a call that is made beside this one's.
    pub fn another_connection(&self) -> Result<Node> {
        Ok(Node {
            endpoint: self.endpoint.clone(),
            tls: self.tls.clone(),
            authorization: self.authorization.clone(),
            runtime: runtime()?,
            sender: None,
            skew_ms: self.skew_ms,
        })
    }

    fn authority(&self) -> &str {
        self.endpoint.authority()
    }

    /// By the node's clock, which schedules go by.
    pub fn now_ms(&self) -> i64 {
        Timestamp::now().as_millisecond() + self.skew_ms.unwrap_or(0)
    }

    /// One attempt. Any status is a reply; an error means that none came.
    pub fn call(&mut self, call: &Call) -> Result<Reply> {
        let (request, kept) = (self.request(call)?, self.sender.take());
        let (sender, reply) = self.in_time(async {
            let (sender, response) = self.exchange(kept, request).await?;
            Ok((sender, collect(response).await?))
        })?;
        self.sender = Some(sender);
        let skew_ms = reply.date_ms().map(|date_ms| date_ms - Timestamp::now().as_millisecond());
        self.skew_ms = Some(skew_ms.filter(|ms| ms.abs() >= NOTICEABLE_SKEW_MS).unwrap_or(0));
        Ok(reply)
    }

    /// One attempt, for a body of any length. `write` is given its parts as they come.
    pub fn download(&self, call: &Call, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (_sender, mut response) = self.in_time(self.exchange(None, self.request(call)?))?;
        if response.status() != StatusCode::OK {
            return Err(self.in_time(collect(response))?.failure());
        }
        while let Some(frame) = self.in_time(async { Ok(response.frame().await.transpose()?) })? {
            frame.data_ref().map_or(Ok(()), |data| write(data))?;
        }
        Ok(())
    }

    fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        (self.runtime.block_on(async { timeout(REQUEST_TIMEOUT, work).await? }))
            .with_context(|| format!("no answer from {}", self.authority()))
    }

    fn request(&self, call: &Call) -> Result<Request<Body>> {
        let target = format!("{}{}", self.endpoint.target().trim_end_matches('/'), call.target);
        let mut request = Request::builder().method(&call.method).uri(target);
        if call.body.is_some() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        if let Some(key) = &call.idempotency_key {
            request = request.header("idempotency-key", header(key)?);
        }
        let body = call.body.clone().unwrap_or_default();
        let request = request.header(USER_AGENT, corelane_net::USER_AGENT);
        let request = request.header(HOST, self.authority()).body(body.into());
        Ok(request.map_err(|error| BadInput(format!("cannot form the request: {error}")))?)
    }

    async fn exchange(
        &self,
        kept: Option<Sender>,
        call: Request<Body>,
    ) -> Result<(Sender, Response<Incoming>)> {
        let mut sender = if let Some(mut kept) = kept
            && kept.ready().await.is_ok()
        {
            kept
        } else {
            self.connect().await?
        };
        let response = sender.send_request(call).await?;
        Ok((sender, response))
    }

    async fn connect(&self) -> Result<Sender> {
        let stream = TcpStream::connect((self.endpoint.host.as_str(), self.endpoint.port)).await?;
        stream.set_nodelay(true)?;
        let stream = match &self.tls {
            Some(tls) => Either::Left(self.endpoint.secure(tls, stream).await?),
            None => Either::Right(stream),
        };
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

fn runtime() -> Result<Runtime> {
    Ok(runtime::Builder::new_current_thread().enable_all().build()?)
}

async fn collect(response: Response<Incoming>) -> Result<Reply> {
    let (head, body) = response.into_parts();
    let body = Limited::new(body, REPLY_BYTES).collect().await.map_err(Error::from_boxed)?;
    Ok(Reply { status: head.status, headers: head.headers, body: body.to_bytes() })
}

fn connector(endpoint: &Endpoint, ca_file: Option<&Path>) -> Result<Option<TlsConnector>> {
    let roots = match (endpoint.is_tls, ca_file) {
        (false, None) => return Ok(None),
        // Whoever names a CA expects the key to travel encrypted.
        (false, Some(_)) => Err(BadInput("--ca-file needs a --url with https://".into()))?,
        (true, None) => corelane_net::roots(None)?,
        (true, Some(_)) => corelane_net::roots(ca_file)
            .map_err(|error| BadInput(format!("--ca-file: {error:#}")))?,
    };
    Ok(Some(corelane_net::connector(None, roots, &["http/1.1"])))
}

fn header(key: &str) -> Result<HeaderValue, BadInput> {
    HeaderValue::from_str(key).map_err(|_| BadInput("a key must be printable text".into()))
}
