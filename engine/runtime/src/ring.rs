//! How threads talk: bounded single-producer rings, and a doorbell to wake the reader.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use atomic_waker::AtomicWaker;
use rtrb::{PushError, RingBuffer};
use scopeguard::{ScopeGuard, guard};

pub type Receiver<T> = rtrb::Consumer<T>;

/// Wakes one reader for any number of rings. Ringing it again before it is heard costs one swap.
#[derive(Clone, Default)]
pub struct Doorbell(Arc<Bell>);

#[derive(Default)]
struct Bell {
    is_rung: AtomicBool,
    waker: AtomicWaker,
}

impl Doorbell {
    pub fn ring(&self) {
        if !self.0.is_rung.swap(true, Ordering::AcqRel) {
            self.0.waker.wake();
        }
    }

    fn poll(&self, context: &mut Context<'_>) -> Poll<()> {
        self.0.waker.register(context.waker());
        if self.take() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Whether it has rung since it was last heard.
    pub fn take(&self) -> bool {
        self.0.is_rung.swap(false, Ordering::AcqRel)
    }

    pub async fn wait(&self) {
        poll_fn(|context| self.poll(context)).await;
    }

    /// For a plain thread. It may return early.
    pub fn park(&self, timeout: Option<Duration>) {
        thread_local! {
            static UNPARK: Waker = Waker::from(Arc::new(Unpark(thread::current())));
        }
        if UNPARK.with(|waker| self.poll(&mut Context::from_waker(waker))).is_pending() {
            timeout.map_or_else(thread::park, thread::park_timeout);
            self.take();
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub struct Sender<T> {
    /// Dropped before `bell`, so that the reader wakes to find the ring abandoned.
    ring: rtrb::Producer<T>,
    bell: ScopeGuard<Doorbell, fn(Doorbell)>,
}

/// A ring whose reader listens to `bell`.
pub fn ring<T>(capacity: usize, bell: &Doorbell) -> (Sender<T>, Receiver<T>) {
    let (ring, receiver) = RingBuffer::new(capacity);
    (Sender { ring, bell: guard(bell.clone(), |bell| bell.ring()) }, receiver)
}

/// A shard's rings to and from every shard, itself included.
pub struct Mesh<T> {
    pub to: Vec<Sender<T>>,
    pub from: Vec<Receiver<T>>,
}

pub fn mesh<T>(capacity: usize, bells: &[Doorbell]) -> Vec<Mesh<T>> {
    let mut meshes =
        Vec::from_iter(bells.iter().map(|_| Mesh { to: Vec::new(), from: Vec::new() }));
    for writer in 0..bells.len() {
        for (reader, bell) in bells.iter().enumerate() {
            let (sender, receiver) = ring(capacity, bell);
            meshes[writer].to.push(sender);
            meshes[reader].from.push(receiver);
        }
    }
    meshes
}

/// A ring from each shard to one thread.
pub fn funnel<T>(shards: usize, capacity: usize) -> (Vec<Sender<T>>, Inbox<T>) {
    let bell = Doorbell::default();
    let (senders, rings) = (0..shards).map(|_| ring(capacity, &bell)).unzip();
    (senders, Inbox { rings, bell, next: 0 })
}

pub struct Inbox<T> {
    rings: Vec<Receiver<T>>,
    bell: Doorbell,
    next: usize,
}

impl<T> Inbox<T> {
    /// An item and its shard. Shards take turns.
    pub fn pop(&mut self) -> Option<(usize, T)> {
        (0..self.rings.len()).find_map(|_| {
            self.next = (self.next + 1) % self.rings.len();
            self.rings[self.next].pop().ok().map(|item| (self.next, item))
        })
    }

    /// Gives nothing once all shards have ended.
    pub async fn next(&mut self) -> Option<(usize, T)> {
        loop {
            let is_last_look = self.rings.iter().all(Receiver::is_abandoned);
            match self.pop() {
                None if !is_last_look => self.bell.wait().await,
                item => return item,
            }
        }
    }
}

impl<T> Sender<T> {
    pub fn is_full(&self) -> bool {
        self.ring.is_full()
    }

    pub fn room(&self) -> usize {
        self.ring.slots()
    }

    /// Whether the reader has taken all that was sent.
    pub fn is_empty(&self) -> bool {
        self.ring.slots() == self.ring.buffer().capacity()
    }

    /// Whether the reader has shut down.
    pub fn is_abandoned(&self) -> bool {
        self.ring.is_abandoned()
    }

    pub fn try_send(&mut self, item: T) -> Result<(), T> {
        self.ring.push(item).map_err(|PushError::Full(item)| item)?;
        self.bell.ring();
        Ok(())
    }

    /// Like [`send`](Self::send), but the reader wakes once, and finds them all.
    pub fn send_together(&mut self, items: impl Iterator<Item = T>) {
        let mut has_sent = false;
        for item in items {
            has_sent = true;
            if let Err(PushError::Full(item)) = self.ring.push(item) {
                self.bell.ring();
                self.send(item);
            }
        }
        if has_sent {
            self.bell.ring();
        }
    }

    /// For rings that are sized to hold all that can be outstanding. Should one fill all the same,
    /// this waits for the reader. Only a reader that has shut down loses the item.
    pub fn send(&mut self, mut item: T) {
        while let Err(back) = self.try_send(item)
            && !self.ring.is_abandoned()
        {
            item = back;
            thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parked_reader_misses_no_item_and_sees_the_end() {
        let bell = Doorbell::default();
        let (mut sender, mut receiver) = ring(4, &bell);
        let writer = thread::spawn(move || {
            (0..10_000).for_each(|item| sender.send(item));
            // More at a time than the ring holds.
            (1000..2000).for_each(|tens| sender.send_together(10 * tens..10 * (tens + 1)));
        });
        let mut items = Vec::new();
        loop {
            let is_last_look = receiver.is_abandoned();
            items.extend(std::iter::from_fn(|| receiver.pop().ok()));
            if is_last_look {
                break;
            }
            bell.park(None);
        }
        writer.join().unwrap();
        assert!(items.into_iter().eq(0..20_000));
    }
}
