//! The real clocks.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use corelane_core::Now;
use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub struct Clock {
    start: Instant,
}

impl Clock {
    pub fn start() -> Clock {
        Clock { start: Instant::now() }
    }

    pub fn now(self) -> Now {
        Now { wall_ms: wall_ms(), steady_us: self.steady_us() }
    }

    pub fn steady_us(self) -> u64 {
        self.start.elapsed().as_micros() as u64
    }
}

/// An upper bound on the CPU time of a piece of work. The thread's CPU clock takes a system call,
/// so it is read at most once a millisecond, and after work that took longer than that.
#[derive(Default)]
pub struct CpuMeter {
    read_at_us: u64,
    cpu_us: u64,
}

impl CpuMeter {
    const INTERVAL_US: u64 = 1000;

    pub fn begin(&mut self, steady_us: u64) {
        if steady_us - self.read_at_us >= CpuMeter::INTERVAL_US || self.cpu_us == 0 {
            *self = CpuMeter { read_at_us: steady_us, cpu_us: thread_cpu_us() };
        }
    }

    pub fn used_us(&self, elapsed_us: u64) -> u64 {
        if elapsed_us < CpuMeter::INTERVAL_US {
            return elapsed_us;
        }
        elapsed_us.min(thread_cpu_us() - self.cpu_us)
    }
}

fn thread_cpu_us() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}

pub fn wall_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
