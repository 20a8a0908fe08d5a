//! One lane's connections to a receiver, on one shard. The channel's slots and [`MOST_DRAINING`]
//! bound their number.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use corelane_core::Lane;
use corelane_net::connector;
use corelane_runtime::{self as runtime, Deferrable, Deferral};
use futures_lite::future;
use futures_util::FutureExt;
use futures_util::lock::Mutex;
use tokio_rustls::TlsConnector;
use tokio_util::compat::{FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};

use super::body::Body;
use super::connection::{self, Http1, Http2, Io, Lease};
use super::origin::Origin;
use super::resolver::Resolver;
use super::tunnel;
use crate::table::HttpVersion;

/// A refused connection fails in microseconds. Holding the slot this long keeps a backlog from
/// spinning through a receiver that is down.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(100);

/// How long requests wait for a new connection to allow more streams, before they open another.
const PROVING_TIMEOUT: Duration = Duration::from_millis(500);
const PROVING_POLL: Duration = Duration::from_millis(1);

/// New HTTP/1.1 connections of a lower lane that await their first reply. A busy server is slow to
/// accept, and more would fill its backlog, so that even `critical` could not connect.
const MOST_UNPROVEN: usize = 64;

/// Replies whose body is still awaited, only so that their connection can be used again.
const MOST_DRAINING: usize = 128;
const DRAINING_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Pool {
    config: Arc<Origin>,
    tls: Option<TlsConnector>,
    idle: RefCell<Vec<Http1>>,
    shared: RefCell<Vec<Rc<Http2>>>,
    draining: Cell<usize>,
    /// While a connection might turn out to be HTTP/2, requests wait for it and then share it.
    expects_http2: Cell<bool>,
    connecting: Mutex<()>,
    /// Each HTTP/1.1 connection holds a clone, from when it is begun until its first reply.
    unproven: Rc<()>,
    most_unproven: usize,
    resolver: Resolver,
}

impl Pool {
    pub fn new(config: Arc<Origin>, lane: Lane) -> Pool {
        let protocols: &[&str] = match config.http {
            HttpVersion::Auto => &["h2", "http/1.1"],
            HttpVersion::One => &["http/1.1"],
            HttpVersion::Two => &["h2"],
        };
        let identity = config.identity.clone();
        let tls = config.roots.clone().map(|roots| connector(identity, roots, protocols));
        let may_negotiate = config.http == HttpVersion::Auto && tls.is_some();
        let expects_http2 = Cell::new(may_negotiate || config.http == HttpVersion::Two);
        let (idle, shared, draining, connecting, unproven, resolver) = Default::default();
        let most_unproven = if lane == Lane::Critical { usize::MAX } else { MOST_UNPROVEN };
        Pool {
            config,
            tls,
            idle,
            shared,
            draining,
            expects_http2,
            connecting,
            unproven,
            most_unproven,
            resolver,
        }
    }

    pub async fn lease(&self) -> anyhow::Result<Lease> {
        // Requests that wait for a connection get those that are given back.
        if !self.is_full()
            && let Some(lease) = self.reuse().await
        {
            return Ok(lease);
        }
        // Boxed, so that the TLS state does not weigh on the future of every request.
        let lease = Box::pin(self.reuse_or_connect()).await;
        if lease.is_err() {
            runtime::sleep(PAUSE_AFTER_REFUSAL.min(self.config.timeout / 2)).await;
        }
        lease.context("cannot connect")
    }

    fn is_full(&self) -> bool {
        Rc::strong_count(&self.unproven) > self.most_unproven
    }

    pub fn give_back(&self, lease: Lease) {
        match lease {
            Lease::One(connection, _) => self.idle.borrow_mut().push(connection),
            Lease::Two(mut stream) => stream.went_well = true,
        }
    }

    /// Takes a lease back once its reply's body has ended, and does not make the caller wait for that.
    pub async fn drain(self: &Rc<Self>, lease: Lease, mut body: Body) {
        // Nearly every body came with its head. hyper may need one more turn to hand it over.
        let one_turn = runtime::yield_now().map(|()| None);
        match future::or(body.read(|_| ()).map(Some), one_turn).await {
            None if self.draining.get() < MOST_DRAINING => {
                self.draining.update(|count| count + 1);
                runtime::spawn(self.clone().drain_late(lease, body));
            }
            has_ended => self.release(lease, has_ended),
        }
    }

    async fn drain_late(self: Rc<Self>, lease: Lease, mut body: Body) {
        let has_ended = runtime::rough_timeout(DRAINING_TIMEOUT, pin!(body.read(|_| ()))).await;
        self.draining.update(|count| count - 1);
        self.release(lease, has_ended);
    }

    /// A body that has not ended costs HTTP/1.1 its connection, and HTTP/2 only its stream.
    fn release(&self, lease: Lease, has_ended: Option<bool>) {
        if has_ended == Some(true) || lease.is_http2() {
            self.give_back(lease);
        }
    }

    async fn reuse(&self) -> Option<Lease> {
        self.shared.borrow_mut().retain(|connection| !connection.is_retired());
        let open =
            |connection: &Rc<Http2>| connection.has_room().then(|| connection.open_stream())?;
        if let Some(stream) = self.shared.borrow().iter().find_map(open) {
            return Some(Lease::Two(stream));
        }
        loop {
            let mut connection = self.idle.borrow_mut().pop()?;
            if connection.ready().await.is_ok() {
                return Some(Lease::One(connection, None));
            }
        }
    }

    async fn reuse_or_connect(&self) -> anyhow::Result<Lease> {
        let turn = self.connecting.lock().await;
        let mut deadline = Instant::now() + PROVING_TIMEOUT;
        loop {
            if let Some(lease) = self.reuse().await {
                return Ok(lease);
            }
            if !self.is_full() && (self.config.first_streams > 1 || Instant::now() >= deadline) {
                break;
            }
            // The SETTINGS that allow more may come just after the first reply.
            if self.shared.borrow().last().is_none_or(|newest| newest.is_proven()) {
                deadline = Instant::now();
            }
            runtime::sleep(PROVING_POLL).await;
        }
        let unproven = self.unproven.clone();
        let _turn = self.expects_http2.get().then_some(turn);
        let Origin { endpoint, proxy, timeout, .. } = &*self.config;
        let first_hop = proxy.as_ref().map_or(endpoint, |proxy| &proxy.endpoint);
        let addresses = self.resolver.resolve(first_hop).await?;
        let mut stream = runtime::connect(&addresses, *timeout / 4).await?;
        if let Some(proxy) = proxy {
            tunnel::open(&mut stream, proxy, endpoint).await.context("the proxy")?;
        }
        let deferral = Rc::<Deferral>::default();
        let stream = Deferrable::new(stream, deferral.clone());
        let Some(tls) = &self.tls else {
            let is_http2 = self.config.http == HttpVersion::Two;
            return self.start(stream, is_http2.then_some(deferral), unproven).await;
        };
        let stream = endpoint.secure(tls, stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        ensure!(is_http2 || self.config.http != HttpVersion::Two, "it does not offer HTTP/2");
        self.expects_http2.set(is_http2);
        // This hides that it takes vectored writes. Knowing that, h2 would write and flush each body
        // of 256 bytes by itself; now it gathers those of up to 1 KiB.
        self.start(stream.compat().compat(), is_http2.then_some(deferral), unproven).await
    }

    async fn start(
        &self,
        io: impl Io,
        http2: Option<Rc<Deferral>>,
        unproven: Rc<()>,
    ) -> anyhow::Result<Lease> {
        let Some(deferral) = http2 else {
            return Ok(Lease::One(connection::start_http1(io).await?, Some(unproven)));
        };
        let connection =
            Rc::new(connection::start_http2(io, deferral, self.config.first_streams).await?);
        let stream = connection.open_stream().context("it closed the connection at once")?;
        self.shared.borrow_mut().push(connection);
        Ok(Lease::Two(stream))
    }
}
