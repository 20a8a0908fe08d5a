//! Accepts connections, and speaks HTTP/1.1 or HTTP/2 on them, with TLS or without.

mod body;
mod connections;
mod frames;
mod read_budget;
mod watchdog;

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corelane_net::{Identity, server_config};
use futures_lite::future;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use smart_default::SmartDefault;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::Acceptor;
use tokio_util::either::Either;

pub use self::body::Body;
use self::connections::Connections;
pub use self::frames::send_body;
use self::read_budget::{Metered, ReadBudget, Ticket};
use crate::{Listener, Spawner, Stream};

/// All that another node forwards shares one connection, and each open waits for a commit.
const STREAMS: u32 = 1024;
const HEAD_BYTES: usize = 64 * 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TLS_HANDSHAKE: u8 = 22;
/// The server name that another node asks for, and no client does.
pub const PEER_NAME: &str = "peer.corelane.invalid";

pub type Response = http::Response<Body>;

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[derive(Clone, Copy, SmartDefault)]
pub struct Limits {
    #[default(Duration::from_secs(10))]
    pub header_timeout: Duration,
    #[default(Duration::from_secs(30))]
    pub body_timeout: Duration,
    // Longer than the 60 s of common load balancers, which so close first.
    #[default(Duration::from_secs(75))]
    pub idle_timeout: Duration,
    /// For one shard. At the limit, idle ones give way.
    #[default(4096)]
    pub connections: usize,
}

pub trait Handler: 'static {
    /// The future is copied several times on its way into a task, so it should box all that is large.
    fn handle(
        self: &Rc<Self>,
        head: &mut Parts,
        body: &mut Incoming,
        client: Client,
    ) -> impl Future<Output = Response>;

    /// Whether the connection of such a request is read at once. All others take turns.
    fn is_urgent(_path: &str) -> bool {
        false
    }

    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Present if clients must use TLS.
    fn identity(&self) -> Option<Identity> {
        None
    }

    /// For those who ask for [`PEER_NAME`]. It must refuse any but the cluster's own nodes.
    fn peer_tls(&self) -> Option<Arc<ServerConfig>> {
        None
    }
}

/// The other end of a request's connection.
#[derive(Clone, Copy)]
pub struct Client {
    pub address: IpAddr,
    /// Whether it speaks plain text to a server that has an identity.
    pub lacks_tls: bool,
    /// Whether it has shown in the handshake that it is one of the cluster's nodes.
    pub is_peer: bool,
}

pub fn serve(api: Rc<impl Handler>, mut listener: Listener) {
    crate::spawn(async move {
        let connections = Rc::new(Connections::default());
        let read_budget = Rc::new(ReadBudget::default());
        let mut tls = None::<(Identity, Arc<ServerConfig>)>;
        loop {
            match listener.accept().await {
                Ok(stream) => {
                    let watchdog = connections.clone().open(api.limits().connections).await;
                    tls = api.identity().map(|identity| {
                        let kept = tls.take().filter(|(old, _)| Arc::ptr_eq(old, &identity));
                        kept.unwrap_or_else(|| (identity.clone(), server_config(identity)))
                    });
                    let public_tls = tls.as_ref().map(|(_, config)| config.clone());
                    let (api, read_budget) = (api.clone(), read_budget.clone());
                    crate::spawn(async move {
                        let ticket = Rc::new(Ticket::new(watchdog.clone()));
                        let talk = async {
                            _ = serve_connection(api, stream, public_tls, read_budget, ticket).await
                        };
                        future::or(watchdog.dismissed(), talk).await;
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    crate::sleep(ACCEPT_PAUSE).await;
                }
            }
            crate::next_round().await;
        }
    });
}

type MaybeSecure = Either<Stream, Box<tokio_rustls::server::TlsStream<Stream>>>;

/// One port takes plain text, clients' TLS and other nodes' TLS. Also returns whether it is a node.
async fn negotiate(
    mut stream: Stream,
    public_tls: Option<Arc<ServerConfig>>,
    peer_tls: Option<Arc<ServerConfig>>,
    limits: Limits,
) -> Option<(MaybeSecure, bool)> {
    let silence = match (&public_tls, &peer_tls) {
        (None, None) => return Some((Either::Left(stream), false)),
        (None, Some(_)) => limits.idle_timeout,
        (Some(_), _) => limits.header_timeout,
    };
    if crate::timeout(silence, stream.first_byte()).await?.ok()? != TLS_HANDSHAKE {
        return Some((Either::Left(stream), false));
    }
    let handshake = Box::pin(async {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await.ok()?;
        let is_peer = start.client_hello().server_name() == Some(PEER_NAME);
        let stream = start.into_stream(if is_peer { peer_tls } else { public_tls }?).await.ok()?;
        Some((Either::Right(Box::new(stream)), is_peer))
    });
    crate::timeout(limits.header_timeout, handshake).await?
}

async fn serve_connection<H: Handler>(
    api: Rc<H>,
    stream: Stream,
    public_tls: Option<Arc<ServerConfig>>,
    read_budget: Rc<ReadBudget>,
    ticket: Rc<Ticket>,
) -> Option<()> {
    let (limits, address) = (api.limits(), stream.peer_address().ok()?);
    let needs_tls = public_tls.is_some();
    let (stream, is_peer) = negotiate(stream, public_tls, api.peer_tls(), limits).await?;
    let lacks_tls = needs_tls && matches!(stream, Either::Left(_));
    let stream = Metered { stream, read_budget, ticket: ticket.clone() };
    let service = service_fn(|request: Request<Incoming>| {
        ticket.takes_turns.set(!H::is_urgent(request.uri().path()));
        let (api, serving) = (api.clone(), ticket.watchdog.note_request());
        let ((mut head, mut body), watchdog) = (request.into_parts(), ticket.watchdog.clone());
        async move {
            let response =
                api.handle(&mut head, &mut body, Client { address, lacks_tls, is_peer }).await;
            drop(serving);
            // A stream keeps its connection only for as long as the client goes on reading.
            let note_use = move || drop(watchdog.note_request());
            Ok::<_, Infallible>(response.map(|body| body.on_each_piece(note_use)))
        }
    });
    let mut builder = auto::Builder::new(Spawner);
    // A client that has sent its request and shut its side still wants the reply.
    builder.http1().max_buf_size(HEAD_BYTES).half_close(true);
    builder.http2().max_concurrent_streams(STREAMS);
    // After a stall, all of a client's requests may have timed out. That is no reason to cut it off.
    builder.http2().max_pending_accept_reset_streams(STREAMS as usize);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let interval = limits.header_timeout.min(limits.idle_timeout) / 4;
    while crate::timeout(interval, connection.as_mut()).await.is_none() {
        ticket.watchdog.allows(interval, &limits).then_some(())?;
    }
    Some(())
}
