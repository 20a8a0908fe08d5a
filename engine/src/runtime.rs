//! All that the engine uses of glommio.
//!
//! glommio leaks a task that is cancelled, so tasks here are always detached and always return.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use corelane_core::{Lane, PerLane};
use futures_lite::future;
use glommio::{Latency, LocalExecutorBuilder, Shares, TaskQueueHandle};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt};

/// The longest that ready work keeps the executor from looking at its sockets and other queues.
const TIME_SLICE: Duration = Duration::from_micros(250);
const LOCKED_MEMORY_BYTES: u64 = 512 * 1024;

/// A TCP stream with tokio's I/O traits, which hyper, h2 and rustls speak.
pub type Stream = Compat<glommio::net::TcpStream>;

/// Checks what glommio would otherwise panic over, with a misleading message.
pub fn probe() -> anyhow::Result<()> {
    if let Err(error) = io_uring::IoUring::new(2) {
        bail!(
            "io_uring is not available: {error}.\n\
             Corelane needs Linux 5.8 or later, with io_uring allowed:\n  \
             - Docker and Kubernetes: use a seccomp profile that allows io_uring_setup, \
             io_uring_enter and io_uring_register, or `--security-opt seccomp=unconfined`\n  \
             - systemd: add `SystemCallFilter=@aio` to a unit that filters system calls\n  \
             - the host: `sysctl kernel.io_uring_disabled=0`"
        );
    }
    if getrlimit(Resource::Memlock).current.is_some_and(|bytes| bytes < LOCKED_MEMORY_BYTES) {
        bail!(
            "io_uring needs at least 512 KiB of locked memory: raise the limit with \
             `ulimit -l 8192`, or in Docker with `--ulimit memlock=-1`"
        );
    }
    Ok(())
}

/// The CPUs that this process may run on.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect())
}

/// Runs `main` on an executor of its own, pinned to `cpu`.
pub fn spawn_pinned<F: Future<Output = ()>>(
    name: String,
    cpu: usize,
    main: impl FnOnce() -> F + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let run = move || -> anyhow::Result<()> {
        let builder = LocalExecutorBuilder::default().io_memory(65_536).preempt_timer(TIME_SLICE);
        let executor = builder.make().map_err(|error| anyhow!("{error}"))?;
        // Pinned only now, so that the executor's thread for blocking calls is not.
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).with_context(|| format!("pinning to CPU {cpu}"))?;
        executor.run(async { main().await });
        Ok(())
    };
    std::thread::Builder::new().name(name).spawn(move || {
        run().unwrap_or_else(|error| crate::fatal::exit(error.context("a shard cannot start")));
    })
}

/// A share of a shard's CPU time.
#[derive(Clone, Copy)]
pub struct Queue(TaskQueueHandle);

impl Queue {
    /// For work that serves all lanes, and so ranks with the highest.
    pub fn common(name: &str) -> Queue {
        Queue::with_weight(name, Lane::Critical.weight())
    }

    pub fn per_lane() -> PerLane<Queue> {
        PerLane::from_fn(|lane| Queue::with_weight(lane.name(), lane.weight()))
    }

    fn with_weight(name: &str, weight: u32) -> Queue {
        let shares = Shares::Static(250 * weight as usize);
        Queue(glommio::executor().create_task_queue(shares, Latency::Matters(TIME_SLICE), name))
    }

    pub fn spawn(self, task: impl Future<Output = ()> + 'static) {
        self.start(task).detach();
    }

    /// Runs a task in this queue, and waits for it.
    pub async fn run(self, task: impl Future<Output = ()> + 'static) {
        self.start(task).await;
    }

    fn start(self, task: impl Future<Output = ()> + 'static) -> glommio::Task<()> {
        glommio::spawn_local_into(task, self.0).expect("queues are never removed")
    }
}

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for Queue {
    fn execute(&self, task: F) {
        self.spawn(task);
    }
}

/// Lets the other queues run.
pub async fn yield_now() {
    glommio::executor().yield_task_queue_now().await;
}

/// Lets other work run if the time slice is used up. It costs next to nothing otherwise.
pub async fn yield_if_due() {
    glommio::yield_if_needed().await;
}

pub async fn sleep(duration: Duration) {
    glommio::timer::sleep(duration).await;
}

pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep(limit).await;
        None
    };
    future::or(async { Some(work.await) }, expiry).await
}

/// Shards each bind the same address, and the kernel spreads connections among them.
pub struct Listener(glommio::net::TcpListener);

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Listener> {
        Ok(Listener(glommio::net::TcpListener::bind(address)?))
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        without_delay(self.0.accept().await?)
    }
}

/// Tries each of the host's addresses in turn, and gives each but the last only `patience`.
pub async fn connect(host: &str, port: u16, patience: Duration) -> io::Result<Stream> {
    let name = (host.to_owned(), port);
    let addresses = glommio::executor().spawn_blocking(move || name.to_socket_addrs()).await?;
    let (last, others) = addresses.as_slice().split_last().ok_or(io::ErrorKind::NotFound)?;
    for address in others {
        if let Ok(stream) = glommio::net::TcpStream::connect_timeout(address, patience).await {
            return without_delay(stream);
        }
    }
    without_delay(glommio::net::TcpStream::connect(last).await?)
}

fn without_delay(stream: glommio::net::TcpStream) -> io::Result<Stream> {
    stream.set_nodelay(true)?;
    Ok(stream.compat())
}
