//! The limit on allocations a message, from record to committed ending.
//!
//! `cargo test -p corelane-core --test allocations -- --nocapture` prints the counts.

mod drain;

use corelane_core::Lane;
use drain::{Drain, ROUND};

// Budgets, in allocations and reallocations for 1,000 messages. A message has none of its own. They
// are for the blocks of texts and of the ready queue, and for commits, batches and snapshots.
const CRITICAL_BUDGET: u64 = 520;
const CAPPED_BUDGET: u64 = 560;
const CAPPED_BATCHED_BUDGET: u64 = 585;
/// Tables grow and shrink by the page, so what is held wavers. This is under a byte a message.
const HELD_GROWTH_BUDGET_BYTES: i64 = 64 * 1024;

/// Short, so that ids and users leave the tables as fast as they come.
const WINDOW_S: u32 = 10;
/// Each of the warm-up and the measurement spans many windows and snapshots.
const MESSAGES: usize = 200_000;

#[test]
fn an_uncapped_critical_message_stays_within_its_budget() {
    check(Lane::Critical, 1, CRITICAL_BUDGET);
}

#[test]
fn a_capped_bulk_message_stays_within_its_budget() {
    check(Lane::Bulk, 1, CAPPED_BUDGET);
}

#[test]
fn capped_bulk_messages_in_batches_of_100_stay_within_their_budget() {
    check(Lane::Bulk, 100, CAPPED_BATCHED_BUDGET);
}

fn check(lane: Lane, batch: usize, budget: u64) {
    let mut drain = Drain::new(drain::policy(batch, WINDOW_S), lane);
    let mut messages: Vec<_> = (0..ROUND).map(|_| String::with_capacity(512)).collect();
    let mut numbers = 0..;
    // Tables shrink with a snapshot, so each run ends on one. Returns the messages that it took.
    let mut run = || {
        let mut count = 0;
        loop {
            let snapshots = drain.snapshots;
            for (json, number) in messages.iter_mut().zip(&mut numbers) {
                drain::write_message(number, json);
            }
            assert_eq!(drain.round(&messages), ROUND.div_ceil(batch));
            count += ROUND;
            if count >= MESSAGES && drain.snapshots > snapshots {
                return count;
            }
        }
    };
    run();
    let mut count = 0;
    let counted = allocation_counter::measure(|| count = run());

    let (total, grown_bytes) = (counted.count_total, counted.bytes_current);
    let per_1000 = (total * 1000).div_ceil(count as u64);
    println!("{lane}, batches of {batch}: {total} allocations, {grown_bytes:+} bytes held");
    assert!(
        per_1000 <= budget,
        "{per_1000} allocations for 1,000 messages; the budget is {budget}"
    );
    // Slack would let a later regression through, and a counter that sees nothing would pass.
    assert!(per_1000 >= budget - budget / 20, "only {per_1000} allocations: lower the budget");
    assert!(grown_bytes <= HELD_GROWTH_BUDGET_BYTES, "{grown_bytes} more bytes are held");
}
