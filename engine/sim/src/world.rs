//! All that the tasks of one run share. No borrow outlives a call.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::faults::Weather;
use crate::model::{Model, Promise};
use crate::node::Process;
use crate::plan::Plan;
use crate::services::{Group, Log, Records};
use crate::timeline::Timeline;
use crate::{Report, Sight, Sights};

/// Tells the narrator, if there is one.
macro_rules! note {
    ($world:expr, $($words:tt)+) => {
        if let Some(narrator) = &$world.narrator {
            let seconds = $world.now_ms() as f64 / 1000.0;
            narrator(format!("{seconds:8.3}  {}", format_args!($($words)+)));
        }
    };
}

/// Ends the run unless a condition of a promise holds.
macro_rules! ensure {
    ($world:expr, $condition:expr, $promise:ident, $($words:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $world.fail($crate::Promise::$promise, format!($($words)+));
        }
    };
}

/// The wall clock at the start: 2027-01-15T08:00:00Z.
pub const EPOCH_MS: i64 = 1_800_000_000_000;

/// Takes the lines of a run's log.
pub type Narrator = Box<dyn Fn(String)>;

#[derive(Debug)]
pub struct Violation {
    pub promise: Promise,
    pub at_ms: i64,
    pub details: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken at {} ms: {}", self.promise, self.at_ms, self.details)
    }
}

/// The one source of chance.
pub struct Dice(RefCell<SmallRng>);

impl Dice {
    pub fn roll(&self, range: Range<i64>) -> i64 {
        self.0.borrow_mut().random_range(range)
    }

    pub fn below(&self, end: usize) -> usize {
        self.roll(0..end as i64) as usize
    }

    pub fn one_in(&self, many: usize) -> bool {
        self.below(many) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn token(&self) -> u64 {
        self.0.borrow_mut().random()
    }
}

pub struct World {
    pub plan: Plan,
    pub dice: Dice,
    pub timeline: Timeline,
    pub weather: Weather,
    pub log: RefCell<Log>,
    pub records: RefCell<Records>,
    pub group: RefCell<Group>,
    /// Every one that was ever started, by its number.
    pub processes: RefCell<Vec<Rc<Process>>>,
    pub model: Model,
    /// Callers that wait for an answer, and writes that have yet to land.
    pub loose_ends: Cell<usize>,
    pub narrator: Option<Narrator>,
    pub is_over: Cell<bool>,
    sights: RefCell<Sights>,
    violation: RefCell<Option<Violation>>,
}

impl World {
    pub fn new(seed: u64, narrator: Option<Narrator>) -> World {
        let dice = Dice(SmallRng::seed_from_u64(seed).into());
        let plan = Plan::draw(&dice);
        World {
            log: Log::new(plan.partitions).into(),
            group: Group::new(plan.partitions).into(),
            plan,
            dice,
            narrator,
            timeline: Timeline::default(),
            weather: Weather::default(),
            records: RefCell::default(),
            processes: RefCell::default(),
            model: Model::default(),
            loose_ends: Cell::new(0),
            is_over: Cell::new(false),
            sights: RefCell::default(),
            violation: RefCell::default(),
        }
    }

    pub fn now_ms(&self) -> i64 {
        self.timeline.now_ms()
    }

    pub async fn pause(&self, range_ms: Range<i64>) {
        self.timeline.sleep(self.dice.roll(range_ms)).await;
    }

    /// Starts a task that the run must not end without.
    pub fn see_through(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let world = self.clone();
        world.loose_ends.update(|count| count + 1);
        self.timeline.spawn(None, async move {
            task.await;
            world.loose_ends.update(|count| count - 1);
        });
    }

    /// The frozen among them too.
    pub fn living(&self) -> Vec<Rc<Process>> {
        self.processes.borrow().iter().filter(|it| !it.life.is_over.get()).cloned().collect()
    }

    pub fn any_process(&self, is_wanted: impl Fn(&Process) -> bool) -> Option<Rc<Process>> {
        let mut wanted = self.living();
        wanted.retain(|process| is_wanted(process));
        (!wanted.is_empty()).then(|| self.dice.pick(&wanted))
    }

    pub fn see(&self, sight: Sight) {
        self.sights.borrow_mut().count(sight);
    }

    pub fn see_if(&self, is_so: bool, sight: Sight) {
        if is_so {
            self.see(sight);
        }
    }

    pub fn fail(&self, promise: Promise, details: String) {
        let at_ms = self.now_ms();
        self.violation.borrow_mut().get_or_insert(Violation { promise, at_ms, details });
        self.is_over.set(true);
    }

    /// Tasks and processes refer to the world that holds them.
    pub fn dissolve(&self) -> Report {
        self.timeline.clear();
        self.processes.take().iter().for_each(|process| process.end());
        let (violation, sights) = (self.violation.take(), self.sights.take());
        Report { violation, sights, virtual_ms: self.now_ms() }
    }
}
