//! A shard's tasks run in rounds. Once none is ready, the shard polls its sockets and timers, and
//! sleeps if that wakes none. Ready tasks run in the order in which they became ready.
//!
//! glommio runs the tasks, but it does not do the waiting: that costs it ten system calls, one of
//! which interrupts every other core. A task of ours waits instead, so glommio never finds itself idle.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures_lite::future::{self, yield_now};
use glommio::LocalExecutorBuilder;

use crate::remote::Inbox;
use crate::{fatal, poller, timers};

/// glommio must never interrupt the tasks to look at its own rings. If that comes just before it
/// runs the ready tasks, it goes to sleep instead, and nothing would wake it.
const NO_PREEMPTION: Duration = Duration::from_hours(100 * 365 * 24);

thread_local! {
    static HAS_RUN_A_TASK: Cell<bool> = const { Cell::new(false) };
    static IS_OVER: Cell<bool> = const { Cell::new(false) };
    static ROUND: Cell<u64> = const { Cell::new(0) };
    static AWAITING_ROUND: RefCell<Vec<Waker>> = const { RefCell::new(Vec::new()) };
}

/// Runs `main`, and the tasks that it spawns, on this thread.
pub fn run(main: impl Future<Output = ()>) -> anyhow::Result<()> {
    let builder = LocalExecutorBuilder::default().io_memory(65_536);
    let executor = builder.preempt_timer(NO_PREEMPTION).make();
    let executor = executor.map_err(|error| anyhow!("{error}"))?;
    let (poller, inbox) = (poller::start()?, Inbox::open()?);
    executor.run(async {
        glommio::spawn_local(take_rounds(inbox)).detach();
        noted(main).await;
        IS_OVER.set(true);
    });
    drop(poller);
    Ok(())
}

async fn take_rounds(mut inbox: Inbox) {
    loop {
        yield_now().await;
        if IS_OVER.get() {
            return;
        }
        if !HAS_RUN_A_TASK.replace(false)
            && let Err(error) = begin_round(&mut inbox)
        {
            fatal::exit(format!("a shard cannot be woken: {error}"));
        }
    }
}

fn begin_round(inbox: &mut Inbox) -> io::Result<()> {
    let deadline = timers::earliest();
    let is_idle = AWAITING_ROUND.with_borrow(Vec::is_empty)
        && deadline.is_none_or(|deadline| deadline > Instant::now());
    match is_idle && inbox.prepare_to_sleep()? {
        true => poller::sleep(deadline),
        false => poller::poll(),
    }
    inbox.deliver();
    timers::wake_those_due();
    ROUND.set(ROUND.get() + 1);
    AWAITING_ROUND.with_borrow_mut(|wakers| wakers.drain(..).for_each(Waker::wake));
    Ok(())
}

/// Each poll of a task is noted, since glommio does not say whether any is ready.
fn noted(task: impl Future<Output = ()>) -> impl Future<Output = ()> {
    let note = poll_fn(|_| {
        HAS_RUN_A_TASK.set(true);
        Poll::Pending
    });
    future::or(note, task)
}

/// Runs a task until it first waits, and then leaves it to the executor. It cannot be cancelled,
/// since glommio would leak it.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    glommio::spawn_local(noted(task)).detach();
}

/// Lets all other tasks run, and the shard poll its sockets.
pub async fn next_round() {
    let began = ROUND.get();
    // A task's waker never changes.
    let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    AWAITING_ROUND.with_borrow_mut(|wakers| wakers.push(waker));
    poll_fn(|_| if ROUND.get() > began { Poll::Ready(()) } else { Poll::Pending }).await;
}

/// Fails a test that hangs.
#[cfg(test)]
pub fn on_a_shard<F: Future<Output = ()>>(test: impl FnOnce() -> F) {
    let test = async { timers::timeout(Duration::from_mins(1), test()).await.expect("it hangs") };
    run(test).unwrap();
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn a_round_ends_only_when_no_task_is_ready() {
        on_a_shard(async || {
            let steps = Rc::new(Cell::new(0));
            let counter = steps.clone();
            spawn(async move {
                for _ in 0..100 {
                    yield_now().await;
                    counter.update(|steps| steps + 1);
                }
            });
            next_round().await;
            assert_eq!(steps.get(), 100);
        });
    }

    #[test]
    fn a_shard_sleeps_through_a_wait() {
        on_a_shard(async || {
            timers::sleep(Duration::from_millis(100)).await;
            assert!(ROUND.get() < 10, "{}", ROUND.get());
        });
    }
}
