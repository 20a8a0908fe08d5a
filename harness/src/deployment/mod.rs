//! What a run has started for itself: its nodes and their data, perhaps servers, and the relays
//! between them. Scenarios of both kinds start their targets here.
//!
//! Faults reach processes and connections only through a deployment, which knows no others.

mod network;

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use humantime::format_duration;
use rustix::process::Signal;
use tempfile::TempDir;

pub use self::network::Condition;
use self::network::Network;
use crate::files;
use crate::load::Ingress;
use crate::port::Port;
use crate::process::Process;
use crate::scenario::{Part, Scenario};
use crate::sink::Protocol;
use crate::stack::{Cluster, Endpoints, Namespace};
use crate::target::{Api, LOG_FILE, Launch, Metrics, NodeAddress, Readiness, Subject};
use crate::usage::{HARNESS, ProcessSet, Processes, TARGET};
use crate::wait::{self, READY_TIMEOUT};

/// In the output folder. It has a folder for each of several nodes, and a log for each server.
pub const LOGS_FOLDER: &str = "cluster-logs";
/// A target's connections break a moment before its end shows.
const DYING: Duration = Duration::from_millis(100);

/// When it is dropped, its processes end and its data is removed.
pub struct Deployment {
    pub nodes: Vec<Node>,
    target: ProcessSet,
    servers: Option<Cluster>,
    /// As far as their processes are known.
    server_processes: Processes,
    /// How each node reaches the run's own `servers`.
    routes: Vec<Endpoints>,
    pub network: Network,
    pub namespace: Option<Namespace>,
    data_dir: TempDir,
}

pub struct Node {
    pub process: Process,
    readiness: Readiness,
    /// Only where clients or other nodes must find it again.
    port: Option<Port>,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.port.as_ref().is_some_and(|port| Api(port.address).is_ready())
    }

    pub fn metrics(&self) -> Option<Metrics> {
        Some(Metrics::parse(&Api(self.port.as_ref()?.address).metrics_text()?))
    }
}

impl Deployment {
    /// It has no nodes yet, and no servers.
    pub fn new(out: &Path) -> Result<Self> {
        files::create_folder(out)?;
        let (nodes, target, servers, server_processes, routes, network, namespace) =
            Default::default();
        let data_dir = files::data_folder(out)?;
        Ok(Self { nodes, target, servers, server_processes, routes, network, namespace, data_dir })
    }

    /// Takes a namespace on servers that others may use too.
    pub fn share_servers(&mut self, endpoints: Endpoints, processes: Processes) -> &Namespace {
        self.server_processes = processes;
        self.namespace.insert(Namespace::new(endpoints))
    }

    pub fn start_servers(&mut self, empty: Cluster, scenario: &Scenario) -> Result<()> {
        let servers = self.servers.insert(empty);
        let route = &mut |node, part, to| self.network.route(scenario, node, part, to);
        self.routes = servers.start_all(scenario, route)?;
        self.namespace = Some(Namespace::new(self.routes.remove(0)));
        self.server_processes = servers.processes.clone();
        Ok(())
    }

    /// MongoDB or Redis alone, for a baseline.
    pub fn start_server(&mut self, empty: Cluster, part: Part) -> Result<SocketAddr> {
        let servers = self.servers.insert(empty);
        servers.start_one(part).inspect(|_| self.server_processes = servers.processes.clone())
    }

    /// They take the place of earlier ones, on the same data, and leave their configs and logs in `out`.
    pub fn start_nodes(
        &mut self,
        subject: &Subject,
        scenario: &Scenario,
        (sink, protocol): (SocketAddr, &Protocol),
        out: &Path,
    ) -> Result<()> {
        (self.nodes, self.target) = Default::default();
        for index in 0..scenario.nodes as usize {
            let own_folder = out.join(LOGS_FOLDER).join(format!("node-{}", index + 1));
            let out = if scenario.nodes == 1 { out } else { &own_folder };
            files::create_folder(out)?;
            let port = scenario.needs_failover().then(Port::reserve).transpose()?;
            let mut route = |part, to| self.network.route(scenario, index, part, to);
            let address = port.as_ref().map(|&Port { address: listen, .. }| {
                route(Part::Peers, listen).map(|advertise| NodeAddress { listen, advertise })
            });
            let namespace = self.namespace.clone().map(|ours| match self.routes.get(index) {
                Some(endpoints) => Namespace { endpoints: endpoints.clone(), ..ours },
                None => ours,
            });
            let (command, readiness) = subject.target.command(&Launch {
                scenario,
                binary: &subject.binary,
                out,
                data_dir: self.data_dir.path(),
                address: address.transpose()?,
                sink: route(Part::Sink, sink)?,
                protocol,
                namespace: namespace.as_ref(),
            })?;
            self.start_node(command, readiness, out, &scenario.pinning.target)?.port = port;
        }
        Ok(())
    }

    pub fn start_node(
        &mut self,
        command: Command,
        readiness: Readiness,
        out: &Path,
        cpus: &[usize],
    ) -> Result<&mut Node> {
        let process =
            Process::start("the target", command, out.join(LOG_FILE), cpus, self.target.clone())?;
        Ok(self.nodes.push_mut(Node { process, readiness, port: None }))
    }

    /// Until every node is ready, and has its share of the `partitions`. `pause` passes the time.
    pub fn await_ready(
        &self,
        partitions: u32,
        mut pause: impl FnMut() -> Result<()>,
    ) -> Result<Vec<Ingress>> {
        let ready = wait::until(READY_TIMEOUT, Duration::ZERO, || {
            pause()?;
            self.poll()?;
            let ingresses = self.nodes.iter().map(|node| node.readiness.ingress(&node.process));
            Ok(ingresses.collect::<Result<Option<_>>>()?.filter(|_| self.is_balanced(partitions)))
        });
        ready?.with_context(|| {
            format!("the target was not ready after {}", format_duration(READY_TIMEOUT))
        })
    }

    /// Whether all `partitions` are served, and spread as evenly as they can be.
    fn is_balanced(&self, partitions: u32) -> bool {
        let least = partitions / self.nodes.len() as u32;
        let served = |node: &Node| Some(node.metrics()?.partitions? as u32);
        let share = |node| served(node).filter(|it| (least..=least + 1).contains(it));
        self.nodes.len() == 1
            || self.nodes.iter().map(share).sum::<Option<u32>>() == Some(partitions)
    }

    pub fn own_servers(&self) -> Option<(&Cluster, &Namespace)> {
        self.servers.as_ref().zip(self.namespace.as_ref())
    }

    pub fn processes(&self) -> Processes {
        let own = [(TARGET, self.target.clone()), (HARNESS, ProcessSet::of(std::process::id()))];
        [&own, &self.server_processes[..]].concat()
    }

    /// An embedded node's count has the lanes' logs. A database's has not: how long Kafka keeps
    /// records is a setting of its own.
    pub fn stored_bytes(&self) -> Result<u64> {
        match &self.namespace {
            Some(namespace) => namespace.database_bytes(),
            None => self.data_dir.path().read_dir()?.map(|file| Ok(file?.metadata()?.len())).sum(),
        }
    }

    /// Fails if a node or a relay has ended by itself.
    pub fn poll(&self) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.process.poll())?;
        self.network.poll()
    }

    /// All at once, so that none takes over partitions only to give them up. Each must end well.
    pub fn stop_nodes(&self) -> Result<()> {
        std::thread::scope(|scope| {
            let stop =
                |Node { process, .. }: &Node| process.stop().map_err(|it| process.explain(it));
            let stops = Vec::from_iter(self.nodes.iter().map(|it| scope.spawn(move || stop(it))));
            stops.into_iter().try_for_each(|stop| stop.join().ok().context("a stop panicked")?)
        })
    }

    /// The end of a node is the better reason for a failure, and its log explains it.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        std::thread::sleep(DYING);
        let mut processes = self.nodes.iter().map(|node| &node.process);
        let ended = processes.find_map(|process| Some(process.explain(process.poll().err()?)));
        ended.unwrap_or_else(|| match &self.nodes[..] {
            [only] => only.process.explain(error),
            _ => error,
        })
    }

    pub fn kill_nodes(&self) {
        self.nodes.iter().for_each(|node| _ = node.process.signal(Signal::KILL));
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        // Their data is about to go, and with a server down they would take long over a clean stop.
        if self.servers.is_some() {
            self.kill_nodes();
        }
        // First, so that none outlives what it talks to.
        self.nodes.clear();
        self.namespace.iter().filter(|_| self.servers.is_none()).for_each(Namespace::remove);
    }
}
