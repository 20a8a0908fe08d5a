//! Shows on standard error how far a run has come.

use std::time::Instant;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::scenario::{Call, Ending, Event};
use crate::tally::{Tallies, Tally};

const DRAWS_PER_SECOND: u8 = 4;
const TEMPLATE: &str = "{prefix:>12} {bar:30} {percent:>3}% {elapsed:>4}  {msg}";

pub struct Progress {
    tallies: Tallies,
    bar: ProgressBar,
    /// How much of the phase is done, in the units of the bar's length.
    position: Box<dyn Fn(&Tallies) -> u64>,
}

impl Progress {
    pub fn new(tallies: Tallies) -> Self {
        Self { tallies, bar: ProgressBar::hidden(), position: Box::new(|_| 0) }
    }

    pub fn begin(&mut self, phase: &str, ending: Ending) {
        self.bar.finish_and_clear();
        self.position = Box::new(|_| 0);
        let (length, goal) = match ending {
            Ending::After(duration) => {
                let began = Instant::now();
                self.position = Box::new(move |_| began.elapsed().as_millis() as u64);
                (duration.as_millis() as u64, humantime::format_duration(duration).to_string())
            }
            Ending::Acknowledged { lane, messages } => {
                let before = self.tallies[lane].acknowledged.get();
                self.position = Box::new(move |now| now[lane].acknowledged.get() - before);
                (messages.into(), format!("send {} {lane} messages", HumanCount(messages.into())))
            }
            Ending::Drained(lane) => {
                let backlog = self.tallies[lane].awaited.backlog();
                self.position =
                    Box::new(move |now| backlog.saturating_sub(now[lane].awaited.backlog()));
                (backlog, format!("wait for {} {lane} messages", HumanCount(backlog)))
            }
            Ending::Called(Call::Import) => (1, "import the users".to_owned()),
            Ending::Called(Call::Resume) => (1, "resume the campaign".to_owned()),
            Ending::Called(Call::WaitingCampaigns(count)) => (1, format!("make {count} campaigns")),
            Ending::Called(Call::Campaign | Call::PausedCampaign) => {
                (1, "make a campaign".to_owned())
            }
            Ending::Until(Event::Stored) => (1, "wait for the log to reach the store".to_owned()),
            Ending::Until(Event::Due) => (1, "wait for the due time".to_owned()),
            Ending::Until(Event::Healed) => (1, "wait for the last fault".to_owned()),
        };
        // A line that stays, also where there is no terminal for a bar.
        eprintln!("{phase:>12} {goal}");
        let target = ProgressDrawTarget::stderr_with_hz(DRAWS_PER_SECOND);
        let style = ProgressStyle::with_template(TEMPLATE).unwrap_or(ProgressStyle::default_bar());
        self.bar = ProgressBar::with_draw_target(Some(length), target)
            .with_style(style)
            .with_prefix(phase.to_owned())
            .with_finish(ProgressFinish::AndClear);
    }

    pub fn update(&self) {
        let [delivered, backlog] =
            [Tally::delivered, Tally::backlog].map(|count| HumanCount(self.tallies.total(count)));
        self.bar.set_position((self.position)(&self.tallies));
        self.bar.set_message(format!("{delivered} delivered, {backlog} waiting"));
    }
}
