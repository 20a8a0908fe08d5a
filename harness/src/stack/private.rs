//! A server for one trial alone, with its data beside the engine's, so that both sync to one disk.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::install::{self, Program};
use super::lifecycle::{READY_POLL, READY_TIMEOUT};
use super::process::Process;
use super::record::{Ports, Runner};
use super::{Cache, Record, Server, log, mongo, redis};
use crate::files;

/// It is killed, and its data removed, when this is dropped.
pub struct Private {
    server: Server,
    record: Record,
    process: Process,
    _data: TempDir,
}

impl Private {
    /// It syncs its log before each reply, and never pauses to rewrite it.
    pub fn durable_redis(folder: &Path) -> Result<Self> {
        Self::start(Server::Redis, &install::REDIS, folder, |binary, record| {
            let mut command = redis::command(binary, record);
            command.args(["--appendonly", "yes", "--appendfsync", "always"]);
            command.args(["--auto-aof-rewrite-percentage", "0"]);
            command
        })
    }

    pub fn mongodb(folder: &Path) -> Result<Self> {
        Self::start(Server::Mongodb, &install::MONGOD, folder, mongo::command)
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address(&self.record)
    }

    /// Its name and id.
    pub fn process(&self) -> (&'static str, u32) {
        (self.server.name(), self.process.id())
    }

    fn start(
        server: Server,
        program: &Program,
        folder: &Path,
        command: impl FnOnce(&Path, &Record) -> Command,
    ) -> Result<Self> {
        let cache = Cache::locate()?;
        let binary = cache.lock().and_then(|_lock| program.find_or_install(&cache))?;
        // One that the kernel picks, since runs side by side would find the same first free one.
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let ports = Ports { kafka: 0, kafka_controller: 0, mongodb: port, redis: port };
        let record = Record { ports, ..Record::new(Runner::Processes(Vec::new()))? };
        let (data, log) = (files::data_folder(folder)?, folder.join("server.log"));
        let mut command = command(&binary, &record);
        let process = Process::spawn(log::redirect(command.current_dir(&data), &log)?)
            .with_context(|| format!("cannot run {}", binary.display()))?;
        let private = Self { server, record, process, _data: data };
        private.await_answer().with_context(|| log::tail(&log))?;
        Ok(private)
    }

    fn await_answer(&self) -> Result<()> {
        let (Self { server, record, process, .. }, began) = (self, Instant::now());
        while let Err(error) = server.prepare(record).and_then(|()| server.probe(record)) {
            let may_yet = process.is_alive() && began.elapsed() < READY_TIMEOUT;
            ensure!(may_yet, "{} does not answer: {error:#}", server.name());
            std::thread::sleep(READY_POLL);
        }
        Ok(())
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill() {
            eprintln!("warning: the baseline's {} may still run: {error:#}", self.server.name());
        }
    }
}
