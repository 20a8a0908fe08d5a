//! The engine's routes that steer a run, asked one at a time.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::Deserialize;

use super::Metrics;
use crate::h2c::Connection;
use crate::lane::Lane;
use crate::worker;

/// For what is asked while phases play, and can be asked again.
const BRIEF: Duration = Duration::from_secs(2);
const PATIENT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy)]
pub struct Api(pub SocketAddr);

/// One row of `/v1/stats`.
#[derive(Debug, PartialEq, Eq, Deserialize)]
pub struct Funnel {
    pub tenant: String,
    pub lane: Lane,
    pub pending: u64,
}

impl Api {
    pub fn is_ready(self) -> bool {
        self.ask("/readyz", None, BRIEF).is_ok()
    }

    /// `None` if the engine does not answer.
    pub fn metrics(self) -> Option<Metrics> {
        let text = self.ask("/metrics", None, BRIEF).ok()?;
        Some(Metrics::parse(&String::from_utf8_lossy(&text)))
    }

    pub fn pause(self, tenant: &str) -> Result<()> {
        let path = format!("/v1/tenants/{tenant}/limits");
        self.ask(&path, Some(r#"{"paused":true}"#), PATIENT).map(drop)
    }

    /// One page holds them all, since no message has a campaign.
    pub fn funnels(self) -> Result<Vec<Funnel>> {
        #[derive(Deserialize)]
        struct Stats {
            funnels: Vec<Funnel>,
        }

        let stats = serde_json::from_slice::<Stats>(&self.ask("/v1/stats", None, PATIENT)?);
        Ok(stats.context("read /v1/stats")?.funnels)
    }

    /// A PUT of `json`, or else a GET.
    fn ask(self, path: &str, json: Option<&'static str>, timeout: Duration) -> Result<Bytes> {
        let exchange = async {
            let connection = Connection::open(self.0).await?;
            match json {
                Some(json) => connection.put_json(path, json.into()).await,
                None => connection.get(path).await,
            }
        };
        let reply = worker::runtime()?
            .block_on(async { tokio::time::timeout(timeout, exchange).await? })
            .with_context(|| format!("ask for {path}"))?;
        ensure!(reply.status().is_success(), "{path} answered {}", reply.status());
        Ok(reply.into_body())
    }
}
