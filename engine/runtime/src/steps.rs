//! Bounds how much long-running work one round does for each lane, however many tasks have some.

use std::rc::Rc;

use corelane_core::{Lane, PerLane};
use tokio::sync::Semaphore;

const STEPS_PER_ROUND: usize = 4;

thread_local! {
    /// A task holds one permit for each step that it has just done, until the next round.
    static PERMITS: Rc<PerLane<Semaphore>> =
        Rc::new(PerLane::from_fn(|_| Semaphore::new(STEPS_PER_ROUND)));
}

/// Waits for a later round, in turn with the lane's other long tasks.
pub async fn rest_after_steps(lane: Lane, steps: usize) {
    let permits = PERMITS.with(Rc::clone);
    let _held = permits[lane].acquire_many(steps.min(STEPS_PER_ROUND) as u32).await;
    crate::next_round().await;
}

/// For a task that may be about to do much. It waits only if the lane has used up this round.
pub async fn wait_behind_steps(lane: Lane) {
    if PERMITS.with(|permits| permits[lane].available_permits() == 0) {
        Box::pin(rest_after_steps(lane, 1)).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn long_tasks_take_turns_within_their_lane_and_hold_up_no_other() {
        let shard = crate::spawn_shard("test".into(), None, || async {
            let done = Rc::new(RefCell::new(Vec::new()));
            for lane in
                [[Lane::Bulk; 20], [Lane::Normal; 20]].concat().into_iter().chain([Lane::Critical])
            {
                let done = done.clone();
                crate::spawn(async move {
                    rest_after_steps(lane, STEPS_PER_ROUND).await;
                    done.borrow_mut().push(lane);
                });
            }
            while Rc::strong_count(&done) > 1 {
                crate::next_round().await;
            }
            assert_eq!(done.borrow()[..4], [Lane::Bulk, Lane::Normal, Lane::Critical, Lane::Bulk]);
        });
        shard.unwrap().join().unwrap();
    }
}
