//! The one bounded queue in front of the workers: by priority, then by sequence.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use corelane_core::{Lane, PerLane};
use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Queue<T> {
    /// The order of a heap on (priority, sequence), at a constant cost.
    waiting: Mutex<PerLane<VecDeque<T>>>,
    /// All priorities share it.
    room: Semaphore,
    items: Semaphore,
}

/// Room for one item. It is waited for first, so that the choice of the item is as late as can be.
pub struct Room<'a, T> {
    queue: &'a Queue<T>,
    permit: SemaphorePermit<'a>,
}

impl<T> Queue<T> {
    pub fn new(capacity: usize) -> Queue<T> {
        let waiting = Mutex::default();
        Queue { waiting, room: Semaphore::new(capacity), items: Semaphore::new(0) }
    }

    pub async fn reserve(&self) -> Room<'_, T> {
        Room { queue: self, permit: self.room.acquire().await.expect("it is never closed") }
    }

    pub async fn pop(&self) -> (Lane, T) {
        self.items.acquire().await.expect("it is never closed").forget();
        let first = {
            let mut waiting = self.lock();
            Lane::ALL.into_iter().find_map(|lane| Some((lane, waiting[lane].pop_front()?)))
        };
        self.room.add_permits(1);
        first.expect("each permit stands for an item")
    }

    fn lock(&self) -> MutexGuard<'_, PerLane<VecDeque<T>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Room<'_, T> {
    pub fn push(self, lane: Lane, item: T) {
        self.permit.forget();
        self.queue.lock()[lane].push_back(item);
        self.queue.items.add_permits(1);
    }
}

#[cfg(test)]
mod tests {
    use corelane_core::Lane::{Bulk, Critical, Normal};
    use futures_util::FutureExt;

    use super::*;

    fn push(queue: &Queue<u32>, lane: Lane, item: u32) -> bool {
        queue.reserve().now_or_never().map(|room| room.push(lane, item)).is_some()
    }

    #[test]
    fn items_leave_by_priority_and_then_in_sequence() {
        let queue = Queue::new(8);
        for (lane, item) in [Bulk, Normal, Critical, Bulk, Critical, Normal].into_iter().zip(0..) {
            assert!(push(&queue, lane, item));
        }
        let left: Vec<_> = std::iter::from_fn(|| queue.pop().now_or_never()).collect();
        let expected =
            [(Critical, 2), (Critical, 4), (Normal, 1), (Normal, 5), (Bulk, 0), (Bulk, 3)];
        assert_eq!(left, expected);
    }

    #[test]
    fn all_priorities_share_one_bound() {
        let queue = Queue::new(2);
        assert!(push(&queue, Bulk, 0) && push(&queue, Bulk, 1));
        assert!(!push(&queue, Critical, 2));
        assert_eq!(queue.pop().now_or_never(), Some((Bulk, 0)));
        assert!(push(&queue, Critical, 2));
        assert_eq!(queue.pop().now_or_never(), Some((Critical, 2)));
    }

    #[test]
    fn room_that_goes_unused_is_given_back() {
        let queue = Queue::new(1);
        drop(queue.reserve().now_or_never());
        assert!(push(&queue, Bulk, 0));
    }
}
