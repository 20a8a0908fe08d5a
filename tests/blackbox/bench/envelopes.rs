//! The scenarios of red envelopes, in small.

use serde_json::{Value, json};

use super::Bench;

const SMALL: &str = r#"
users = 50
stall_timeout = "50s"
engine = { shards = 2, partitions = 4 }
client = { connections = 2, in_flight = 8 }
envelopes = { count = 4, amount = 1003, shares = 5, split = "equal", crowd = 12, grab = true }
"#;

fn small(rest: &str) -> Bench {
    let bench = Bench::new("");
    bench.write("small.toml", &format!("{SMALL}{rest}"));
    bench
}

/// Thresholds on time are not for a test to judge.
#[track_caller]
fn audited(bench: &Bench, words: &str) -> Value {
    let ended = bench.run(words);
    assert!(ended.stdout.contains("Audit passed"), "{ended:?}");
    assert!(bench.read("out/report.html").contains("Durable opens"));
    let result = bench.json("result.json");
    assert_eq!(result["audit"]["faults"], json!({}));
    assert_eq!(ended.code, Some((result["verdict"] != "passed").into()), "{ended:?}");
    result
}

#[test]
fn a_storm_gives_each_share_away_once_in_every_trial() {
    let result = audited(&Bench::new(""), "run envelope-storm --duration 750ms --no-baselines");
    let top = &result["trials"]["corelane"];
    assert_eq!([&top["answers"]["opened"], &top["answers"]["sold_out"]], [500, 4500]);
    assert_eq!([&top["audit"]["claims"], &result["crash"]["audit"]["claims"]], [500, 500]);
    assert!(result["crash"]["answered_claims"].as_u64() >= Some(250));
    assert!(top["opens_per_second"].is_f64() && top["grabs_per_second"].is_f64(), "{top}");
    assert!(top["steps"]["opening"]["processes"]["harness"]["cpu_us_per_request"].is_f64());
    assert!(result["trials"]["paced"]["audit"]["claims"].as_u64() > Some(0));
    let thresholds = result["thresholds"].as_array().unwrap();
    let judged: Vec<_> = thresholds.iter().map(|outcome| &outcome["metric"]).collect();
    assert_eq!(judged, ["sold_out_grab_cpu_us", "critical_p99_us", "pace_kept"]);
    assert!(thresholds.iter().all(|outcome| outcome["value"].is_f64()), "{thresholds:?}");
}

#[test]
fn every_group_is_paid_and_credited() {
    let result = audited(&Bench::new(""), "run envelope-groups --duration 150ms --no-baselines");
    let top = &result["trials"]["corelane"];
    assert_eq!([&top["audit"]["envelopes"], &top["audit"]["claims"]], [100, 1000]);
    assert!(top["audit"]["accounts"].as_u64() >= Some(100));
    for rate in ["deposits", "sends", "opens", "credits"] {
        assert!(top[format!("{rate}_per_second")].is_f64(), "{top}");
    }
    assert_eq!(result["crash"]["audit"]["claims"], 100);
}

#[test]
fn an_engine_that_forgets_in_a_crash_fails_the_audit() {
    let bench = small("crash = { count = 4, crowd = 12 }").with("50s", "1s");
    // Each start gets a data folder of its own, named by its process id.
    bench.build("forgetful", r#"/^data_dir/s|"$|/'$$'"|"#);
    let ended = bench.run("run small.toml --engine forgetful");
    assert_eq!(ended.code, Some(3), "{ended:?}");
    let crash = &bench.json("result.json")["crash"];
    assert_eq!(crash["audit"]["faults"]["lost_claims"], crash["answered_claims"]);
    assert!(bench.read("out/report.html").contains("lost_claims"));
}

#[test]
fn what_cannot_be_done_with_envelopes_is_refused() {
    let bench = small("");
    let refusals = [
        ("compare small.toml", "only `bench run`"),
        ("max-rate envelope-storm", "only `bench run`"),
        ("run small.toml --target relay", "relay has no envelopes"),
        ("run small.toml --replay small.toml", "only for a scenario of pushes"),
        ("run small.toml --duration 1s", "no `nominal_duration`"),
        ("run flood --no-baselines", "only for a scenario of envelopes"),
    ];
    for (words, reason) in refusals {
        let ended = bench.run(words);
        assert!(ended.code == Some(2) && ended.stderr.contains(reason), "{ended:?}");
    }
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn the_baselines_pay_out_the_same_envelopes() {
    for (stack, split) in [("embedded", "lucky"), ("local", "equal")] {
        let bench = small(
            r#"baselines = { redis = { time_limit = "1m" }, mongodb = { time_limit = "1m" } }
            thresholds = [{ metric = "opens_per_second", relative_to = "mongodb", at_least = 0 }]"#,
        );
        let words = format!("run small.toml --stack {stack}");
        let result = audited(&bench.with("equal", split), &words);
        assert_eq!(result["verdict"], "passed");
        for name in ["corelane", "redis", "mongodb"] {
            let trial = &result["trials"][name];
            assert_eq!([&trial["audit"]["claims"], &trial["answers"]["sold_out"]], [20, 28]);
        }
    }
}
