//! Finds and reads result files, within limits that no real result comes near.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use crate::envelopes;
use crate::report::{Pushes, RESULT_FILE, Report};
use crate::study::compare::{Comparison, SUMMARY_FILE};

const MAX_DEPTH: usize = 5;
const MAX_FOLDER_ENTRIES: usize = 100_000;
const MAX_FILES: usize = 500;
const MAX_FILE_MIB: u64 = 16;
const MAX_LIST_ITEMS: usize = 10_000;
/// Just over the largest seed. Sums and products of such numbers stay finite.
const MAX_NUMBER: f64 = 2e19;
/// Each of these multiplies the panels, rows or columns of the page.
const MAX_PHASES: usize = 128;
const MAX_COMPARED_TARGETS: usize = 32;

pub struct Run {
    pub path: PathBuf,
    pub report: Report<()>,
    /// Empty in a run of envelopes.
    pub pushes: Pushes,
    pub envelopes: Option<envelopes::Figures>,
}

impl Run {
    pub fn name(&self) -> &str {
        &self.report.setting.label
    }
}

/// A comparison, with the path of its file.
pub type Compared = (PathBuf, Comparison);

pub fn all(paths: &[PathBuf]) -> Result<(Vec<Run>, Vec<Compared>)> {
    let (mut runs, mut comparisons) = (Vec::new(), Vec::new());
    let mut seen = HashSet::new();
    for given in paths {
        for file in files_at(given).with_context(|| given.display().to_string())? {
            let name = || file.display().to_string();
            // A file given twice must not count as two runs.
            let path = fs::canonicalize(&file).with_context(name)?;
            if !seen.insert(path.clone()) {
                continue;
            }
            ensure!(seen.len() <= MAX_FILES, "{}: over {MAX_FILES} files in one report", name());
            if file.ends_with(SUMMARY_FILE) {
                comparisons.push(comparison(path).with_context(name)?);
            } else {
                runs.push(run(path).with_context(name)?);
            }
        }
    }
    Ok((runs, comparisons))
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for (index, entry) in WalkDir::new(path).max_depth(MAX_DEPTH).into_iter().enumerate() {
        ensure!(index < MAX_FOLDER_ENTRIES, "over {MAX_FOLDER_ENTRIES} entries to search");
        let entry = entry?;
        if entry.file_name() == RESULT_FILE || entry.file_name() == SUMMARY_FILE {
            files.push(entry.into_path());
        }
    }
    ensure!(
        !files.is_empty(),
        "no {RESULT_FILE} within {MAX_DEPTH} levels; give results that have other names as files"
    );
    // Shorter first, so that round 2 comes before round 10.
    files.sort_by_key(|file| (file.as_os_str().len(), file.clone()));
    Ok(files)
}

fn run(path: PathBuf) -> Result<Run> {
    const COMPLAINT: &str = "not a benchmark result";
    let (bytes, keys) = read(&path, COMPLAINT)?;
    let report = serde_json::from_slice(&bytes).context(COMPLAINT)?;
    if keys.get("trials").is_some() {
        let mut figures: envelopes::Figures = serde_json::from_slice(&bytes).context(COMPLAINT)?;
        figures.trials.sort_keys();
        return Ok(Run { path, report, pushes: Pushes::default(), envelopes: Some(figures) });
    }
    ensure!(keys.get("lanes").is_some(), "{COMPLAINT}: it has neither `lanes` nor `trials`");
    let mut pushes: Pushes = serde_json::from_slice(&bytes).context(COMPLAINT)?;
    ensure!(pushes.phases.len() <= MAX_PHASES, "over {MAX_PHASES} phases");
    ensure!(pushes.series.step_seconds >= 1e-6, "series.step_seconds is under 1 µs");
    // A tool that rewrote the file may have sorted its keys.
    pushes.phases.sort_by(|_, a, _, b| a.start_seconds.total_cmp(&b.start_seconds));
    Ok(Run { path, report, pushes, envelopes: None })
}

fn comparison(path: PathBuf) -> Result<Compared> {
    const COMPLAINT: &str = "not a comparison";
    let (bytes, _) = read(&path, COMPLAINT)?;
    let comparison: Comparison = serde_json::from_slice(&bytes).context(COMPLAINT)?;
    let targets = comparison.targets().count();
    ensure!(targets <= MAX_COMPARED_TARGETS, "over {MAX_COMPARED_TARGETS} targets");
    Ok((path, comparison))
}

/// Callers parse the bytes again, since a `Value` forgets the lines for errors.
fn read(path: &Path, complaint: &'static str) -> Result<(Vec<u8>, Value)> {
    // Opening a pipe would wait for ever.
    ensure!(fs::metadata(path)?.is_file(), "not a regular file");
    let max_bytes = MAX_FILE_MIB << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, "larger than {MAX_FILE_MIB} MiB");
    let value = serde_json::from_slice(&bytes).context(complaint)?;
    check_sizes(&value).map(|()| (bytes, value))
}

fn check_sizes(value: &Value) -> Result<()> {
    match value {
        Value::Number(number) => {
            let plausible = number.as_f64().is_some_and(|number| number.abs() <= MAX_NUMBER);
            ensure!(plausible, "the number {number} is out of range");
        }
        Value::Array(items) => {
            ensure!(items.len() <= MAX_LIST_ITEMS, "a list of over {MAX_LIST_ITEMS} items");
            items.iter().try_for_each(check_sizes)?;
        }
        Value::Object(entries) => {
            ensure!(entries.len() <= MAX_LIST_ITEMS, "a table of over {MAX_LIST_ITEMS} keys");
            for (key, entry) in entries {
                check_sizes(entry).with_context(|| format!("in {key:?}"))?;
            }
        }
        Value::Null | Value::Bool(_) | Value::String(_) => {}
    }
    Ok(())
}
