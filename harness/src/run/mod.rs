//! One run, from starting the target to the saved report.

mod faults;
mod monitor;
mod pending;
mod phases;
mod progress;
mod store_progress;
mod testbed;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use self::faults::Faults;
use self::monitor::Monitor;
pub use self::phases::TooSlow;
pub use self::testbed::Testbed;
use crate::clock::Clock;
use crate::deployment::Deployment;
use crate::lane::PerLane;
use crate::load::{Ingress, Load, SendLog};
use crate::recording::{InjectedFault, Recording, Timeline};
use crate::report::{Report, Setting};
use crate::scenario::{IntakeKind, Scenario};
use crate::sink::Sink;
use crate::stack::{self, KAFKA_VERSION, StackKind};
use crate::tally::Tallies;
use crate::target::Subject;
use crate::usage::Processes;
use crate::wait::Interrupt;
use crate::worker::Worker;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunMode {
    /// Shows its progress.
    Full,
    /// One of dozens: silent, and soon done listening for messages that should never come.
    Brief,
    /// Brief, and ends in [`TooSlow`] if the target is still at work after this long.
    Bounded(Duration),
}

/// Starts other work for the engine at this address, with the run's processes to meter. The first
/// phase begins when it returns, and the work is told to finish before the engine is stopped.
pub type SideLoad<'a, T> = Box<dyn FnOnce(SocketAddr, Processes) -> Result<Worker<T>> + 'a>;

impl Testbed {
    /// Leaves the report's files in `out`.
    pub fn run(
        &self,
        subject: &Subject,
        scenario: &Scenario,
        out: &Path,
        mode: RunMode,
    ) -> Result<Report> {
        Ok(self.run_beside::<()>(subject, scenario, out, mode, None)?.0)
    }

    /// Also returns the outcome of the `side` load.
    pub fn run_beside<T: Send + 'static>(
        &self,
        subject: &Subject,
        scenario: &Scenario,
        out: &Path,
        mode: RunMode,
        side: Option<SideLoad<T>>,
    ) -> Result<(Report, Option<T>)> {
        let scenario = subject.target.adapt(scenario.clone(), self.kind != StackKind::Embedded)?;
        let deployment = self.deploy(subject.target, &scenario, out)?;
        let mut setting = Setting { intake: scenario.intake, ..self.setting(subject, out)? };
        if let Some((_, namespace)) = deployment.own_servers() {
            let (kafka, servers) = (KAFKA_VERSION.to_owned(), &namespace.endpoints);
            setting.versions.services =
                Some(stack::Versions { kafka, ..stack::versions(servers)? });
        }
        let (clock, tallies) = (Clock::start(), Tallies::default());
        let protocol = subject.target.protocol()?;
        let mut sink = Sink::start(&scenario, protocol.clone(), clock, tallies.clone())?;
        // Bound anew, so that the nodes end before their sink does.
        let mut deployment = deployment;
        deployment.start_nodes(subject, &scenario, (sink.address, &protocol), out)?;

        let faults = Mutex::default();
        let run = Run {
            scenario: &scenario,
            deployment: &deployment,
            faults: &faults,
            tallies: &tallies,
            interrupt: &self.interrupt,
            clock,
            mode,
        };
        let played = std::thread::scope(|scope| {
            let (_is_playing, playing) = mpsc::channel();
            if scenario.may_have_fault(|_, _| true) {
                scope.spawn(move || faults::inject(run, playing));
            }
            play(Monitor::new(run, &mut sink), side)
        });
        let played = played.map_err(|error| {
            if error.is::<TooSlow>() {
                deployment.kill_nodes();
                return error;
            }
            after(&faults.lock().begun, clock, deployment.explain(error))
        });
        self.interrupt.check()?;
        let (timeline, send_logs, outcome) = played?;
        // The sink outlives the target, so that what it sends while it drains is audited too.
        deployment.stop_nodes()?;
        let (origin, sink) = (clock.wall_time(Duration::ZERO), sink.finish()?);
        drop(deployment);
        let report =
            Report::new(scenario, setting, &Recording { origin, timeline, send_logs, sink })?;
        report.save(out)?;
        Ok((report, outcome))
    }
}

/// What the thread of the phases and that of the faults share.
#[derive(Clone, Copy)]
struct Run<'a> {
    scenario: &'a Scenario,
    deployment: &'a Deployment,
    faults: &'a Mutex<Faults>,
    tallies: &'a Tallies,
    interrupt: &'a Interrupt,
    clock: Clock,
    mode: RunMode,
}

fn play<T: Send + 'static>(
    mut monitor: Monitor,
    side: Option<SideLoad<T>>,
) -> Result<(Timeline, PerLane<SendLog>, Option<T>)> {
    let Run { scenario, deployment, tallies, clock, .. } = monitor.run;
    let first = monitor.await_ready()?;
    let ingress = match &deployment.namespace {
        Some(ours) if scenario.intake == Some(IntakeKind::Kafka) => Ingress::Kafka(ours.clone()),
        _ if scenario.needs_failover() => Ingress::Nodes(monitor.addresses.clone()),
        _ => first,
    };
    let api = monitor.addresses.first().copied();
    let load = Load::connect(&Arc::new(scenario.clone()), &ingress, api, clock, tallies)?;
    let side = side.map(|start| start(monitor.api()?.0, deployment.processes())).transpose()?;
    let (timeline, send_logs) = phases::play(monitor, load)?;
    Ok((timeline, send_logs, side.map(|mut worker| worker.finish()).transpose()?))
}

/// A run that fails leaves no timeline, so its error names the latest fault.
fn after(faults: &[InjectedFault], clock: Clock, error: anyhow::Error) -> anyhow::Error {
    let Some(latest) = faults.last() else { return error };
    let time = humantime::format_rfc3339_millis(clock.wall_time(latest.at));
    error.context(format!("after fault {} ({latest}, at {time})", faults.len()))
}
