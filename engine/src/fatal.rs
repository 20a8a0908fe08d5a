//! Ends a node that cannot keep its promises.
//!
//! Recovery from a crash is the one path that is always exercised, so it serves for these too.

use std::fmt::Display;

use crate::logging;

pub fn exit(reason: impl Display) -> ! {
    logging::write_last_words(reason);
    std::process::exit(1)
}

/// A thread that panics must not leave a node that looks healthy.
pub fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort()
    }));
}
