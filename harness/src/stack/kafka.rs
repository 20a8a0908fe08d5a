//! Kafka: nodes that are each both broker and KRaft controller.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use corelane_kafka::find_offsets;
use itertools::Itertools;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};

use super::record::Ports;
use super::server::ANSWER_TIMEOUT;
use crate::files;
use crate::process::log;

pub const VERSION: &str = "4.3.1";
pub const SETTINGS: &str = include_str!("../../stack/kafka.properties");
/// ZGC keeps pauses out of the latency tail, as does not mapping the JVM's counters to a file.
pub const JVM_OPTIONS: [&str; 5] =
    ["-Xms1g", "-Xmx1g", "-XX:+UseZGC", "-XX:-UsePerfData", "-XX:+UseTransparentHugePages"];
const LEADER_TIMEOUT: Duration = Duration::from_secs(30);
const CONFIG_FILE: &str = "server.properties";

pub struct Broker {
    pub java: PathBuf,
    pub jars: PathBuf,
}

impl Broker {
    /// Writes the config into `folder` and formats the storage there. Returns the command to run in it.
    /// Where `settings` repeat a key of the usual ones, they win.
    pub(super) fn prepare(
        &self,
        settings: &str,
        id: &str,
        folder: &Path,
        log: &Path,
    ) -> Result<Command> {
        let config = format!("{SETTINGS}\n{settings}log.dirs=data\n");
        files::replace(&folder.join(CONFIG_FILE), &config)?;
        let arguments = ["format", "--config", CONFIG_FILE, "--cluster-id", id];
        let mut format = self.java("kafka.tools.StorageTool", &arguments);
        log::run(format.current_dir(folder), log).context("cannot format Kafka's storage")?;
        Ok(self.java("kafka.Kafka", &[CONFIG_FILE]))
    }

    fn java(&self, main_class: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.java);
        command.args(JVM_OPTIONS).args([
            "-Djava.net.preferIPv4Stack=true",
            // The codecs unpack native libraries, which `down` should remove with the data.
            "-Djava.io.tmpdir=.",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
        ]);
        command.arg("-cp").arg(self.jars.join("*")).arg(main_class).args(arguments);
        command
    }
}

pub fn local_settings(Ports { kafka, kafka_controller, .. }: &Ports) -> String {
    format!(
        "listeners=PLAINTEXT://127.0.0.1:{kafka},CONTROLLER://127.0.0.1:{kafka_controller}\n\
         controller.quorum.voters=1@127.0.0.1:{kafka_controller}\n"
    )
}

/// For the broker `number` of as many as there are `controllers`. Each of the `listeners` is bound
/// to one address and advertised at another; the brokers reach each other by the first.
pub fn member_settings(
    number: u32,
    controllers: &[SocketAddr],
    listeners: &[(SocketAddr, SocketAddr)],
) -> String {
    let ways = || listeners.iter().enumerate();
    let bound = ways().map(|(way, (bound, _))| format!("WAY{way}://{bound}")).join(",");
    let advertised = ways().map(|(way, (_, at))| format!("WAY{way}://{at}")).join(",");
    let protocols = ways().map(|(way, _)| format!("WAY{way}:PLAINTEXT")).join(",");
    let voters = (1..).zip(controllers).map(|(id, address)| format!("{id}@{address}")).join(",");
    let (controller, replicas) = (controllers[number as usize - 1], controllers.len());
    format!(
        "node.id={number}\n\
         listeners={bound},CONTROLLER://{controller}\n\
         advertised.listeners={advertised}\n\
         listener.security.protocol.map={protocols},CONTROLLER:PLAINTEXT\n\
         inter.broker.listener.name=WAY0\n\
         controller.quorum.voters={voters}\n\
         offsets.topic.replication.factor={replicas}\n\
         min.insync.replicas={}\n",
        replicas / 2 + 1
    )
}

/// A client that a broker has answered.
pub fn connect(mut config: ClientConfig) -> Result<BaseProducer> {
    let created = config.set_log_level(RDKafkaLogLevel::Emerg).create();
    let producer: BaseProducer = created.map_err(|error| match error {
        // Its own text would show the value, which may be a password.
        KafkaError::ClientConfig(_, problem, key, _) => anyhow!("{key}: {problem}"),
        error => error.into(),
    })?;
    let metadata = producer.client().fetch_metadata(None, ANSWER_TIMEOUT)?;
    ensure!(!metadata.brokers().is_empty(), "the broker has not joined its cluster");
    Ok(producer)
}

fn connect_to(address: SocketAddr) -> Result<BaseProducer> {
    connect([("bootstrap.servers".to_owned(), address.to_string())].into_iter().collect())
}

/// Succeeds if the cluster has all its `brokers`, and every replica is in sync with a leader.
pub fn probe_whole(address: SocketAddr, brokers: usize) -> Result<()> {
    let metadata = connect_to(address)?.client().fetch_metadata(None, ANSWER_TIMEOUT)?;
    ensure!(metadata.brokers().len() == brokers, "a broker has not joined");
    let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    let are_whole =
        partitions.all(|one| one.leader() >= 0 && one.isr().len() == one.replicas().len());
    ensure!(are_whole, "a replica is not in sync");
    Ok(())
}

/// Kafka names a new partition's leader before that has made the log, and until then the leader
/// refuses every request. So this waits until each has told where its partition ends.
pub fn await_leaders(config: &ClientConfig, topics: &[String], partitions: u32) -> Result<()> {
    let consumer: BaseConsumer = config.create()?;
    let mut query = TopicPartitionList::new();
    topics.iter().for_each(|topic| query.add_partition_range(topic, 0, partitions as i32 - 1));
    query.set_all_offsets(Offset::End)?;
    let began = Instant::now();
    loop {
        let ends = find_offsets(&consumer, &query, ANSWER_TIMEOUT);
        match ends.and_then(|ends| ends.elements().iter().try_for_each(|end| end.error())) {
            Err(_) if began.elapsed() < LEADER_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(50));
            }
            result => return result.context("the new topics' leaders do not answer"),
        }
    }
}

/// The id of the broker that leads the topic's first partition.
pub fn leader(config: ClientConfig, topic: &str) -> Result<u32> {
    let metadata = connect(config)?.client().fetch_metadata(Some(topic), ANSWER_TIMEOUT)?;
    let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    let first = partitions.find(|partition| partition.id() == 0);
    first.and_then(|first| first.leader().try_into().ok()).context("the partition has no leader")
}

pub fn probe(address: SocketAddr, stack_id: &str) -> Result<()> {
    let producer = connect_to(address)?;
    let cluster_id = producer.client().fetch_cluster_id(ANSWER_TIMEOUT);
    ensure!(cluster_id.as_deref() == Some(stack_id), "the Kafka there is not this stack's");
    Ok(())
}
