//! The stack that a command's runs take place on. It is left as it was found.

use std::path::Path;

use anyhow::Result;

use crate::deployment::{Deployment, LOGS_FOLDER};
use crate::machine::Hardware;
use crate::report::{Setting, Versions};
use crate::scenario::Scenario;
use crate::stack::{self, Cluster, Endpoints, Stack, StackKind};
use crate::target::{self, Subject, Target};
use crate::usage::Processes;
use crate::wait::Interrupt;

const TMPFS_MAGIC: u32 = 0x0102_1994;

pub struct Testbed {
    pub kind: StackKind,
    pub endpoints: Option<Endpoints>,
    pub versions: Option<stack::Versions>,
    /// As far as their processes are known.
    pub servers: Processes,
    pub interrupt: Interrupt,
    has_started_stack: bool,
}

impl Testbed {
    pub fn open(stack: &Stack) -> Result<Self> {
        let mut testbed = Self {
            kind: stack.kind,
            endpoints: stack.endpoints.clone(),
            versions: None,
            servers: Vec::new(),
            interrupt: Interrupt::install()?,
            has_started_stack: false,
        };
        if stack.kind == StackKind::Local {
            testbed.endpoints = Some(testbed.borrow_local()?);
        }
        testbed.versions = testbed.endpoints.as_ref().map(stack::versions).transpose()?;
        Ok(testbed)
    }

    /// For a run in `out`, with the servers that it needs.
    pub fn deploy(&self, target: Target, scenario: &Scenario, out: &Path) -> Result<Deployment> {
        let mut deployment = Deployment::new(out)?;
        let shared = self.endpoints.clone().filter(|_| target != Target::Gorush);
        if self.kind == StackKind::Private {
            let cluster = Cluster::new(out, out.join(LOGS_FOLDER), &self.interrupt)?;
            deployment.start_servers(cluster, scenario)?;
        } else if let Some(endpoints) = shared {
            deployment.share_servers(endpoints, self.servers.clone());
        }
        Ok(deployment)
    }

    /// It names no intake.
    pub fn setting(&self, subject: &Subject, out: &Path) -> Result<Setting> {
        let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let engine = target::version(&subject.binary);
        Ok(Setting {
            target: subject.target,
            label: subject.label.clone(),
            commit: engine.as_deref().and_then(target::commit),
            command: std::iter::once("corelane".to_owned()).chain(arguments).collect(),
            stack: self.kind,
            intake: None,
            hardware: Hardware::detect()?,
            versions: Versions {
                harness: env!("CARGO_PKG_VERSION").to_owned(),
                engine,
                services: self.versions.clone(),
            },
            is_debug_build: cfg!(debug_assertions),
            is_data_in_memory: rustix::fs::statfs(out)?.f_type as u32 == TMPFS_MAGIC,
        })
    }

    fn borrow_local(&mut self) -> Result<Endpoints> {
        let running = stack::running()?;
        let endpoints = running.clone().map_or_else(stack::up, Ok)?;
        self.has_started_stack = running.is_none();
        // A debug build's figures say nothing either way.
        if !cfg!(debug_assertions) {
            stack::warm_up(&endpoints, || self.interrupt.check())?;
        }
        self.servers = stack::processes()?;
        Ok(endpoints)
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.has_started_stack.then(stack::down) {
            eprintln!("warning: could not stop the stack: {error:#}");
        }
    }
}
