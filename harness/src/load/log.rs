//! What one lane sent: 4 bytes a message, and 32 a request.

use std::ops::Range;

use crate::clock::Micros;

/// A `delay` counts from a time of acceptance that is cut to whole milliseconds.
const TIMESTAMP_RESOLUTION_US: Micros = 1000;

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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Schedule {
    #[default]
    Now,
    /// So long after its acceptance.
    After(Micros),
    At(Micros),
}

/// What all messages of a request have in common.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stamp {
    /// Its place among the scenario's tenants.
    pub tenant: u8,
    pub is_throttled: bool,
    /// The engine makes the messages itself, once it is told to.
    pub is_campaign: bool,
    pub schedule: Schedule,
}

/// Messages that were handed to intake together.
#[derive(Debug, Clone)]
pub struct Request {
    pub sequences: Range<u32>,
    pub intended_us: Micros,
    pub sent_us: Micros,
    pub acknowledged_us: Micros,
    pub stamp: Stamp,
}

impl Request {
    pub fn is_scheduled(&self) -> bool {
        self.stamp.schedule != Schedule::Now
    }

    /// No node acknowledged it, so any part of it may have been accepted.
    pub fn is_in_doubt(&self) -> bool {
        self.acknowledged_us == Micros::MAX
    }

    /// The latency, or the lateness of a scheduled message. Both count from what was intended, so
    /// neither hides a stall of intake.
    pub fn wait_us(&self, admitted_us: Micros) -> Micros {
        admitted_us.saturating_sub(match self.stamp.schedule {
            Schedule::Now => self.intended_us,
            Schedule::After(delay_us) => self.intended_us.saturating_add(delay_us),
            Schedule::At(due_us) => due_us.max(self.intended_us),
        })
    }

    /// A scheduled message that arrives before this is early.
    pub fn not_before_us(&self) -> Option<Micros> {
        match self.stamp.schedule {
            Schedule::Now => None,
            Schedule::After(delay_us) => {
                Some(self.sent_us.saturating_add(delay_us).saturating_sub(TIMESTAMP_RESOLUTION_US))
            }
            Schedule::At(due_us) => Some(due_us),
        }
    }

    /// Whether the target may still hold its messages when the last phase ends, at `end_us`.
    pub fn may_outlast(&self, end_us: Micros) -> bool {
        self.stamp.is_throttled
            || match self.stamp.schedule {
                Schedule::Now => false,
                Schedule::After(delay_us) => self.acknowledged_us.saturating_add(delay_us) > end_us,
                Schedule::At(due_us) => due_us > end_us,
            }
    }
}

/// Complete only when every request was acknowledged or given up; a lane that fails yields no send log.
#[derive(Debug, Default)]
pub struct SendLog {
    pub order: Order,
    /// By sequence number.
    pub users: Vec<u32>,
    /// In the order sent.
    pub requests: Vec<Request>,
    /// How often intake answered 429 or 5xx, or a node gave no answer.
    pub repeats: u64,
    /// The phases whose burst seldom had to wait for intake.
    pub generator_bound_phases: Vec<usize>,
}

impl SendLog {
    /// Without a `tenant`, all of them.
    pub fn requests_of(&self, tenant: Option<u8>) -> impl Iterator<Item = &Request> {
        self.requests.iter().filter(move |one| tenant.is_none_or(|own| own == one.stamp.tenant))
    }

    pub fn request_of(&self, sequence: u32) -> &Request {
        &self.requests[self.requests.partition_point(|request| request.sequences.end <= sequence)]
    }
}
