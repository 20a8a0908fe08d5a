//! How long a lane's thread rests after a sync, so that the next one is shared by more appends.

use std::time::Duration;

use corelane_core::{Lane, PerLane};

/// The least, while a rest brings company.
const RESTS: PerLane<Duration> =
    PerLane([Duration::ZERO, Duration::from_millis(2), Duration::from_millis(10)]);
/// The most that a slow disk alone makes it.
const SLOW_DISK_REST: Duration = Duration::from_millis(5);
/// After so many syncs for one append each, the writer is taken to await each before its next.
const LONE_SYNCS: u32 = 8;
/// A sync of so much is shared well enough.
const ENOUGH_BYTES: usize = 32 * 1024;

/// The appends of one sync.
pub struct Group {
    pub bytes: usize,
    /// Whether it had several appends, or another came before it was confirmed.
    pub had_company: bool,
}

pub struct Rest {
    lane: Lane,
    lone_syncs: u32,
}

impl Rest {
    pub fn new(lane: Lane) -> Rest {
        Rest { lane, lone_syncs: LONE_SYNCS }
    }

    /// No shard is fed during a rest, so it is short while one `is_behind`.
    pub fn after(&mut self, group: Group, worked: Duration, is_behind: bool) -> Duration {
        if self.lane == Lane::Critical {
            return Duration::ZERO;
        }
        self.lone_syncs = if group.had_company { 0 } else { LONE_SYNCS.min(self.lone_syncs + 1) };
        let awaits_company =
            self.lone_syncs < LONE_SYNCS && group.bytes < ENOUGH_BYTES && !is_behind;
        let least = if awaits_company { RESTS[self.lane] } else { Duration::ZERO };
        // Syncs from all lanes meet at the disk, so a slow one is followed by a longer rest.
        SLOW_DISK_REST.min(2 * worked).max(least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rest_ms(rest: &mut Rest, bytes: usize, had_company: bool, worked_ms: u64) -> u128 {
        rest.after(Group { bytes, had_company }, Duration::from_millis(worked_ms), false)
            .as_millis()
    }

    #[test]
    fn only_small_writes_of_several_writers_wait_for_each_other() {
        let mut rest = Rest::new(Lane::Bulk);
        assert_eq!(rest_ms(&mut rest, 300, false, 0), 0);
        assert_eq!(rest_ms(&mut rest, ENOUGH_BYTES, true, 0), 0);
        assert_eq!(rest_ms(&mut rest, 300, true, 0), 10);
        let alone = Vec::from_iter((0..9).map(|_| rest_ms(&mut rest, 300, false, 0)));
        assert_eq!(alone, [10, 10, 10, 10, 10, 10, 10, 0, 0]);
    }

    #[test]
    fn a_slow_disk_is_left_to_critical() {
        let rests = Lane::ALL.map(|lane| rest_ms(&mut Rest::new(lane), 300, false, 40));
        assert_eq!(rests, [0, 5, 5]);
    }
}
