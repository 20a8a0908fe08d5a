//! Picks the lane that gets the next free slot.

use crate::{Lane, PerLane};

/// Deficit round robin with a quantum of one request.
///
/// A round gives each lane its weight in credits, and the highest lane with work and credit goes
/// first. A new round starts as soon as no lane with work has credit, so no share is ever wasted.
#[derive(Debug, Default)]
pub struct LaneScheduler {
    credits: PerLane<u32>,
}

impl LaneScheduler {
    pub fn next(&mut self, has_work: PerLane<bool>) -> Option<Lane> {
        let mut contenders = Lane::ALL.into_iter().filter(|&lane| has_work[lane]);
        let highest = contenders.next()?;
        // A lane that is alone pays nothing. Otherwise `critical`, sending on its reserved slots,
        // would keep starting new rounds, and `bulk` would never see the end of one.
        if contenders.next().is_none() {
            return Some(highest);
        }
        let funded = Lane::ALL.into_iter().find(|&lane| has_work[lane] && self.credits[lane] > 0);
        let lane = funded.unwrap_or_else(|| {
            self.credits = PerLane::from_fn(Lane::weight);
            highest
        });
        self.credits[lane] -= 1;
        Some(lane)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(turns: usize, has_work: [bool; 3]) -> [usize; 3] {
        let mut scheduler = LaneScheduler::default();
        let mut served = PerLane([0; 3]);
        for _ in 0..turns {
            served[scheduler.next(PerLane(has_work)).unwrap()] += 1;
        }
        served.0
    }

    #[test]
    fn full_lanes_share_four_two_one() {
        assert_eq!(shares(700, [true, true, true]), [400, 200, 100]);
    }

    #[test]
    fn an_empty_lanes_share_passes_on() {
        assert_eq!(shares(300, [false, true, true]), [0, 200, 100]);
        assert_eq!(shares(500, [true, false, true]), [400, 0, 100]);
        assert_eq!(shares(100, [false, false, true]), [0, 0, 100]);
        assert_eq!(LaneScheduler::default().next(PerLane([false; 3])), None);
    }

    #[test]
    fn critical_on_its_own_slots_does_not_starve_bulk() {
        let mut scheduler = LaneScheduler::default();
        let mut served = PerLane([0; 3]);
        for _ in 0..300 {
            for _ in 0..5 {
                scheduler.next(PerLane([true, false, false]));
            }
            served[scheduler.next(PerLane([false, true, true])).unwrap()] += 1;
        }
        assert_eq!(served.0, [0, 200, 100]);
    }
}
