//! The open-loop load generator: a thread for each lane, so that no lane delays another here either.

mod calls;
mod http;
mod kafka;
mod log;
mod outbox;
mod plan;
mod replay;
mod sender;
mod stamp;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc;

use self::calls::Caller;
use self::http::{GORUSH_CONNECTIONS, Gorush, OneNode};
use self::kafka::KafkaIntake;
pub use self::log::{Order, Request, Schedule, SendLog, Stamp};
pub use self::plan::Plan;
use self::sender::{PhaseChange, Sender};
use crate::client::{Failover, Http1Pool};
use crate::clock::Clock;
use crate::lane::{Lane, PerLane};
use crate::message::Dialect;
use crate::scenario::{Scenario, Traffic, limits};
use crate::stack::Namespace;
use crate::tally::Tallies;
use crate::worker::{Signals, Worker};

/// A request that intake has not acknowledged by then fails the run, or among nodes stays in doubt.
const INTAKE_TIMEOUT: Duration = Duration::from_secs(60);

/// Where messages enter the target.
#[derive(Clone)]
pub enum Ingress {
    Http(SocketAddr),
    /// Any of them may fail.
    Nodes(Vec<SocketAddr>),
    Kafka(Namespace),
    Gorush(SocketAddr),
}

impl Ingress {
    /// Where the engine's own API is, if this is a node of it.
    pub fn api(&self) -> Option<SocketAddr> {
        if let &Self::Http(address) = self { Some(address) } else { None }
    }
}

/// The defaults are those of HTTP.
trait Intake {
    fn order(&self) -> Order {
        Order::Acknowledged
    }

    fn dialect(&self) -> Dialect {
        Dialect::Corelane
    }

    /// The batches that a burst keeps unacknowledged.
    fn burst_window(&self) -> usize {
        4
    }

    fn submit(&mut self, ndjson: Bytes, users: &[u32]) -> Submission;
}

/// Resolves once intake has taken all of a request.
type Submission = LocalBoxFuture<'static, Result<Receipt>>;

#[derive(Default)]
struct Receipt {
    repeats: u64,
    /// No node acknowledged it, and the run goes on.
    is_in_doubt: bool,
}

pub struct Load {
    lanes: Vec<LaneThread>,
    /// Of the lanes that have ended.
    pub send_logs: PerLane<SendLog>,
}

struct LaneThread {
    lane: Lane,
    changes: mpsc::Sender<PhaseChange>,
    worker: Worker<SendLog>,
}

impl Load {
    /// Returns once every lane with traffic is connected. Calls go to the `api`.
    pub fn connect(
        scenario: &Arc<Scenario>,
        ingress: &Ingress,
        api: Option<SocketAddr>,
        clock: Clock,
        tallies: &Tallies,
    ) -> Result<Self> {
        let is_used = |lane: &Lane| scenario.traffic(*lane).any(|traffic| traffic != Traffic::Idle);
        let spawn = |lane| {
            let (changes, received) = mpsc::channel(limits::PHASES.end() + 1);
            let (own, ingress, tallies) = (scenario.clone(), ingress.clone(), tallies.clone());
            let job = async move |mut signals: Signals| {
                let intake = open(&ingress, lane, &own).await?;
                let api = api.filter(|_| lane == Lane::Bulk && own.has_calls());
                let caller = api.map(|api| Caller::new(&own, api));
                let sender = Sender::new(lane, own, intake, clock, tallies, received)?;
                signals.ready();
                sender.run(caller).await
            };
            let worker = Worker::spawn(&format!("load-{lane}"), &scenario.pinning.load, job)?;
            let worker = worker.await_ready().with_context(|| sending(lane))?;
            Ok(LaneThread { lane, changes, worker })
        };
        let lanes = Lane::ALL.into_iter().filter(is_used).map(spawn).collect::<Result<_>>()?;
        if let Ingress::Kafka(_) = ingress {
            std::thread::sleep(kafka::START_UP);
        }
        Ok(Self { lanes, send_logs: PerLane::default() })
    }

    /// At `at`, the phase before ends and `phase`, if any, begins.
    pub fn change(&self, phase: Option<usize>, at: Duration) {
        for thread in &self.lanes {
            // The queue holds a whole run's changes, so only a lane that failed refuses; `poll` says why.
            let _ = thread.changes.try_send(PhaseChange { phase, at });
        }
    }

    /// Fails if a lane has failed.
    pub fn poll(&mut self) -> Result<()> {
        for mut thread in self.lanes.extract_if(.., |thread| thread.worker.has_ended()) {
            self.send_logs[thread.lane] =
                thread.worker.finish().with_context(|| sending(thread.lane))?;
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.lanes.is_empty()
    }
}

fn sending(lane: Lane) -> String {
    format!("sending {lane} messages")
}

async fn open(ingress: &Ingress, lane: Lane, scenario: &Scenario) -> Result<Box<dyn Intake>> {
    Ok(match ingress {
        Ingress::Http(address) => Box::new(OneNode::connect(*address).await?),
        Ingress::Nodes(addresses) => Box::new(Rc::new(Failover::new(addresses))),
        Ingress::Kafka(namespace) => {
            Box::new(KafkaIntake::connect(namespace, lane, scenario.linger_ms[lane])?)
        }
        Ingress::Gorush(address) => {
            Box::new(Gorush(Http1Pool::new(*address, GORUSH_CONNECTIONS).into()))
        }
    })
}
