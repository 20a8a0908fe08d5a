//! A shard's timers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future;
use scopeguard::defer;

thread_local! {
    static TIMERS: RefCell<Timers> = RefCell::default();
}

/// When a timer is due, and a number that no other has.
type Key = (Instant, u64);

#[derive(Default)]
struct Timers {
    waiting: BTreeMap<Key, Waker>,
    started: u64,
}

pub(super) fn earliest() -> Option<Instant> {
    TIMERS.with_borrow(|timers| timers.waiting.first_key_value().map(|(&(due, _), _)| due))
}

pub(super) fn wake_those_due() {
    let now = Instant::now();
    TIMERS.with_borrow_mut(|Timers { waiting, .. }| {
        while let Some(first) = waiting.first_entry().filter(|it| it.key().0 <= now) {
            first.remove().wake();
        }
    });
}

/// Never ends in the round in which it began.
pub async fn sleep(duration: Duration) {
    let (due, waker) =
        (Instant::now() + duration, poll_fn(|it| Poll::Ready(it.waker().clone())).await);
    let key = TIMERS.with_borrow_mut(|timers| {
        timers.started += 1;
        timers.waiting.insert((due, timers.started), waker);
        (due, timers.started)
    });
    defer!(_ = TIMERS.try_with(|timers| timers.borrow_mut().waiting.remove(&key)));
    // A task's waker never changes.
    let is_waiting = || TIMERS.with_borrow(|timers| timers.waiting.contains_key(&key));
    poll_fn(|_| if is_waiting() { Poll::Pending } else { Poll::Ready(()) }).await;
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
    use std::rc::Rc;

    use super::*;
    use crate::rounds::{next_round, on_a_shard, spawn};

    #[test]
    fn none_ends_early_or_is_left_behind_whether_the_shard_is_busy_or_sleeps() {
        on_a_shard(async || {
            for is_busy in [true, false] {
                let sleepers = Rc::new(());
                for number in 0..2000 {
                    let (sleeper, duration) =
                        (sleepers.clone(), Duration::from_millis(1 + number % 30));
                    spawn(async move {
                        let start = Instant::now();
                        timeout(Duration::from_hours(1), sleep(duration)).await.unwrap();
                        assert!(start.elapsed() >= duration);
                        drop(sleeper);
                    });
                }
                while Rc::strong_count(&sleepers) > 1 {
                    match is_busy {
                        true => next_round().await,
                        false => sleep(Duration::from_millis(10)).await,
                    }
                }
                assert_eq!(TIMERS.with_borrow(|timers| timers.waiting.len()), 1, "the test's own");
            }
        });
    }
}
