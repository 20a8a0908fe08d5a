//! Accepts connections, and speaks HTTP/1.1 or HTTP/2 on them.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;

use super::Response;
use super::turnstile::{Gated, Ticket, Turnstile};
use crate::runtime::{self, Listener, Spawner, Stream};

/// For one shard. Further clients wait in the kernel's backlog.
const CONNECTIONS: usize = 4096;
/// All that another node forwards shares one connection, and each open waits for a commit.
const STREAMS: u32 = 1024;
const HEAD_BYTES: usize = 64 * 1024;
/// A connection that starts no request for this long is closed. Longer than the 60 s of common
/// load balancers, so that they close first and never race with us.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub trait Handler: 'static {
    fn handle(&self, request: Request<Incoming>) -> impl Future<Output = Response>;
}

pub fn serve(api: Rc<impl Handler>, listener: Listener) {
    runtime::spawn(async move {
        // Each connection holds a clone.
        let open = Rc::new(());
        let turnstile = Rc::new(Turnstile::default());
        loop {
            while Rc::strong_count(&open) > CONNECTIONS {
                runtime::sleep(ACCEPT_PAUSE).await;
            }
            match listener.accept().await {
                Ok(stream) => {
                    runtime::spawn(converse(api.clone(), stream, turnstile.clone(), open.clone()))
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    runtime::sleep(ACCEPT_PAUSE).await;
                }
            }
            runtime::next_round().await;
        }
    });
}

async fn converse(api: Rc<impl Handler>, stream: Stream, turnstile: Rc<Turnstile>, _open: Rc<()>) {
    let ticket = Rc::new(Ticket::default());
    let stream = Gated { stream, turnstile, ticket: ticket.clone() };
    let has_spoken = Cell::new(false);
    let service = service_fn(|request: Request<Incoming>| {
        ticket.is_in_crowd.set(request.uri().path() != "/v1/messages");
        has_spoken.set(true);
        let api = api.clone();
        async move { Ok::<_, Infallible>(api.handle(request).await) }
    });
    let mut builder = auto::Builder::new(Spawner);
    // A client that has sent its request and shut its side still wants the reply.
    builder.http1().max_buf_size(HEAD_BYTES).half_close(true);
    builder.http2().max_concurrent_streams(STREAMS);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // Every request ends within the timeout by its own limits, so none is cut short.
    while runtime::timeout(IDLE_TIMEOUT, connection.as_mut()).await.is_none() && has_spoken.take() {
    }
}
