//! The built-in scenarios of schedules, tenants, the fatigue cache and traces, in small.

use serde_json::Value;

use super::Bench;

/// A small run misses the thresholds on size, and those on time are not for a test to judge. Each
/// must have a figure, though.
fn small(scenario: &str, duration: &str, stack: &str, title: &str) -> Value {
    let bench = Bench::new("");
    let ended = bench.run(&format!("run {scenario} --duration {duration} --stack {stack}"));
    assert!(ended.stdout.contains("Audit passed"), "{ended:?}");
    assert_eq!(ended.code, Some(1), "{ended:?}");
    assert!(ended.stdout.contains(title) && bench.read("out/report.html").contains(title));
    let result = bench.json("result.json");
    assert_eq!(result["verdict"], "threshold_missed");
    result
}

fn count(figure: &Value) -> u64 {
    figure.as_f64().unwrap_or_else(|| panic!("{figure} is no number")) as u64
}

fn schedules(stack: &str) {
    let result = small("scheduled", "240ms", stack, "Lateness");
    let phases = &result["phases"];
    let far = count(&phases["far_burst"]["lanes"]["bulk"]["sent"]);
    assert!(far >= 10_000);
    assert_eq!([&result["audit"]["pending"], &phases["due"]["scheduled_at_end"]], [far; 2]);
    assert!(phases["far_hold"]["state"]["net_rss_growth_bytes"].is_f64());
    for (phase, lane) in [("light", "normal"), ("near_burst", "bulk")] {
        let lane = &phases[phase]["lanes"][lane];
        assert_eq!(lane["lateness"]["delivered"], lane["sent"]);
        assert!(lane["lateness"]["p99_us"].is_u64() && lane["p99_us"].is_null(), "{lane}");
    }
}

fn tenants(stack: &str) {
    let result = small("noisy-tenant", "900ms", stack, "Tenants");
    let [ads, shop] = ["ads", "shop"].map(|name| &result["tenants"][name]["lanes"]["normal"]);
    assert!(count(&ads["delivered"]) > 0 && count(&ads["pending"]) > 0, "{ads}");
    assert_eq!(count(&ads["delivered"]) + count(&ads["pending"]), count(&ads["sent"]));
    assert!(count(&shop["sent"]) > 0 && shop["delivered"] == shop["sent"], "{shop}");
}

#[test]
fn what_is_due_arrives_and_the_rest_is_accounted_for() {
    schedules("embedded");
}

#[test]
fn a_throttled_tenants_backlog_is_accounted_for() {
    tenants("embedded");
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn schedules_and_tenants_travel_by_kafka_too() {
    schedules("local");
    tenants("local");
}

#[test]
fn every_user_of_the_fatigue_scenario_is_in_the_cache() {
    let result = small("fatigue", "100ms", "embedded", "fatigue cache");
    let (users, state) = (count(&result["definition"]["users"]), &result["state"]);
    assert_eq!(count(&state["fatigue_users"]), users);
    assert_eq!(count(&result["audit"]["delivered"]).div_ceil(3), users);
    assert!(
        count(&state["fatigue_bytes_per_user"]) > 0 && count(&state["longest_turn_cpu_us"]) > 0
    );
}

#[test]
fn each_trace_holds_its_users_ten_messages() {
    let traces = &small("trace", "120ms", "embedded", "Traces")["traces"];
    assert!(count(&traces["asked"]) > 0);
    assert_eq!(count(&traces["messages"]), 10 * count(&traces["asked"]));
}
