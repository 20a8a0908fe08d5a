//! Servers for one run alone, so that its faults and its settings reach nobody else. Their data lies
//! beside the engine's, so that both sync to one disk.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use tempfile::TempDir;

use super::kafka::{self, Broker};
use super::lifecycle::{READY_POLL, READY_TIMEOUT};
use super::server::ANSWER_TIMEOUT;
use super::{Cache, Endpoints, Namespace, Record, install, mongo, redis};
use crate::files;
use crate::lane::Lane;
use crate::port::Port;
use crate::process::Process;
use crate::scenario::{Part, Scenario};
use crate::usage::{ProcessSet, Processes};
use crate::wait::Interrupt;

/// By default it lingers for 15 s after SIGTERM.
const MONGOD_SHUTDOWN: &str = "--setParameter=shutdownTimeoutMillisForSignaledShutdown=1000";

/// Gives the address at which a node reaches a server.
type Route<'a> = &'a mut dyn FnMut(usize, Part, SocketAddr) -> Result<SocketAddr>;

/// The servers are killed, and then their data removed, when this is dropped.
pub struct Cluster {
    members: Vec<Member>,
    pub processes: Processes,
    id: String,
    ports: Vec<Port>,
    data: TempDir,
    logs: PathBuf,
    interrupt: Interrupt,
}

/// One server process. It is killed when this is dropped, stopped or not.
pub struct Member {
    part: Part,
    /// From 1, among those of its kind.
    pub number: u32,
    /// Of all of its kind, itself included.
    addresses: Vec<SocketAddr>,
    pub process: Process,
}

impl Cluster {
    /// It has no members yet.
    pub fn new(out: &Path, logs: PathBuf, interrupt: &Interrupt) -> Result<Self> {
        let (id, data) = (Record::random_id(), files::data_folder(out)?);
        let (members, processes, ports) = Default::default();
        Ok(Self { members, processes, id, ports, data, logs, interrupt: interrupt.clone() })
    }

    /// Starts Kafka, MongoDB and Redis. Returns how the harness reaches them, by connections that no
    /// fault touches, and then how each node does.
    pub fn start_all(&mut self, scenario: &Scenario, route: Route) -> Result<Vec<Endpoints>> {
        let (programs, id) = (super::programs()?, self.id.clone());
        eprintln!("Starting Kafka, MongoDB and Redis for this run alone");
        let (mongodb, redis) = (self.reserve(scenario.servers.mongodb)?, self.reserve(1)?[0]);
        for address in &mongodb {
            let mut command = mongo::command(&programs.mongod, address.port(), &id);
            command.arg(MONGOD_SHUTDOWN);
            self.start(Part::Mongodb, &mongodb, None, |_, _| Ok(command))?;
        }
        let command = redis::command(&programs.redis_server, redis.port(), &id);
        self.start(Part::Redis, &[redis], None, |_, _| Ok(command))?;
        let brokers = self.start_kafka(&programs.broker, scenario, route)?;
        self.await_ready()?;

        let of_set = format!("mongodb://{}/?replicaSet={id}", mongodb.iter().join(","));
        let endpoints = |(place, brokers): (usize, &Vec<SocketAddr>)| {
            let mut reach =
                |part, to| place.checked_sub(1).map_or(Ok(to), |node| route(node, part, to));
            let relay = Some(reach(Part::Mongodb, mongodb[0])?).filter(|&it| it != mongodb[0]);
            Ok(Endpoints {
                kafka_brokers: brokers.iter().join(","),
                kafka_access: Default::default(),
                // A driver that discovered the set would go round the relay.
                mongodb_uri: relay.map_or(of_set.clone(), mongo::direct_uri),
                redis_url: Some(format!("redis://{}", reach(Part::Redis, redis)?)),
            })
        };
        brokers.iter().enumerate().map(endpoints).collect()
    }

    /// For a baseline: one MongoDB, or else one Redis that syncs its log before each reply and never
    /// pauses to rewrite it.
    pub fn start_one(&mut self, part: Part) -> Result<SocketAddr> {
        let (address, cache) = (self.reserve(1)?[0], Cache::locate()?);
        let find = |it: install::Program| cache.lock().and_then(|_lock| it.find_or_install(&cache));
        let command = if part == Part::Mongodb {
            mongo::command(&find(install::MONGOD)?, address.port(), &self.id)
        } else {
            let mut command = redis::command(&find(install::REDIS)?, address.port(), &self.id);
            command.args(["--appendonly", "yes", "--appendfsync", "always"]);
            command.args(["--auto-aof-rewrite-percentage", "0"]);
            command
        };
        self.start(part, &[address], Some("server"), |_, _| Ok(command))?;
        self.await_ready().map(|()| address)
    }

    /// The member whose failure matters most: MongoDB's primary, or the broker that leads the first
    /// partition of the namespace's critical topic.
    pub fn leader(&self, part: Part, namespace: &Namespace) -> Result<&Member> {
        let members = || self.members.iter().filter(|member| member.part == part);
        let addresses = &members().next().context("no such server")?.addresses;
        let number = match part {
            _ if addresses.len() == 1 => 1,
            Part::Kafka => {
                kafka::leader(namespace.endpoints.kafka_client(), &namespace.topic(Lane::Critical))?
            }
            _ => mongo::primary(addresses, &self.id)? as u32 + 1,
        };
        members().find(|member| member.number == number).context("no such member")
    }

    /// Succeeds once it serves, and has caught up so far that another of its kind could fail.
    pub fn probe(&self, Member { part, number, addresses, .. }: &Member) -> Result<()> {
        let (address, id) = (addresses[*number as usize - 1], &self.id);
        TcpStream::connect_timeout(&address, ANSWER_TIMEOUT)?;
        match part {
            Part::Kafka => kafka::probe_whole(address, addresses.len()),
            Part::Mongodb => mongo::initiate(addresses, id)
                .and_then(|()| mongo::primary(addresses, id).map(drop)),
            _ => redis::probe(address, id),
        }
    }

    fn await_ready(&self) -> Result<()> {
        for member in &self.members {
            let (part, began) = (member.part, Instant::now());
            while let Err(cause) = self.probe(member) {
                self.interrupt.check()?;
                self.members.iter().try_for_each(Member::poll)?;
                if began.elapsed() > READY_TIMEOUT {
                    let error = anyhow!("{part} was not ready within {READY_TIMEOUT:?}: {cause:#}");
                    return Err(member.process.explain(error));
                }
                std::thread::sleep(READY_POLL);
            }
        }
        Ok(())
    }

    /// Returns the brokers' addresses for the harness, and then for each node.
    ///
    /// A client is told the addresses of the listener that it asked, so each node has a listener of
    /// its own on every broker, which is advertised at that node's relay.
    fn start_kafka(
        &mut self,
        broker: &Broker,
        scenario: &Scenario,
        route: Route,
    ) -> Result<Vec<Vec<SocketAddr>>> {
        let (count, id) = (scenario.servers.kafka, self.id.clone());
        let (addresses, controllers) = (self.reserve(count)?, self.reserve(count)?);
        let mut bootstraps = vec![addresses.clone()];
        bootstraps.resize(scenario.nodes as usize + 1, Vec::new());
        for (number, &address) in (1..).zip(&addresses) {
            self.interrupt.check()?;
            let mut listeners = vec![(address, address)];
            for (node, bound) in self.reserve(scenario.nodes)?.into_iter().enumerate() {
                let advertised = route(node, Part::Kafka, bound)?;
                listeners.push((bound, advertised));
                bootstraps[node + 1].push(advertised);
            }
            let settings = kafka::member_settings(number, &controllers, &listeners);
            let command = |folder: &Path, log: &Path| broker.prepare(&settings, &id, folder, log);
            self.start(Part::Kafka, &addresses, None, command)?;
        }
        Ok(bootstraps)
    }

    /// Starts the next member of those at the `addresses`. `command` is given its folder and its log,
    /// which is named after it unless there is a `log_name`.
    fn start(
        &mut self,
        part: Part,
        addresses: &[SocketAddr],
        log_name: Option<&str>,
        command: impl FnOnce(&Path, &Path) -> Result<Command>,
    ) -> Result<()> {
        let number = self.members.iter().filter(|member| member.part == part).count() as u32 + 1;
        self.processes.extend((number == 1).then(|| (part.into(), ProcessSet::default())));
        let (kind, measured_in) = self.processes.last().cloned().context("no server")?;
        let name = format!("{kind}-{number}");
        let log = self.logs.join(log_name.unwrap_or(&name)).with_extension("log");
        let folder = self.data.path().join(name);
        files::create_folder(&folder)?;
        let mut command = command(&folder, &log)?;
        // Out of reach of the terminal's Ctrl-C, so that the run can end its nodes first.
        command.current_dir(folder).process_group(0);
        let process = Process::start(&format!("{kind} {number}"), command, log, &[], measured_in)?;
        self.members.push(Member { part, number, addresses: addresses.to_vec(), process });
        Ok(())
    }

    fn reserve(&mut self, count: u32) -> Result<Vec<SocketAddr>> {
        (0..count).map(|_| Ok(self.ports.push_mut(Port::reserve()?).address)).collect()
    }
}

impl Member {
    /// Fails if it has ended by itself.
    pub fn poll(&self) -> Result<()> {
        self.process.poll().map_err(|error| self.process.explain(error))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // Its data is about to go. If this fails, the process's own drop says so.
        _ = self.process.kill();
    }
}
