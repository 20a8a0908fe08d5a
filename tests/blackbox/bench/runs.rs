//! `bench run`.

use serde_json::json;

use super::{Bench, FLOOD};

fn passes_its_audit(stack: &str) -> Bench {
    let bench = Bench::new(FLOOD);
    let printed = bench.run(&format!("run small.toml --stack {stack}")).assert_success();
    assert!(printed.contains("critical: p50") && printed.contains("Audit passed"), "{printed}");

    let result = bench.json("result.json");
    let (bulk, audit) = (&result["lanes"]["bulk"], &result["audit"]);
    assert_eq!((&bulk["sent"], &bulk["delivered"]), (&json!(1000), &bulk["owed"]));
    assert!((500..=600).contains(&bulk["owed"].as_u64().unwrap()), "{bulk}");
    assert_eq!([&audit["lost"], &audit["duplicates"], &audit["cap_violations"]], [0; 3]);
    let after = &result["phases"]["after"];
    assert!(after["turn_cpu_p99_us"].is_f64());
    assert!(after["critical_engine_p99_us"].is_f64() && after["store_backlog_at_end"].is_u64());
    assert!(bench.read("out/critical.hlog").contains(",HISTF"));
    assert!(bench.read("out/report.html").contains("<svg"));
    bench
}

#[test]
fn a_run_on_the_embedded_stack_passes_its_audit() {
    let result = passes_its_audit("embedded").json("result.json");
    assert_eq!(result["total_cpu_us_per_message"], result["cpu_us_per_message"]);
    assert!(result["processes"]["harness"]["peak_rss_bytes"].as_u64() > Some(0));
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_run_on_the_local_stack_passes_its_audit() {
    assert_eq!(passes_its_audit("local").json("result.json")["intake"], "kafka");
}

/// Only least values can be certain on any machine. The report's own tests have the exact ones.
#[test]
fn a_stall_of_one_second_appears_at_its_true_size() {
    let bench = Bench::new(
        r#"
        arrivals = "even"
        phases = [{ name = "steady", duration = "2s", rate = { critical = 100 } }]
        faults = [{ kind = "stop", phase = "steady", after = "100ms", duration = "1s" }]
        "#,
    );
    bench.run("run small.toml").assert_success();

    let result = bench.json("result.json");
    assert!(result["faults"][0]["seconds"].as_f64().unwrap() >= 1.0);
    // A message was due every 10 ms of the stall, and each waited for the rest of it. A generator
    // that waited for replies would have seen one slow message, not a hundred.
    let critical = &result["lanes"]["critical"];
    assert!(critical["sent"].as_u64() >= Some(199) && critical["delivered"] == critical["sent"]);
    for (percentile, least_us) in [("max_us", 980_000), ("p99_us", 960_000), ("p90_us", 700_000)] {
        assert!(critical[percentile].as_u64().unwrap() >= least_us, "{percentile}: {critical}");
    }
}

#[test]
fn nothing_is_delivered_during_a_preload() {
    let bench = Bench::new(
        r#"phases = [
            { name = "preload", preload = true, burst = { lane = "bulk", messages = 1000 } },
            { name = "drain", drain = "bulk" },
        ]"#,
    );
    bench.run("run small.toml").assert_success();
    let result = bench.json("result.json");
    assert_eq!(result["phases"]["preload"]["delivered_per_second"], 0.0);
    assert_eq!(result["lanes"]["bulk"]["delivered"], result["audit"]["owed"]);
}

#[test]
fn an_engine_that_breaks_a_cap_fails_the_audit() {
    let bench = Bench::new(FLOOD);
    bench.build("lax", "s/limit = 3/limit = 4/");
    let ended = bench.run("run small.toml --engine lax");
    assert_eq!(ended.code, Some(3), "{ended:?}");
    assert!(bench.json("result.json")["audit"]["cap_violations"].as_u64() > Some(0));
}

#[test]
fn a_spreadsheet_replays_as_the_same_json_lines_do() {
    let bench = Bench::new(FLOOD);
    let rows = [
        (0, "ann", "Critical"),
        (1, "ann", "Bulk"),
        (1, "bo", "Bulk"),
        (2, "ann", "Bulk"),
        (3, "ann", "Bulk"),
        (59, "ann", "Bulk"),
    ];
    let csv =
        rows.map(|(second, user, lane)| format!("{lane};31.12.2026 09:00:{second:02};{user}\r\n"));
    bench
        .write("day.csv", &format!("\u{feff}Pushes;;\r\nLane;Time;User\r\n{};;\r\n", csv.concat()));
    let lines = rows.map(|(second, user, lane)| {
        format!("{}\n", json!({ "time": second, "user": user, "lane": lane }))
    });
    bench.write("day.jsonl", &lines.concat());

    for file in ["day.csv", "day.jsonl"] {
        bench.run(&format!("run small.toml --replay {file} --speed 100")).assert_success();
        let result = bench.json("result.json");
        let lanes = &result["phases"]["replay"]["lanes"];
        let counts =
            [&lanes["critical"]["delivered"], &lanes["bulk"]["sent"], &lanes["bulk"]["delivered"]];
        assert_eq!(counts, [1, 5, 4], "{file}");
        assert_eq!(result["definition"]["phases"][0]["duration"], "591ms");
    }
}

#[test]
fn bad_input_exits_with_2_and_names_the_cause() {
    let bench = Bench::new(FLOOD);
    bench.write("bad.csv", "time,user,lane\n0,a,bulk\n1,b,soon\n");
    bench.write(
        "week.csv",
        "time,user,lane\n2026-01-01T00:00:00Z,a,bulk\n2026-01-08T00:00:01Z,a,bulk\n",
    );
    bench.write(
        "pinned.toml",
        &format!("pinning = {{ sink = [4000] }}\n{}", bench.read("small.toml")),
    );
    std::fs::create_dir(bench.path("out")).unwrap();
    bench.write("out/engine.toml", &bench.read("small.toml"));
    bench.write("own.toml", "kafka.brokers = '127.0.0.1:0'\nmongodb.uri = 'mongodb://127.0.0.1:0'");
    let cases = [
        ("run chaos --stack own.toml", "never played on your own"),
        ("run failover --stack own.toml", "never played on your own"),
        ("run rolling-restart --stack embedded", "give --stack local"),
        ("run takeover --target relay", "only Corelane has"),
        ("run small.toml --replay bad.csv", "line 3"),
        ("run small.toml --replay week.csv", "give --speed 201.61"),
        ("run small.toml --replay week.csv --speed 0", "--speed must be"),
        ("run small.toml --target gorush", "--engine"),
        ("run small.toml --target relay --stack embedded", "--stack local"),
        ("run small.toml --stack locall", "not embedded, local or a config"),
        ("run drain --target control", "no critical traffic"),
        ("run scheduled --target relay", "only Corelane has scheduled messages"),
        ("compare noisy-tenant", "relay: it cannot play noisy-tenant: only Corelane has tenants"),
        ("run trace --target gorush --engine /bin/sh", "only Corelane has traces"),
        ("run fatigue --target shared-queue", "only Corelane has the store"),
        ("run fatigue --duration 0s", "--duration"),
        ("run pinned.toml", "CPU 4000"),
        (
            "compare small.toml --target corelane,rely",
            "rely is none of corelane, corelane-apns, relay",
        ),
        ("compare small.toml --target corelane", "at least two"),
        ("compare small.toml --vary seed=1,2 --seed 3", "the same work"),
        ("max-rate small.toml --target control", "--target relay"),
        ("max-rate small.toml --p99 0s", "--p99"),
        ("run out/engine.toml", "would overwrite out/engine.toml"),
        ("gate small.toml --baseline /bin/sh --candidate /bin/sh --time-limit 30s", "8 pairs"),
        ("max-rate drain", "no phase with a `duration` and a `rate`"),
        ("max-rate small.toml --lane bulk", "no traffic"),
        ("gate small.toml --baseline small.toml --candidate small.toml", "--baseline"),
        ("report small.toml", "small.toml"),
    ];
    for (words, cause) in cases {
        bench.run(words).assert_failure(2, &[cause]);
    }
}
