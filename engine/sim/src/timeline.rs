//! An executor in virtual time. Tasks run one at a time, in the order in which they are woken.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use async_task::{Runnable, Task};
use futures_channel::oneshot::Receiver;

use crate::dice;

/// The wall clock at the start: 2027-01-15T07:59:50Z. So the hour changes amid the traffic.
pub const EPOCH_MS: i64 = 1_799_999_990_000;

thread_local! {
    static NOW_MS: Cell<i64> = const { Cell::new(0) };
    static TASKS: RefCell<Vec<Task<()>>> = RefCell::default();
    static WOKEN: RefCell<VecDeque<Runnable>> = RefCell::default();
    static TIMERS: RefCell<BTreeMap<i64, Vec<Waker>>> = RefCell::default();
}

pub fn now_ms() -> i64 {
    NOW_MS.get()
}

pub fn spawn(future: impl Future<Output = ()> + 'static) {
    // After a panic, tasks are woken while their thread ends.
    let wake = |task| _ = WOKEN.try_with(|woken| woken.borrow_mut().push_back(task));
    let (runnable, task) = async_task::spawn_local(future, wake);
    runnable.schedule();
    TASKS.with_borrow_mut(|tasks| tasks.push(task));
}

/// Runs the next task until it waits, or else moves on to the next timer. Returns false if there is none.
pub fn step() -> bool {
    if let Some(task) = WOKEN.with_borrow_mut(VecDeque::pop_front) {
        task.run();
        return true;
    }
    let Some((due_ms, wakers)) = TIMERS.with_borrow_mut(BTreeMap::pop_first) else { return false };
    NOW_MS.set(due_ms);
    wakers.into_iter().for_each(Waker::wake);
    true
}

/// Drops all tasks, and sets the clock back. Returns how long they ran.
pub fn clear() -> i64 {
    TASKS.take();
    TIMERS.take();
    WOKEN.take();
    NOW_MS.take()
}

/// Ready from a time on.
pub fn poll_until(end_ms: i64, context: &Context) -> Poll<()> {
    if now_ms() >= end_ms {
        return Poll::Ready(());
    }
    TIMERS
        .with_borrow_mut(|timers| timers.entry(end_ms).or_default().push(context.waker().clone()));
    Poll::Pending
}

pub async fn sleep(duration_ms: i64) {
    let end_ms = now_ms() + duration_ms;
    poll_fn(|context| poll_until(end_ms, context)).await;
}

pub async fn pause(range_ms: Range<i64>) {
    sleep(dice::roll(range_ms)).await;
}

/// A sender that is gone is only silent, like a node that has crashed.
pub async fn receive<T>(mut receiver: Receiver<T>, timeout_ms: i64) -> Option<T> {
    let end_ms = now_ms() + timeout_ms;
    let poll = |context: &mut Context| match Pin::new(&mut receiver).poll(context) {
        Poll::Ready(Ok(value)) => Poll::Ready(Some(value)),
        _ => poll_until(end_ms, context).map(|()| None),
    };
    poll_fn(poll).await
}
