//! The pacer against [models](super::model) of providers.

use super::model::*;
use crate::Lane;

#[test]
fn a_flood_fills_any_provider_and_builds_no_queue() {
    for model in [NEAR, SMALL, FAR] {
        play(model).assert_paced(FLOOD_S..END_S);
    }
    // Its first climb takes seconds, and overshoots by some 20 ms.
    play(SMALL_AND_FAR).assert_paced(FLOOD_S + 6..END_S);
}

#[test]
fn the_start_of_a_flood_builds_little_queue() {
    for model in [NEAR, SMALL, FAR] {
        let longest_ms = play(model).longest_queue_ms();
        assert!(longest_ms <= 10.0, "{longest_ms} ms");
    }
}

#[test]
fn waits_for_a_core_do_not_hold_a_flood_down() {
    for (model, seed) in [NEAR, SMALL, FAR].into_iter().zip(1..) {
        let run = play(Model { stalled_share: 0.05, seed, ..model });
        let (used, p99_ms) = (run.used(FLOOD_S..END_S), run.critical_p99_ms(FLOOD_S + 1..END_S));
        assert!(used >= 0.9 && p99_ms < 5.0, "{used} used, and p99 is {p99_ms} ms");
    }
}

#[test]
fn seconds_of_stalls_leave_no_shard_starved() {
    for seed in 1..=10 {
        let fairness = play(Model { stalled_share: 0.14, intake_s: 2.0, seed, ..NEAR }).fairness();
        assert!(fairness >= 0.8, "seed {seed}: {fairness}");
    }
}

#[test]
fn the_provider_stays_full_when_one_shard_runs_out_before_the_others() {
    for model in [NEAR, FAR] {
        let used = play(Model { shards: 3, backlog: 120_000, ..model }).used(FLOOD_S..END_S);
        assert!(used >= 0.9, "{used}");
    }
}

#[test]
fn six_shards_share_a_provider() {
    for model in [NEAR, FAR] {
        let run = play(Model { shards: 6, ..model });
        run.assert_paced(FLOOD_S..END_S);
        assert!(run.fairness() >= 0.5, "{}", run.fairness());
    }
}

#[test]
fn it_follows_a_capacity_that_halves_and_doubles_within_three_seconds() {
    let capacity = |second| if (15..25).contains(&second) { 5000.0 } else { 10_000.0 };
    for model in [NEAR, FAR] {
        let run = play(Model { capacity, ..model });
        run.assert_paced(18..25);
        run.assert_paced(28..END_S);
    }
}

#[test]
fn a_way_that_gets_longer_is_not_taken_for_a_queue() {
    let latency_ms = |second| if second < 15 { 20.0 } else { 60.0 };
    play(Model { latency_ms, ..NEAR }).assert_paced(20..END_S);
}

#[test]
fn neither_jitter_nor_hung_requests_nor_stray_refusals_hold_it_down() {
    let long_tail = Model { latency_ms: |_| 40.0, sigma: 0.99, ..NEAR };
    let (hanging, refusing) =
        (Model { hung_share: 0.05, ..FAR }, Model { stray_refusals: |_| 0.05, ..FAR });
    for model in [long_tail, Model { sigma: 0.12, ..FAR }, hanging, refusing] {
        let used = play(model).used(FLOOD_S..END_S);
        assert!(used >= 0.9, "{used}");
    }
}

#[test]
fn a_provider_that_refuses_when_full_seldom_has_to() {
    for model in [NEAR, SMALL, FAR] {
        let run = play(Model { refuses: true, ..model });
        let (used, refused) = (run.used(FLOOD_S..END_S), run.refused());
        assert!(used >= 0.85 && refused < 0.02, "{used} used, {refused} refused");
    }
}

#[test]
fn a_time_of_refusals_is_soon_forgotten() {
    let all = |second| f64::from((10..20).contains(&second));
    let half = |second| f64::from((10..20).contains(&second)) / 2.0;
    play(Model { stray_refusals: all, ..NEAR }).assert_paced(22..END_S);
    play(Model { stray_refusals: half, ..NEAR }).assert_paced(23..END_S);
}

#[test]
fn refusals_that_do_not_follow_the_rate_do_not_hold_it_down() {
    let shares: [fn(usize) -> f64; 3] = [|_| 0.14, |_| 0.2, |_| 0.45];
    for (stray_refusals, model) in shares.into_iter().flat_map(|it| [(it, NEAR), (it, FAR)]) {
        let used = play(Model { stray_refusals, ..model }).used(15..END_S);
        assert!(used >= 0.7, "{used} with {} refused", stray_refusals(0));
    }
}

#[test]
fn a_quota_that_falls_is_not_taken_for_such_refusals() {
    let falls: [fn(usize) -> f64; 2] = [
        |it| if it < 15 { 10_000.0 } else { 5500.0 },
        |it| if it < 15 { 10_000.0 } else { 2000.0 },
    ];
    for (capacity, model) in falls.into_iter().flat_map(|it| [(it, NEAR), (it, FAR)]) {
        let run = play(Model { capacity, refuses: true, ..model });
        let (used, refused) = (run.used(18..END_S), run.refused());
        assert!(used >= 0.85 && refused < 0.03, "{used} used, {refused} refused");
    }
}

#[test]
fn a_way_that_gets_longer_before_a_flood_does_not_hold_the_flood_down() {
    let latency_ms = |second| if second < 5 { 20.0 } else { 60.0 };
    let mostly_critical = Model { critical_share: 0.4, ..NEAR };
    for model in
        [mostly_critical, Model { capacity: |it| if it < 1 { 50.0 } else { 1000.0 }, ..NEAR }]
    {
        let used = play(Model { latency_ms, flood_s: 20, ..model }).used(25..END_S);
        assert!(used >= 0.85, "{used}");
    }
}

#[test]
fn a_hang_at_the_start_is_soon_forgotten() {
    let latency_ms = |second| if second < 4 { 1e3 * (4 - second) as f64 } else { 1.0 };
    play(Model { latency_ms, flood_s: 0, ..NEAR }).assert_paced(7..END_S);
}

#[test]
fn a_quick_lane_does_not_narrow_a_slow_ones_window() {
    let used = play(Model { bulk_ms: 50.0, ..NEAR }).used(15..END_S);
    assert!(used >= 0.8, "{used}");
}

#[test]
fn a_provider_far_below_the_first_rate_is_not_buried() {
    for seed in 1..=6 {
        let run = play(Model { seed, capacity: |_| 20.0, latency_ms: |_| 50.0, ..NEAR });
        assert!(run.longest_queue_ms() < 2500.0, "{}", run.longest_queue_ms());
        let (used, p99_ms) = (run.used(15..END_S), run.critical_p99_ms(15..END_S));
        assert!(used >= 0.8 && p99_ms < 250.0, "{used} used, and p99 is {p99_ms} ms");
    }
}

#[test]
fn with_no_critical_traffic_it_is_at_full_speed_within_a_second() {
    let run = play(Model { capacity: |_| 60_000.0, has_critical: false, ..NEAR });
    let used = run.used(FLOOD_S + 1..FLOOD_S + 2).min(run.used(FLOOD_S..END_S));
    assert!(used >= 0.98, "{used}");
}

#[test]
fn only_replies_to_a_flood_that_sends_on_every_tick_may_wait() {
    let waiting_share = |model, lane, seconds| play(model).waiting_share(lane, seconds);
    assert!(waiting_share(NEAR, Lane::Bulk, FLOOD_S + 1..END_S) > 0.99);
    assert_eq!(waiting_share(NEAR, Lane::Critical, 0..END_S), 0.0);
    assert_eq!(waiting_share(SMALL_AND_FAR, Lane::Bulk, 0..END_S), 0.0);
}

#[test]
fn steady_normal_traffic_hardly_waits() {
    for model in [NEAR, SMALL, FAR, SMALL_AND_FAR] {
        let wait_ms = play(model).normal_wait_ms;
        assert!(wait_ms < 0.5, "{wait_ms} ms");
    }
}
