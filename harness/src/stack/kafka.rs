//! Kafka: one node that is both broker and KRaft controller.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, Producer};

use super::cache::write_file;
use super::server::ANSWER_TIMEOUT;
use super::{Record, log};

pub const VERSION: &str = "4.3.1";
pub const SETTINGS: &str = include_str!("../../stack/kafka.properties");
/// ZGC keeps pauses out of the latency tail, as does not mapping the JVM's counters to a file.
pub const JVM_OPTIONS: [&str; 5] =
    ["-Xms1g", "-Xmx1g", "-XX:+UseZGC", "-XX:-UsePerfData", "-XX:+UseTransparentHugePages"];
const CONFIG_FILE: &str = "server.properties";

pub struct Broker {
    pub java: PathBuf,
    pub jars: PathBuf,
}

impl Broker {
    /// Writes the config into `folder` and formats the storage there.
    pub(super) fn format(&self, record: &Record, folder: &Path, log: &Path) -> Result<()> {
        let (port, controller_port) = (record.ports.kafka, record.ports.kafka_controller);
        let config = format!(
            "{SETTINGS}\n\
             listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}\n\
             controller.quorum.voters=1@127.0.0.1:{controller_port}\n\
             log.dirs=data\n"
        );
        write_file(&folder.join(CONFIG_FILE), &config)?;
        let mut format = self.java("kafka.tools.StorageTool");
        format.args(["format", "--config", CONFIG_FILE, "--cluster-id", &record.id]);
        log::run(format.current_dir(folder), log).context("cannot format Kafka's storage")
    }

    /// To be run in the folder that was formatted.
    pub fn command(&self) -> Command {
        let mut command = self.java("kafka.Kafka");
        command.arg(CONFIG_FILE);
        command
    }

    fn java(&self, main_class: &str) -> Command {
        let mut command = Command::new(&self.java);
        command.args(JVM_OPTIONS).args([
            "-Djava.net.preferIPv4Stack=true",
            // The codecs unpack native libraries, which `down` should remove with the data.
            "-Djava.io.tmpdir=.",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
        ]);
        command.arg("-cp").arg(self.jars.join("*")).arg(main_class);
        command
    }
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

pub fn probe(address: SocketAddr, stack_id: &str) -> Result<()> {
    let producer =
        connect([("bootstrap.servers".to_owned(), address.to_string())].into_iter().collect())?;
    let cluster_id = producer.client().fetch_cluster_id(ANSWER_TIMEOUT);
    ensure!(cluster_id.as_deref() == Some(stack_id), "the Kafka there is not this stack's");
    Ok(())
}
