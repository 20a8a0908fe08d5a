//! The harness's HTTP client. A [`Request`] goes over one [`Connection`], to whichever node of a
//! [`Failover`] takes it, or over an [`Http1Pool`] to a target that has no HTTP/2.

mod failover;
mod http1;
mod http2;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, Response, StatusCode, Uri};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

pub use self::failover::Failover;
pub use self::http1::Http1Pool;
pub use self::http2::Connection;

pub const JSON: &str = "application/json";
pub const JSON_LINES: &str = "application/x-ndjson";
const MAX_REPLY_BYTES: usize = 64 << 20;
const DEFAULT_RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Request {
    method: Method,
    path: Bytes,
    content_type: Option<&'static str>,
    content_length: Option<usize>,
    body: Option<Bytes>,
}

#[derive(Debug)]
pub struct Reply {
    path: Bytes,
    response: Response<Vec<u8>>,
}

impl Request {
    pub fn get(path: impl Into<Bytes>) -> Self {
        let (method, path) = (Method::GET, path.into());
        Self { method, path, content_type: None, content_length: None, body: None }
    }

    pub fn post(path: impl Into<Bytes>, content_type: &'static str, body: Bytes) -> Self {
        let (content_type, content_length) = (Some(content_type), Some(body.len()));
        let (method, path) = (Method::POST, path.into());
        Self { method, path, content_type, content_length, body: Some(body) }
    }

    pub fn put(path: impl Into<Bytes>, json: Bytes) -> Self {
        Self { method: Method::PUT, ..Self::post(path, JSON, json) }
    }

    /// Gives a GET and a POST of JSON the same headers, so that their costs can be compared.
    pub fn with_uniform_headers(self) -> Self {
        Self { content_type: Some(JSON), content_length: None, ..self }
    }

    /// `origin` has the scheme and the authority, if the protocol wants them in the URI.
    fn head(&self, origin: http::uri::Builder) -> Result<http::request::Builder> {
        let path = http::uri::PathAndQuery::from_maybe_shared(self.path.clone())?;
        let uri: Uri = origin.path_and_query(path).build()?;
        let mut head = http::Request::builder().method(self.method.clone()).uri(uri);
        if let Some(content_type) = self.content_type {
            head = head.header(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        Ok(self.content_length.into_iter().fold(head, |head, it| head.header(CONTENT_LENGTH, it)))
    }
}

impl Reply {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// Fails unless it is a success.
    pub fn body(&self) -> Result<&[u8]> {
        let (status, body, text) = (self.status(), self.response.body(), String::from_utf8_lossy);
        ensure!(status.is_success(), "{} answered {status}: {}", text(&self.path), text(body));
        Ok(body)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.body()?)
            .with_context(|| format!("read the answer of {}", String::from_utf8_lossy(&self.path)))
    }

    /// `None` for a 404.
    pub fn json_if_found<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        (self.status() != StatusCode::NOT_FOUND).then(|| self.json()).transpose()
    }

    fn retry_after(&self) -> Duration {
        let seconds = || self.response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok();
        seconds().map_or(DEFAULT_RETRY_AFTER, Duration::from_secs)
    }
}

pub fn is_transient(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
}

pub async fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream =
        TcpStream::connect(address).await.with_context(|| format!("connect to {address}"))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
