//! Corelane's logic as synchronous state machines.
//!
//! Nothing here does I/O or reads a clock. Time, randomness, records and results come in through
//! `handle_*` calls, and work for the runtime goes out through `poll_*` calls. Start at
//! [`dispatch::Dispatcher`].

mod backoff;
pub mod campaign;
mod channel;
pub mod control;
pub mod device;
pub mod dispatch;
pub mod failed;
pub mod fatigue;
mod field_error;
mod format;
pub mod funnel;
pub mod identity;
pub mod journal;
mod json;
pub mod label;
mod lane;
pub mod limits;
pub mod message;
mod outcome;
pub mod policy;
pub mod push;
pub mod scheduler;
pub mod shares;
pub mod state;
pub mod trace;
pub mod user;
pub mod wheel;

pub use lane::{Lane, PerLane};
pub use outcome::{Failure, Outcome};

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Unix time, for whatever outlives the process: expiry, caps, dedup. It may step.
    pub wall_ms: i64,
    /// Time since an arbitrary start, for timers. It never steps.
    pub steady_us: u64,
}

impl Now {
    /// A smaller change of the offset may be just a reading that was interrupted.
    pub(crate) const SMALLEST_STEP_MS: i64 = 500;

    /// It changes only when the wall clock is stepped or slewed.
    pub fn offset_ms(self) -> i64 {
        self.wall_ms - (self.steady_us / 1000) as i64
    }

    pub fn has_stepped_from(self, offset_ms: i64) -> bool {
        (self.offset_ms() - offset_ms).abs() > Now::SMALLEST_STEP_MS
    }
}
