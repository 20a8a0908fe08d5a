//! The cost of each step on a message's path: `cargo bench -p corelane-core`.

use std::hint::black_box;
use std::sync::Arc;

use corelane_core::caps::{Cap, Caps, Stamp};
use corelane_core::dispatch::{Answer, Claim, Dispatcher, Provenance, Record, Seat};
use corelane_core::identity::Digest;
use corelane_core::limits::Bounds;
use corelane_core::message::Message;
use corelane_core::policy::{ChannelPolicy, Policy};
use corelane_core::scheduler::LaneScheduler;
use corelane_core::state::{Fatigue, State};
use corelane_core::wheel::Wheel;
use corelane_core::{Lane, Now, PerLane};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};

const WEEK_MS: i64 = 7 * 86_400_000;

fn weekly_cap() -> Caps {
    Caps(vec![Cap { limit: 3, window_ms: WEEK_MS, lanes: PerLane::of(&[Lane::Bulk]) }])
}

/// About 300 bytes.
fn message(number: usize) -> String {
    let body = "x".repeat(190);
    format!(
        r#"{{"id":"sale-{number}","user":"u{number}","campaign":"spring","title":"Half price","body":"{body}","data":{{"page":7}}}}"#
    )
}

fn lanes(criterion: &mut Criterion) {
    let mut scheduler = LaneScheduler::default();
    criterion.bench_function("lanes/pick_among_three", |bench| {
        bench.iter(|| scheduler.next(black_box(PerLane([true; 3]))));
    });
}

fn wheel(criterion: &mut Criterion) {
    for (tier, delay_ms) in [("fine", 1000), ("coarse", 60_000)] {
        let (mut wheel, mut tick) = (Wheel::new(0), 0);
        criterion.bench_function(&format!("wheel/insert_and_pop_{tier}"), |bench| {
            bench.iter(|| {
                tick += 1;
                let now_ms = tick / 10;
                wheel.insert(now_ms + delay_ms, tick);
                wheel.pop(now_ms)
            });
        });
    }
}

fn caps(criterion: &mut Criterion) {
    let users: Vec<_> = (0..1_000_000).map(|user| Digest::of_user(&format!("u{user}"))).collect();
    let (caps, mut fatigue) = (weekly_cap(), Fatigue::default());
    users.iter().for_each(|&user| fatigue.add(user, Stamp::sent(Lane::Bulk, WEEK_MS)));
    let (reservation, mut next) = (Stamp::reserved(Lane::Bulk, 0), 0);
    criterion.bench_function("caps/judge_reserve_settle_among_a_million", |bench| {
        bench.iter(|| {
            next = (next + 1) % users.len();
            let user = users[next];
            if caps.allow(fatigue.history(user), Lane::Bulk, WEEK_MS) {
                fatigue.add(user, reservation);
                fatigue.settle(user, reservation, None);
            }
        });
    });
}

fn decoding(criterion: &mut Criterion) {
    let json = message(1);
    criterion.bench_function("decoding/300_bytes", |bench| {
        bench.iter(|| Message::decode(black_box(json.as_bytes())));
    });
}

/// The whole core, from record to committed ending, with dedup and a cap.
fn dispatch(criterion: &mut Criterion) {
    let messages: Vec<_> = (0..100_000).map(message).collect();
    let policy = Arc::new(Policy {
        partitions: 1,
        channels: vec![ChannelPolicy { name: "hook".into(), batch: 1, max_in_flight: 256 }],
        default_channel: 0,
        tenants: Vec::new(),
        caps: weekly_cap(),
        dedup_window_s: 86_400,
        dedup_budget_bytes: 1 << 30,
    });
    let start = || {
        let (seat, now) = (Seat { shard: 0, shards: 1 }, Now::default());
        let mut dispatcher = Dispatcher::new(policy.clone(), Bounds::default(), seat, 0, now);
        dispatcher.adopt(Claim { partition: 0, sequence: 0 }, State::new(&policy), now);
        dispatcher
    };
    let mut group = criterion.benchmark_group("dispatch");
    group.throughput(Throughput::Elements(messages.len() as u64)).sample_size(20);
    group.bench_function("capped_message", |bench| {
        bench.iter_batched_ref(
            start,
            |dispatcher| drain(dispatcher, &messages),
            BatchSize::LargeInput,
        );
    });
}

fn drain(dispatcher: &mut Dispatcher, messages: &[String]) {
    let now = Now { wall_ms: WEEK_MS, steady_us: 0 };
    for (first, chunk) in (0..).step_by(250).zip(messages.chunks(250)) {
        for (offset, json) in (first..).zip(chunk) {
            let (lane, provenance, payload) = (Lane::Bulk, Provenance::Producer, json.as_bytes());
            let record =
                Record { lane, partition: 0, offset, time_ms: WEEK_MS, provenance, payload };
            dispatcher.handle_record(record, now);
        }
        while let Some(commit) = dispatcher.poll_commit(now) {
            dispatcher.handle_committed(commit.claim, now);
        }
        while let Some(attempt) = dispatcher.poll_attempt(now) {
            dispatcher.handle_answer(attempt.id, Answer::Delivered, now);
        }
        assert_eq!(std::iter::from_fn(|| dispatcher.poll_ending()).count(), chunk.len());
    }
}

criterion_group!(benches, lanes, wheel, caps, decoding, dispatch);
criterion_main!(benches);
