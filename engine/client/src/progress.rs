//! Progress on stderr: a bar on a terminal, and a line now and then elsewhere.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal;

const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress {
    bar: ProgressBar,
    verb: &'static str,
    last_line: Cell<Option<Instant>>,
}

impl Progress {
    /// Counts users, of whom there are `total` if that is known.
    pub fn new(verb: &'static str, total: Option<u64>) -> Progress {
        let (bar, template) = match total {
            Some(total) => (
                ProgressBar::new(total),
                "{msg} {wide_bar} {human_pos} of {human_len} users, {eta} left",
            ),
            None => (ProgressBar::no_length(), "{msg} {human_pos} users"),
        };
        let style = ProgressStyle::with_template(template).expect("the templates are well formed");
        let bar = bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear);
        // The first step toward a known total is worth a line: it shows that sending has begun.
        Progress { bar, verb, last_line: Cell::new(total.is_none().then(Instant::now)) }
    }

    pub fn advance(&self, users: u64) {
        self.bar.inc(users);
        let (done, total) = (self.bar.position(), self.bar.length());
        let is_due = || self.last_line.get().is_none_or(|at| at.elapsed() >= LINE_INTERVAL);
        if self.bar.is_hidden() && (total == Some(done) || is_due()) {
            self.last_line.set(Some(Instant::now()));
            let of_total = total.map(|total| format!(" of {total}")).unwrap_or_default();
            terminal::note(&format!("{} {done}{of_total} users", self.verb));
        }
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| terminal::note(text));
    }
}
