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
use super::requests::{self, DEVICES, RECEIPT_BATCH, Requests};
use crate::client::{Connection, Http1Pool, Request, is_transient};
use crate::deployment::Deployment;
use crate::message::{device_token, user_name};
use crate::population::IMPORT_BATCH;
use crate::run::Testbed;
use crate::scenario::Scenario;
use crate::sink::Protocol;
use crate::stack::Namespace;
use crate::target::{self, Api, Launch, Metrics, Readiness, Target};
use crate::usage::{HARNESS, TARGET};
use crate::wait::{self, Interrupt, TICK};
use crate::{files, worker};

const TIMEOUT: Duration = Duration::from_mins(10);
const FUNNEL_TIMEOUT: Duration = Duration::from_secs(30);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// Enough for the kernel to spread them evenly over the shards.
const CONNECTIONS: usize = 16;
const SMALL_REQUESTS_IN_FLIGHT: usize = 512;
const LARGE_REQUESTS_IN_FLIGHT: usize = 4;
const TOPIC_PARTITIONS: u32 = 8;

/// For each delivery, receipt, device or user.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu_us: f64,
    pub cpu_with_servers_us: f64,
    pub per_second: f64,
    pub rss_growth_bytes: f64,
}

/// That of a source, or of a `kafka` channel.
struct Topic {
    name: String,
    producer: BaseProducer,
}

struct Trial<'a> {
    interface: Interface,
    requests: Requests,
    receiver: Receiver,
    topic: Option<Topic>,
    deployment: &'a Deployment,
    interrupt: &'a Interrupt,
    node: SocketAddr,
}

/// `work` is how many deliveries, receipts, devices or users there are to be.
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
    let topic = namespace.filter(|_| interface.has_topic()).map(Topic::create).transpose()?;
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
        Trial { interface, requests, receiver, topic, deployment, interrupt, node }.play(work)
    };
    let cost = play().map_err(|error| deployment.explain(error))?;
    deployment.stop_nodes().map(|()| cost)
}

impl Trial<'_> {
    fn play(&mut self, work: u32) -> Result<Cost> {
        match self.interface {
            Interface::Devices => {
                let cost = self.time(work, |it| it.send_each(work, requests::one_device))?;
                self.check_device(work - 1).map(|()| cost)
            }
            Interface::Import | Interface::TaggedImport => {
                let has_profiles = self.interface == Interface::TaggedImport;
                let import = |users| requests::import(users, has_profiles);
                let cost = self.time(work, |it| it.send(work, IMPORT_BATCH, import))?;
                let users = Api(self.node).registered_users()?;
                ensure!(users == work, "{users} users are registered, and {work} were imported");
                self.check_device(work - 1).map(|()| cost)
            }
            Interface::Receipts | Interface::LateReceipts | Interface::ReceiptBatches => {
                let messages = work * if self.interface == Interface::LateReceipts { 5 } else { 1 };
                self.deliver(messages, messages)?;
                let cost = self.time(work, |it| match it.interface {
                    Interface::ReceiptBatches => it.send(work, RECEIPT_BATCH, requests::receipts),
                    _ => it.send_each(work, requests::receipt),
                })?;
                let are_counted = wait::until(FUNNEL_TIMEOUT, LOOK_INTERVAL, || {
                    let opened: u64 = Api(self.node).funnels()?.iter().map(|it| it.opened).sum();
                    Ok((opened == u64::from(work)).then_some(cost))
                });
                are_counted?.with_context(|| format!("the funnel does not have {work} receipts"))
            }
            Interface::ThreeDevices => {
                let users = work / DEVICES;
                self.send_each(users, requests::all_devices)?;
                self.time(users * DEVICES, |it| it.deliver(users, users * DEVICES))
            }
            _ => self.time(work, |it| it.deliver(work, work)),
        }
    }

    fn check_device(&self, number: u32) -> Result<()> {
        let (user, token) = (user_name(number), device_token(number));
        let tokens = Api(self.node).tokens_of(&user)?;
        ensure!(tokens == [token], "{user} has the tokens {tokens:?}");
        Ok(())
    }

    /// `work` returns when its last delivery or reply came. The CPU counts until it returns.
    fn time(
        &mut self,
        count: u32,
        work: impl FnOnce(&mut Self) -> Result<Instant>,
    ) -> Result<Cost> {
        let processes = self.deployment.processes();
        let cpu_of = |is_counted: fn(&str) -> bool| -> Result<Duration> {
            processes.iter().filter(|(name, _)| is_counted(name)).map(|it| it.1.cpu_time()).sum()
        };
        let cpu = || anyhow::Ok([cpu_of(|it| it == TARGET)?, cpu_of(|it| it != HARNESS)?]);
        let rss_bytes = || processes[0].1.memory().map(|it| it.resident_bytes as f64);
        let (rss_before, before, began) = (rss_bytes()?, cpu()?, Instant::now());
        let took = work(self)? - began;
        let (after, count) = (cpu()?, f64::from(count));
        let [cpu_us, cpu_with_servers_us] =
            [0, 1].map(|at| (after[at] - before[at]).as_secs_f64() * 1e6 / count);
        let (per_second, rss_growth_bytes) =
            (count / took.as_secs_f64(), (rss_bytes()? - rss_before) / count);
        Ok(Cost { cpu_us, cpu_with_servers_us, per_second, rss_growth_bytes })
    }

    /// Waits until the store has every ending. Returns when the last delivery was seen.
    fn deliver(&mut self, messages: u32, deliveries: u32) -> Result<Instant> {
        match &self.topic {
            Some(topic) if self.interface == Interface::Source => self.produce(topic, messages)?,
            _ => {
                _ = self.send(messages, self.requests.messages_in_each(), |it| {
                    self.requests.messages(it)
                })?
            }
        }
        let is_done = |text: String| Metrics::parse(&text).all_done() >= Some(messages.into());
        let (mut seen, mut seen_at) = (0, Instant::now());
        let has_ended = wait::until(TIMEOUT, LOOK_INTERVAL, || {
            self.interrupt.check().and_then(|()| self.deployment.poll())?;
            let arrived = self.arrived()?;
            // The metrics cost the node CPU, so they are not asked for while deliveries arrive.
            if std::mem::replace(&mut seen, arrived) < arrived {
                seen_at = Instant::now();
                return Ok(None);
            }
            Ok(Api(self.node).metrics_text().is_some_and(is_done).then_some(()))
        })?;
        let arrived = self.arrived()?;
        let is_whole = has_ended.is_some() && arrived == u64::from(deliveries);
        ensure!(is_whole, "{arrived} deliveries arrived, and {deliveries} were due");
        Ok(if arrived > seen { Instant::now() } else { seen_at })
    }

    fn arrived(&mut self) -> Result<u64> {
        match &self.topic {
            Some(Topic { name, producer }) if self.interface == Interface::KafkaChannel => {
                let end = |at| Ok(producer.client().fetch_watermarks(name, at, TIMEOUT)?.1 as u64);
                (0..TOPIC_PARTITIONS as i32).map(end).sum()
            }
            _ => self.receiver.deliveries(),
        }
    }

    fn send_each(&self, count: u32, make: fn(u32) -> Request) -> Result<Instant> {
        self.send(count, 1, |numbers| Ok(make(numbers.start)))
    }

    /// Each request is made of a range of the numbers below `count`, and must succeed. Returns when
    /// the last reply came.
    fn send(
        &self,
        count: u32,
        each: u32,
        make: impl Fn(Range<u32>) -> Result<Request>,
    ) -> Result<Instant> {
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
            firsts.map(Ok).try_for_each_concurrent(in_flight, send).await.map(|()| Instant::now())
        })
    }

    fn produce(&self, Topic { name, producer }: &Topic, messages: u32) -> Result<()> {
        let mut line = Vec::new();
        for number in 0..messages {
            line.clear();
            self.requests.append_message(number, &mut line)?;
            let record = BaseRecord::<(), _>::to(name).payload(line.trim_ascii_end());
            producer.send(record).map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(TIMEOUT)?)
    }
}

impl Topic {
    fn create(namespace: &Namespace) -> Result<Topic> {
        let (name, mut client) = (topic(namespace), namespace.endpoints.kafka_client());
        namespace.create_named_topics(std::slice::from_ref(&name), TOPIC_PARTITIONS)?;
        let client = client.set("linger.ms", "20").set("queue.buffering.max.messages", "0");
        Ok(Topic { name, producer: client.create()? })
    }
}
