//! Accounts, red envelopes and the books.

mod accounts;
mod checkpoints;
mod crash;
mod expiry;
mod grabs;
mod notices;
mod opens;
mod outage;
mod reconciliation;
mod rights;
mod sends;
mod storm;
mod two_nodes;

/// The largest integer that every JSON parser reads exactly.
const MAX_AMOUNT: u64 = (1 << 53) - 1;

fn guest(number: usize) -> String {
    format!("guest-{number}")
}
