//! `bench run` with several nodes, and with faults.

use std::fs;

use serde_json::{Value, json};

use super::Bench;

const LOAD: &str = r#"
money = { rate = 5, amount = 100, shares = 3, crowd = 4 }
phases = [
    { name = "faults", until = "healed", rate = { critical = 40, bulk = 40 } },
    { name = "calm", duration = "500ms", rate = { critical = 40 } },
]
"#;

/// The processes whose working folder is within the bench's.
fn leftovers(bench: &Bench) -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let ours = processes
        .filter(|path| fs::read_link(path.join("cwd")).is_ok_and(|cwd| cwd.starts_with(&bench.0)));
    ours.filter_map(|path| fs::read_to_string(path.join("cmdline")).ok()).collect()
}

fn passes_through(faults: &str, labels: &[&str]) -> Value {
    let bench = Bench::new(&format!("{LOAD}{faults}")).with(", error_rate = 0.02", "");
    let printed = bench.run("run small.toml").assert_success();

    let (result, page) = (bench.json("result.json"), bench.read("out/report.html"));
    let inflicted = result["faults"].as_array().unwrap();
    assert_eq!(Vec::from_iter(inflicted.iter().map(|fault| &fault["label"])), labels);
    assert!(
        labels.iter().all(|label| printed.contains(label) && page.contains(label)),
        "{printed}"
    );
    assert!(inflicted.iter().all(|fault| fault["recovery_seconds"].is_f64()), "{printed}");
    assert_eq!([&result["audit"]["lost"], &result["audit"]["in_doubt"]], [0, 0]);
    assert!(result["money"]["claims"].as_u64() > Some(0) && result["money"]["faults"] == json!({}));
    assert_eq!(leftovers(&bench), [""; 0]);
    let mut left = fs::read_dir(bench.path("out")).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!left.any(|name| name.to_string_lossy().starts_with("data-")));
    result
}

#[test]
fn an_embedded_node_is_killed_restarted_and_cut_off_from_the_sink() {
    let faults = r#"faults = [
        { kind = "kill", phase = "faults", after = "500ms", duration = "1s" },
        { kind = "restart", phase = "faults", after = "500ms" },
        { kind = "cut", on = "sink", phase = "faults", after = "500ms", duration = "300ms" },
    ]"#;
    let result = passes_through(faults, &["kill node 1", "restart node 1", "cut node 1 to sink"]);
    // Nothing can arrive while the only node is dead, on any machine.
    assert!(result["faults"][0]["recovery_seconds"].as_f64() >= Some(1.0));
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn two_nodes_outlast_faults_on_servers_that_the_run_starts_for_itself() {
    let faults = r#"nodes = 2
    faults = [
        { kind = "cut", on = "kafka", node = 2, phase = "faults", duration = "300ms" },
        { kind = "stop", on = "mongodb", phase = "faults", duration = "300ms" },
        { kind = "kill", on = "redis", phase = "faults", duration = "100ms" },
    ]"#;
    let result = passes_through(faults, &["cut node 2 to kafka", "stop mongodb 1", "kill redis 1"]);
    assert_eq!((&result["stack"], &result["intake"]), (&json!("private"), &json!("http")));
}
