//! The little that the harness takes from the engine's own metrics. The audit takes none of it.

use prometheus_parse::{Sample, Scrape, Value};

use crate::lane::{Lane, PerLane};
use crate::statistics::ratio;

/// Any of them may be missing, as from another build under the gate.
#[derive(Debug, Clone, Default)]
pub struct Metrics {
    /// From reading a critical message to its first attempt.
    pub critical_dispatch: Timing,
    /// From one look at the critical log to the next.
    pub turn_cpu: Timing,
    /// Records that the store has committed as ended, or has taken over from the log.
    pub done: Option<PerLane<u64>>,
    /// The same of all lanes, for each of several nodes.
    pub done_by_node: Vec<u64>,
    pub dedup_ids: Option<f64>,
    pub dedup_bytes: Option<f64>,
    pub fatigue_users: Option<f64>,
    pub fatigue_bytes: Option<f64>,
    /// Of at least the last 30 s.
    pub longest_turn_cpu_us: Option<f64>,
    pub snapshots: Option<f64>,
    pub lease_fallbacks: Option<f64>,
    pub pending_credits: Option<f64>,
    pub partitions: Option<f64>,
}

impl Metrics {
    /// The texts of several nodes, one after another, give their sums. The histograms are then of no use.
    pub fn parse(text: &str) -> Self {
        let scrape = Scrape::parse(text.lines().map(|line| Ok(line.to_owned())));
        let samples = scrape.map(|scrape| scrape.samples).unwrap_or_default();
        let series = |name| sum(&samples, name, None);
        let turns = values(&samples, "corelane_longest_turn_cpu_seconds", None);
        let done = |lane| Some(sum(&samples, "corelane_done_messages", Some(lane))? as u64);
        let done = || {
            let [critical, normal, bulk] = Lane::ALL.map(done);
            Some(PerLane { critical: critical?, normal: normal?, bulk: bulk? })
        };
        let timing = |name, lane| Timing::of(&samples, name, lane).unwrap_or_default();
        Self {
            critical_dispatch: timing("corelane_dispatch_seconds", Some(Lane::Critical)),
            turn_cpu: timing("corelane_turn_cpu_seconds", None),
            done: done(),
            done_by_node: Vec::new(),
            dedup_ids: series("corelane_dedup_ids"),
            dedup_bytes: series("corelane_dedup_bytes"),
            fatigue_users: series("corelane_fatigue_users"),
            fatigue_bytes: series("corelane_fatigue_bytes"),
            longest_turn_cpu_us: turns.reduce(f64::max).map(|seconds| seconds * 1e6),
            snapshots: series("corelane_snapshots_total"),
            lease_fallbacks: series("corelane_lease_fallbacks_total"),
            pending_credits: series("corelane_pending_credits"),
            partitions: series("corelane_partitions"),
        }
    }

    pub fn of_nodes(texts: &[String]) -> Self {
        let done = |text: &String| Self::parse(text).all_done();
        let by_node = (texts.len() > 1).then(|| texts.iter().map(done).collect::<Option<_>>());
        Self { done_by_node: by_node.flatten().unwrap_or_default(), ..Self::parse(&texts.concat()) }
    }

    pub fn all_done(&self) -> Option<u64> {
        self.done.map(|done| done.total(|&count| count))
    }

    /// What the node that did the least since then has done, over the nodes' mean.
    pub fn least_node_share(&self, before: &Self) -> Option<f64> {
        let (now, then) = (&self.done_by_node, &before.done_by_node);
        let done =
            Vec::from_iter(now.iter().zip(then).map(|(now, then)| now.saturating_sub(*then)));
        let least = *done.iter().min().filter(|_| now.len() == then.len())?;
        ratio((least * done.len() as u64) as f64, done.iter().sum::<u64>() as f64)
    }
}

/// A histogram of durations, which may be missing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Timing {
    seconds: f64,
    count: f64,
    /// Each upper bound in seconds, with the count up to it. None if the histogram is missing.
    buckets: Vec<(f64, f64)>,
}

impl Timing {
    fn of(samples: &[Sample], name: &str, lane: Option<Lane>) -> Option<Self> {
        let Value::Histogram(buckets) = find(samples, name, lane).next()? else { return None };
        Some(Self {
            seconds: sum(samples, &format!("{name}_sum"), lane)?,
            count: sum(samples, &format!("{name}_count"), lane)?,
            buckets: buckets.iter().map(|bucket| (bucket.less_than, bucket.count)).collect(),
        })
    }

    /// What was added between two scrapes. It is missing if either is.
    pub fn since(&self, earlier: &Self) -> Self {
        let pairs = self.buckets.iter().zip(&earlier.buckets);
        let buckets = pairs.map(|(&(bound, now), (_, before))| (bound, now - before)).collect();
        Self { seconds: self.seconds - earlier.seconds, count: self.count - earlier.count, buckets }
    }

    pub fn mean_us(&self) -> Option<f64> {
        (self.count > 0.0 && !self.buckets.is_empty()).then(|| self.seconds * 1e6 / self.count)
    }

    /// The upper bound of the bucket that holds it.
    pub fn p99_us(&self) -> Option<f64> {
        let (bound, _) = self.buckets.iter().find(|(_, count)| *count >= self.count * 0.99)?;
        (self.count > 0.0 && bound.is_finite()).then(|| (bound * 1e6).round())
    }
}

fn find<'a>(all: &'a [Sample], name: &str, lane: Option<Lane>) -> impl Iterator<Item = &'a Value> {
    let named = all.iter().filter(move |sample| sample.metric == name);
    named.filter(move |it| it.labels.get("lane") == lane.map(Lane::name)).map(|it| &it.value)
}

fn values(samples: &[Sample], name: &str, lane: Option<Lane>) -> impl Iterator<Item = f64> {
    find(samples, name, lane).filter_map(|value| match *value {
        Value::Counter(value) | Value::Gauge(value) | Value::Untyped(value) => Some(value),
        Value::Histogram(_) | Value::Summary(_) => None,
    })
}

fn sum(samples: &[Sample], name: &str, lane: Option<Lane>) -> Option<f64> {
    values(samples, name, lane).reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_that_the_engine_lacks_is_missing_and_hides_no_other() {
        let metrics = Metrics::parse(
            "# HELP corelane_dedup_ids 1\ncorelane_dedup_ids_x 2\ncorelane_dedup_ids 3\n\
             corelane_longest_turn_cpu_seconds 0.002\n",
        );
        assert_eq!((metrics.dedup_ids, metrics.longest_turn_cpu_us), (Some(3.0), Some(2000.0)));
        assert_eq!((metrics.fatigue_bytes, metrics.all_done()), (None, None));
    }

    #[test]
    fn the_texts_of_two_nodes_give_their_sums_and_the_longer_turn() {
        let text = |ids, turn| {
            format!("corelane_dedup_ids {ids}\ncorelane_longest_turn_cpu_seconds {turn}\n# EOF\n")
        };
        let metrics = Metrics::parse(&(text(3, 0.002) + &text(4, 0.001)));
        assert_eq!((metrics.dedup_ids, metrics.longest_turn_cpu_us), (Some(7.0), Some(2000.0)));
    }

    #[test]
    fn the_least_node_is_held_against_the_mean_of_all() {
        let text = |done: &u32| {
            let line = |lane| format!("corelane_done_messages{{lane=\"{lane}\"}} {done}\n");
            Lane::ALL.map(line).concat()
        };
        let scrape = |done: &[u32]| Metrics::of_nodes(&Vec::from_iter(done.iter().map(text)));
        let before = scrape(&[100, 0, 0]);
        assert_eq!(scrape(&[110, 20, 30]).least_node_share(&before), Some(0.5));
        assert_eq!(scrape(&[110, 20]).least_node_share(&before), None);
        assert_eq!(scrape(&[110]).least_node_share(&scrape(&[0])), None);
    }

    #[test]
    fn figures_are_of_one_lane_between_two_scrapes() {
        let scrape = |sum: f64, fast: u32, count: u32| {
            let text = format!(
                "# TYPE t histogram\nt_sum{{lane=\"bulk\"}} 99\nt_count{{lane=\"bulk\"}} 9\n\
                 t_bucket{{le=\"0.00001\",lane=\"bulk\"}} 9\n\
                 t_sum{{lane=\"critical\"}} {sum}\nt_count{{lane=\"critical\"}} {count}\n\
                 t_bucket{{le=\"0.00025\",lane=\"critical\"}} {fast}\n\
                 t_bucket{{le=\"0.001\",lane=\"critical\"}} {count}\n\
                 t_bucket{{le=\"+Inf\",lane=\"critical\"}} {count}\n# EOF\n"
            );
            let metrics = Metrics::parse(
                &text
                    .replace("t_", "corelane_dispatch_seconds_")
                    .replace(" t ", " corelane_dispatch_seconds "),
            );
            assert_eq!(metrics.turn_cpu, Timing::default());
            metrics.critical_dispatch
        };
        let before = scrape(1.0, 10, 100);
        assert_eq!(scrape(1.5, 1000, 1100).since(&before).mean_us(), Some(500.0));
        assert_eq!(scrape(1.5, 1000, 1100).since(&before).p99_us(), Some(250.0));
        assert_eq!(scrape(1.5, 999, 1100).since(&before).p99_us(), Some(1000.0));
        let missing = Timing::default();
        for nothing in [before.since(&before), before.since(&missing), missing.since(&before)] {
            assert_eq!((nothing.mean_us(), nothing.p99_us()), (None, None));
        }
    }
}
