//! The alerts and the dashboard ask only for what a node exposes.

use crate::support::{Deployment, list, text};
use crate::{read, read_json};

/// Prometheus adds these.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];

fn word(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap()
}

fn after<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    text.match_indices(mark).map(move |(at, _)| &text[at + mark.len()..])
}

/// Each alert with its summary, and each of the dashboard's queries with its legend.
fn queries() -> Vec<String> {
    let mut queries = Vec::from_iter(read("alerts.yml").split("- alert:").skip(1).map(From::from));
    for panel in list(&read_json("grafana-dashboard.json")["panels"]) {
        for target in panel.get("targets").map_or(&[][..], list) {
            let legend = target.get("legendFormat").map_or("", text).replace("{{", "$labels.");
            queries.push(format!("{} {legend}", text(&target["expr"])));
        }
    }
    queries
}

/// The metrics, labels and values of labels that the query names and no series has.
fn unknown_in(query: &str, exposed: &[&str]) -> Vec<String> {
    let (mut unknown, mut selected) = (Vec::new(), Vec::new());
    for selector in after(query, "corelane_") {
        let name = format!("corelane_{}", word(selector));
        let series = Vec::from_iter(exposed.iter().copied().filter(|it| word(it) == name));
        let matchers = selector[word(selector).len()..].strip_prefix('{').unwrap_or("}");
        for matcher in matchers.split('}').next().unwrap().split_terminator(',') {
            let (label, values) = (word(matcher.trim()), matcher.split('"').nth(1).unwrap());
            let pairs = values.split('|').map(|value| format!("{label}=\"{value}\""));
            let absent = pairs.filter(|pair| !series.iter().any(|it| it.contains(pair)));
            unknown.extend(absent.filter(|_| !TARGET_LABELS.contains(&label)));
        }
        unknown.extend(series.is_empty().then_some(name));
        selected.extend(series);
    }
    let grouped = after(query, " by (").flat_map(|it| it.split(')').next().unwrap().split(", "));
    for label in grouped.chain(after(query, "$labels.").map(word)) {
        let is_there = selected.iter().any(|it| it.contains(&format!("{label}=")));
        unknown.extend((!is_there && !TARGET_LABELS.contains(&label)).then(|| label.to_owned()));
    }
    unknown
}

#[test]
#[ignore = "needs the local stack: use tests/run"]
fn every_metric_and_label_that_they_name_is_exposed() {
    let deployment = Deployment::clustered();
    deployment.cluster().create_topic("events", 1);
    let (brokers, topic) =
        (deployment.cluster().brokers.clone(), deployment.cluster().topic("events"));
    let deployment = deployment.with(&format!(
        "sources.orders = {{ brokers = '{brokers}', topic = '{topic}', lane = 'normal' }}"
    ));
    let metrics = deployment.start().metrics();
    let (queries, exposed) = (queries(), metrics.series());
    assert!(queries.len() > 40);
    for query in queries {
        assert_eq!(unknown_in(&query, &exposed), [""; 0], "in {query}");
    }
}

/// Without it, Prometheus gives NaN for every quantile.
#[test]
fn each_histogram_ends_with_an_infinite_bucket() {
    let deployment = Deployment::embedded();
    let metrics = deployment.start().metrics();
    let having = |part| metrics.series().iter().filter(|series| series.contains(part)).count();
    assert!(having("_seconds_count") > 0);
    assert_eq!(having(r#"le="+Inf""#), having("_seconds_count"));
}

#[test]
fn a_wrong_metric_label_or_value_is_noticed() {
    let exposed = [r#"corelane_lag{lane="bulk"}"#];
    let query =
        r#"sum by (job, tenant) (corelane_lag{lane=~"bulk|low"}) + corelane_la $labels.user"#;
    assert_eq!(unknown_in(query, &exposed), [r#"lane="low""#, "corelane_la", "tenant", "user"]);
}
