//! What must hold while a partition moves in good order.

use std::collections::{BTreeMap, BTreeSet};

use corelane_core::Lane;
use corelane_core::dispatch::Claim;
use corelane_shard::io::Change;
use corelane_shard::{Command, Event};

use crate::plan::Climate;
use crate::sight::{Sight, see, see_if};
use crate::timeline::now_ms;

/// How long a handover waits for the requests of `normal` and `bulk`.
const LONGEST_WIND_DOWN_MS: i64 = 10_000;

/// What one node has to do with one partition.
#[derive(Default)]
struct Holding {
    claim: Option<Claim>,
    /// The last that the shard took.
    command: Option<Command>,
    /// From the coordinator's order to wind down, until its order to release.
    leaving_since_ms: Option<i64>,
    /// When the claim's last request of `normal` or `bulk` is answered.
    busy_until_ms: i64,
    /// Whether a commit of its book is under way, under a claim that the node has not given up.
    is_writing_book: bool,
}

#[derive(Default)]
pub struct Handovers {
    holdings: BTreeMap<(usize, u32), Holding>,
    /// For each partition, the node that served it last.
    last_nodes: BTreeMap<u32, usize>,
    /// Partitions that a node has let go of, and that none has been told to acquire since.
    vacant: BTreeSet<u32>,
    adoptions: usize,
    released: Vec<Claim>,
}

impl Handovers {
    /// After a fault, a write that its node gave up on may still land.
    pub fn check_commit(&self, climate: Climate, partition: u32) {
        let is_late = self.vacant.contains(&partition) && climate != Climate::Stormy;
        ensure!(!is_late, Handover, "partition {partition} is written after its release");
    }

    pub fn was_released(&self, claim: Claim) -> bool {
        self.released.contains(&claim)
    }

    pub fn claims(&self) -> usize {
        self.adoptions
    }

    /// Returns the claim under which the request leaves. It is answered at `end_ms`.
    pub fn note_request(&mut self, node: usize, partition: u32, lane: Lane, end_ms: i64) -> Claim {
        let holding = self.holding(node, partition);
        let may_leave = match holding.command {
            Some(Command::WindDown(_)) => lane == Lane::Critical,
            command => command != Some(Command::Release(partition)),
        };
        ensure!(may_leave, Handover, "node{node} sends {lane} after {:?}", holding.command);
        if lane != Lane::Critical {
            holding.busy_until_ms = end_ms.max(holding.busy_until_ms);
        }
        holding.claim.expect("only an owner has messages")
    }

    /// A coordinator has given an order.
    pub fn note_commanded(&mut self, node: usize, command: Command) {
        match command {
            Command::WindDown(partition) => {
                self.holding(node, partition).leaving_since_ms = Some(now_ms());
            }
            Command::Release(partition) => {
                for (&(_, other), holding) in self.holdings.range((node, 0)..(node + 1, 0)) {
                    let Some(since_ms) = holding.leaving_since_ms else { continue };
                    let is_busy = now_ms() < holding.busy_until_ms;
                    see_if(other == partition && since_ms + 100 < now_ms(), Sight::SlowWindDown);
                    ensure!(
                        !is_busy || now_ms() >= since_ms + LONGEST_WIND_DOWN_MS,
                        Handover,
                        "node{node} stops critical on {partition}, and a request of {other} is out"
                    );
                }
                self.holding(node, partition).leaving_since_ms = None;
            }
            _ => {}
        }
    }

    /// A shard has taken an order.
    pub fn note_obeyed(&mut self, node: usize, command: Command) {
        note!("node{node} takes {command:?}");
        let partition = match command {
            Command::Acquire(partition) => {
                self.vacant.remove(&partition);
                let is_orphan = self.holding(node, partition).claim.is_some();
                see_if(is_orphan, Sight::OrphanAssignedAnew);
                partition
            }
            Command::Orphan(partition) => {
                self.note_book(node, partition, false);
                partition
            }
            Command::WindDown(partition) | Command::Release(partition) => partition,
            Command::Stop => return,
        };
        self.holding(node, partition).command = Some(command);
    }

    pub fn note_event(&mut self, node: usize, event: Event) {
        note!("node{node} reports {event:?}");
        if let Event::Released(partition) = event {
            self.vacant.insert(partition);
            let is_done = !self.holding(node, partition).is_writing_book;
            ensure!(is_done, Handover, "node{node} lets go of book {partition} in a commit");
        }
    }

    pub fn note_book(&mut self, node: usize, partition: u32, is_writing: bool) {
        self.holding(node, partition).is_writing_book = is_writing;
    }

    pub fn note_change(&mut self, node: usize, change: Change) {
        note!("node{node}: {change:?}");
        let (partition, claim) = match change {
            Change::Adopted(claim) => {
                see(Sight::Claim);
                self.adoptions += 1;
                let last = self.last_nodes.insert(claim.partition, node);
                see_if(last.is_some_and(|last| last != node), Sight::Handover);
                (claim.partition, Some(claim))
            }
            Change::Withdrawn(partition) => (partition, None),
            Change::Fenced(_) => return see(Sight::ClaimedAgain),
            Change::Released(claim) => {
                see(Sight::CleanRelease);
                return self.released.push(claim);
            }
        };
        let holding = self.holding(node, partition);
        (holding.claim, holding.busy_until_ms) = (claim, 0);
    }

    fn holding(&mut self, node: usize, partition: u32) -> &mut Holding {
        self.holdings.entry((node, partition)).or_default()
    }
}
