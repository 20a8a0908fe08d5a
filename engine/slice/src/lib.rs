//! The project's one `unsafe` call, kept apart so that every other crate can forbid them.

/// The shortest that the kernel accepts.
const SLICE_NS: u64 = 100_000;

/// Has the calling thread, when it wakes, take the CPU from a thread with an ordinary slice, rather
/// than wait a millisecond or more for that slice to end. Its share of the CPU stays the same.
///
/// This needs no privilege. Linux ignores it before 6.12, and a refusal costs only latency, so
/// nothing is reported. A thread that was given another scheduling policy keeps it.
pub fn prefer_short_slices() {
    let Ok(nice) = rustix::process::getpriority_process(None) else { return };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: libc::SCHED_FLAG_KEEP_POLICY as u64,
        sched_nice: nice,
        sched_priority: 0,
        sched_runtime: SLICE_NS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads `attributes`, which outlives the call and states its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}
