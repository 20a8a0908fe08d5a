//! Reads the sum and count of a histogram from OpenMetrics text.

use crate::lane::Lane;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    seconds: f64,
    count: f64,
}

impl Timing {
    pub fn parse(text: &str, histogram: &str, lane: Lane) -> Option<Self> {
        let value = |part: &str| {
            let series = format!("{histogram}_{part}{{lane=\"{lane}\"}} ");
            text.lines().find_map(|line| line.strip_prefix(&series))?.trim().parse().ok()
        };
        Some(Self { seconds: value("sum")?, count: value("count")? })
    }

    pub fn mean_us_since(self, earlier: Self) -> Option<f64> {
        let count = self.count - earlier.count;
        (count > 0.0).then(|| (self.seconds - earlier.seconds) * 1e6 / count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_of_one_lane_between_two_scrapes() {
        let scrape = |sum: f64, count: u32| {
            let text = format!(
                "t_sum{{lane=\"bulk\"}} 99\nt_count{{lane=\"bulk\"}} 9\n\
                 t_sum{{lane=\"critical\"}} {sum}\nt_count{{lane=\"critical\"}} {count}\n# EOF\n"
            );
            assert_eq!(Timing::parse(&text, "t", Lane::Normal), None);
            Timing::parse(&text, "t", Lane::Critical).unwrap()
        };
        assert_eq!(scrape(1.5, 1100).mean_us_since(scrape(1.0, 100)), Some(500.0));
        assert_eq!(scrape(1.0, 100).mean_us_since(scrape(1.0, 100)), None);
    }
}
