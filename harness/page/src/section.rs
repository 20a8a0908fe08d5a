//! Groups runs by scenario and stack, and within those by target.

use std::collections::HashSet;
use std::hash::Hash;

use crate::palette::{self, Pen};
use crate::saved::{Comparison, Run};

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
    pub pen: Pen,
    pub runs: Vec<Run>,
    pub median_index: usize,
}

impl Target {
    fn new(runs: Vec<Run>, pen: Pen) -> Self {
        let critical_p99 = |run: &Run| run.critical()?.p99_us;
        let by_latency = runs.iter().any(|run| critical_p99(run).is_some());
        let badness = |index: usize| {
            let run = &runs[index];
            let slowness = run.delivered_per_second.map(|rate| -rate);
            if by_latency { critical_p99(run) } else { slowness }.unwrap_or(f64::INFINITY)
        };
        let mut ranking: Vec<usize> = (0..runs.len()).collect();
        ranking.sort_by(|&a, &b| badness(a).total_cmp(&badness(b)));
        Self { name: runs[0].name().to_owned(), pen, median_index: ranking[runs.len() / 2], runs }
    }

    /// One real run stands for all, since an average of percentiles is not a percentile. Of an even number, it is
    /// the worse of the middle two.
    pub fn median(&self) -> &Run {
        &self.runs[self.median_index]
    }
}

impl Section {
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.targets.iter().flat_map(|target| &target.runs)
    }

    /// Such a section has no charts.
    pub fn is_of_envelopes(&self) -> bool {
        self.runs().any(|run| !run.trials.is_empty())
    }

    pub fn has_repeats(&self) -> bool {
        self.targets.iter().any(|target| target.runs.len() > 1)
    }

    pub fn measured_phases(&self) -> Vec<&str> {
        let phases = self.targets.iter().flat_map(|target| &target.median().phases);
        distinct(phases.filter(|phase| !phase.warmup).map(|phase| phase.name.as_str()))
    }
}

pub fn group(runs: Vec<Run>, comparisons: Vec<Comparison>) -> Vec<Section> {
    let mut sections = Vec::new();
    for runs in split_by(runs, |run| (run.scenario.clone(), run.stack.clone())) {
        let Run { scenario, stack, .. } = &runs[0];
        let title = format!("{scenario} on the {stack} stack");
        let slug = free_slug(&format!("{scenario}-{stack}"), &sections);
        sections.push(Section { title, slug, targets: targets(runs), comparisons: Vec::new() });
    }
    for comparison in comparisons {
        // A comparison names no stack, so it belongs with the runs that were saved beside it.
        let compared = |run: &Run| {
            run.scenario == comparison.scenario
                && comparison.path.parent().is_some_and(|folder| run.path.starts_with(folder))
        };
        match sections.iter().position(|section| section.runs().any(compared)) {
            Some(index) => sections[index].comparisons.push(comparison),
            None => sections.push(Section {
                title: comparison.scenario.clone(),
                slug: free_slug(&comparison.scenario, &sections),
                targets: Vec::new(),
                comparisons: vec![comparison],
            }),
        }
    }
    sections
}

fn targets(runs: Vec<Run>) -> Vec<Target> {
    let mut groups = split_by(runs, |run| run.name().to_owned());
    groups.sort_by_key(|runs| palette::rank(runs[0].name()));
    let names: Vec<_> = groups.iter().map(|runs| runs[0].name()).collect();
    let pens = palette::pens(&names);
    groups.into_iter().zip(pens).map(|(runs, pen)| Target::new(runs, pen)).collect()
}

/// Groups that are never empty, in the order of their first runs.
fn split_by<K: PartialEq>(runs: Vec<Run>, key: impl Fn(&Run) -> K) -> Vec<Vec<Run>> {
    let mut groups: Vec<Vec<Run>> = Vec::new();
    for run in runs {
        match groups.iter_mut().find(|group| key(&group[0]) == key(&run)) {
            Some(group) => group.push(run),
            None => groups.push(vec![run]),
        }
    }
    groups
}

fn free_slug(name: &str, sections: &[Section]) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = name.chars().take(MAX_SLUG_CHARS).map(safe).collect();
    let (mut slug, mut number) = (stem.clone(), 1);
    while sections.iter().any(|section| section.slug == slug) {
        number += 1;
        slug = format!("{stem}-{number}");
    }
    slug
}

/// Each item once, in the order of first appearance.
pub fn distinct<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}
