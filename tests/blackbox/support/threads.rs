//! Many clients at once.

use std::thread::scope;

const CLIENTS: usize = 32;

/// Calls `each` with every number below `count`, and returns the results in that order.
pub fn in_parallel<T: Send>(count: usize, each: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let each = &each;
    scope(|scope| {
        // Neighbouring numbers go to different clients, and so race each other.
        let share = |first| Vec::from_iter((first..count).step_by(CLIENTS).map(each));
        let clients = (0..CLIENTS.min(count)).map(|first| scope.spawn(move || share(first)));
        let clients = Vec::from_iter(clients).into_iter();
        let mut shares = Vec::from_iter(clients.map(|client| client.join().unwrap().into_iter()));
        (0..count).map(|index| shares[index % CLIENTS].next().unwrap()).collect()
    })
}

/// Has so many clients repeat `step` until `action` has returned or panicked.
pub fn repeat_during<T: Send>(
    clients: usize,
    step: impl Fn() + Sync,
    action: impl FnOnce() -> T + Send,
) -> T {
    scope(|scope| {
        let action = scope.spawn(action);
        in_parallel(clients, |_| {
            while !action.is_finished() {
                step();
            }
        });
        action.join().unwrap()
    })
}
