//! APNs' provider API, behind an HTTP proxy that leads nowhere else.
//!
//! A client with no setting for its endpoint can still be given a proxy. This one never connects to
//! anything: it answers for Apple's hosts itself, under a certificate made for the run.

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, Version, request};
use http_body_util::{Empty, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::provider_token::{Verifier, key_pair};
use super::server::{Inbox, http_server, read_body};
use super::tls::acceptor_for;
use crate::message::{Delivery, device_token, read_deliveries};

const HOSTS: [&str; 2] = ["api.push.apple.com", "api.sandbox.push.apple.com"];
const PAYLOAD_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Apns {
    /// The authority that a client must trust. Its key is not kept.
    pub ca_pem: String,
    /// What a client must sign its tokens with.
    pub key_pem: String,
    verifier: Verifier,
    acceptor: TlsAcceptor,
}

impl Apns {
    pub fn new() -> Result<Self> {
        let (ca_pem, acceptor) = acceptor_for(&HOSTS)?;
        let signing_key = key_pair()?;
        Ok(Self {
            ca_pem,
            key_pem: signing_key.serialize_pem(),
            verifier: Verifier::new(&signing_key),
            acceptor,
        })
    }

    pub(super) async fn serve(self, stream: TokioIo<TcpStream>, inbox: Inbox) -> hyper::Result<()> {
        let proxy = service_fn(move |request: Request<Incoming>| {
            let is_ours = request.method() == Method::CONNECT
                && request.uri().host().is_some_and(|host| HOSTS.contains(&host));
            if is_ours {
                tokio::spawn(self.clone().tunnel(request, inbox.clone()));
            }
            let status = if is_ours { StatusCode::OK } else { StatusCode::FORBIDDEN };
            std::future::ready(Response::builder().status(status).body(Empty::<Bytes>::new()))
        });
        http1::Builder::new().serve_connection(stream, proxy).with_upgrades().await
    }

    async fn tunnel(self, connect: Request<Incoming>, inbox: Inbox) -> Result<()> {
        let stream = self.acceptor.accept(TokioIo::new(hyper::upgrade::on(connect).await?)).await?;
        let service = service_fn(move |request: Request<Incoming>| {
            let is_authorized = self.verifier.accepts(request.headers());
            push(request, is_authorized, inbox.clone())
        });
        let connection = http_server().serve_connection(TokioIo::new(stream), service).into_owned();
        connection.await.map_err(anyhow::Error::from_boxed)
    }
}

async fn push(
    request: Request<Incoming>,
    is_authorized: bool,
    inbox: Inbox,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let payload = read_body(body).await?;
    let (status, reason) = match refusal(&head, is_authorized, &payload) {
        Some(refusal) => refusal,
        None => match inbox.ask(payload).await? {
            StatusCode::OK => return Ok(Response::default()),
            StatusCode::BAD_REQUEST => (StatusCode::BAD_REQUEST, "PayloadEmpty"),
            status => (status, "ServiceUnavailable"),
        },
    };
    Ok(Response::builder().status(status).body(format!(r#"{{"reason":"{reason}"}}"#).into())?)
}

/// A refused push never reaches the provider, so the audit finds it lost.
fn refusal(
    head: &request::Parts,
    is_authorized: bool,
    payload: &[u8],
) -> Option<(StatusCode, &'static str)> {
    let token = head.uri.path().strip_prefix("/3/device/");
    let deliveries = read_deliveries(payload).unwrap_or_default();
    let mut messages = deliveries.iter().filter_map(Delivery::identity);
    let is_for_another = messages.any(|message| token != Some(&device_token(message.user)));
    let is_push = head.method == Method::POST && head.version == Version::HTTP_2;
    let checks = [
        (is_push, StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed"),
        (token.is_some(), StatusCode::NOT_FOUND, "BadPath"),
        (is_authorized, StatusCode::FORBIDDEN, "InvalidProviderToken"),
        (head.headers.contains_key("apns-topic"), StatusCode::BAD_REQUEST, "MissingTopic"),
        (payload.len() <= PAYLOAD_BYTES, StatusCode::PAYLOAD_TOO_LARGE, "PayloadTooLarge"),
        (!is_for_another, StatusCode::BAD_REQUEST, "BadDeviceToken"),
    ];
    checks.into_iter().find(|(holds, ..)| !holds).map(|(_, status, reason)| (status, reason))
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;
    use std::sync::Arc;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio_rustls::TlsConnector;
    use tokio_rustls::rustls::crypto::aws_lc_rs;
    use tokio_rustls::rustls::pki_types::CertificateDer;
    use tokio_rustls::rustls::pki_types::pem::PemObject;
    use tokio_rustls::rustls::{ClientConfig, RootCertStore};

    use super::*;
    use crate::clock::Clock;
    use crate::scenario::Scenario;
    use crate::sink::provider_token::tests::signed_with;
    use crate::sink::{Protocol, Sink};

    fn start() -> (Apns, Sink) {
        let (apns, scenario) = (Apns::new().unwrap(), Scenario::load("flood").unwrap());
        let protocol = Protocol::Apns(apns.clone());
        (apns, Sink::start(&scenario, protocol, Clock::start(), Arc::default()).unwrap())
    }

    async fn ask_proxy(proxy: SocketAddr, line: &str) -> (String, TcpStream) {
        let (mut stream, mut head) = (TcpStream::connect(proxy).await.unwrap(), String::new());
        stream
            .write_all(format!("{line} HTTP/1.1\r\nhost: sink\r\n\r\n").as_bytes())
            .await
            .unwrap();
        while !head.ends_with("\r\n\r\n") {
            head.push(stream.read_u8().await.unwrap().into());
        }
        (head, stream)
    }

    #[tokio::test]
    async fn the_proxy_leads_nowhere_else() {
        let (_, sink) = start();
        let own = sink.address;
        for line in [format!("CONNECT {own}"), format!("GET http://{own}/")] {
            assert!(ask_proxy(own, &line).await.0.starts_with("HTTP/1.1 403"), "{line}");
        }
    }

    #[tokio::test]
    async fn a_push_counts_only_if_apns_would_deliver_it_to_that_user() {
        let (apns, sink) = start();
        let (_, stream) = ask_proxy(sink.address, &format!("CONNECT {}:443", HOSTS[0])).await;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(apns.ca_pem.as_bytes()).unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let tls = TlsConnector::from(Arc::new(
            config.with_root_certificates(roots).with_no_client_auth(),
        ));
        let stream = tls.connect(HOSTS[0].try_into().unwrap(), stream).await.unwrap();
        let (mut sender, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);

        let cases = [
            (5, "apns-topic", 1, 200),
            (6, "apns-topic", 1, 400),
            (5, "x", 1, 400),
            (5, "apns-topic", 4096, 413),
        ];
        for (user, topic_header, text_bytes, status) in cases {
            let url = format!("https://{}/3/device/{}", HOSTS[0], device_token(user));
            let request = Request::post(url)
                .header("authorization", signed_with(&apns.key_pem))
                .header(topic_header, "app");
            let (reply, mut body) = sender.send_request(request.body(()).unwrap(), false).unwrap();
            let text = "x".repeat(text_bytes);
            let payload = format!(r#"{{"aps":{{"alert":"{text}"}},"id":"bulk-0","user":"u5"}}"#);
            body.send_data(payload.into(), true).unwrap();
            assert_eq!(reply.await.unwrap().status(), status);
        }
        assert_eq!(sink.finish().unwrap().arrivals.bulk.len(), 1);
    }
}
