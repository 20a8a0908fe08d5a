//! What a run checks, and how it tells of a breach.

use std::cell::RefCell;

use crate::timeline::now_ms;

/// The nine of the manual, in its order, and six more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    NothingLost,
    AtLeastOnce,
    Isolation,
    Caps,
    Order,
    Timeliness,
    Money,
    /// Nobody gets two versions of a campaign, nor an old one that could have been withdrawn.
    OneVersion,
    Bounds,
    /// A deposed owner commits nothing, admits no capped send, and answers no open.
    Fencing,
    /// A partition that moves in good order keeps `critical` going, and leaves no work behind.
    Handover,
    /// When a channel is back, what waits for it leaves.
    Recovery,
    /// A campaign reaches each user of its audience, and nobody else.
    Audience,
    Language,
    /// When the faults and the traffic end, so does all work.
    Rest,
}

#[derive(Debug, derive_more::Display)]
#[display("{promise:?} is broken at {at_ms} ms: {details}")]
pub struct Violation {
    pub promise: Promise,
    pub at_ms: i64,
    pub details: String,
}

thread_local! {
    /// The first, which ends the run.
    pub static VIOLATION: RefCell<Option<Violation>> = RefCell::default();
}

pub fn fail(promise: Promise, details: String) {
    let violation = Violation { promise, at_ms: now_ms(), details };
    VIOLATION.with_borrow_mut(|first| _ = first.get_or_insert(violation));
}

/// Ends the run unless a condition of a promise holds.
macro_rules! ensure {
    ($condition:expr, $promise:ident, $($words:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::promise::fail($crate::promise::Promise::$promise, format!($($words)+));
        }
    };
}
