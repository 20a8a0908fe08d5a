//! Serves the provider over HTTP/1.1 and HTTP/2.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::provider::{Answer, Provider};
use crate::clock::{Clock, Timer};
use crate::scenario::limits;

const MAX_BODY_BYTES: usize = 8 << 20;
/// Wide enough that flow control never limits the target.
const WINDOW_BYTES: u32 = 16 << 20;
const MAX_WAITING: usize = limits::IN_FLIGHT as usize;

struct Call {
    body: Bytes,
    received: Duration,
    reply: oneshot::Sender<StatusCode>,
}

pub async fn serve(
    listener: std::net::TcpListener,
    provider: &mut Provider,
    clock: Clock,
) -> Result<Infallible> {
    listener.set_nonblocking(true)?;
    let (calls, received_calls) = mpsc::channel(MAX_WAITING);
    tokio::select! {
        failure = accept(TcpListener::from_std(listener)?, calls, clock) => failure,
        failure = answer(received_calls, provider, clock) => failure,
    }
}

async fn accept(
    listener: TcpListener,
    calls: mpsc::Sender<Call>,
    clock: Clock,
) -> Result<Infallible> {
    let mut server = auto::Builder::new(TokioExecutor::new());
    server
        .http2()
        .max_concurrent_streams(limits::IN_FLIGHT)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES);
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let calls = calls.clone();
        let service = service_fn(move |request| call(request, calls.clone(), clock));
        tokio::spawn(server.serve_connection(TokioIo::new(stream), service).into_owned());
    }
}

async fn call(
    request: Request<Incoming>,
    calls: mpsc::Sender<Call>,
    clock: Clock,
) -> Result<Response<Empty<Bytes>>> {
    let body = Limited::new(request.into_body(), MAX_BODY_BYTES).collect().await;
    let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
    let (reply, status) = oneshot::channel();
    calls.send(Call { body, received: clock.now(), reply }).await?;
    Ok(Response::builder().status(status.await?).body(Empty::new())?)
}

/// Answers fall due in order, so one timer serves them all.
async fn answer(
    mut calls: mpsc::Receiver<Call>,
    provider: &mut Provider,
    clock: Clock,
) -> Result<Infallible> {
    let mut timer = Timer::new(clock)?;
    let mut waiting: VecDeque<(Answer, oneshot::Sender<StatusCode>)> = VecDeque::new();
    loop {
        let next_due = waiting.front().map(|(answer, _)| answer.due);
        tokio::select! {
            biased;
            slept = timer.sleep_until(next_due.unwrap_or_default()), if next_due.is_some() => {
                slept?;
                let now = clock.now();
                while let Some((answer, reply)) = waiting.pop_front_if(|(next, _)| next.due <= now) {
                    provider.answered(answer, now);
                    // A target that gave up waiting has still delivered.
                    let _ = reply.send(answer.status);
                }
            }
            call = calls.recv(), if waiting.len() < MAX_WAITING => {
                let call = call.context("the listener closed")?;
                waiting.push_back((provider.receive(&call.body, call.received)?, call.reply));
            }
        }
    }
}
