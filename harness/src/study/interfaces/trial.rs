//! Times one interface on a fresh node.

use std::cell::Cell;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, future, stream};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::interface::{Interface, topic};
use super::receiver::Receiver;
use super::requests::{self, DEVICES, Requests};
use crate::client::{Connection, Http1Pool, Request, is_transient};
use crate::deployment::Deployment;
use crate::run::Testbed;
use crate::scenario::Scenario;
use crate::sink::Protocol;
use crate::stack::Namespace;
use crate::target::{self, Api, Launch, Metrics, Readiness, Target};
use crate::usage::{HARNESS, TARGET};
use crate::wait::{self, Interrupt, TICK};
use crate::{files, worker};

const TIMEOUT: Duration = Duration::from_mins(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// Enough for the kernel to spread them evenly over the shards.
const CONNECTIONS: usize = 16;
const SMALL_REQUESTS_IN_FLIGHT: usize = 512;
const LARGE_REQUESTS_IN_FLIGHT: usize = 4;
const TOPIC_PARTITIONS: u32 = 8;

/// For each delivery, receipt or device.
pub struct Cost {
    pub cpu_us: f64,
    pub cpu_with_servers_us: f64,
    pub per_second: f64,
}

struct Trial<'a> {
    interface: Interface,
    requests: Requests,
    receiver: Receiver,
    deployment: &'a Deployment,
    interrupt: &'a Interrupt,
    node: SocketAddr,
}

/// `work` is how many deliveries, receipts or devices there are to be.
pub fn run(
    testbed: &Testbed,
    (scenario, binary): (&Scenario, &Path),
    interface: Interface,
    work: u32,
    out: &Path,
) -> Result<Cost> {
    let (receiver, folder) = (Receiver::start(interface.has_tls())?, files::data_folder(out)?);
    let mut deployment = testbed.deploy(Target::Corelane, scenario, out)?;
    let namespace = deployment.namespace.as_ref();
    if let Some(namespace) = namespace.filter(|_| interface.has_topic()) {
        namespace.create_named_topics(&[topic(namespace)], TOPIC_PARTITIONS)?;
    }
    let (data_dir, sink, protocol) = (folder.path(), receiver.address, &Protocol::Webhook);
    let launch =
        Launch { scenario, binary, out, data_dir, sink, protocol, namespace, address: None };
    let command = target::command_with(&launch, interface.config(&receiver, data_dir, namespace)?)?;
    deployment.start_node(command, Readiness::Engine, out, &[])?;

    let (deployment, interrupt) = (&deployment, &testbed.interrupt);
    let play = || {
        let pause = || interrupt.check().map(|()| std::thread::sleep(TICK));
        let ingress = deployment.await_ready(scenario.engine.partitions, pause)?;
        let node = ingress.first().and_then(|it| it.api()).context("it has no API")?;
        let requests = Requests::new(interface);
        Trial { interface, requests, receiver, deployment, interrupt, node }.play(work)
    };
    let cost = play().map_err(|error| deployment.explain(error))?;
    deployment.stop_nodes().map(|()| cost)
}

impl Trial<'_> {
    fn play(&mut self, work: u32) -> Result<Cost> {
        match self.interface {
            Interface::Devices => self
                .time(work, |it| it.send(work, 1, |users| Ok(requests::one_device(users.start)))),
            Interface::Receipts => {
                self.deliver(work, work)?;
                self.time(work, |it| it.send(work, 1, |ids| Ok(requests::receipt(ids.start))))
            }
            Interface::ThreeDevices => {
                let users = work / DEVICES;
                self.send(users, 1, |users| Ok(requests::all_devices(users.start)))?;
                self.time(users * DEVICES, |it| it.deliver(users, users * DEVICES))
            }
            _ => self.time(work, |it| it.deliver(work, work)),
        }
    }

    fn time(&mut self, count: u32, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<Cost> {
        let processes = self.deployment.processes();
        let cpu_of = |is_counted: fn(&str) -> bool| -> Result<Duration> {
            processes.iter().filter(|(name, _)| is_counted(name)).map(|it| it.1.cpu_time()).sum()
        };
        let cpu = || anyhow::Ok([cpu_of(|it| it == TARGET)?, cpu_of(|it| it != HARNESS)?]);
        let (before, began) = (cpu()?, Instant::now());
        work(self)?;
        let (after, count) = (cpu()?, f64::from(count));
        let [cpu_us, cpu_with_servers_us] =
            [0, 1].map(|at| (after[at] - before[at]).as_secs_f64() * 1e6 / count);
        Ok(Cost { cpu_us, cpu_with_servers_us, per_second: count / began.elapsed().as_secs_f64() })
    }

    /// Returns once just so many deliveries have arrived, and the store has every ending.
    fn deliver(&mut self, messages: u32, deliveries: u32) -> Result<()> {
        let (deliveries, namespace) = (u64::from(deliveries), self.deployment.namespace.as_ref());
        match namespace.filter(|_| self.interface == Interface::Source) {
            Some(namespace) => self.produce(namespace, messages)?,
            None => self.send(messages, self.requests.messages_in_each(), |it| {
                self.requests.messages(it)
            })?,
        }
        let topic = namespace.filter(|_| self.interface == Interface::KafkaChannel);
        let (receiver, node) = (&mut self.receiver, Api(self.node));
        let is_done = |text: String| Metrics::parse(&text).all_done() >= Some(messages.into());
        let mut seen = 0;
        let has_ended = wait::until(TIMEOUT, LOOK_INTERVAL, || {
            self.interrupt.check().and_then(|()| self.deployment.poll())?;
            // The metrics cost the node CPU, so they are not asked for while deliveries arrive.
            let is_quiet = std::mem::replace(&mut seen, receiver.deliveries()?) == seen;
            Ok((is_quiet && node.metrics_text().is_some_and(is_done)).then_some(()))
        })?;
        let arrived = topic.map_or_else(|| receiver.deliveries(), records_in_topic)?;
        let is_whole = has_ended.is_some() && arrived == deliveries;
        ensure!(is_whole, "{arrived} deliveries arrived, and {deliveries} were due");
        Ok(())
    }

    /// Each request is made of a range of the numbers below `count`, and must succeed.
    fn send(
        &self,
        count: u32,
        each: u32,
        make: impl Fn(Range<u32>) -> Result<Request>,
    ) -> Result<()> {
        let is_http1 = matches!(self.interface, Interface::Http1One | Interface::Http1Large);
        let in_flight = if each == 1 { SMALL_REQUESTS_IN_FLIGHT } else { LARGE_REQUESTS_IN_FLIGHT };
        worker::block_on(TIMEOUT, async {
            let (pool, repeats) = (Http1Pool::new(self.node, in_flight), Cell::new(0));
            let connections = (0..CONNECTIONS).map(|_| Connection::open(self.node));
            let connections = future::try_join_all(connections).await?;
            let send = async |(index, first): (usize, u32)| {
                self.interrupt.check()?;
                let request = make(first..count.min(first + each))?;
                let connection = &connections[index % CONNECTIONS];
                let reply = match is_http1 {
                    true => pool.send(request).await?,
                    false => connection.send_repeating(&request, is_transient, &repeats).await?,
                };
                reply.body().map(drop)
            };
            let firsts = stream::iter((0..count).step_by(each as usize).enumerate());
            firsts.map(Ok).try_for_each_concurrent(in_flight, send).await
        })
    }

    fn produce(&self, namespace: &Namespace, messages: u32) -> Result<()> {
        let mut client = namespace.endpoints.kafka_client();
        let client = client.set("linger.ms", "20").set("queue.buffering.max.messages", "0");
        let (producer, topic): (BaseProducer, _) = (client.create()?, topic(namespace));
        let mut line = Vec::new();
        for number in 0..messages {
            line.clear();
            self.requests.append_message(number, &mut line)?;
            let record = BaseRecord::<(), _>::to(&topic).payload(line.trim_ascii_end());
            producer.send(record).map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(TIMEOUT)?)
    }
}

fn records_in_topic(namespace: &Namespace) -> Result<u64> {
    let (client, topic): (BaseProducer, _) =
        (namespace.endpoints.kafka_client().create()?, topic(namespace));
    let end =
        |partition| Ok(client.client().fetch_watermarks(&topic, partition, TIMEOUT)?.1 as u64);
    (0..TOPIC_PARTITIONS as i32).map(end).sum()
}
