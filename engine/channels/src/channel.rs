//! The trait that every channel has, and the tasks that make its attempts on one shard.
//!
//! A task stays for the next attempt, so there are never more than the channel has slots. A task
//! for each attempt would be allocated and copied.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use corelane_core::Lane;
use corelane_core::dispatch::{Answer, Attempt, AttemptId, Blame, Verdict};
use corelane_runtime as runtime;

/// One shard's way to a receiver. The dispatcher keeps the count of requests in flight.
pub trait Channel: 'static {
    /// Makes one attempt. It must not wait for an attempt of another lane.
    fn send(&self, attempt: Attempt) -> impl Future<Output = Verdict>;
}

pub fn unreachable(answer: Answer) -> Verdict {
    Verdict { blame: Blame::Channel { pause_ms: 0 }, ..answer.into() }
}

/// Made before the shards start, and opened on one of them.
pub type Opener = Box<dyn FnOnce(Report) -> Start + Send>;

pub fn opener<C: Channel>(open: impl FnOnce() -> C + Send + 'static) -> Opener {
    Box::new(|report| start(open(), report))
}

pub struct Answered {
    pub id: AttemptId,
    pub channel: usize,
    pub lane: Lane,
    pub messages: usize,
    pub verdict: Verdict,
    pub started_us: u64,
}

/// Takes an attempt and the time. The attempt begins when the caller next yields, at the latest.
/// Once this is dropped, the attempts in flight finish and the channel closes.
pub type Start = Box<dyn Fn(Attempt, u64)>;
pub type Report = Rc<dyn Fn(Answered)>;

struct Workers<C> {
    channel: C,
    report: Report,
    /// The last is the one that is most likely still in the cache.
    idle: RefCell<Vec<Rc<Slot>>>,
    is_retired: Cell<bool>,
}

#[derive(Default)]
struct Slot {
    job: Cell<Option<(Attempt, u64)>>,
    waker: RefCell<Option<Waker>>,
}

impl Slot {
    fn wake(&self) {
        self.waker.borrow().iter().for_each(Waker::wake_by_ref);
    }
}

fn start(channel: impl Channel, report: Report) -> Start {
    let workers = Workers { channel, report, idle: RefCell::default(), is_retired: false.into() };
    let workers = scopeguard::guard(Rc::new(workers), |workers| {
        workers.is_retired.set(true);
        workers.idle.take().iter().for_each(|slot| slot.wake());
    });
    Box::new(move |attempt, now_us| {
        let slot = workers.idle.borrow_mut().pop().unwrap_or_else(|| {
            let slot = Rc::<Slot>::default();
            runtime::spawn(workers.clone().work(slot.clone()));
            slot
        });
        slot.job.set(Some((attempt, now_us)));
        slot.wake();
    })
}

impl<C: Channel> Workers<C> {
    async fn work(self: Rc<Self>, slot: Rc<Slot>) {
        // A task's waker never changes.
        *slot.waker.borrow_mut() = Some(poll_fn(|it| Poll::Ready(it.waker().clone())).await);
        let next_job = |_: &mut Context| match slot.job.take() {
            None if !self.is_retired.get() => Poll::Pending,
            job => Poll::Ready(job),
        };
        while let Some((attempt, started_us)) = poll_fn(next_job).await {
            let (id, channel, lane) = (attempt.id, attempt.channel, attempt.lane);
            let messages = attempt.deliveries.len();
            let verdict = self.channel.send(attempt).await;
            (self.report)(Answered { id, channel, lane, messages, verdict, started_us });
            self.idle.borrow_mut().push(slot.clone());
        }
    }
}
