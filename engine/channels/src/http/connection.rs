//! One request and its reply, over HTTP/1.1 or HTTP/2.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corelane_core::dispatch::Answer;
use corelane_runtime::{self as runtime, Deferral};
use futures_util::FutureExt;
use h2::Reason;
use http::Request;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use super::Reply;
use super::body::{Body, Source};

/// The most that are used, whatever the server allows.
pub const STREAMS_PER_CONNECTION: usize = 100;

pub type Http1 = http1::SendRequest<Full<Bytes>>;

/// The reply, as far as it has come, or else whether the request may have arrived.
pub type Known = RefCell<Result<Reply, Answer>>;

pub struct Http2 {
    sender: h2::client::SendRequest<Bytes>,
    deferral: Rc<Deferral>,
    streams: Cell<usize>,
    /// APNs allows one stream until it has answered a request.
    is_proven: Cell<bool>,
    /// No new request goes on it. It closes when the last one has ended.
    is_retired: Rc<Cell<bool>>,
}

/// The right to make one request. Dropped without being given back, it gives up its connection:
/// after a timeout or an error, that may be dead without anyone having said so.
pub enum Lease {
    /// A connection that has not been used before also holds its pool's count of such.
    One(Http1, Option<Rc<()>>),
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
        self.connection.is_proven.set(true);
        self.connection.is_retired.update(|is_retired| is_retired || !self.went_well);
    }
}

impl Http2 {
    pub fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven.get()
    }

    pub fn has_room(&self) -> bool {
        let streams = self.streams.get();
        streams < STREAMS_PER_CONNECTION && streams < self.sender.current_max_send_streams()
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

/// What a connection runs on: TCP, with TLS or without.
pub trait Io: AsyncRead + AsyncWrite + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + 'static> Io for T {}

pub async fn start_http1(io: impl Io) -> hyper::Result<Http1> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(io)).await?;
    // A connection's error also reaches the request that it concerns.
    runtime::spawn(connection.map(drop));
    sender.ready().await?;
    Ok(sender)
}

/// `first_streams` is what is assumed of the server until its SETTINGS arrive.
pub async fn start_http2(
    io: impl Io,
    deferral: Rc<Deferral>,
    first_streams: usize,
) -> Result<Http2, h2::Error> {
    let mut builder = h2::client::Builder::new();
    builder.initial_max_send_streams(first_streams).enable_push(false);
    let (sender, connection) = builder.handshake(io).await?;
    let is_retired = Rc::new(Cell::new(false));
    let has_ended = is_retired.clone();
    runtime::spawn(connection.map(move |_| has_ended.set(true)));
    Ok(Http2 { sender, deferral, streams: Cell::new(0), is_proven: Cell::new(false), is_retired })
}

impl Lease {
    pub fn is_http2(&self) -> bool {
        matches!(self, Lease::Two(_))
    }

    /// Returns once the reply's head has come. Keeps `known` up to date, so that it is right wherever
    /// time runs out.
    pub async fn exchange(
        &mut self,
        request: Request<Bytes>,
        reply_may_wait: bool,
        known: &Known,
    ) -> anyhow::Result<Body> {
        *known.borrow_mut() = Err(Answer::UNANSWERED);
        let note_unsent = || *known.borrow_mut() = Err(Answer::NOT_SENT);
        let mut unread = Duration::ZERO;
        let response = match self {
            Lease::One(sender, unproven) => {
                let response = sender.try_send_request(request.map(Full::new)).await;
                *unproven = None;
                if response.as_ref().is_err_and(|error| error.message().is_some()) {
                    note_unsent();
                }
                response.map_err(|error| error.into_error())?.map(Source::One)
            }
            Lease::Two(Stream { sender, connection, .. }) => {
                connection.deferral.is_wanted.set(reply_may_wait);
                let (head, body) = request.into_parts();
                let started = sender.send_request(Request::from_parts(head, ()), false);
                let (response, mut stream) = started.inspect_err(|_| note_unsent())?;
                runtime::http::send_body(&mut stream, body)?;
                let response = response.await;
                unread = connection.deferral.unread.get();
                if response.as_ref().is_err_and(was_passed_over) {
                    note_unsent();
                }
                response?.map(Source::Two)
            }
        };
        let (head, source) = response.into_parts();
        let reply = Reply { status: head.status, headers: head.headers, body: Vec::new(), unread };
        *known.borrow_mut() = Ok(reply);
        Ok(Body::new(source))
    }
}

fn was_passed_over(error: &h2::Error) -> bool {
    // h2 gives a graceful GOAWAY only to the streams that the server has not looked at.
    let is_graceful = error.is_go_away() && error.reason() == Some(Reason::NO_ERROR);
    error.is_remote() && (is_graceful || error.reason() == Some(Reason::REFUSED_STREAM))
}
