//! What one lane sent: 4 bytes a message, and 20 a request.

use std::ops::Range;

use crate::clock::Micros;

/// Which of a user's messages the target must attempt in the order they were sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    /// All of them, as from one idempotent Kafka producer.
    #[default]
    Total,
    /// Those of one request, and those sent after the other's acknowledgement.
    /// Requests that overlap may reach the log in either order.
    Acknowledged,
}

/// Messages that were handed to intake together.
#[derive(Debug, Clone)]
pub struct Request {
    pub sequences: Range<u32>,
    pub intended_us: Micros,
    pub sent_us: Micros,
    pub acknowledged_us: Micros,
}

impl Request {
    pub fn latency_us(&self, admitted_us: Micros) -> Micros {
        admitted_us.saturating_sub(self.intended_us)
    }
}

/// Complete only when every request was acknowledged; a lane that fails yields no ledger.
#[derive(Debug, Default)]
pub struct Ledger {
    pub order: Order,
    /// By sequence number.
    pub users: Vec<u32>,
    /// In the order sent.
    pub requests: Vec<Request>,
    /// How often intake answered 429 or 5xx.
    pub repeats: u64,
    /// The phases whose burst seldom had to wait for intake.
    pub generator_bound_phases: Vec<usize>,
}

impl Ledger {
    pub fn request_of(&self, sequence: u32) -> &Request {
        &self.requests[self.requests.partition_point(|request| request.sequences.end <= sequence)]
    }
}
