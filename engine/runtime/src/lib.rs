//! What a shard runs on: tasks, timers and sockets, rings to other threads, and an HTTP server. No
//! other crate knows that the executor is glommio.
//!
//! A task with much to do splits it up with [`next_round`]. Other threads wake a task only through
//! [`remote`].

pub mod clock;
mod deferred;
pub mod fatal;
pub mod http;
pub mod logging;
mod net;
mod poller;
mod probe;
mod remote;
pub mod ring;
mod rounds;
mod steps;
mod timeout;
mod timers;
mod watched;

use std::io;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Context;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Lets the tasks run that are ready now.
pub use futures_lite::future::yield_now;

pub use self::deferred::{Deferrable, Deferral};
pub use self::net::{Listener, Stream, connect};
pub use self::probe::probe;
pub use self::remote::{remote, remote_until};
pub use self::rounds::{next_round, spawn};
pub use self::steps::{rest_after_steps, wait_behind_steps};
pub use self::timeout::rough_timeout;
pub use self::timers::{sleep, timeout};

/// How late [`rough_timeout`] may give up.
const HEARTBEAT: Duration = Duration::from_millis(100);
/// How late [`remote_until`] may give up.
const BEATS_PER_WAKE: usize = 5;

/// The CPUs that this process may run on.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect())
}

/// The CPU for each shard in turn. Under a quota of fewer CPUs than the process may run on, as in
/// most pods, none is ours: every such process on the host would choose the same ones.
pub fn cpus_to_pin() -> io::Result<impl Iterator<Item = Option<usize>>> {
    let allowed = allowed_cpus()?;
    let are_ours = std::thread::available_parallelism()?.get() >= allowed.len();
    Ok(allowed.into_iter().cycle().map(move |cpu| are_ours.then_some(cpu)))
}

/// Runs `main` on an executor of its own, pinned to `cpu` if there is one.
pub fn spawn_shard<F: Future<Output = ()>>(
    name: String,
    cpu: Option<usize>,
    main: impl FnOnce() -> F + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let run = move || -> anyhow::Result<()> {
        if let Some(cpu) = cpu {
            let mut only = CpuSet::new();
            only.set(cpu);
            sched_setaffinity(None, &only).with_context(|| format!("pinning to CPU {cpu}"))?;
        }
        rounds::run(async {
            spawn(beat());
            main().await;
        })
    };
    std::thread::Builder::new().name(name).spawn(move || {
        run().unwrap_or_else(|error| fatal::exit(error.context("a shard cannot start")));
    })
}

/// For a thread beside the shards, whose libraries need tokio.
pub fn tokio_runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

async fn beat() {
    for beat in (0..BEATS_PER_WAKE).cycle() {
        sleep(HEARTBEAT).await;
        timeout::wake_overdue();
        if beat == 0 {
            remote::wake_all();
        }
    }
}

/// Lets hyper start its tasks.
#[derive(Clone, Copy)]
pub struct Spawner;

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        spawn(task);
    }
}
