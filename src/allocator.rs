//! The process's allocator.

use std::time::Duration;

use mimalloc::sys::mi_option_purge_delay;

/// Each thread allocates from its own heap, so shards do not meet in the allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PURGE_INTERVAL: Duration = Duration::from_secs(2);
/// So much longer that no other thread ever finds a purge due.
const PURGE_DELAY_MS: std::ffi::c_long = 60_000;

/// Has a thread of its own give freed memory back to the kernel. The allocator would leave that to
/// whichever thread frees next, and it took a shard up to 20 ms.
pub fn purge_in_background() {
    let purger = std::thread::Builder::new().name("purge".into()).spawn(|| {
        loop {
            std::thread::sleep(PURGE_INTERVAL);
            mimalloc::collect(true);
        }
    });
    if purger.is_ok() {
        mimalloc::option_set(mi_option_purge_delay, PURGE_DELAY_MS);
    }
}
