//! Rolling per-user caps, judged against a user's history.

use serde::{Deserialize, Serialize};

use crate::{Lane, PerLane};

/// At most `limit` sends to one user, over the given lanes, in any stretch of `window_ms`.
#[derive(Clone, Debug)]
pub struct Cap {
    pub limit: usize,
    pub window_ms: i64,
    pub lanes: PerLane<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Caps(pub Vec<Cap>);

impl Caps {
    pub fn cover(&self, lane: Lane) -> bool {
        self.0.iter().any(|cap| cap.lanes[lane])
    }

    pub fn allow(&self, history: &[Stamp], lane: Lane, now_ms: i64) -> bool {
        self.0.iter().filter(|cap| cap.lanes[lane]).all(|cap| {
            let since_ms = now_ms - cap.window_ms;
            let counted = |stamp: &&Stamp| cap.lanes[stamp.lane()] && stamp.counts_since(since_ms);
            history.iter().filter(counted).count() < cap.limit
        })
    }

    /// Sends before this time matter to no cap. With no caps at all, history is left as it is.
    pub fn horizon_ms(&self, now_ms: i64) -> i64 {
        self.0.iter().map(|cap| now_ms - cap.window_ms).min().unwrap_or(i64::MIN)
    }
}

/// One send in a user's history, in one word: a flag, the lane, and a time or a log offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64);

impl Stamp {
    const RESERVED: u64 = 1;

    pub fn sent(lane: Lane, at_ms: i64) -> Stamp {
        Stamp((at_ms.max(0) as u64) << 3 | (lane as u64) << 1)
    }

    /// The send of the message at this log offset, which has not ended yet.
    pub fn reserved(lane: Lane, offset: u64) -> Stamp {
        Stamp(offset << 3 | (lane as u64) << 1 | Stamp::RESERVED)
    }

    pub fn lane(self) -> Lane {
        match self.0 >> 1 & 3 {
            0 => Lane::Critical,
            1 => Lane::Normal,
            _ => Lane::Bulk,
        }
    }

    pub fn reserved_offset(self) -> Option<u64> {
        (self.0 & Stamp::RESERVED != 0).then_some(self.0 >> 3)
    }

    /// A reservation may leave at any moment, so it counts in every window.
    pub fn counts_since(self, since_ms: i64) -> bool {
        self.reserved_offset().is_some() || (self.0 >> 3) as i64 >= since_ms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cap(limit: usize, window_ms: i64, lanes: &[Lane]) -> Cap {
        Cap { limit, window_ms, lanes: PerLane::of(lanes) }
    }

    #[test]
    fn the_window_rolls() {
        let caps = Caps(vec![cap(2, 1000, &[Lane::Bulk])]);
        let history = [Stamp::sent(Lane::Bulk, 5000), Stamp::sent(Lane::Bulk, 5400)];
        assert!(!caps.allow(&history, Lane::Bulk, 6000));
        assert!(caps.allow(&history, Lane::Bulk, 6001));
    }

    #[test]
    fn a_reservation_counts_however_old() {
        let caps = Caps(vec![cap(1, 1000, &[Lane::Bulk])]);
        assert!(!caps.allow(&[Stamp::reserved(Lane::Bulk, 0)], Lane::Bulk, i64::MAX));
    }

    #[test]
    fn each_cap_counts_and_limits_only_its_lanes() {
        let caps =
            Caps(vec![cap(1, 1000, &[Lane::Bulk]), cap(2, 1000, &[Lane::Normal, Lane::Bulk])]);
        let normal = Stamp::sent(Lane::Normal, 100);
        assert!(caps.allow(&[normal], Lane::Bulk, 200));
        assert!(!caps.allow(&[normal, normal], Lane::Bulk, 200));
        assert!(caps.allow(&[Stamp::sent(Lane::Bulk, 100)], Lane::Normal, 200));
        assert!(caps.allow(&[normal, normal], Lane::Critical, 200));
    }
}
