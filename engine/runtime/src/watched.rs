//! A descriptor that does not block, and whose task waits in the shard's poller instead.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::task::{Poll, Waker, ready};

use rustix::event::PollFlags;

use crate::poller::Wait;

pub struct Watched<T> {
    input: Wait,
    room: Wait,
    pub file: T,
}

impl<T: AsFd> Watched<T> {
    pub fn new(file: T) -> Watched<T> {
        Watched { input: Wait::default(), room: Wait::default(), file }
    }

    /// Makes a call that needs input, unless it is known that there is none.
    pub fn poll_input<R>(
        &mut self,
        waker: &Waker,
        call: impl FnOnce(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        try_or_wait(&self.file, &mut self.input, PollFlags::IN, waker, call)
    }

    /// Makes a call that needs room for output, unless it is known that there is none.
    pub fn poll_output<R>(
        &mut self,
        waker: &Waker,
        call: impl FnOnce(&T) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        try_or_wait(&self.file, &mut self.room, PollFlags::OUT, waker, call)
    }

    pub fn poll_read(&mut self, waker: &Waker, buffer: &mut [u8]) -> Poll<io::Result<usize>>
    where
        for<'a> &'a T: Read,
    {
        let bytes = ready!(self.poll_input(waker, |mut file| file.read(buffer)))?;
        // It has been emptied, which a further read would take a system call to find out.
        if (1..buffer.len()).contains(&bytes) {
            self.input = Wait::begin(self.file.as_fd(), PollFlags::IN, waker);
        }
        Poll::Ready(Ok(bytes))
    }
}

fn try_or_wait<T: AsFd, R>(
    file: &T,
    wait: &mut Wait,
    events: PollFlags,
    waker: &Waker,
    call: impl FnOnce(&T) -> io::Result<R>,
) -> Poll<io::Result<R>> {
    if wait.is_pending(waker) {
        return Poll::Pending;
    }
    match call(file) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            *wait = Wait::begin(file.as_fd(), events, waker);
            Poll::Pending
        }
        result => Poll::Ready(result),
    }
}
