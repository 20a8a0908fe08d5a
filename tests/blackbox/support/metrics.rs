//! One reading of `/metrics`.

use super::LANES;

pub struct Metrics(pub(super) String);

impl Metrics {
    /// The series is named without the `corelane_` prefix.
    #[track_caller]
    pub fn value(&self, series: &str) -> f64 {
        let start = format!("corelane_{series} ");
        let value = self.0.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("no {series} in:\n{}", self.0)).parse().unwrap()
    }

    pub fn count(&self, series: &str) -> usize {
        self.value(series) as usize
    }

    pub fn of_lane(&self, name: &str, lane: &str) -> usize {
        self.count(&format!(r#"{name}{{lane="{lane}"}}"#))
    }

    pub fn ended(&self, lane: &str, outcome: &str) -> usize {
        self.count(&format!(r#"messages_total{{lane="{lane}",outcome="{outcome}"}}"#))
    }

    /// The name and labels of every series.
    pub fn series(&self) -> Vec<&str> {
        let samples = self.0.lines().filter(|line| !line.starts_with('#'));
        samples.filter_map(|line| Some(line.rsplit_once(' ')?.0)).collect()
    }

    /// Whether no message is known to wait in the logs, in memory or in the store.
    pub fn is_idle(&self) -> bool {
        LANES.iter().all(|lane| self.of_lane("lag_messages", lane) == 0)
            && self.count("held_messages") == 0
            && self.count("parcels") == 0
    }
}
