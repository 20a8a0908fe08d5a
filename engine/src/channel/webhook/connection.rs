//! One request and its reply, over HTTP/1.1 or HTTP/2.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use corelane_core::dispatch::Answer;
use futures_util::FutureExt;
use h2::Reason;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::verdict::judge;
use crate::runtime;

/// What is assumed of a server until its SETTINGS arrive, and the most that is ever used.
const STREAMS_PER_CONNECTION: usize = 100;
/// A reply's body is read only to keep the connection usable.
const REPLY_BYTES: usize = 64 * 1024;

pub type Http1 = http1::SendRequest<Full<Bytes>>;

pub struct Http2 {
    sender: h2::client::SendRequest<Bytes>,
    streams: Cell<usize>,
    /// No new request goes on it. It closes when the last one has ended.
    is_retired: Rc<Cell<bool>>,
}

/// The right to make one request. Dropped without being given back, it gives up its connection:
/// after a timeout or an error, that may be dead without anyone having said so.
pub enum Lease {
    One(Http1),
    Two(Stream),
}

pub struct Stream {
    connection: Rc<Http2>,
    sender: h2::client::SendRequest<Bytes>,
    pub went_well: bool,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.connection.streams.update(|streams| streams - 1);
        self.connection.is_retired.update(|is_retired| is_retired || !self.went_well);
    }
}

impl Http2 {
    pub fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    pub fn has_room(&self) -> bool {
        self.streams.get() < self.sender.current_max_send_streams().min(STREAMS_PER_CONNECTION)
    }

    /// Fails once the server has sent GOAWAY, or the connection has broken.
    pub fn open_stream(self: &Rc<Self>) -> Option<Stream> {
        let Some(Ok(sender)) = self.sender.clone().ready().now_or_never() else {
            self.is_retired.set(true);
            return None;
        };
        self.streams.update(|streams| streams + 1);
        Some(Stream { connection: self.clone(), sender, went_well: false })
    }
}

pub async fn start_http1(
    io: impl AsyncRead + AsyncWrite + Unpin + 'static,
) -> hyper::Result<Http1> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(io)).await?;
    // A connection's error also reaches the request that it concerns.
    runtime::spawn(connection.map(drop));
    sender.ready().await?;
    Ok(sender)
}

pub async fn start_http2(
    io: impl AsyncRead + AsyncWrite + Unpin + 'static,
) -> Result<Http2, h2::Error> {
    let mut builder = h2::client::Builder::new();
    builder.initial_max_send_streams(STREAMS_PER_CONNECTION).enable_push(false);
    let (sender, connection) = builder.handshake(io).await?;
    let is_retired = Rc::new(Cell::new(false));
    let has_ended = is_retired.clone();
    runtime::spawn(connection.map(move |_| has_ended.set(true)));
    Ok(Http2 { sender, streams: Cell::new(0), is_retired })
}

impl Lease {
    pub fn is_http2(&self) -> bool {
        matches!(self, Lease::Two(_))
    }

    /// Sets `answer` to what is known at each step.
    pub async fn exchange(
        &mut self,
        request: Request<Bytes>,
        answer: &Cell<Answer>,
    ) -> anyhow::Result<StatusCode> {
        answer.set(Answer::UNANSWERED);
        match self {
            Lease::One(sender) => exchange_http1(sender, request, answer).await,
            Lease::Two(stream) => exchange_http2(&mut stream.sender, request, answer).await,
        }
    }
}

async fn exchange_http1(
    sender: &mut Http1,
    request: Request<Bytes>,
    answer: &Cell<Answer>,
) -> anyhow::Result<StatusCode> {
    let response = sender.try_send_request(request.map(Full::new)).await.map_err(|error| {
        if error.message().is_some() {
            answer.set(Answer::NOT_SENT);
        }
        error.into_error()
    })?;
    let (head, body) = response.into_parts();
    answer.set(judge(head.status, &head.headers));
    Limited::new(body, REPLY_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
    Ok(head.status)
}

async fn exchange_http2(
    sender: &mut h2::client::SendRequest<Bytes>,
    request: Request<Bytes>,
    answer: &Cell<Answer>,
) -> anyhow::Result<StatusCode> {
    let (head, body) = request.into_parts();
    let started = sender.send_request(Request::from_parts(head, ()), false);
    let (response, mut stream) = started.inspect_err(|_| answer.set(Answer::NOT_SENT))?;
    stream.send_data(body, true)?;
    let response = response.await.inspect_err(|error| {
        // h2 gives a graceful GOAWAY only to the streams that the server has not looked at.
        let was_passed_over = error.is_go_away() && error.reason() == Some(Reason::NO_ERROR);
        if error.is_remote() && (was_passed_over || error.reason() == Some(Reason::REFUSED_STREAM))
        {
            answer.set(Answer::NOT_SENT);
        }
    })?;
    let (head, mut body) = response.into_parts();
    answer.set(judge(head.status, &head.headers));
    let mut read = 0;
    while read < REPLY_BYTES
        && let Some(Ok(data)) = body.data().await
    {
        read += data.len();
        body.flow_control().release_capacity(data.len())?;
    }
    Ok(head.status)
}
