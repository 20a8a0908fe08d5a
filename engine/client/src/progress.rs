//! Progress on stderr: a bar on a terminal, and a line now and then elsewhere.

use std::sync::atomic::{AtomicU64, Ordering};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal;

const LINE_INTERVAL_S: u64 = 5;

pub struct Progress {
    bar: ProgressBar,
    verb: &'static str,
    unit: &'static str,
    /// Counted from the start.
    next_line_s: AtomicU64,
}

impl Progress {
    /// Counts users or rows, of which there are `total` if that is known.
    pub fn new(verb: &'static str, unit: &'static str, total: Option<u64>) -> Progress {
        let (bar, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                "{prefix} {wide_bar} {human_pos} of {human_len} {msg}, {eta} left",
            ),
            None => (ProgressBar::no_length(), "{prefix} {human_pos} {msg}"),
        };
        let style = ProgressStyle::with_template(template).expect("the templates are well formed");
        let bar = bar.with_style(style).with_prefix(verb).with_message(unit);
        // The first step toward a known total is worth a line: it shows that sending has begun.
        let next_line_s = AtomicU64::new(if total.is_some() { 0 } else { LINE_INTERVAL_S });
        Progress { bar: bar.with_finish(ProgressFinish::AndClear), verb, unit, next_line_s }
    }

    /// For notes alone.
    pub fn hidden() -> Progress {
        Progress { bar: ProgressBar::hidden(), verb: "", unit: "", next_line_s: u64::MAX.into() }
    }

    pub fn advance(&self, count: u64) {
        self.bar.inc(count);
        let (done, total) = (self.bar.position(), self.bar.length());
        let elapsed_s = self.bar.elapsed().as_secs();
        let is_due = elapsed_s >= self.next_line_s.load(Ordering::Relaxed);
        if self.bar.is_hidden() && (total == Some(done) || is_due) {
            self.next_line_s.store(elapsed_s + LINE_INTERVAL_S, Ordering::Relaxed);
            let of_total = total.map(|total| format!(" of {total}")).unwrap_or_default();
            terminal::note(&format!("{} {done}{of_total} {}", self.verb, self.unit));
        }
    }

    pub fn note(&self, text: &str) {
        self.suspend(|| terminal::note(text));
    }

    /// Keeps the bar out of what `print` writes.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}
