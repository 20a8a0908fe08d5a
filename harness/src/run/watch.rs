//! Waiting, while keeping an eye on all that can end a run.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use humantime::format_duration;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::clock::Clock;
use crate::engine::{self, Process};
use crate::machine::{self, Memory};
use crate::scenario::limits;
use crate::sink::Sink;

pub const TICK: Duration = Duration::from_millis(20);
const READY_TIMEOUT: Duration = Duration::from_secs(90);

/// Turns Ctrl-C and its kin into an error, so that the run cleans up on its way out.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn install() -> Result<Self> {
        let flag = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, flag.clone())?;
        }
        Ok(Self(flag))
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.0.load(Relaxed), "interrupted");
        Ok(())
    }
}

pub struct Watch<'a> {
    pub clock: Clock,
    pub engine: &'a mut Process,
    pub sink: &'a mut Sink,
    pub memory: Memory,
    interrupt: &'a Interrupt,
    recent_peak_bytes: u64,
}

impl<'a> Watch<'a> {
    pub fn new(
        clock: Clock,
        interrupt: &'a Interrupt,
        engine: &'a mut Process,
        sink: &'a mut Sink,
    ) -> Self {
        Self { clock, engine, sink, memory: Memory::default(), interrupt, recent_peak_bytes: 0 }
    }

    pub fn sleep(&mut self, time: Duration) -> Result<()> {
        std::thread::sleep(time);
        self.interrupt.check()?;
        self.engine.poll()?;
        self.sink.poll()?;
        let limit = limits::RUN;
        ensure!(self.clock.now() < limit, "a run may last {}", format_duration(limit));
        self.sample_memory();
        Ok(())
    }

    pub fn until_ready(&mut self) -> Result<SocketAddr> {
        while self.clock.now() < READY_TIMEOUT {
            self.sleep(TICK)?;
            if let Some(address) = self.engine.address()?.filter(|&found| engine::is_ready(found)) {
                return Ok(address);
            }
        }
        bail!("the engine was not ready after {}", format_duration(READY_TIMEOUT))
    }

    /// The engine's peak RSS since the last call.
    pub fn take_peak_bytes(&mut self) -> u64 {
        std::mem::replace(&mut self.recent_peak_bytes, self.memory.resident_bytes)
    }

    /// A rise in the kernel's high-water mark also catches a peak between two samples.
    fn sample_memory(&mut self) {
        // An engine that is ending has no memory to read; the next poll reports its end.
        let Ok(now) = machine::memory(self.engine.id()) else { return };
        let has_risen = now.peak_bytes > self.memory.peak_bytes;
        let seen = if has_risen { now.peak_bytes } else { now.resident_bytes };
        self.recent_peak_bytes = self.recent_peak_bytes.max(seen);
        self.memory = Memory { peak_bytes: now.peak_bytes.max(self.memory.peak_bytes), ..now };
    }
}
