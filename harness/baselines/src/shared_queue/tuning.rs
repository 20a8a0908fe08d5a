//! What the design leaves to its owner. Tuned on two cores that MongoDB and Kafka shared.

/// Each has one count in flight. With two threads, 8 workers kept MongoDB busy; more only took CPU
/// from the writer, and stood ahead of critical messages at the outbox. A distant MongoDB would
/// want more.
const WORKERS_PER_THREAD: u32 = 4;

/// Enough that no worker waits for the poller. Priority makes the depth cost critical nothing.
pub const QUEUE_MESSAGES: usize = 1024;

/// The most sends that wait for the writer, and the most in one insert. This bounds the race: a
/// count misses at most twice as many, and one for each worker. 32 cost a sixth of the throughput,
/// and at 1,024 the writer fell so far behind that a busy user's cap did almost nothing.
pub const UNWRITTEN_SENDS: usize = 128;

pub fn workers(threads: u32) -> u32 {
    WORKERS_PER_THREAD * threads
}

/// One for each worker and one for the writer, so that none waits for a connection.
pub fn mongodb_connections(threads: u32) -> u32 {
    workers(threads) + 1
}
