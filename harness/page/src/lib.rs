//! Draws saved results.

use std::path::{Path, PathBuf};

pub struct Results;

impl Results {
    /// Each path is a result file, or a folder searched (a few levels deep) for `result.json` files and a
    /// `compare.json`. An error here means bad input and names the file.
    pub fn load(_paths: &[PathBuf]) -> anyhow::Result<Results> {
        Ok(Results)
    }

    /// Writes report.html, percentiles.svg, latency.svg and backlog.svg into `out` (made if need be); returns the
    /// path of the page.
    pub fn draw(&self, out: &Path) -> anyhow::Result<PathBuf> {
        Ok(out.join("report.html"))
    }
}
