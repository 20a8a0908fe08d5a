//! `bench compare`, `bench scaling`, `bench interfaces`, `bench max-rate` and `bench report`.

use serde_json::{Value, json};

use super::{Bench, FLOOD};
use crate::support::list;

fn compare_all(bench: &Bench) -> [Value; 3] {
    let printed = bench
        .run("compare small.toml --target relay,control,shared-queue --rounds 1")
        .assert_success();
    assert!(printed.contains("shared-queue: audit passed (nothing lost, no repeats)"), "{printed}");
    ["relay", "control", "shared-queue"]
        .map(|name| bench.json(&format!("compare-runs/{name}-1/result.json")))
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn each_baseline_keeps_what_it_promises() {
    let [relay, control, shared_queue] = compare_all(&Bench::new(FLOOD));
    assert_eq!(
        [&relay["lanes"]["bulk"]["delivered"], &control["lanes"]["bulk"]["sent"]],
        [1000, 0]
    );
    assert!(control["lanes"]["critical"]["delivered"].as_u64() > Some(0));
    let bulk = &shared_queue["lanes"]["bulk"];
    let [owed, delivered] = ["owed", "delivered"].map(|count| bulk[count].as_u64().unwrap());
    // Races let a few past the cap, but it does cap.
    assert!(owed <= 600 && (owed..1000).contains(&delivered), "{bulk}");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn the_baselines_also_send_batches_over_http_1() {
    let [relay, ..] =
        compare_all(&Bench::new(FLOOD).with("batch = 1,", "batch = 50, http = '1.1',"));
    assert_eq!(relay["lanes"]["bulk"]["delivered"], 1000);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_baseline_waits_for_the_leaders_of_many_new_partitions() {
    let bench = Bench::new(FLOOD).with("partitions = 4", "partitions = 128");
    bench.run("run small.toml --target relay").assert_success();
    assert_eq!(bench.json("result.json")["lanes"]["bulk"]["delivered"], 1000);
}

#[test]
fn in_gorushs_place_the_engine_delivers_all_to_the_apns_sink() {
    let bench = Bench::new(&format!("blocked_words = 1000\n{FLOOD}"));
    bench.run("run small.toml --target corelane-apns").assert_success();
    assert_eq!(bench.json("result.json")["lanes"]["bulk"]["delivered"], 1000);
    assert!(bench.read("out/engine.toml").contains("blocked_words_file"));
}

#[test]
fn a_comparison_takes_turns_on_the_same_work_and_can_be_drawn_again() {
    let bench = Bench::new(FLOOD);
    bench.build("other", "");
    let ended = bench
        .run("compare small.toml --target corelane,corelane=other --rounds 2 --duration 300ms");
    let turns: Vec<_> =
        ended.stderr.lines().filter_map(|line| line.strip_prefix("Round ")).collect();
    assert_eq!(
        turns,
        ["1 of 2: corelane", "1 of 2: corelane.2", "2 of 2: corelane.2", "2 of 2: corelane"]
    );
    ended.assert_success();
    let owed = |name| {
        bench.json(&format!("compare-runs/{name}/result.json"))["lanes"]["bulk"]["owed"].clone()
    };
    assert_eq!(owed("corelane-2"), owed("corelane.2-2"));
    let last = &bench.json("compare.json")["rows"].as_array_mut().unwrap().pop().unwrap();
    assert_eq!(last["figure"], "peak RSS");
    assert!(
        last["cells"][1]["low"].as_f64().unwrap() <= last["cells"][1]["high"].as_f64().unwrap()
    );

    std::fs::rename(bench.path("out"), bench.path("saved")).unwrap();
    bench.run("report saved").assert_success();
    assert_eq!(bench.read("out/report.html"), bench.read("saved/report.html"));
}

#[test]
fn a_rate_beyond_the_sink_is_not_held_however_patient_the_goal() {
    let bench = Bench::new("arrivals = 'even'\nphases = [{ name = 'p', duration = '600ms', rate = { critical = 600 } }]")
        .with("capacity = 10_000, error_rate = 0.02", "capacity = 400");
    let ended = bench.run("max-rate small.toml --p99 1m");
    let search = bench.json("max-rate.json");
    let trials = search["trials"].as_array().unwrap();
    assert!(trials.len() > 1 && ended.code == Some(0), "{ended:?}");
    let held = trials.iter().filter(|trial| trial["outcome"] == "held");
    assert_eq!(json!(held.map(|trial| trial["rate"].as_u64()).max()), search["max_rate"]);
    assert!(search["max_rate"].as_u64().unwrap() < 600, "{search}");
}

#[test]
fn a_goal_that_no_rate_holds_exits_with_1() {
    let bench = Bench::new(
        "arrivals = 'even'\nphases = [{ name = 'p', duration = '100ms', rate = { critical = 100 } }]",
    );
    let ended = bench.run("max-rate small.toml --p99 1us");
    assert!(ended.code == Some(1) && ended.stdout.contains("No rate held"), "{ended:?}");
    assert_eq!(bench.json("max-rate.json")["max_rate"], Value::Null);
}

#[test]
fn a_comparison_can_vary_one_key() {
    let bench = Bench::new(FLOOD);
    bench.run("compare small.toml --vary users=1,2 --rounds 1 --duration 200ms").assert_success();
    let delivered = ["users=1", "users=2"].map(|side| {
        bench.json(&format!("compare-runs/{side}-1/result.json"))["lanes"]["bulk"]["delivered"]
            .take()
    });
    assert_eq!(delivered, [3, 6]);
}

#[test]
fn shards_drain_the_same_backlog_in_memory() {
    let bench = Bench::new(FLOOD);
    let refusal = bench.run("scaling small.toml");
    assert!(refusal.stderr.contains("10,000 `users` or more"), "{}", refusal.stderr);

    // The command itself checks that exactly what the cap allows is delivered.
    let bench = bench.with("users = 200", "users = 10_000");
    bench.run("scaling small.toml --messages 50000 --rounds 1").assert_success();
    let cells = &bench.json("scaling.json")["cells"];
    assert_eq!([&cells[0]["target"], &cells[1]["target"]], ["shards=1", "shards=2"]);
    assert!(cells[1]["ratio"].as_f64() > Some(0.0), "{cells}");
}

/// The command itself checks that just what was sent has arrived.
#[test]
fn every_interface_that_needs_no_kafka_is_timed_beside_the_plain_path() {
    let bench = Bench::new(FLOOD);
    bench.run("interfaces source --stack embedded").assert_failure(2, &["source needs Kafka"]);
    bench.run("interfaces --messages 100 --rounds 1").assert_success();
    let cells = bench.json("interfaces.json")["per_second"].take();
    assert_eq!((list(&cells).len(), &cells[0]["target"]), (18, &json!("plain")));
    assert!(list(&cells)[1..].iter().all(|cell| cell["ratio"].as_f64() > Some(0.0)), "{cells}");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_source_and_a_kafka_channel_are_timed_on_the_local_stack() {
    let bench = Bench::new(FLOOD);
    bench.run("interfaces source kafka-channel --messages 100 --rounds 1").assert_success();
    let cells = bench.json("interfaces.json")["cpu_with_servers_us"].take();
    let names = Vec::from_iter(list(&cells).iter().map(|cell| &cell["target"]));
    assert_eq!(names, ["plain", "source", "kafka-channel"]);
}

#[test]
fn an_interface_that_delivers_other_than_what_was_sent_fails() {
    let bench = Bench::new(FLOOD);
    bench.build("batching", "s/^batch = 1$/batch = 50/");
    let ended = bench.run("interfaces plain --engine batching --messages 100 --rounds 1");
    ended.assert_failure(1, &["deliveries arrived, and 100 were due"]);
}

#[test]
fn stored_bytes_can_miss_a_threshold() {
    let threshold = "[[thresholds]]\nmetric = 'stored_bytes'\nphase = 'after'\nat_most = 1000";
    let bench = Bench::new(&format!("{FLOOD}{threshold}"));
    bench.run("run small.toml --duration 200ms");
    let result = bench.json("result.json");
    assert_eq!(result["verdict"], "threshold_missed");
    assert!(result["thresholds"][0]["value"].as_f64() > Some(100_000.0), "{result}");
}
