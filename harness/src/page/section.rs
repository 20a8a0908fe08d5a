//! Groups runs by scenario and stack, and within those by target.

use std::hash::Hash;

use indexmap::IndexMap;
use itertools::Itertools;

use super::load::{Compared, Run};
use super::palette;
use crate::report::Pushes;
use crate::study::compare::Comparison;

const MAX_SLUG_CHARS: usize = 60;

/// Results that can be compared with each other.
pub struct Section {
    pub title: String,
    /// Unique in the report, and safe in a file name or an anchor.
    pub slug: String,
    pub targets: Vec<Target>,
    pub comparisons: Vec<Comparison>,
}

/// The runs of one target or label: at least one.
pub struct Target {
    pub name: String,
    pub pen: String,
    pub runs: Vec<Run>,
    pub median_index: usize,
}

impl Target {
    fn new(name: String, runs: Vec<Run>, pen: String) -> Self {
        let critical_p99 = |run: &Run| Some(run.pushes.lanes.critical.p99_us? as f64);
        let by_latency = runs.iter().any(|run| critical_p99(run).is_some());
        let badness = |index: usize| {
            let run = &runs[index];
            let slowness = run.pushes.delivered_per_second.map(|rate| -rate);
            if by_latency { critical_p99(run) } else { slowness }.unwrap_or(f64::INFINITY)
        };
        let mut ranking: Vec<usize> = (0..runs.len()).collect();
        ranking.sort_by(|&a, &b| badness(a).total_cmp(&badness(b)));
        Self { name, pen, median_index: ranking[runs.len() / 2], runs }
    }

    /// One real run stands for all, since an average of percentiles is not a percentile. Of an even number, it is
    /// the worse of the middle two.
    pub fn median(&self) -> &Pushes {
        &self.runs[self.median_index].pushes
    }
}

impl Section {
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.targets.iter().flat_map(|target| &target.runs)
    }

    /// Such a section has no charts.
    pub fn is_of_envelopes(&self) -> bool {
        self.runs().any(|run| run.envelopes.is_some())
    }

    pub fn has_repeats(&self) -> bool {
        self.targets.iter().any(|target| target.runs.len() > 1)
    }

    pub fn measured_phases(&self) -> Vec<&str> {
        let phases = self.targets.iter().flat_map(|target| &target.median().phases);
        phases.filter(|(_, phase)| !phase.warmup).map(|(name, _)| name.as_str()).unique().collect()
    }
}

pub fn group(runs: Vec<Run>, comparisons: Vec<Compared>) -> Vec<Section> {
    let mut sections = Vec::new();
    let key = |run: &Run| (run.report.scenario.clone(), run.report.setting.stack);
    for ((scenario, stack), runs) in split_by(runs, key) {
        let title = format!("{scenario} on the {stack} stack");
        let slug = free_slug(&format!("{scenario}-{stack}"), &sections);
        sections.push(Section { title, slug, targets: targets(runs), comparisons: Vec::new() });
    }
    for (path, comparison) in comparisons {
        // A comparison names no stack, so it belongs with the runs that were saved beside it.
        let compared = |run: &Run| {
            run.report.scenario == comparison.scenario
                && path.parent().is_some_and(|folder| run.path.starts_with(folder))
        };
        if let Some(section) = sections.iter_mut().find(|section| section.runs().any(compared)) {
            section.comparisons.push(comparison);
        } else {
            let (title, slug) =
                (comparison.scenario.clone(), free_slug(&comparison.scenario, &sections));
            sections.push(Section { title, slug, targets: vec![], comparisons: vec![comparison] });
        }
    }
    sections
}

fn targets(runs: Vec<Run>) -> Vec<Target> {
    let mut groups = split_by(runs, |run| run.name().to_owned());
    groups.sort_by_cached_key(|name, _| palette::rank(name));
    let pens = palette::pens(&Vec::from_iter(groups.keys().map(String::as_str)));
    groups.into_iter().zip(pens).map(|((name, runs), pen)| Target::new(name, runs, pen)).collect()
}

/// In the order of their first runs.
fn split_by<K: Eq + Hash>(runs: Vec<Run>, key: impl Fn(&Run) -> K) -> IndexMap<K, Vec<Run>> {
    let mut groups = IndexMap::<K, Vec<Run>>::new();
    runs.into_iter().for_each(|run| groups.entry(key(&run)).or_default().push(run));
    groups
}

fn free_slug(name: &str, sections: &[Section]) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = name.chars().take(MAX_SLUG_CHARS).map(safe).collect();
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let is_free = |slug: &String| sections.iter().all(|section| section.slug != *slug);
    [stem.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}
