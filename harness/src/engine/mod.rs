//! The engine under test, as a child process that is known only by its public interface.

mod config;
mod metrics;
mod process;

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

pub use self::config::{Cluster, config};
pub use self::metrics::Timing;
pub use self::process::Process;
use crate::h2c::Connection;
use crate::lane::Lane;
use crate::worker;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub fn is_ready(address: SocketAddr) -> bool {
    get(address, "/readyz").is_ok()
}

/// The engine's own account of the time from reading a message to its first attempt.
pub fn dispatch_timing(address: SocketAddr, lane: Lane) -> Option<Timing> {
    Timing::parse(&get(address, "/metrics").ok()?, "corelane_dispatch_seconds", lane)
}

pub fn version(binary: &Path) -> Option<String> {
    let output = Command::new(binary).arg("--version").output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn get(address: SocketAddr, path: &str) -> Result<String> {
    let exchange = async { Connection::open(address).await?.get(path).await };
    let reply = worker::runtime()?
        .block_on(async { tokio::time::timeout(PROBE_TIMEOUT, exchange).await })??;
    ensure!(reply.status().is_success(), "{path} answered {}", reply.status());
    Ok(String::from_utf8(reply.into_body().into())?)
}
