//! The built-in scenario of campaigns, in small.

use serde_json::Value;

use super::Bench;
use crate::support::list;

/// With 10,000 users. Thresholds on time are not for a test to judge, but each must have a figure.
fn small(stack: &str) -> Value {
    let bench = Bench::new("");
    bench.write("small.toml", include_str!("../../../harness/scenarios/broadcast.toml"));
    // They are made one by one, which takes minutes on a busy machine.
    let bench = bench.with("waiting_campaigns = 100", "waiting_campaigns = 3");
    let ended = bench.run(&format!("run small.toml --duration 500ms --stack {stack}"));
    assert!(ended.stdout.contains("Audit passed"), "{ended:?}");
    assert!(
        ended.stdout.contains("Campaigns") && bench.read("out/report.html").contains("Campaigns")
    );
    let result = bench.json("result.json");
    assert!(list(&result["thresholds"]).iter().all(|rule| rule["value"].is_f64()), "{ended:?}");

    let [first, second] = ["broadcast", "resumed"].map(|phase| {
        let bulk = &result["phases"][phase]["lanes"]["bulk"];
        ["sent", "delivered"].map(|count| bulk[count].as_u64().unwrap())
    });
    assert!((2000..2400).contains(&first[0]) && first[0] == second[0], "{first:?}, {second:?}");
    assert!((1900..second[0]).contains(&second[1]), "a cap must stop a few: {second:?}");
    result
}

#[test]
fn each_chosen_user_gets_a_campaign_once_in_their_language() {
    assert_eq!(list(&small("embedded")["thresholds"]).len(), 5);
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn on_the_local_stack_the_servers_cpu_is_judged_too() {
    assert_eq!(list(&small("local")["thresholds"]).len(), 6);
}
