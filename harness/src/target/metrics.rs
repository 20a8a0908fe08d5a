//! The little that the harness takes from the engine's own metrics. The audit takes none of it.

use crate::lane::{Lane, PerLane};

/// Any of them may be missing, as from an older engine.
#[derive(Debug, Clone, Default)]
pub struct Metrics {
    /// From reading a critical message to its first attempt.
    pub critical_dispatch: Option<Timing>,
    /// From one look at the critical log to the next.
    pub turn_cpu: Option<Timing>,
    /// Records that the store has committed as ended, or has taken over from the log.
    pub done: Option<PerLane<u64>>,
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
    pub fn parse(text: &str) -> Self {
        let done = |lane| value(text, "corelane_done_messages", lane).map(|count| count as u64);
        let done = || {
            let [critical, normal, bulk] = Lane::ALL.map(done);
            Some(PerLane { critical: critical?, normal: normal?, bulk: bulk? })
        };
        let longest_turn = series(text, "corelane_longest_turn_cpu_seconds");
        Self {
            critical_dispatch: Timing::parse(text, "corelane_dispatch_seconds", Lane::Critical),
            turn_cpu: Timing::labelled(text, "corelane_turn_cpu_seconds", ""),
            done: done(),
            dedup_ids: series(text, "corelane_dedup_ids"),
            dedup_bytes: series(text, "corelane_dedup_bytes"),
            fatigue_users: series(text, "corelane_fatigue_users"),
            fatigue_bytes: series(text, "corelane_fatigue_bytes"),
            longest_turn_cpu_us: longest_turn.map(|seconds| seconds * 1e6),
            snapshots: series(text, "corelane_snapshots_total"),
            lease_fallbacks: series(text, "corelane_lease_fallbacks_total"),
            pending_credits: series(text, "corelane_pending_credits"),
            partitions: series(text, "corelane_partitions"),
        }
    }

    /// Of two nodes together, but for the histograms.
    pub fn and(self, other: Self) -> Self {
        let sum = |of: fn(&Self) -> Option<f64>| Some(of(&self)? + of(&other)?);
        let turns = self.longest_turn_cpu_us.zip(other.longest_turn_cpu_us);
        Self {
            critical_dispatch: None,
            turn_cpu: None,
            done: self
                .done
                .zip(other.done)
                .map(|(a, b)| PerLane::from_fn(|lane| a[lane] + b[lane])),
            dedup_ids: sum(|node| node.dedup_ids),
            dedup_bytes: sum(|node| node.dedup_bytes),
            fatigue_users: sum(|node| node.fatigue_users),
            fatigue_bytes: sum(|node| node.fatigue_bytes),
            longest_turn_cpu_us: turns.map(|(a, b)| a.max(b)),
            snapshots: sum(|node| node.snapshots),
            lease_fallbacks: sum(|node| node.lease_fallbacks),
            pending_credits: sum(|node| node.pending_credits),
            partitions: sum(|node| node.partitions),
        }
    }

    pub fn all_done(&self) -> Option<u64> {
        self.done.map(|done| done.iter().map(|(_, count)| count).sum())
    }
}

/// A histogram since the engine began.
#[derive(Debug, Clone, PartialEq)]
pub struct Timing {
    seconds: f64,
    count: f64,
    /// Each upper bound in seconds, with the count up to it.
    buckets: Vec<(f64, f64)>,
}

impl Timing {
    pub fn parse(text: &str, histogram: &str, lane: Lane) -> Option<Self> {
        Self::labelled(text, histogram, &format!("lane=\"{lane}\""))
    }

    fn labelled(text: &str, histogram: &str, label: &str) -> Option<Self> {
        let name = format!("{histogram}_bucket{{");
        let labels = if label.is_empty() { String::new() } else { format!("{{{label}}}") };
        let ours = text.lines().filter(|line| line.starts_with(&name) && line.contains(label));
        let bucket = |line: &str| {
            let (bound, _) = line.split_once("le=\"")?.1.split_once('"')?;
            Some((bound.parse().ok()?, line.rsplit_once(' ')?.1.parse().ok()?))
        };
        Some(Self {
            seconds: series(text, &format!("{histogram}_sum{labels}"))?,
            count: series(text, &format!("{histogram}_count{labels}"))?,
            buckets: ours.map(bucket).collect::<Option<_>>()?,
        })
    }

    pub fn mean_us_since(&self, earlier: &Self) -> Option<f64> {
        let count = self.count - earlier.count;
        (count > 0.0).then(|| (self.seconds - earlier.seconds) * 1e6 / count)
    }

    /// The upper bound of the bucket that holds it.
    pub fn p99_us_since(&self, earlier: &Self) -> Option<f64> {
        let wanted = (self.count - earlier.count) * 0.99;
        let mut buckets = self.buckets.iter().zip(&earlier.buckets);
        let (&(bound, _), _) = buckets.find(|(now, before)| now.1 - before.1 >= wanted)?;
        (wanted > 0.0 && bound.is_finite()).then(|| (bound * 1e6).round())
    }
}

fn value(text: &str, name: &str, lane: Lane) -> Option<f64> {
    series(text, &format!("{name}{{lane=\"{lane}\"}}"))
}

fn series(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?.trim().parse().ok()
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
    fn figures_are_of_one_lane_between_two_scrapes() {
        let scrape = |sum: f64, fast: u32, count: u32| {
            let text = format!(
                "t_sum{{lane=\"bulk\"}} 99\nt_count{{lane=\"bulk\"}} 9\n\
                 t_bucket{{le=\"0.00001\",lane=\"bulk\"}} 9\n\
                 t_sum{{lane=\"critical\"}} {sum}\nt_count{{lane=\"critical\"}} {count}\n\
                 t_bucket{{le=\"0.00025\",lane=\"critical\"}} {fast}\n\
                 t_bucket{{le=\"0.001\",lane=\"critical\"}} {count}\n\
                 t_bucket{{le=\"+Inf\",lane=\"critical\"}} {count}\n# EOF\n"
            );
            assert_eq!(Timing::parse(&text, "t", Lane::Normal), None);
            Timing::parse(&text, "t", Lane::Critical).unwrap()
        };
        let before = scrape(1.0, 10, 100);
        assert_eq!(scrape(1.5, 1000, 1100).mean_us_since(&before), Some(500.0));
        assert_eq!(scrape(1.5, 1000, 1100).p99_us_since(&before), Some(250.0));
        assert_eq!(scrape(1.5, 999, 1100).p99_us_since(&before), Some(1000.0));
        assert_eq!((before.mean_us_since(&before), before.p99_us_since(&before)), (None, None));
    }
}
