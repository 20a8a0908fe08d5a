//! Stands for a webhook and for FCM, with TLS and without. It answers at once, and only counts.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::sink::{acceptor_for, http_server, read_body};
use crate::worker::Worker;

pub const TOKEN_PATH: &str = "/token";

pub struct Receiver {
    pub address: SocketAddr,
    /// The authority to trust, if it speaks TLS.
    pub ca_pem: String,
    deliveries: Arc<AtomicU64>,
    worker: Worker<Infallible>,
}

impl Receiver {
    pub fn start(has_tls: bool) -> Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, (ca_pem, tls)) = (listener.local_addr()?, acceptor_for(&["127.0.0.1"])?);
        let deliveries = Arc::<AtomicU64>::default();
        let counter = deliveries.clone();
        let job =
            async move |_| accept(listener.try_into()?, has_tls.then_some(tls), counter).await;
        Ok(Self { address, ca_pem, deliveries, worker: Worker::spawn("sink", &[], job)? })
    }

    /// Fails if the receiver has failed.
    pub fn deliveries(&mut self) -> Result<u64> {
        self.worker.poll().map(|()| self.deliveries.load(Relaxed))
    }
}

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    deliveries: Arc<AtomicU64>,
) -> Result<Infallible> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let (tls, deliveries) = (tls.clone(), deliveries.clone());
        tokio::spawn(async move {
            match tls {
                Some(tls) => serve(tls.accept(stream).await?, deliveries).await,
                None => serve(stream, deliveries).await,
            }
        });
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    deliveries: Arc<AtomicU64>,
) -> Result<()> {
    let service = service_fn(move |request| answer(request, deliveries.clone()));
    let connection = http_server().serve_connection(TokioIo::new(stream), service).into_owned();
    connection.await.map_err(anyhow::Error::from_boxed)
}

async fn answer(
    request: Request<Incoming>,
    deliveries: Arc<AtomicU64>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    read_body(body).await?;
    deliveries.fetch_add((head.uri.path() != TOKEN_PATH).into(), Relaxed);
    Ok(Response::new(Full::from(match head.uri.path() {
        TOKEN_PATH => r#"{"access_token":"bench","expires_in":3600}"#,
        path if path.ends_with("messages:send") => r#"{"name":"projects/bench/messages/1"}"#,
        _ => "",
    })))
}
