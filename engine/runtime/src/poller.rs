//! Waits for a shard's descriptors and for its earliest timer, in one system call to io_uring.
//!
//! The ring only says what is ready. Reads and writes are plain system calls, so the kernel never
//! holds a buffer of ours.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::task::Waker;
use std::time::{Duration, Instant};

use io_uring::opcode::{PollAdd, PollRemove, Timeout, TimeoutRemove};
use io_uring::squeue::Entry;
use io_uring::types::{Fd, Timespec};
use io_uring::{Builder, IoUring};
use rustix::event::PollFlags;
use rustix::io::Errno;
use slotmap::{Key, KeyData, SlotMap};

use crate::fatal;

const SUBMISSIONS: u32 = 128;
const COMPLETIONS: u32 = 1024;
/// How late the alarm may ring. Setting it is costly, and the same deadline comes a little shifted
/// each time that a task waits for it anew.
const ALARM_SLACK: Duration = Duration::from_micros(20);

thread_local! {
    static POLLER: RefCell<Option<Poller>> = const { RefCell::new(None) };
}

slotmap::new_key_type! {
    struct WaitId;
}

struct Poller {
    ring: IoUring,
    /// What the kernel has yet to answer. A late answer to a wait that was given up finds nothing.
    waits: SlotMap<WaitId, Waker>,
    /// None of these points to memory.
    unsubmitted: Vec<Entry>,
    alarm: Option<(WaitId, Instant)>,
}

/// The thread has a poller until the result is dropped.
pub fn start() -> io::Result<impl Sized> {
    let build = |builder: &mut Builder| builder.setup_cqsize(COMPLETIONS).build(SUBMISSIONS);
    // From Linux 6.1 on, a descriptor that becomes ready need not interrupt a busy shard.
    let ring =
        build(IoUring::builder().setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag())
            .or_else(|_| build(&mut IoUring::builder()))?;
    POLLER.set(Some(Poller { ring, waits: SlotMap::default(), unsubmitted: vec![], alarm: None }));
    Ok(scopeguard::guard((), |()| drop(POLLER.take())))
}

fn with_poller<T>(act: impl FnOnce(&mut Poller) -> T) -> T {
    POLLER.with_borrow_mut(|poller| act(poller.as_mut().expect("only shards wait")))
}

/// Wakes the tasks whose descriptors are ready, and does not sleep.
pub fn poll() {
    with_poller(|poller| poller.turn(None, false))
}

/// Sleeps until a descriptor is ready or the deadline has come. It may return early.
pub fn sleep(deadline: Option<Instant>) {
    with_poller(|poller| {
        let delay = deadline.and_then(|deadline| poller.replace_alarm(deadline));
        poller.turn(delay, true)
    })
}

impl Poller {
    /// Returns the new alarm with its delay, unless the present one will do.
    fn replace_alarm(&mut self, deadline: Instant) -> Option<(WaitId, Timespec)> {
        if let Some((id, at)) = self.alarm.filter(|&(id, _)| self.waits.contains_key(id)) {
            if (deadline..=deadline + ALARM_SLACK).contains(&at) {
                return None;
            }
            self.waits.remove(id);
            self.unsubmitted.push(TimeoutRemove::new(id.data().as_ffi()).build());
        }
        let (id, at) = (self.waits.insert(Waker::noop().clone()), deadline + ALARM_SLACK / 2);
        self.alarm = Some((id, at));
        Some((id, at.saturating_duration_since(Instant::now()).into()))
    }

    fn turn(&mut self, alarm: Option<(WaitId, Timespec)>, may_sleep: bool) {
        let mut entries = std::mem::take(&mut self.unsubmitted);
        let timeout =
            |(id, delay): &(WaitId, _)| Timeout::new(delay).build().user_data(id.data().as_ffi());
        let mut has_woken = false;
        for entry in entries.drain(..).chain(alarm.as_ref().map(timeout)) {
            // SAFETY: only the timeout points to memory, which is `alarm`. The kernel copies that as
            // it takes the entry, and this function does not return until it has taken all.
            #[expect(unsafe_code, reason = "a wake-up takes a quarter of the CPU of glommio's")]
            while unsafe { self.ring.submission().push(&entry) }.is_err() {
                has_woken |= self.enter(false);
            }
        }
        self.unsubmitted = entries;
        if may_sleep && !has_woken {
            self.enter(true);
        }
        // The kernel may say that it holds completions back when it has none, until the next comes.
        while self.holds_completions() && self.enter(false) {}
        while !self.ring.submission().is_empty() {
            self.enter(false);
        }
        self.wake_those_ready();
    }

    fn holds_completions(&mut self) -> bool {
        let submissions = self.ring.submission();
        submissions.taskrun() || submissions.cq_overflow()
    }

    /// Returns whether any wait has ended.
    fn enter(&mut self, sleeps: bool) -> bool {
        if let Err(error) = self.ring.submit_and_wait(sleeps.into())
            && !matches!(
                Errno::from_io_error(&error),
                Some(Errno::INTR | Errno::BUSY | Errno::AGAIN)
            )
        {
            fatal::exit(format!("a shard cannot wait for its sockets: {error}"));
        }
        self.wake_those_ready()
    }

    /// A wait that has failed ends too. Its task meets the error when it reads or writes.
    fn wake_those_ready(&mut self) -> bool {
        let ids = self.ring.completion().map(|it| KeyData::from_ffi(it.user_data()).into());
        ids.filter_map(|id| self.waits.remove(id)).map(Waker::wake).count() > 0
    }
}

/// A task's wait for a descriptor to become ready in one direction. Dropping it gives the wait up.
#[derive(Default)]
pub struct Wait(WaitId);

impl Wait {
    pub fn begin(descriptor: BorrowedFd, events: PollFlags, waker: &Waker) -> Wait {
        with_poller(|poller| {
            let id = poller.waits.insert(waker.clone());
            let entry = PollAdd::new(Fd(descriptor.as_raw_fd()), events.bits().into()).build();
            poller.unsubmitted.push(entry.user_data(id.data().as_ffi()));
            Wait(id)
        })
    }

    /// If so, it is now this waker that hears of the end.
    pub fn is_pending(&self, waker: &Waker) -> bool {
        !self.0.is_null()
            && with_poller(|it| it.waits.get_mut(self.0).map(|it| it.clone_from(waker)).is_some())
    }
}

impl Drop for Wait {
    /// The kernel keeps a socket open for as long as it is waited for.
    fn drop(&mut self) {
        // The waker may own other waits, so it is dropped after the poller's borrow.
        let _waker = POLLER.try_with(|poller| {
            let mut poller = poller.borrow_mut();
            let Poller { waits, unsubmitted, .. } = poller.as_mut()?;
            let waker = waits.remove(self.0)?;
            unsubmitted.push(PollRemove::new(self.0.data().as_ffi()).build());
            Some(waker)
        });
    }
}
