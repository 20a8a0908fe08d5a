//! The engine's routes that steer a run, asked one at a time.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::client::{Connection, JSON, Reply, Request};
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
    pub opened: u64,
}

impl Api {
    pub fn is_ready(self) -> bool {
        self.send(&Request::get("/readyz"), BRIEF).is_ok_and(|reply| reply.status().is_success())
    }

    /// `None` if the engine does not answer.
    pub fn metrics_text(self) -> Option<String> {
        let reply = self.send(&Request::get("/metrics"), BRIEF).ok()?;
        Some(String::from_utf8_lossy(reply.body().ok()?).into_owned())
    }

    pub fn pause(self, tenant: &str) -> Result<()> {
        let request =
            Request::put(format!("/v1/tenants/{tenant}/limits"), r#"{"paused":true}"#.into());
        self.send(&request, PATIENT).with_context(|| format!("pause {tenant}"))?.body().map(drop)
    }

    /// One page holds them all, since a scenario has few campaigns that send.
    pub fn funnels(self) -> Result<Vec<Funnel>> {
        #[derive(Deserialize)]
        struct Stats {
            funnels: Vec<Funnel>,
        }

        let reply = self.send(&Request::get("/v1/stats"), PATIENT).context("ask for /v1/stats")?;
        Ok(reply.json::<Stats>()?.funnels)
    }

    pub fn registered_users(self) -> Result<u32> {
        #[derive(Deserialize)]
        struct Count {
            users: u32,
        }

        let request = Request::post("/v1/audiences/count", JSON, r#"{"audience":"all"}"#.into());
        Ok(self.send(&request, PATIENT)?.json::<Count>()?.users)
    }

    pub fn tokens_of(self, user: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Settings {
            #[serde(default)]
            devices: Vec<Device>,
        }
        #[derive(Deserialize)]
        struct Device {
            token: String,
        }

        let reply = self.send(&Request::get(format!("/v1/users/{user}")), PATIENT)?;
        Ok(reply.json::<Settings>()?.devices.into_iter().map(|device| device.token).collect())
    }

    fn send(self, request: &Request, timeout: Duration) -> Result<Reply> {
        worker::block_on(timeout, async { Connection::open(self.0).await?.send(request).await })
    }
}
