//! One run, from starting the services to the report.

mod conductor;
mod progress;
mod services;
mod timeline;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;

use self::conductor::Conductor;
use self::services::Services;
pub use self::timeline::{Mark, Timeline};
use self::watch::{Interrupt, Watch};
use crate::clock::Clock;
use crate::engine::{self, Cluster, Process};
use crate::lane::PerLane;
use crate::load::{Entrance, Ledger, Load};
use crate::machine::Hardware;
use crate::report::{Report, Setting, Versions};
use crate::scenario::{IntakeKind, Scenario};
use crate::sink::{Sink, SinkLog};
use crate::stack;
use crate::tally::Tallies;

const TMPFS_MAGIC: u32 = 0x0102_1994;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum StackKind {
    /// The engine's own store
    Embedded,
    /// Kafka, MongoDB and Redis on loopback, started if need be
    Local,
}

impl StackKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Embedded => "embedded",
            Self::Local => "local",
        }
    }
}

pub struct Run {
    pub scenario: Arc<Scenario>,
    pub stack: StackKind,
    pub engine: PathBuf,
    pub out: PathBuf,
}

/// All that a run observed. The report follows from it alone.
pub struct Recording {
    pub timeline: Timeline,
    pub ledgers: PerLane<Ledger>,
    pub sink: SinkLog,
}

impl Run {
    pub fn execute(&self) -> Result<Report> {
        let interrupt = Interrupt::install()?;
        let services = (self.stack == StackKind::Local).then(Services::acquire).transpose()?;
        let cluster = services.as_ref().map(Services::cluster);
        // A debug build's figures say nothing either way.
        if let Some(cluster) = cluster.filter(|_| !cfg!(debug_assertions)) {
            stack::warm_up(&cluster.endpoints, || interrupt.check())?;
        }
        let recording = self.record(cluster, &interrupt)?;
        let setting = self.setting(cluster)?;
        drop(services);
        Ok(Report::new(Scenario::clone(&self.scenario), setting, &recording))
    }

    fn record(&self, cluster: Option<&Cluster>, interrupt: &Interrupt) -> Result<Recording> {
        // Beside the output, because the system's temporary folder is often in memory.
        let data_dir = tempfile::Builder::new().prefix("data-").tempdir_in(&self.out);
        let data_dir = data_dir.context("make the engine's data folder")?;
        let (clock, tallies) = (Clock::start(), Tallies::default());
        let mut sink = Sink::start(&self.scenario, clock, tallies.clone())?;
        let config = engine::config(&self.scenario, sink.address, data_dir.path(), cluster)?;
        let mut process = Process::start(&self.engine, &config, &self.out)?;

        let watch = Watch::new(clock, interrupt, &mut process, &mut sink);
        let played = self.play(watch, cluster, tallies).map_err(|error| process.end_or(error));
        interrupt.check()?;
        // The sink outlives the engine, so that what it sends while it drains is audited too.
        let stopped = played.and_then(|played| process.stop().map(|()| played));
        let (timeline, ledgers) = stopped.map_err(|error| process.explain(error))?;
        Ok(Recording { timeline, ledgers, sink: sink.finish()? })
    }

    fn play(
        &self,
        mut watch: Watch,
        cluster: Option<&Cluster>,
        tallies: Tallies,
    ) -> Result<(Timeline, PerLane<Ledger>)> {
        let address = watch.until_ready()?;
        let entrance = match cluster.filter(|_| self.intake() == IntakeKind::Kafka) {
            Some(Cluster { endpoints, name }) => Entrance::Kafka {
                brokers: endpoints.kafka_brokers.clone(),
                topic_prefix: name.clone(),
            },
            None => Entrance::Http(address),
        };
        let load = Load::connect(&self.scenario, &entrance, watch.clock, &tallies)?;
        Conductor::new(&self.scenario, watch, address, load, tallies).perform()
    }

    fn intake(&self) -> IntakeKind {
        self.scenario.intake.unwrap_or(match self.stack {
            StackKind::Embedded => IntakeKind::Http,
            StackKind::Local => IntakeKind::Kafka,
        })
    }

    fn setting(&self, cluster: Option<&Cluster>) -> Result<Setting> {
        let services = cluster.map(|cluster| stack::versions(&cluster.endpoints)).transpose()?;
        let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        Ok(Setting {
            command: std::iter::once("corelane".to_owned()).chain(arguments).collect(),
            stack: self.stack,
            intake: self.intake(),
            hardware: Hardware::detect()?,
            versions: Versions {
                harness: env!("CARGO_PKG_VERSION"),
                engine: engine::version(&self.engine),
                services,
            },
            is_debug_build: cfg!(debug_assertions),
            is_data_in_memory: rustix::fs::statfs(&self.out)?.f_type as u32 == TMPFS_MAGIC,
        })
    }
}
