//! `corelane send`: a client of `POST /v1/messages`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use corelane_core::limits::REQUEST_BYTES;
use corelane_net::Endpoint;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::BadInput;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).args(["user", "file"]))]
pub struct SendCommand {
    /// The node's address
    #[arg(long, env = "CORELANE_URL", default_value = "http://127.0.0.1:8088")]
    url: String,
    /// A tenant's or an admin's key
    #[arg(long, env = "CORELANE_KEY", hide_env_values = true)]
    key: Option<String>,
    /// Send this file's messages (JSON, an array, or JSON Lines) as one request; `-` is stdin
    #[arg(long, conflicts_with = "Fields")]
    file: Option<PathBuf>,
    /// Makes it safe to run the command again when messages have no ids
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    fields: Fields,
}

/// The node takes a null as absent.
#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Message")]
struct Fields {
    /// The recipient
    #[arg(long)]
    user: Option<String>,
    /// A repeat of the same id to the same user is dropped
    #[arg(long)]
    id: Option<String>,
    /// [default: normal]
    #[arg(long, value_parser = ["critical", "normal", "bulk"])]
    lane: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    body: Option<String>,
    /// A JSON object
    #[arg(long, value_parser = |json: &str| RawValue::from_string(json.to_owned()))]
    data: Option<Box<RawValue>>,
    #[arg(long)]
    tenant: Option<String>,
    #[arg(long)]
    campaign: Option<String>,
    #[arg(long)]
    scene: Option<String>,
    #[arg(long)]
    channel: Option<String>,
    /// How long to keep trying, such as 90s [default: 24h]
    #[arg(long)]
    ttl: Option<String>,
    /// When to give up, in RFC 3339
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
}

impl SendCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let endpoint = Endpoint::parse(&format!("{}/v1/messages", self.url.trim_end_matches('/')))
            .map_err(|error| BadInput(format!("--url {error}")))?;
        let request = self.request(&endpoint)?;
        let exchange = async { tokio::time::timeout(TIMEOUT, post(&endpoint, request)).await? };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (status, reply) = (runtime.block_on(exchange))
            .with_context(|| format!("no answer from {}", endpoint.authority()))?;
        if status == StatusCode::ACCEPTED {
            return Ok(io::stdout().write_all(&reply)?);
        }
        let problem: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let refusal = format!("{status}: {}", problem["detail"].as_str().unwrap_or("no details"));
        if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS {
            bail!(BadInput(refusal));
        }
        bail!(refusal)
    }

    fn request(&self, endpoint: &Endpoint) -> anyhow::Result<Request<Full<Bytes>>> {
        let body = match &self.file {
            Some(path) => {
                read(path).map_err(|error| BadInput(format!("{}: {error}", path.display())))?
            }
            None => serde_json::to_vec(&self.fields)?,
        };
        let mut request = Request::post(endpoint.target())
            .header(HOST, endpoint.authority())
            .header(CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            request = request.header(AUTHORIZATION, format!("Bearer {key}"));
        }
        if let Some(key) = &self.idempotency_key {
            request = request.header("idempotency-key", key);
        }
        Ok(request
            .body(body.into())
            .map_err(|_| BadInput("a key must be printable text".into()))?)
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)? > REQUEST_BYTES {
        return Err(io::Error::other(format!(
            "larger than the {REQUEST_BYTES} bytes of one request"
        )));
    }
    Ok(bytes)
}

async fn post(
    endpoint: &Endpoint,
    request: Request<Full<Bytes>>,
) -> anyhow::Result<(StatusCode, Bytes)> {
    let stream = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
    if !endpoint.is_tls {
        return exchange(stream, request).await;
    }
    let connector = corelane_net::connector(corelane_net::roots(None)?, &["http/1.1"]);
    exchange(endpoint.secure(&connector, stream).await?, request).await
}

async fn exchange(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> anyhow::Result<(StatusCode, Bytes)> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(io)).await?;
    tokio::spawn(connection);
    let response = sender.send_request(request).await?;
    Ok((response.status(), response.collect().await?.to_bytes()))
}
