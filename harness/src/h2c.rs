//! A client for cleartext HTTP/2.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, Request, Response, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

const MAX_REPLY_BYTES: usize = 8 << 20;
const DEFAULT_RETRY_AFTER: Duration = Duration::from_millis(100);

pub async fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream =
        TcpStream::connect(address).await.with_context(|| format!("connect to {address}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// How long to wait before a refused request is repeated.
pub fn retry_after(headers: &HeaderMap) -> Duration {
    let seconds = || headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok();
    seconds().map_or(DEFAULT_RETRY_AFTER, Duration::from_secs)
}

pub struct Connection {
    address: SocketAddr,
    sender: SendRequest<Full<Bytes>>,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = connect(address).await?;
        let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(Self { address, sender })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub async fn get(&self, path: &str) -> Result<Response<Bytes>> {
        self.exchange(Request::get(self.url(path)).body(Full::default())?).await
    }

    pub async fn post(
        &self,
        path: &str,
        content_type: &str,
        body: Bytes,
    ) -> Result<Response<Bytes>> {
        let request = Request::post(self.url(path)).header(header::CONTENT_TYPE, content_type);
        self.exchange(request.body(Full::new(body))?).await
    }

    pub async fn put_json(&self, path: &str, body: Bytes) -> Result<Response<Bytes>> {
        let request = Request::put(self.url(path)).header(header::CONTENT_TYPE, "application/json");
        self.exchange(request.body(Full::new(body))?).await
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> Result<Response<Bytes>> {
        let (head, body) = self.sender.clone().send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        Ok(Response::from_parts(head, body.map_err(anyhow::Error::from_boxed)?.to_bytes()))
    }
}
