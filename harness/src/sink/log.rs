//! What the sink saw: 16 bytes a message, and 12 a request.

use crate::clock::Micros;
use crate::lane::PerLane;

/// One request.
#[derive(Debug, Clone, Copy)]
pub struct Admission {
    pub admitted_us: Micros,
    /// The wait for capacity, before admission.
    pub queued_us: Micros,
    /// How long after its time the sink's thread got to the answer.
    pub late_us: Micros,
}

/// One attempt to deliver one message.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub sequence: u32,
    pub user: u32,
    /// An index into the admissions.
    pub admission: u32,
    pub is_accepted: bool,
}

/// All in the order of admission.
#[derive(Debug, Default)]
pub struct SinkLog {
    pub admissions: Vec<Admission>,
    /// When it answered 429. Those requests are among the admissions too.
    pub refusals_us: Vec<Micros>,
    pub arrivals: PerLane<Vec<Arrival>>,
    /// Bodies and messages that name nothing the harness could have sent.
    pub unreadable: u64,
    /// Attempts of a campaign in another language than their user's.
    pub wrong_languages: u64,
}
