//! Nodes with one shard each. The shard and the coordinator are the server's, and here is their I/O.

mod connection;
mod io;
mod ledger_io;
mod member;
mod process;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use corelane_core::Lane;

pub use self::process::Process;
use crate::dice;
use crate::model::Model;
use crate::plan::Plan;
use crate::services::{Group, Log, LogRecord, Records};
use crate::timeline;
use crate::weather::Weather;

/// Takes the node that has sent a message that had waited, and the number of its campaign.
type LateSendHook = fn(&Rc<Process>, usize);

/// The nodes, the services that they use, and the model that judges them.
#[derive(Default)]
pub struct Cluster {
    pub plan: Plan,
    pub weather: Weather,
    /// Callers that wait for an answer, and writes that have yet to land.
    pub loose_ends: Cell<usize>,
    pub is_over: Cell<bool>,
    pub after_late_send: Cell<Option<LateSendHook>>,
    model: RefCell<Model>,
    pub records: RefCell<Records>,
    pub group: RefCell<Group>,
    log: RefCell<Log>,
    /// Every one that was ever started, by its number.
    processes: RefCell<Vec<Rc<Process>>>,
}

impl Cluster {
    pub fn new(plan: Plan) -> Cluster {
        Cluster {
            weather: Weather { mishap_odds: plan.mishap_odds, ..Weather::default() },
            model: Model::new(plan.clone()).into(),
            group: Group::new(plan.partitions).into(),
            plan,
            ..Cluster::default()
        }
    }

    pub fn model(&self) -> RefMut<'_, Model> {
        self.model.borrow_mut()
    }

    /// Starts a task that the run must not end without. It belongs to no process.
    pub fn see_through(self: &Rc<Self>, task: impl AsyncFnOnce(&Rc<Cluster>) + 'static) {
        let cluster = self.clone();
        cluster.loose_ends.update(|count| count + 1);
        timeline::spawn(async move {
            task(&cluster).await;
            cluster.loose_ends.update(|count| count - 1);
        });
    }

    pub fn start_node(self: &Rc<Self>) {
        let process = Process::start(self, self.processes.borrow().len());
        self.processes.borrow_mut().push(process);
    }

    /// The frozen among them too.
    pub fn living(&self) -> Vec<Rc<Process>> {
        self.processes.borrow().iter().filter(|it| !it.is_over.get()).cloned().collect()
    }

    pub fn any_process(&self, is_wanted: impl Fn(&Process) -> bool) -> Option<Rc<Process>> {
        let mut wanted = self.living();
        wanted.retain(|process| is_wanted(process));
        (!wanted.is_empty()).then(|| dice::pick(&wanted))
    }

    pub fn append(&self, partition: u32, lane: Lane, record: LogRecord) {
        let offset = self.log.borrow().ends(partition)[lane];
        note!("log {partition}/{lane}@{offset}: {}", String::from_utf8_lossy(&record.payload));
        self.model().note_logged(record.message, (partition, lane, offset));
        self.log.borrow_mut().push(partition, lane, record);
        self.processes.borrow().iter().filter(|it| it.holds(partition)).for_each(|it| it.wake());
    }

    /// Processes refer to the cluster that holds them.
    pub fn dissolve(&self) {
        self.processes.take();
    }
}
