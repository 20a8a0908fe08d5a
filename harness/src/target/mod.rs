//! What is measured: a child process that is known only by its public interface.

mod api;
mod baseline;
mod blocklist;
mod corelane;
mod gorush;
mod metrics;

use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use corelane_baselines::Design;
use serde::{Deserialize, Serialize};
use strum::Display;

pub use self::api::{Api, Funnel};
pub use self::baseline::{BaselineArgs, envelope_baseline};
pub use self::corelane::{command_with, write_embedded_config};
pub use self::metrics::Metrics;
use crate::audit::Promises;
use crate::files;
use crate::load::Ingress;
use crate::process::Process;
use crate::scenario::{Event, IntakeKind, Scenario};
use crate::sink::{Apns, Protocol};
use crate::stack::Namespace;

/// What starting a target may write to the output folder.
pub const FILES: [&str; 3] = [corelane::CONFIG_FILE, gorush::CONFIG_FILE, LOG_FILE];
pub const LOG_FILE: &str = "engine.log";
/// In the data folder of a target that speaks APNs.
const CA_FILE: &str = "ca.pem";
const KEY_FILE: &str = "key.p8";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Target {
    Corelane,
    /// Corelane in gorush's place: from `POST /api/push` to a sink that speaks APNs
    CorelaneApns,
    /// The floor: from Kafka to the sink, with no logic or state
    Relay,
    /// The relay with only the critical traffic, which shows the machine's own noise
    Control,
    /// One priority queue, a pool of workers, and a MongoDB count for each capped message
    SharedQueue,
    /// gorush, given by --engine, sending to a sink that speaks APNs
    Gorush,
}

/// A target, as one binary.
#[derive(Debug, Clone)]
pub struct Subject {
    pub target: Target,
    pub binary: PathBuf,
    /// Tells it from the others of one command.
    pub label: String,
}

/// All that a target's configuration follows from.
pub struct Launch<'a> {
    pub scenario: &'a Scenario,
    pub binary: &'a Path,
    /// For files that a user may want to see.
    pub out: &'a Path,
    /// Removed after the run.
    pub data_dir: &'a Path,
    pub sink: SocketAddr,
    pub protocol: &'a Protocol,
    pub namespace: Option<&'a Namespace>,
    /// Without one, the engine picks a port.
    pub address: Option<NodeAddress>,
}

#[derive(Clone, Copy)]
pub struct NodeAddress {
    pub listen: SocketAddr,
    /// Where other nodes reach it.
    pub advertise: SocketAddr,
}

/// How a target that has been started shows that it is ready.
pub enum Readiness {
    Engine,
    EngineAsGorush,
    Baseline(Namespace),
    Gorush(SocketAddr),
}

impl Target {
    pub fn needs_services(self) -> bool {
        matches!(self, Self::Relay | Self::Control | Self::SharedQueue)
    }

    pub fn promises(self) -> Promises {
        let is_engine = matches!(self, Self::Corelane | Self::CorelaneApns);
        Promises { exact_caps: self == Self::Corelane, order: is_engine }
    }

    fn speaks_apns(self) -> bool {
        matches!(self, Self::Gorush | Self::CorelaneApns)
    }

    /// The scenario without what this target lacks, and with its intake settled.
    pub fn adapt(self, mut scenario: Scenario, has_services: bool) -> Result<Scenario> {
        let usual =
            if has_services && scenario.nodes == 1 { IntakeKind::Kafka } else { IntakeKind::Http };
        scenario.intake = Some(match self {
            Self::Corelane => scenario.intake.unwrap_or(usual),
            Self::Gorush | Self::CorelaneApns => IntakeKind::Http,
            Self::Relay | Self::Control | Self::SharedQueue => IntakeKind::Kafka,
        });
        scenario.thresholds.retain(|threshold| has_services || !threshold.only_with_servers);
        if self != Self::Corelane {
            if let Some(lack) = only_in_corelane(&scenario) {
                bail!("it cannot play {}: only Corelane has {lack}", scenario.name);
            }
            scenario.thresholds.clear();
        }
        if !matches!(self, Self::Corelane | Self::SharedQueue) {
            scenario.caps.clear();
        }
        if self == Self::SharedQueue {
            // Each cap would cost it a count, and a careful team would find a way around that.
            scenario.caps.sort_by_key(|cap| (cap.lane.name(), !cap.outlasts_run(), cap.limit));
            scenario.caps.dedup_by_key(|cap| cap.lane);
        }
        if self.speaks_apns() {
            // APNs takes one push a request.
            scenario.channel.batch = 1;
        }
        if self == Self::Control {
            scenario.keep_only_critical()?;
        }
        Ok(scenario)
    }

    pub fn protocol(self) -> Result<Protocol> {
        Ok(if self.speaks_apns() { Protocol::Apns(Apns::new()?) } else { Protocol::Webhook })
    }

    /// Writes its config too.
    pub fn command(self, launch: &Launch) -> Result<(Command, Readiness)> {
        if let Protocol::Apns(apns) = launch.protocol {
            files::write(&launch.data_dir.join(CA_FILE), &apns.ca_pem)?;
            files::write(&launch.data_dir.join(KEY_FILE), &apns.key_pem)?;
        }
        Ok(match self {
            Self::Corelane => (corelane::command(launch)?, Readiness::Engine),
            Self::CorelaneApns => (corelane::command(launch)?, Readiness::EngineAsGorush),
            Self::Relay | Self::Control => baseline::command(Design::Relay, launch)?,
            Self::SharedQueue => baseline::command(Design::SharedQueue, launch)?,
            Self::Gorush => gorush::command(launch)?,
        })
    }
}

fn only_in_corelane(scenario: &Scenario) -> Option<&'static str> {
    let awaits_store = scenario.phases.iter().any(|phase| phase.until == Some(Event::Stored));
    let has_cluster = scenario.needs_failover() || scenario.needs_servers();
    let needs = [
        (scenario.has_schedules(), "scheduled messages"),
        (!scenario.tenants.is_empty(), "tenants"),
        (scenario.has_probes(), "traces"),
        (scenario.has_calls(), "campaigns"),
        (scenario.money.is_some(), "red envelopes"),
        (has_cluster, "promises for several nodes, and for faults other than a `stop`"),
        (awaits_store, "the store and the metrics that `until = \"stored\"` waits for"),
    ];
    needs.into_iter().find_map(|(is_needed, what)| is_needed.then_some(what))
}

impl Readiness {
    /// `None` until the target is ready.
    pub fn ingress(&self, process: &Process) -> Result<Option<Ingress>> {
        let log = process.log_end()?;
        Ok(match self {
            Self::Engine => corelane::ready_address(&log).map(Ingress::Http),
            Self::EngineAsGorush => corelane::ready_address(&log).map(Ingress::Gorush),
            Self::Baseline(namespace) => {
                log.contains(corelane_baselines::READY).then(|| Ingress::Kafka(namespace.clone()))
            }
            Self::Gorush(address) => {
                TcpStream::connect(address).ok().map(|_| Ingress::Gorush(*address))
            }
        })
    }
}

/// The first line of what the binary says to `--version`.
pub fn version(binary: &Path) -> Option<String> {
    let output = Command::new(binary).arg("--version").stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().next().filter(|_| output.status.success()).map(str::to_owned)
}

/// From a version such as `corelane 0.1.0 (commit 0123456789ab)`.
pub fn commit(version: &str) -> Option<String> {
    Some(version.split_once("(commit ")?.1.strip_suffix(')')?.to_owned())
}
