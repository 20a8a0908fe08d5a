//! Carries wakes from other threads to a shard's tasks. Only a shard that sleeps costs the waker a
//! system call.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Write};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use rustix::event::{EventfdFlags, eventfd};
use scopeguard::defer;
use slab::Slab;

use crate::watched::Watched;

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const HAS_MAIL: u8 = 2;

thread_local! {
    static MAILBOX: OnceCell<Arc<Mailbox>> = const { OnceCell::new() };
    static WAITERS: RefCell<Slab<Waker>> = const { RefCell::new(Slab::new()) };
}

/// Other threads' end.
struct Mailbox {
    /// Keys of `WAITERS`. Each waiter is here at most once.
    woken: mpsc::Sender<usize>,
    state: AtomicU8,
    signal: File,
}

/// The shard's end.
pub(super) struct Inbox {
    mailbox: Arc<Mailbox>,
    woken: mpsc::Receiver<usize>,
    signal: Watched<File>,
}

impl Inbox {
    pub fn open() -> io::Result<Inbox> {
        let signal = File::from(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let (sender, woken) = mpsc::channel();
        let mailbox =
            Arc::new(Mailbox { woken: sender, state: AWAKE.into(), signal: signal.try_clone()? });
        MAILBOX.with(|own| _ = own.set(mailbox.clone()));
        Ok(Inbox { mailbox, woken, signal: Watched::new(signal) })
    }

    /// Returns false if there is mail already. Otherwise the next mail ends the poller's sleep.
    pub fn prepare_to_sleep(&mut self) -> io::Result<bool> {
        // A buffer with room to spare takes one read to show that it has emptied the signal.
        _ = self.signal.poll_read(Waker::noop(), &mut [0; 16])?;
        let state = &self.mailbox.state;
        Ok(state.compare_exchange(AWAKE, ASLEEP, Ordering::AcqRel, Ordering::Acquire).is_ok())
    }

    pub fn deliver(&self) {
        if self.mailbox.state.swap(AWAKE, Ordering::AcqRel) == HAS_MAIL {
            self.woken.try_iter().for_each(wake_waiter);
        }
    }
}

/// A key may have passed to another waiter since, which then just polls once in vain.
fn wake_waiter(key: usize) {
    WAITERS.with_borrow(|waiters| waiters.get(key).map(Waker::wake_by_ref));
}

struct Proxy {
    key: usize,
    is_woken: AtomicBool,
    mailbox: Arc<Mailbox>,
}

impl Wake for Proxy {
    fn wake(self: Arc<Self>) {
        let mailbox = &self.mailbox;
        let is_home = |own: &OnceCell<_>| own.get().is_some_and(|own| Arc::ptr_eq(own, mailbox));
        if MAILBOX.try_with(is_home).unwrap_or(false) {
            return wake_waiter(self.key);
        }
        // Either fails only when the shard has ended.
        if !self.is_woken.swap(true, Ordering::AcqRel)
            && mailbox.woken.send(self.key).is_ok()
            && mailbox.state.swap(HAS_MAIL, Ordering::AcqRel) == ASLEEP
        {
            _ = (&mailbox.signal).write_all(&1u64.to_ne_bytes());
        }
    }
}

/// Has every waiter look at the time.
pub(super) fn wake_all() {
    WAITERS.with_borrow(|waiters| waiters.iter().for_each(|(_, waker)| waker.wake_by_ref()));
}

/// Like [`remote`], but gives up soon after a deadline. That takes no timer of its own.
pub async fn remote_until<F: Future>(deadline: Instant, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    remote(poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Pending if Instant::now() >= deadline => Poll::Ready(None),
        poll => poll.map(Some),
    }))
    .await
}

/// Awaits, on a shard, something that another thread completes.
pub async fn remote<F: Future>(future: F) -> F::Output {
    let mailbox = MAILBOX.with(|own| own.get().cloned()).expect("only shards call this");
    let key = WAITERS.with_borrow_mut(|waiters| waiters.insert(Waker::noop().clone()));
    defer!(_ = WAITERS.try_with(|waiters| waiters.borrow_mut().remove(key)));
    let proxy = Arc::new(Proxy { key, is_woken: AtomicBool::new(false), mailbox });
    let waker = Waker::from(proxy.clone());
    let mut future = pin!(future);
    poll_fn(|context| {
        WAITERS.with_borrow_mut(|waiters| waiters[key].clone_from(context.waker()));
        proxy.is_woken.swap(false, Ordering::AcqRel);
        future.as_mut().poll(&mut Context::from_waker(&waker))
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use futures_channel::oneshot;

    use super::*;
    use crate::rounds::{next_round, on_a_shard, spawn};

    #[test]
    fn wakes_from_other_threads_reach_their_tasks_whether_the_shard_is_busy_or_sleeps() {
        on_a_shard(async || {
            let (jobs, inbox) = mpsc::channel::<(u64, oneshot::Sender<u64>)>();
            std::thread::spawn(move || inbox.iter().for_each(|(n, reply)| reply.send(n).unwrap()));
            let sum = Rc::new(Cell::new(0));
            let add_up = || {
                let (jobs, sum) = (jobs.clone(), sum.clone());
                async move {
                    for number in 1..=1000 {
                        let (reply, replied) = oneshot::channel();
                        jobs.send((number, reply)).unwrap();
                        let echo = remote(replied).await.unwrap();
                        sum.update(|sum| sum + echo);
                    }
                }
            };
            (0..10).for_each(|_| spawn(add_up()));
            while Rc::strong_count(&sum) > 1 {
                next_round().await;
            }
            add_up().await;
            assert_eq!(sum.get(), 11 * 500_500);
        });
    }
}
