//! Backs a lane off as a whole while its provider is down, and lets single requests find out when
//! it is back. Each lane has its own, as it has its own connections: a flood's 429s pause no other.

use crate::Lane;
use crate::identity::Digest;

/// Failures in a row, for different users, after which the provider counts as down.
const TRIP_FAILURES: usize = 5;
const FIRST_PAUSE_MS: u64 = 100;
const LONGEST_PAUSE_MS: u64 = 10_000;
const LONGEST_CRITICAL_PAUSE_MS: u64 = 1000;
/// The most of a provider's `Retry-After` that holds up messages other than the one it was for.
const LONGEST_ASKED_PAUSE_MS: u64 = 60_000;

#[derive(Default)]
pub(super) struct Breaker {
    failed_users: Vec<Digest>,
    probes: u32,
    pub paused_until_us: Option<u64>,
}

impl Breaker {
    pub fn is_tripped(&self) -> bool {
        self.failed_users.len() >= TRIP_FAILURES
    }

    pub fn note_failure(&mut self, lane: Lane, user: Digest, asked_ms: u64, now_us: u64) {
        let was_tripped = self.is_tripped();
        if !was_tripped && !self.failed_users.contains(&user) {
            self.failed_users.push(user);
        }
        if self.is_tripped() && (!was_tripped || asked_ms > 0) {
            self.pause(lane, asked_ms, now_us);
        }
    }

    /// The pause starts as a probe leaves, so one that hangs does not put off the next.
    pub fn note_request(&mut self, lane: Lane, now_us: u64) {
        if self.is_tripped() {
            self.probes = self.probes.saturating_add(1);
            self.pause(lane, 0, now_us);
        }
    }

    fn pause(&mut self, lane: Lane, asked_ms: u64, now_us: u64) {
        let own_ms = (FIRST_PAUSE_MS << self.probes.min(16)).min(LONGEST_PAUSE_MS);
        let longest_ms =
            if lane == Lane::Critical { LONGEST_CRITICAL_PAUSE_MS } else { LONGEST_ASKED_PAUSE_MS };
        let until_us = now_us + 1000 * own_ms.max(asked_ms).min(longest_ms);
        self.paused_until_us = self.paused_until_us.max(Some(until_us));
    }
}
