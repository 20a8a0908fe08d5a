//! The real clocks.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use corelane_core::Now;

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

pub fn wall_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
