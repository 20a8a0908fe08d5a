//! Requests to the sink, on either runtime.

use std::future::poll_fn;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Settings;
use crate::process::is_stopping;

/// A slot is idle for this long, so a longer pause would cost throughput when errors are common.
const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// The right to have one request in flight.
pub struct Slot {
    uri: Uri,
    sender: Sender,
}

enum Sender {
    Http1 { sender: http1::SendRequest<Full<Bytes>>, host: HeaderValue },
    Http2(h2::client::SendRequest<Bytes>),
}

impl Slot {
    /// Also returns the connection, to be spawned. Its errors reach the requests they concern.
    pub async fn open<Io: AsyncRead + AsyncWrite + Unpin + 'static>(
        settings: &Settings,
        io: Io,
    ) -> Result<(Slot, impl Future<Output = ()> + use<Io>)> {
        if settings.is_http2 {
            let (sender, connection) =
                h2::client::Builder::new().enable_push(false).handshake(io).await?;
            let uri = format!("http://{}/push", settings.sink).parse()?;
            Ok((Slot { uri, sender: Sender::Http2(sender) }, connection.map(drop).left_future()))
        } else {
            let (sender, connection) = http1::handshake(TokioIo::new(io)).await?;
            let sender = Sender::Http1 { sender, host: settings.sink.to_string().parse()? };
            let slot = Slot { uri: Uri::from_static("/push"), sender };
            Ok((slot, connection.map(drop).right_future()))
        }
    }

    /// Opens `count` slots. Where the protocol allows it, they share so many `connections`.
    pub async fn open_all(
        count: usize,
        connections: usize,
        open: impl AsyncFn() -> Result<Slot>,
    ) -> Result<Vec<Slot>> {
        let mut slots: Vec<Slot> = Vec::with_capacity(count);
        while slots.len() < count {
            slots.push(match slots.len().checked_sub(connections).map(|index| &slots[index]) {
                Some(Slot { uri, sender: Sender::Http2(shared) }) => {
                    Slot { uri: uri.clone(), sender: Sender::Http2(shared.clone()) }
                }
                _ => open().await.context("connect to the sink")?,
            });
        }
        Ok(slots)
    }

    /// Repeats the request until the sink accepts it. A broken connection is an error, because the
    /// outcome is then unknown: to repeat could duplicate, and to go on could lose.
    pub async fn deliver<Pause: Future<Output = ()>>(
        &mut self,
        body: Bytes,
        sleep: impl Fn(Duration) -> Pause,
    ) -> Result<()> {
        loop {
            let status = self.post(body.clone()).await.context("post to the sink")?;
            if status.is_success() || is_stopping() {
                return Ok(());
            }
            if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                bail!("the sink answered {status}");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn post(&mut self, body: Bytes) -> Result<StatusCode> {
        let request = Request::post(self.uri.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header(CONTENT_LENGTH, body.len());
        match &mut self.sender {
            Sender::Http1 { sender, host } => {
                sender.ready().await?;
                let request = request.header(HOST, host.clone()).body(Full::new(body))?;
                let (head, mut reply) = sender.send_request(request).await?.into_parts();
                while reply.frame().await.transpose()?.is_some() {}
                Ok(head.status)
            }
            Sender::Http2(sender) => {
                poll_fn(|context| sender.poll_ready(context)).await?;
                let (response, mut stream) = sender.send_request(request.body(())?, false)?;
                corelane_runtime::http::send_body(&mut stream, body)?;
                Ok(response.await?.status())
            }
        }
    }
}

/// The body of a request that carries a batch.
pub struct JsonArray(Vec<u8>);

impl JsonArray {
    /// `expected_items` only sizes the buffer.
    pub fn new(first: &[u8], expected_items: usize) -> JsonArray {
        const MAX_RESERVED_BYTES: usize = 64 * 1024;
        let expected_bytes = (first.len() + 8) * expected_items;
        let mut bytes = Vec::with_capacity(expected_bytes.min(MAX_RESERVED_BYTES));
        bytes.push(b'[');
        bytes.extend_from_slice(first);
        JsonArray(bytes)
    }

    pub fn push(&mut self, item: &[u8]) {
        self.0.push(b',');
        self.0.extend_from_slice(item);
    }

    pub fn finish(mut self) -> Bytes {
        self.0.push(b']');
        self.0.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_holds_its_items_unchanged() {
        assert_eq!(JsonArray::new(b"{ }", 100).finish(), "[{ }]");
        let mut array = JsonArray::new(b"1", 1);
        array.push(b"2");
        array.push(b"3");
        assert_eq!(array.finish(), "[1,2,3]");
    }
}
