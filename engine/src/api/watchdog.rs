//! Tells when a connection has been slow or idle for too long. Requests have limits of their own.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::config::HttpLimits;

#[derive(Default)]
pub struct Watchdog {
    /// Unknown until the first bytes.
    is_http2: Cell<Option<bool>>,
    requests: Cell<usize>,
    idle_for: Cell<Duration>,
    /// Present while a request's head has begun, and not ended.
    head_for: Cell<Option<Duration>>,
}

/// A request is being served until this is dropped.
pub struct Serving(Rc<Watchdog>);

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.requests.update(|requests| requests - 1);
        self.0.head_for.set(None);
    }
}

impl Watchdog {
    /// In HTTP/2 bytes may be pings, so there only idleness counts.
    pub fn note_bytes(&self, bytes: &[u8]) {
        let is_http2 = self.is_http2.get().unwrap_or_else(|| bytes.starts_with(b"PRI "));
        self.is_http2.set(Some(is_http2));
        if !is_http2 && !bytes.trim_ascii().is_empty() {
            self.head_for.update(|so_far| so_far.or(Some(Duration::ZERO)));
        }
    }

    pub fn note_request(self: &Rc<Self>) -> Serving {
        self.requests.update(|requests| requests + 1);
        self.idle_for.take();
        Serving(self.clone())
    }

    /// Called after each interval. What began within the first of them has not taken all of it.
    pub fn allows(&self, interval: Duration, limits: &HttpLimits) -> bool {
        if self.requests.get() > 0 {
            return true;
        }
        let idle_for = self.idle_for.replace(self.idle_for.get() + interval);
        let head_for = self.head_for.replace(self.head_for.get().map(|so_far| so_far + interval));
        idle_for < limits.idle_timeout && head_for.is_none_or(|it| it < limits.header_timeout)
    }
}
