//! The cost of each step on a message's path: `cargo bench -p corelane-core`.

#[path = "../tests/drain/mod.rs"]
mod drain;

use std::hint::black_box;

use corelane_core::fatigue::{Origin, Stamp, Zone};
use corelane_core::identity::Digest;
use corelane_core::message::Message;
use corelane_core::scheduler::LaneScheduler;
use corelane_core::state::Fatigue;
use corelane_core::wheel::Wheel;
use corelane_core::{Lane, PerLane};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use drain::{Drain, ROUND};

const WEEK_S: u32 = 7 * 86_400;
const WEEK_MS: i64 = WEEK_S as i64 * 1000;

fn message(number: usize) -> String {
    let mut json = String::new();
    drain::write_message(number, &mut json);
    json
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
    let (caps, mut fatigue) = (drain::policy(1, WEEK_S).caps, Fatigue::default());
    let (origin, zone) = (Origin::new("shop", "sale"), Zone::default());
    users.iter().for_each(|&user| fatigue.add(user, Stamp::sent(Lane::Bulk, WEEK_MS, origin)));
    let (reservation, mut next) = (Stamp::reserved(Lane::Bulk, 0, origin), 0);
    criterion.bench_function("caps/judge_reserve_settle_among_a_million", |bench| {
        bench.iter(|| {
            next = (next + 1) % users.len();
            let user = users[next];
            if caps.judge(fatigue.history(user), Lane::Bulk, origin, &zone, WEEK_MS).is_none() {
                fatigue.add(user, reservation);
                fatigue.settle(user, Lane::Bulk, 0, None);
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
    let mut group = criterion.benchmark_group("dispatch");
    group.throughput(Throughput::Elements(messages.len() as u64)).sample_size(20);
    group.bench_function("capped_message", |bench| {
        bench.iter_batched_ref(
            || Drain::new(drain::policy(1, WEEK_S), Lane::Bulk),
            |drain| messages.chunks(ROUND).map(|round| drain.round(round)).sum::<usize>(),
            BatchSize::LargeInput,
        );
    });
}

criterion_group!(benches, lanes, wheel, caps, decoding, dispatch);
criterion_main!(benches);
