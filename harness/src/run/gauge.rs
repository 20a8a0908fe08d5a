//! Follows the CPU time and memory of the processes of one name through a run.

use std::time::Duration;

use anyhow::Result;

use crate::machine::Memory;
use crate::roster::Roster;

pub const TARGET: &str = "target";
pub const HARNESS: &str = "harness";

pub struct Gauge {
    pub name: &'static str,
    roster: Roster,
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
    pub fn new(name: &'static str, roster: Roster) -> Self {
        let seen = roster.memory().unwrap_or_default();
        Self { name, roster, seen, recent_peak_bytes: seen.resident_bytes }
    }

    /// A rise in the kernel's high-water mark also catches a peak between two samples.
    pub fn sample(&mut self) {
        // A process that is ending has no memory to read; its end is reported elsewhere.
        let Ok(now) = self.roster.memory() else { return };
        let has_risen = now.peak_bytes > self.seen.peak_bytes;
        let seen = if has_risen { now.peak_bytes } else { now.resident_bytes };
        self.recent_peak_bytes = self.recent_peak_bytes.max(seen);
        self.seen = Memory { peak_bytes: now.peak_bytes.max(self.seen.peak_bytes), ..now };
    }

    pub fn read(&mut self) -> Result<Usage> {
        self.sample();
        let peak_rss_bytes =
            std::mem::replace(&mut self.recent_peak_bytes, self.seen.resident_bytes);
        Ok(Usage {
            cpu: self.roster.cpu_time()?,
            peak_rss_bytes,
            rss_bytes: self.seen.resident_bytes,
        })
    }
}
