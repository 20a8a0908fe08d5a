//! A thread with a runtime of its own, which never outlives its handle.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::runtime::{self, Runtime};
use tokio::sync::{oneshot, watch};

use crate::machine;

pub fn runtime() -> io::Result<Runtime> {
    runtime::Builder::new_current_thread().enable_all().build()
}

pub fn block_on<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime()?.block_on(async { tokio::time::timeout(timeout, work).await? })
}

pub struct Worker<T> {
    cancel: Option<oneshot::Sender<()>>,
    is_ready: Option<oneshot::Receiver<()>>,
    is_finishing: watch::Sender<bool>,
    thread: Option<JoinHandle<Result<T>>>,
}

/// A job's side of [`Worker::await_ready`] and [`Worker::finish`].
pub struct Signals {
    ready: Option<oneshot::Sender<()>>,
    is_finishing: watch::Receiver<bool>,
}

impl Signals {
    pub fn ready(&mut self) {
        _ = self.ready.take().map(|ready| ready.send(()));
    }

    pub fn is_finishing(&self) -> bool {
        *self.is_finishing.borrow()
    }

    pub async fn finishing(&self) {
        _ = self.is_finishing.clone().wait_for(|&is_finishing| is_finishing).await;
    }
}

impl<T: Send + 'static> Worker<T> {
    /// The thread keeps to the `cpus`, if there are any.
    pub fn spawn(
        name: &str,
        cpus: &[usize],
        job: impl AsyncFnOnce(Signals) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let ((cancel, cancelled), (ready, is_ready)) = (oneshot::channel(), oneshot::channel());
        let (is_finishing, cpus) = (watch::Sender::new(false), cpus.to_vec());
        let signals = Signals { ready: Some(ready), is_finishing: is_finishing.subscribe() };
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            machine::pin_thread(&cpus)?;
            runtime()?.block_on(async {
                tokio::select! {
                    outcome = job(signals) => outcome,
                    _ = cancelled => Err(anyhow!("cancelled")),
                }
            })
        })?;
        let (cancel, is_ready) = (Some(cancel), Some(is_ready));
        Ok(Self { cancel, is_ready, is_finishing, thread: Some(thread) })
    }

    /// Fails if the job ends first.
    pub fn await_ready(mut self) -> Result<Self> {
        match self.is_ready.take().map(oneshot::Receiver::blocking_recv) {
            Some(Err(_)) => self.fail(),
            _ => Ok(self),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// For a job that should go on until it is told to finish.
    pub fn poll(&mut self) -> Result<()> {
        if self.has_ended() { self.fail() } else { Ok(()) }
    }

    fn fail<U>(&mut self) -> Result<U> {
        self.finish().and(Err(anyhow!("its thread ended early")))
    }

    /// Tells the job to finish, and waits for its end.
    pub fn finish(&mut self) -> Result<T> {
        self.is_finishing.send_replace(true);
        let thread = self.thread.take().context("the thread has already ended")?;
        thread.join().map_err(|_| anyhow!("a thread of the harness panicked"))?
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.cancel.take();
        // The run has already failed for another reason, which is the one to report.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_runs_from_ready_until_it_is_told_to_finish() {
        let job = async |mut signals: Signals| {
            signals.ready();
            signals.finishing().await;
            Ok(signals.is_finishing())
        };
        let mut worker = Worker::spawn("test", &[], job).unwrap().await_ready().unwrap();
        worker.poll().unwrap();
        assert!(worker.finish().unwrap());
    }

    #[test]
    fn a_job_that_fails_before_it_is_ready_says_why() {
        let worker = Worker::<()>::spawn("test", &[], async |_| Err(anyhow!("no route"))).unwrap();
        assert_eq!(worker.await_ready().err().unwrap().to_string(), "no route");
    }
}
