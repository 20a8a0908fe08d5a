//! `corelane bench run`, with the real engine.

use serde_json::{Value, json};

use crate::support::{Deployment, Process};

/// The flood in small, with a sink that fails now and then. It sets no threshold on time.
const SCENARIO: &str = r#"
seed = 7
users = 200
message_bytes = 300
stall_timeout = "50s"
engine = { shards = 2, partitions = 4 }
channel = { batch = 1, max_in_flight = 20 }
sink = { latency = "1ms", capacity = 10_000, error_rate = 0.02 }
caps = [{ lane = "bulk", limit = 3, window = "7d" }]

[[phases]]
name = "burst"
burst = { lane = "bulk", messages = 1000 }
rate = { critical = 20 }

[[phases]]
name = "after"
duration = "1s"
rate = { critical = 20 }
"#;

fn run_on(stack: &str) {
    let (folder, out) = (Deployment::embedded(), tempfile::tempdir().unwrap());
    folder.write("small.toml", SCENARIO);
    let mut command = folder.command(&["bench", "run", "small.toml", "--stack", stack, "--out"]);
    let printed = Process::run(command.arg(out.path())).assert_success();
    assert!(printed.contains("critical: p50") && printed.contains("Audit passed"), "{printed}");

    let result = std::fs::read(out.path().join("result.json")).unwrap();
    let result: Value = serde_json::from_slice(&result).unwrap();
    let (bulk, audit) = (&result["lanes"]["bulk"], &result["audit"]);
    assert_eq!((&bulk["sent"], &bulk["delivered"]), (&json!(1000), &bulk["owed"]));
    assert!((500..=600).contains(&bulk["owed"].as_u64().unwrap()), "{bulk}");
    assert_eq!([&audit["lost"], &audit["duplicates"], &audit["cap_violations"]], [&json!(0); 3]);
}

#[test]
fn a_run_on_the_embedded_stack_passes_its_audit() {
    run_on("embedded");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn a_run_on_the_local_stack_passes_its_audit() {
    run_on("local");
}
