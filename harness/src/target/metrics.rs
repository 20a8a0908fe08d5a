//! The little that the harness takes from the engine's own metrics. The audit takes none of it.

use std::net::SocketAddr;

use crate::lane::Lane;

#[derive(Debug, Clone, Default)]
pub struct Metrics {
    /// From reading a critical message to its first attempt.
    pub critical_dispatch: Option<Timing>,
    /// Records whose end the store has committed.
    pub done: Option<u64>,
}

impl Metrics {
    /// Empty if the engine does not answer.
    pub fn scrape(address: SocketAddr) -> Self {
        super::corelane::get(address, "/metrics").map(|text| Self::parse(&text)).unwrap_or_default()
    }

    fn parse(text: &str) -> Self {
        let done = |lane| value(text, "corelane_done_messages", lane).map(|count| count as u64);
        Self {
            critical_dispatch: Timing::parse(text, "corelane_dispatch_seconds", Lane::Critical),
            done: Lane::ALL.into_iter().map(done).sum(),
        }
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
        let (name, label) = (format!("{histogram}_bucket{{"), format!("lane=\"{lane}\""));
        let ours = text.lines().filter(|line| line.starts_with(&name) && line.contains(&label));
        let bucket = |line: &str| {
            let (bound, _) = line.split_once("le=\"")?.1.split_once('"')?;
            Some((bound.parse().ok()?, line.rsplit_once(' ')?.1.parse().ok()?))
        };
        Some(Self {
            seconds: value(text, &format!("{histogram}_sum"), lane)?,
            count: value(text, &format!("{histogram}_count"), lane)?,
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
    let series = format!("{name}{{lane=\"{lane}\"}} ");
    text.lines().find_map(|line| line.strip_prefix(&series))?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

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
