//! Streams that are read on a shard's ticks, and do not wake it when input comes.
//!
//! A wake-up costs several times what a reply does, and a shard that paces its requests wakes on
//! every tick anyway. The kernel says when the input came, so round trips can still be timed.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::{Stream, fill};

const TICK: Duration = Duration::from_micros(corelane_core::limits::TICK_US);
/// After so many ticks without input, a stream goes back to waking the shard.
const EMPTY_TICKS: u32 = 3;

thread_local! {
    static TICKS: Cell<u64> = const { Cell::new(0) };
    static IS_TICKING: Cell<bool> = const { Cell::new(false) };
    /// One for each stream that awaits the next tick.
    static WAITING: RefCell<Vec<Waker>> = const { RefCell::new(Vec::new()) };
}

fn wake_at_next_tick(waker: &Waker) {
    WAITING.with_borrow_mut(|waiting| waiting.push(waker.clone()));
    if !IS_TICKING.replace(true) {
        crate::spawn(tick());
    }
}

/// Ends with the first tick that nobody waited for.
async fn tick() {
    while IS_TICKING.get() {
        crate::sleep(TICK).await;
        TICKS.set(TICKS.get() + 1);
        WAITING.with_borrow_mut(|waiting| {
            IS_TICKING.set(!waiting.is_empty());
            waiting.drain(..).for_each(Waker::wake);
        });
    }
}

/// What a [`Deferrable`] shares with those who send requests on it.
#[derive(Default)]
pub struct Deferral {
    pub is_wanted: Cell<bool>,
    /// How long the newest input of the last read had been there.
    pub unread: Cell<Duration>,
}

pub struct Deferrable {
    stream: Stream,
    deferral: Rc<Deferral>,
    emptied_in_tick: Option<u64>,
    waiting_since_tick: Option<u64>,
    empty_ticks: u32,
    /// Where the kernel puts the time. It is empty until the first deferred read.
    control: Vec<u8>,
}

impl Deferrable {
    pub fn new(stream: Stream, deferral: Rc<Deferral>) -> Deferrable {
        let (emptied_in_tick, waiting_since_tick, empty_ticks, control) = Default::default();
        Deferrable { stream, deferral, emptied_in_tick, waiting_since_tick, empty_ticks, control }
    }

    /// With no input it is pending, and wakes nobody.
    fn receive(&mut self, room: &mut [u8]) -> Poll<io::Result<usize>> {
        if self.control.is_empty() {
            setsockopt(&self.stream, sockopt::ReceiveTimestampns, &true)
                .map_err(io::Error::from)?;
            self.control = nix::cmsg_space!(TimeSpec);
        }
        let (socket, flags) = (self.stream.as_fd().as_raw_fd(), MsgFlags::MSG_DONTWAIT);
        let mut parts = [IoSliceMut::new(room)];
        let message = match recvmsg::<()>(socket, &mut parts, Some(&mut self.control), flags) {
            Err(Errno::EAGAIN) => return Poll::Pending,
            message => message.map_err(io::Error::from)?,
        };
        let unread = message.cmsgs().into_iter().flatten().find_map(|control| match control {
            ControlMessageOwned::ScmTimestampns(came) => {
                (SystemTime::UNIX_EPOCH + Duration::from(came)).elapsed().ok()
            }
            _ => None,
        });
        self.deferral.unread.set(unread.unwrap_or_default());
        Poll::Ready(Ok(message.bytes))
    }
}

impl AsyncRead for Deferrable {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let (this, tick) = (self.get_mut(), Some(TICKS.get()));
        if !this.deferral.is_wanted.get() || this.empty_ticks >= EMPTY_TICKS {
            let read = ready!(Pin::new(&mut this.stream).poll_read(context, buffer));
            this.empty_ticks = 0;
            this.deferral.unread.set(Duration::ZERO);
            return Poll::Ready(read);
        }
        if this.emptied_in_tick != tick {
            if fill(buffer, |room| this.receive(room))?.is_ready() {
                this.empty_ticks = 0;
                // A full buffer may have left more.
                this.emptied_in_tick = tick.filter(|_| buffer.remaining() > 0);
                return Poll::Ready(Ok(()));
            }
            (this.emptied_in_tick, this.empty_ticks) = (tick, this.empty_ticks + 1);
        }
        // A task's waker never changes.
        if std::mem::replace(&mut this.waiting_since_tick, tick) != tick {
            wake_at_next_tick(context.waker());
        }
        Poll::Pending
    }
}

impl AsyncWrite for Deferrable {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes));
        // The peer has closed. Its last replies must be read first, or their requests would be repeated.
        if written.is_err() && self.emptied_in_tick.take().is_some() {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use futures_lite::future;
    use tokio::io::AsyncReadExt;

    use super::*;

    fn with_stream<F: Future<Output = ()>>(
        test: impl FnOnce(Deferrable, std::net::TcpStream) -> F + Send + 'static,
    ) {
        let shard = crate::spawn_shard("test".into(), None, || async {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let stream = crate::connect(&[address], Duration::ZERO).await.unwrap();
            let deferral = Rc::new(Deferral { is_wanted: true.into(), ..Deferral::default() });
            let test = test(Deferrable::new(stream, deferral), listener.accept().unwrap().0);
            crate::timeout(Duration::from_mins(1), test).await.expect("a read hangs");
        });
        shard.unwrap().join().unwrap();
    }

    #[test]
    fn it_tells_how_long_input_lay_unread() {
        with_stream(|mut stream, mut peer| async move {
            // The kernel starts to stamp packets a moment after it is asked to.
            for _ in 0..500 {
                peer.write_all(b"a").unwrap();
                crate::sleep(10 * TICK).await;
                assert_eq!(stream.read_u8().await.unwrap(), b'a');
                if stream.deferral.unread.get() >= 5 * TICK {
                    return;
                }
            }
            panic!("no input had its time");
        });
    }

    #[test]
    fn it_misses_no_input_as_it_is_deferred_and_then_no_longer() {
        with_stream(|mut stream, mut peer| async move {
            for byte in 0..40 {
                stream.deferral.is_wanted.set(byte % 4 < 2);
                let read = future::zip(stream.read_u8(), async { peer.write_all(&[byte]) }).await;
                assert_eq!(read.0.unwrap(), byte);
            }
        });
    }

    #[test]
    fn what_does_not_fit_a_read_waits_for_no_tick() {
        with_stream(|mut stream, mut peer| async move {
            peer.write_all(b"abc").unwrap();
            assert_eq!(stream.read_u8().await.unwrap(), b'a');
            assert_eq!(future::poll_once(stream.read_u8()).await.unwrap().unwrap(), b'b');
        });
    }

    #[test]
    fn a_silent_stream_takes_no_ticks_and_misses_neither_input_nor_the_end() {
        with_stream(|mut stream, mut peer| async move {
            crate::spawn(async move {
                for part in [&b"a"[..], &[b'b'; 20_000], b"c"] {
                    crate::sleep(TICK).await;
                    while IS_TICKING.get() {
                        crate::sleep(TICK).await;
                    }
                    peer.write_all(part).unwrap();
                }
            });
            let mut input = Vec::new();
            stream.read_to_end(&mut input).await.unwrap();
            assert_eq!(input, [&b"a"[..], &[b'b'; 20_000], b"c"].concat());
        });
    }
}
