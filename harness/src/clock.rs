//! The one clock that load and sink share, and a timer fine enough to follow it.

use std::io;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::net::unix::pipe::Receiver;

const NS_PER_MS: u32 = 1_000_000;

/// Microseconds since the run began. 32 bits keep records small and last 71 minutes.
pub type Micros = u32;

pub fn micros(time: Duration) -> Micros {
    Micros::try_from(time.as_micros()).unwrap_or(Micros::MAX)
}

#[derive(Debug, Clone, Copy)]
pub struct Clock {
    origin: Instant,
    /// Read after `origin`, so that the gap between the two cannot make a message look early.
    wall_origin: SystemTime,
}

impl Clock {
    pub fn start() -> Self {
        Self { origin: Instant::now(), wall_origin: SystemTime::now() }
    }

    pub fn wall_time(self, at: Duration) -> SystemTime {
        self.wall_origin + at
    }

    /// The first time from `at` that a timestamp in milliseconds can name.
    pub fn next_whole_millisecond(self, at: Duration) -> Duration {
        let since_epoch = self.wall_time(at).duration_since(UNIX_EPOCH).unwrap_or_default();
        let beyond_ns = since_epoch.subsec_nanos() % NS_PER_MS;
        at + Duration::from_nanos(((NS_PER_MS - beyond_ns) % NS_PER_MS).into())
    }

    pub fn now(self) -> Duration {
        self.origin.elapsed()
    }

    pub fn now_us(self) -> Micros {
        micros(self.now())
    }

    /// Zero once `deadline` has passed.
    pub fn until(self, deadline: Duration) -> Duration {
        deadline.saturating_sub(self.now())
    }
}

/// A timerfd, because tokio's timers round up to a millisecond: more than the latencies measured.
pub struct Timer {
    clock: Clock,
    /// No pipe, but this is tokio's safe way to watch a descriptor that it owns.
    fd: Receiver,
    armed_for: Option<Duration>,
}

impl Timer {
    pub fn new(clock: Clock) -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let fd =
            Receiver::from_owned_fd_unchecked(timerfd_create(TimerfdClockId::Monotonic, flags)?)?;
        Ok(Self { clock, fd, armed_for: None })
    }

    /// Cancel-safe; waiting again for the same deadline costs no system call.
    pub async fn sleep_until(&mut self, deadline: Duration) -> io::Result<()> {
        // A caller that is behind schedule must still let its connections run.
        tokio::task::coop::consume_budget().await;
        loop {
            let remaining = self.clock.until(deadline);
            if remaining.is_zero() {
                return Ok(());
            }
            if self.armed_for != Some(deadline) {
                self.arm(remaining)?;
                self.armed_for = Some(deadline);
            }
            self.fd.readable().await?;
            // Every expiry is a new edge for epoll, so readiness is cleared without a read.
            let _ = self.fd.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
    }

    fn arm(&self, after: Duration) -> io::Result<()> {
        let it_value = Timespec::try_from(after).map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.fd, TimerfdTimerFlags::empty(), &once)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_timer_is_never_early_even_after_an_abandoned_wait() {
        let clock = Clock::start();
        let mut timer = Timer::new(clock).unwrap();
        for _ in 0..50 {
            let abandoned = timer.sleep_until(clock.now() + Duration::from_micros(20));
            futures_util::FutureExt::now_or_never(abandoned);
            let deadline = clock.now() + Duration::from_micros(200);
            timer.sleep_until(deadline).await.unwrap();
            assert!(clock.now() >= deadline);
        }
    }
}
