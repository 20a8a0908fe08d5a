//! The CPU time and memory of the target, the harness and the servers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use crate::machine::{self, Memory};

pub const TARGET: &str = "target";
pub const HARNESS: &str = "harness";

/// All that a run measures, by name. The target is the first.
pub type Processes = Vec<(&'static str, ProcessSet)>;

/// The processes that are measured under one name, while faults end some and start others.
#[derive(Clone, Default)]
pub struct ProcessSet(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    pids: Vec<u32>,
    cpu_of_retired: Duration,
}

impl ProcessSet {
    pub fn of(pid: u32) -> Self {
        Self(Arc::new(Entries { pids: vec![pid], ..Entries::default() }.into()))
    }

    pub fn add(&self, pid: u32) {
        self.0.lock().pids.push(pid);
    }

    /// To be called while the process still runs.
    pub fn retire(&self, pid: u32) -> Result<()> {
        let mut entries = self.0.lock();
        entries.cpu_of_retired += machine::cpu_time(pid)?;
        entries.pids.retain(|&other| other != pid);
        Ok(())
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        let entries = self.0.lock();
        let living = entries.pids.iter().map(|&pid| machine::cpu_time(pid));
        living.chain([Ok(entries.cpu_of_retired)]).sum()
    }

    pub fn memory(&self) -> Result<Memory> {
        self.0.lock().pids.iter().map(|&pid| machine::memory(pid)).sum()
    }
}

/// Follows one set through a run.
pub struct Gauge {
    pub name: &'static str,
    processes: ProcessSet,
    seen: Memory,
    recent_peak_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    /// Since the process began.
    pub cpu: Duration,
    /// Since the reading before.
    pub peak_rss_bytes: u64,
    pub rss_bytes: u64,
}

impl Gauge {
    /// A peak from before this moment does not count: a server's may be another run's.
    pub fn new(name: &'static str, processes: ProcessSet) -> Self {
        let seen = processes.memory().unwrap_or_default();
        Self { name, processes, seen, recent_peak_bytes: seen.resident_bytes }
    }

    /// A rise in the kernel's high-water mark also catches a peak between two samples.
    pub fn sample(&mut self) {
        // A process that is ending has no memory to read; its end is reported elsewhere.
        let Ok(now) = self.processes.memory() else { return };
        let has_risen = now.peak_bytes > self.seen.peak_bytes;
        let seen = if has_risen { now.peak_bytes } else { now.resident_bytes };
        self.recent_peak_bytes = self.recent_peak_bytes.max(seen);
        self.seen = Memory { peak_bytes: now.peak_bytes.max(self.seen.peak_bytes), ..now };
    }

    pub fn read(&mut self) -> Result<Usage> {
        self.sample();
        let rss_bytes = self.seen.resident_bytes;
        let peak_rss_bytes = std::mem::replace(&mut self.recent_peak_bytes, rss_bytes);
        Ok(Usage { cpu: self.processes.cpu_time()?, peak_rss_bytes, rss_bytes })
    }
}
