//! Every limit on a scenario. `docs/benchmarks/scenarios.md` repeats them.

use std::ops::RangeInclusive;
use std::time::Duration;

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

/// A run is stopped here, inside the range of the 32-bit clock.
pub const RUN: Duration = minutes(55);
/// Longer than any run, so that what a user is owed does not depend on when the engine sends.
pub const LASTING_CAP_WINDOW: Duration = minutes(60);
/// With a shorter window, the audit expects a cap to stop nothing.
pub const IDLE_CAP_LIMIT: u32 = 100;
pub const BLOCKED_WORDS: RangeInclusive<u32> = 0..=100_000;
/// For each timed phase, and for their sum.
pub const DURATION: RangeInclusive<Duration> = Duration::from_millis(100)..=minutes(50);
pub const STALL_TIMEOUT: RangeInclusive<Duration> = Duration::from_secs(1)..=minutes(10);
pub const FAULT: RangeInclusive<Duration> = Duration::from_millis(10)..=minutes(5);
/// There and back, it stays under the engine's timeout for a channel.
pub const LINK_DELAY: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(5);
/// A critical message that takes longer was held up by a fault. Faults are at least so far apart, so that
/// it is clear by which.
pub const HELD_UP: Duration = Duration::from_millis(500);
/// The target's requests wait through a preload, and the engine gives up on one after two minutes.
pub const PRELOAD: Duration = Duration::from_secs(110);
pub const SINK_LATENCY: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_secs(5);
/// A `delay` or a `due_after`.
pub const SCHEDULE: RangeInclusive<Duration> = Duration::from_millis(1)..=minutes(365 * 24 * 60);
/// For how long the engine keeps ids, traces or capped sends.
pub const KEEPING: RangeInclusive<Duration> = Duration::from_secs(1)..=minutes(365 * 24 * 60);

/// For each lane.
pub const MESSAGES: u32 = 50_000_000;
pub const MESSAGE_BYTES: RangeInclusive<u32> = 128..=4096;
pub const USERS: RangeInclusive<u32> = 1..=100_000_000;
pub const ZIPF: RangeInclusive<f64> = 0.0..=4.0;
pub const PHASES: RangeInclusive<usize> = 1..=64;
pub const RATE: RangeInclusive<u32> = 0..=1_000_000;
pub const STREAM_RATE: RangeInclusive<u32> = 1..=*RATE.end();
/// In a phase.
pub const STREAMS: usize = 16;
pub const TENANTS: usize = 16;
pub const TRACE_RATE: RangeInclusive<u32> = 1..=10_000;
/// In a run. Each answer is kept for the audit.
pub const PROBES: u64 = 100_000;
/// With fewer, the tags might choose nobody.
pub const CAMPAIGN_USERS: u32 = 100;
pub const WAITING_CAMPAIGNS: RangeInclusive<u32> = 1..=1000;
pub const SINK_CAPACITY: RangeInclusive<u32> = 1..=10_000_000;
pub const ERROR_RATE: RangeInclusive<f64> = 0.0..=0.9;
pub const CAP_LIMIT: RangeInclusive<u32> = 1..=10_000;
pub const LINGER_MS: RangeInclusive<u32> = 0..=1000;
pub const PARTITIONS: RangeInclusive<u32> = 1..=1024;
pub const BATCH: RangeInclusive<u32> = 1..=1000;
pub const MARGIN: RangeInclusive<f64> = 0.0..=100.0;
pub const BOUND: RangeInclusive<f64> = 0.0..=1e15;
pub const NODES: RangeInclusive<u32> = 1..=8;
/// In one table.
pub const RANDOM_FAULTS: RangeInclusive<u32> = 1..=1000;
pub const ENVELOPE_RATE: RangeInclusive<u32> = 1..=100;
/// The shares of one, and its crowd.
pub const ENVELOPE_USERS: RangeInclusive<u32> = 1..=30;
pub const ENVELOPE_AMOUNT: u32 = 1_000_000_000;
pub const IN_FLIGHT: u32 = 16_384;

// Scenarios of envelopes.
pub const ENVELOPES: RangeInclusive<u32> = 1..=1_000_000;
/// The engine's default limit.
pub const SHARES: RangeInclusive<u32> = 1..=100_000;
/// In a trial. Each claim is kept for the audit.
pub const CLAIMS: u64 = 10_000_000;
pub const VISITS: u64 = 50_000_000;
pub const CONNECTIONS: RangeInclusive<u32> = 1..=256;
/// Servers allow at least so many streams.
pub const IN_FLIGHT_PER_CONNECTION: u32 = 100;
pub const SLICES: RangeInclusive<u32> = 1..=1000;
pub const SLICE: RangeInclusive<Duration> = Duration::from_millis(50)..=Duration::from_secs(10);
pub const PUSH_RATE: RangeInclusive<u32> = 1..=10_000;
pub const SPEED: RangeInclusive<f64> = 0.01..=1.0;
/// The storm's connections wait through it, and the engine closes those that idle for 75 s.
pub const QUIET: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(50);
pub const TIME_LIMIT: RangeInclusive<Duration> = Duration::from_millis(100)..=minutes(15);
