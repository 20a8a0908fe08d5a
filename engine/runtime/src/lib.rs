//! What a shard runs on: tasks, timers and sockets, rings to other threads, and an HTTP server. No
//! other crate knows that the executor is glommio.
//!
//! A shard runs in rounds: it polls its sockets and timers, then runs every ready task in the order
//! in which they became ready. A task with much to do splits it up with [`next_round`].
//!
//! glommio's preemption is left unused on purpose. If its latency ring gets an event just
//! before the ready tasks are run, the executor goes to sleep without running them. A preemption
//! timer and a wake from another thread are both such events, and under load they stalled a shard
//! for seconds. So there are no latency queues, and other threads wake a task through [`remote`].
//!
//! glommio also leaks a task that is cancelled, so tasks are always detached, and never cancelled.

pub mod clock;
mod deferred;
pub mod fatal;
pub mod http;
pub mod logging;
mod net;
mod probe;
mod relay;
pub mod ring;
mod steps;
mod timeout;
mod timers;

use std::io;
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use futures_lite::{FutureExt, future};
use glommio::LocalExecutorBuilder;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Lets the tasks run that are ready now.
pub use futures_lite::future::yield_now;

pub use self::deferred::{Deferrable, Deferral};
pub use self::net::{Listener, Stream, connect, first_byte, peer_address};
pub use self::probe::probe;
pub use self::relay::{remote, remote_until};
pub use self::steps::{rest_after_steps, wait_behind_steps};
pub use self::timeout::rough_timeout;
pub use self::timers::sleep;

/// Bounds the stall described above, for the rare events that glommio makes by itself.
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
        let builder = LocalExecutorBuilder::default().io_memory(65_536);
        let executor = builder.make().map_err(|error| anyhow!("{error}"))?;
        if let Some(cpu) = cpu {
            let mut only = CpuSet::new();
            only.set(cpu);
            sched_setaffinity(None, &only).with_context(|| format!("pinning to CPU {cpu}"))?;
        }
        executor.run(async {
            relay::start()?;
            timers::run(async {
                spawn(beat());
                main().await;
            })
            .await;
            Ok(())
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
            relay::wake_all();
        }
    }
}

/// Runs a task until it first waits, and then leaves it to the executor.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    glommio::spawn_local(task).detach();
}

/// Lets hyper start its tasks.
#[derive(Clone, Copy)]
pub struct Spawner;

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        spawn(task);
    }
}

/// Lets all other tasks run, and the executor poll its sockets. It does that only when no task is
/// ready, so this waits for a timer that is due at once. The executor's timers must stay few, so a
/// request uses [`rest`] instead.
pub async fn next_round() {
    let mut started = None;
    future::poll_fn(|context| match &mut started {
        None => {
            let (timer, due) = timers::pending_timer(Duration::ZERO, context);
            // For a timer that is not due when the executor looks, it would go to sleep, which
            // costs far more than waiting out a microsecond here.
            while Instant::now() < due {
                std::hint::spin_loop();
            }
            started = Some(timer);
            Poll::Pending
        }
        Some(timer) => timer.poll(context).map(drop),
    })
    .await;
}

/// Like [`next_round`], but an executor with nothing else to do sleeps. Intake goes by this: without
/// the pauses, a long burst took up to 20 MiB more.
pub async fn rest() {
    sleep(Duration::from_micros(1)).await;
}

pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep(limit).await;
        None
    };
    future::or(async { Some(work.await) }, expiry).await
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use futures_channel::oneshot;

    use super::*;

    #[test]
    fn wakes_from_other_threads_reach_their_tasks_while_one_task_never_rests() {
        let shard = spawn_shard("test".into(), None, || async {
            let (jobs, inbox) = std::sync::mpsc::channel::<(u64, oneshot::Sender<u64>)>();
            std::thread::spawn(move || inbox.iter().for_each(|(n, reply)| reply.send(n).unwrap()));
            let sum = Rc::new(Cell::new(0));
            for _ in 0..10 {
                let (jobs, sum) = (jobs.clone(), sum.clone());
                spawn(async move {
                    for number in 1..=1000 {
                        let (reply, replied) = oneshot::channel();
                        jobs.send((number, reply)).unwrap();
                        let echo = remote(replied).await.unwrap();
                        sum.update(|sum| sum + echo);
                    }
                });
            }
            while Rc::strong_count(&sum) > 1 {
                next_round().await;
            }
            assert_eq!(sum.get(), 10 * 500_500);
        });
        shard.unwrap().join().unwrap();
    }
}
